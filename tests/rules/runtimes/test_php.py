from dataclasses import replace

import pytest

from tests.support.advice import POOL, pool, service, worker
from tuner.model.budget import Basis
from tuner.model.units import MIB

INI = "/etc/php/8.2/fpm/php.ini"
CACHED = "zend_extension=opcache.so\n"
TCP_HANDLER = 'SetHandler "proxy:fcgi://127.0.0.1:9000"\n'
TCP_POOL = pool().replace("/run/php/www.sock", "127.0.0.1:9000")
MOD_PHP = {"mpm": "prefork", "php": "mod_php"}


def sites(count, **options):
    return "".join(pool(name=f"site{n}", **options) for n in range(count))


class TestFpmMode:
    RULE = "fpm-mode"

    def test_fires_for_an_ondemand_pool_under_a_stated_load(self, server):
        host = server(php="fpm", files={POOL: pool(mode="ondemand")})

        changes = host.changes(self.RULE, concurrency=60)

        assert (changes["pm"], changes["pm.max_children"]) == ("dynamic", "60")
        assert (changes["pm.min_spare_servers"], changes["pm.start_servers"]) == ("8", "60")
        host.fix(self.RULE, concurrency=60)

    @pytest.mark.parametrize(("children", "load"), [(5, 60), (90, 20), (2000, 80)])
    def test_agrees_with_the_sizing_of_the_pool(self, server, children, load):
        host = server(php="fpm", files={POOL: pool(children, mode="ondemand")})
        options = {"only": (self.RULE, "fpm-sizing"), "concurrency": load}

        assert not host.advise(**options).plan.conflicts
        assert not host.apply(**options).by_hand
        assert not host.advise(**options).plan.decisions

    def test_fires_for_many_pools_of_idle_children(self, server):
        host = server(php="fpm", files={POOL: sites(20, mode="static")})

        assert [x.value for x in host.check(self.RULE).decisions] == ["ondemand"] * 20
        host.fix(self.RULE)

    def test_pools_over_budget_get_one_change_each(self, server):
        host = server(php="fpm", memory="512M", files={POOL: sites(20, mode="static")})
        both = {"only": (self.RULE, "fpm-sizing")}

        plan = host.advise(**both).plan

        assert [(x.target.name, x.value) for x in plan.decisions] == [("pm", "ondemand")] * 20
        assert {item.severity.value for item in plan.items} == {"warning"}
        assert not host.changes("fpm-sizing")  # They never peak together, whatever their mode.
        host.apply(**both)
        assert not host.advise(**both).plan.decisions

    def test_a_pool_that_would_outgrow_memory_alone_is_lowered_too(self, server):
        text = sites(20, mode="static").replace("pm.max_children = 5", "pm.max_children = 500", 1)
        host = server(php="fpm", memory="1G", files={POOL: text})
        both = {"only": (self.RULE, "fpm-sizing")}

        names = [x.target.name for x in host.advise(**both).plan.decisions]

        assert sorted(names) == ["pm"] * 20 + ["pm.max_children"]
        host.apply(**both)
        assert not host.advise(**both).plan.decisions

    @pytest.mark.parametrize("pools", [pool(), pool(mode="ondemand"), pool(50, mode="static")])
    def test_quiet_without_a_stated_load(self, server, pools):
        assert not server(php="fpm", files={POOL: pools}).check(self.RULE).items

    def test_quiet_where_idle_children_take_little(self, server):
        assert not server(php="fpm", files={POOL: sites(12)}).check(self.RULE).items


class TestFpmBacklog:
    RULE = "fpm-backlog"

    def test_fires_for_a_short_tcp_queue(self, server):
        host = server(TCP_HANDLER, php="fpm", files={POOL: TCP_POOL + "listen.backlog = 64\n"})

        (decision,) = host.check(self.RULE).decisions

        assert (decision.value, decision.change.current.origin.line) == ("400", 9)
        assert "restart" in decision.change.by_hand

    def test_fires_where_the_kernel_cuts_it(self, server):
        sysctls = {"net.core.somaxconn": 128}
        host = server(TCP_HANDLER, php="fpm", files={POOL: TCP_POOL}, sysctls=sysctls)

        assert host.changes(self.RULE) == {"net.core.somaxconn": "4096"}

    @pytest.mark.parametrize(
        "text", [TCP_POOL, TCP_POOL + "listen.backlog = 400\n", pool() + "listen.backlog = 8\n"]
    )
    def test_quiet_with_room_or_a_unix_socket(self, server, text):
        assert not server(TCP_HANDLER, php="fpm", files={POOL: text}).check(self.RULE).items


class TestPhpMemoryLimit:
    RULE = "php-memory-limit"

    @pytest.mark.parametrize(
        ("limit", "memory", "value"), [("-1", "4G", "512M"), ("512M", "1G", "256M")]
    )
    def test_fires_and_leaves_php_ini_alone(self, server, limit, memory, value):
        host = server(php="fpm", memory=memory, files={INI: f"memory_limit = {limit}\n"})

        assert not host.advise(only=(self.RULE,)).plan.decisions  # It is risky.
        (file,) = host.fix(self.RULE).files

        assert f"php_admin_value[memory_limit] = {value}\n".encode() in file.after

    def test_edits_a_pools_own_line_since_the_first_wins(self, server):
        host = server(php="fpm", files={POOL: pool() + "php_admin_value[memory_limit] = 8G\n"})

        assert [file.path for file in host.fix(self.RULE).files] == [POOL]

    def test_fires_by_hand_for_mod_php(self, server):
        host = server(files={"/etc/php.ini": "\nmemory_limit = -1\n"}, **MOD_PHP)

        (manual,) = host.patch(only=(self.RULE,), risky=True).by_hand

        assert str(manual.decision.change.current.origin) == "/etc/php.ini:2"

    @pytest.mark.parametrize(("limit", "memory"), [("128M", "256M"), ("1G", "4G")])
    def test_quiet(self, server, limit, memory):
        host = server(php="fpm", memory=memory, files={INI: f"memory_limit = {limit}\n"})

        assert not host.check(self.RULE).items


class TestOpcache:
    RULE = "opcache"

    def test_fires_where_it_is_not_loaded(self, server):
        files = {INI: "", "/etc/php/8.2/fpm/conf.d/20-curl.ini": "extension=curl.so\n"}
        (item,) = server(php="fpm", files=files).check(self.RULE).items

        assert "zend_extension=opcache" in item.finding.steps[0]

    @pytest.mark.parametrize(
        ("key", "written", "value"),
        [
            ("opcache.enable", "Off", "1"),
            ("opcache.memory_consumption", "16", "128"),
            ("opcache.max_accelerated_files", "500", "10000"),
        ],
    )
    def test_fires_where_it_is_off_or_small(self, server, key, written, value):
        host = server(php="fpm", files={INI: f"{CACHED}{key} = {written}\n"})

        assert host.changes(self.RULE) == {key: value}
        host.fix(self.RULE)

    def test_risky_where_edited_scripts_would_stay_cached(self, server):
        text = f"{CACHED}opcache.enable = 0\nopcache.validate_timestamps = 0\n"

        (item,) = server(php="fpm", files={INI: text}).check(self.RULE).items
        assert item.finding.risky

    def test_quiet_with_the_defaults_or_without_an_ini_file(self, server):
        assert not server(php="fpm", files={INI: CACHED}).check(self.RULE).items
        assert not server(php="fpm").check(self.RULE).items

    def test_quiet_on_shared_hosting(self, server):
        host = server(php="fpm", files={INI: "opcache.enable = 0\n"})

        assert not host.check(self.RULE, profile="shared-hosting").items


def test_hundreds_of_ondemand_pools_are_not_cut_to_fit_at_once(server):
    advice = server(php="fpm", files={POOL: sites(300, mode="ondemand")}).advise()

    (pools,) = (x for x in advice.budget.limits[0].reserves if x.label == "300 other pools")
    assert (pools.size_bytes.value, pools.size_bytes.basis) == (1024 * MIB, Basis.ASSUMED)
    assert not [x for x in advice.plan.decisions if x.target.kind == "php-fpm"]


def test_running_ondemand_pools_are_reserved_at_their_observed_use(server):
    def two_busy(facts):
        (fpm,) = facts.fpms
        pools = (replace(fpm.pools[0], workers=(worker(50), worker(30))), *fpm.pools[1:])
        return replace(facts, fpms=(replace(fpm, pools=pools, service=service([])),))

    advice = server(php="fpm", files={POOL: sites(300, mode="ondemand")}, alter=two_busy).advise()

    (pools,) = (x for x in advice.budget.limits[0].reserves if x.label == "300 other pools")
    assert pools.size_bytes.value >= 80 * MIB
    assert not [x for x in advice.plan.decisions if x.target.kind == "php-fpm"]


def test_php_fpm_runs_with_the_advice(sandbox, tmp_path):
    box = sandbox(php="fpm")
    home = f"/etc/php/{box.php_version}/fpm"
    own = "pm = ondemand\nlisten.backlog = 8\nlisten = 127.0.0.1:9000\n"
    box.write(f"{home}/pool.d/www.conf", own, append=True)
    box.write(f"{home}/conf.d/99-own.ini", "memory_limit = -1\nopcache.enable = 0\n")
    box.write(f"/etc/apache2/conf-enabled/php{box.php_version}-fpm.conf", TCP_HANDLER)
    box.write(
        "/var/www/html/a.php",
        "<?php echo ini_get('memory_limit'), ' ', opcache_get_status()['opcache_enabled'];",
    )
    rules = ("fpm-mode", "php-memory-limit", "opcache", "fpm-backlog")
    options = ("--concurrency", "20", "--memory", "2G", *(f"--only={rule}" for rule in rules))

    done = box.tuner("generate", "--risky", "--out", tmp_path, *options)
    box.install(tmp_path)
    said = done.stdout + done.stderr
    assert "listen.backlog → 150" in said
    box.write(f"{home}/pool.d/www.conf", "listen.backlog = 150\n", append=True)
    box.start()

    assert box.get("/a.php").body == b"512M 1"
    assert "pm = dynamic" in box.run(box.php_fpm, "-tt").stderr
    assert box.run("ss", "-Hltn", "sport", "9000").stdout.split()[2] == "150"


class TestXdebug:
    RULE = "xdebug"

    @pytest.mark.parametrize(
        ("line", "mode"), [("", "loads it"), ("xdebug.mode=debug\n", "mode = debug")]
    )
    def test_fires(self, server, line, mode):
        host = server(php="fpm", files={INI: f"zend_extension=/usr/lib/xdebug.so\n{line}"})

        (item,) = host.check(self.RULE).items

        assert f"{mode}," in item.finding.why
        assert item.finding.evidence[0].file == INI

    @pytest.mark.parametrize(
        "text",
        [
            "xdebug.mode=debug\n",
            "zend_extension=xdebug\nxdebug.mode=off\n",
            'zend_extension=xdebug\nxdebug.mode="off"\n',
        ],
    )
    def test_quiet(self, server, text):
        assert not server(php="fpm", files={INI: text}).check(self.RULE).items


@pytest.mark.parametrize(("version", "is_recent"), [("8.4.1", False), ("8.5.0", True)])
def test_php_8_5_has_opcache_built_in_and_a_ceiling_on_memory(server, version, is_recent):
    files = {
        "/usr/local/etc/php/php.ini": "memory_limit = -1\nmax_memory_limit = 256M\n",
        "/usr/local/etc/php/conf.d/sodium.ini": "extension=sodium\n",
        "/usr/lib/apache2/modules/mod_php.so": f"\0X-Powered-By: PHP/{version}\0",
    }
    host = server(files=files, **MOD_PHP)

    assert bool(host.check("opcache").items) != is_recent
    assert bool(host.check("php-memory-limit").items) != is_recent


def test_no_pool_gets_more_than_max_memory_limit(server):
    files = {
        "/etc/php/8.5/fpm/php-fpm.conf": pool() + "php_admin_value[memory_limit] = 2G\n",
        "/etc/php/8.5/fpm/php.ini": "max_memory_limit = 256M\n",
    }
    (fpm,) = server(files=files).subject().facts.fpms

    assert fpm.pools[0].setting("memory_limit").number == 256 * MIB
