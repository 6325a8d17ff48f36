import pytest

from tests.support.advice import POOL, SITE, pool

INI = "/etc/php/8.2/fpm/php.ini"
WORKER = "unix:/run/php/www.sock|fcgi://localhost"
PROXY = {"modules": ("proxy", "proxy_http")}
PORTS = {"net.ipv4.ip_local_port_range": "32768\t60999", "net.ipv4.tcp_tw_reuse": 2}


class TestFpmConnectionReuse:
    RULE = "fpm-connection-reuse"

    @pytest.mark.parametrize(
        ("config", "after"),
        [
            ('<Proxy "fcgi://localhost/" enablereuse=on>\n</Proxy>\n', " enablereuse=off>\n</"),
            ("<Proxy fcgi://localhost>\r\nProxySet EnableReuse=On\r\n</Proxy>", "Reuse=off\r\n</"),
            (f'ProxyPass /a "{WORKER}/a" disablereuse=off max=10', "disablereuse=on max=10"),
            (f'Define T 9\nProxyPass /a {WORKER}/ "enablereuse=on" ttl=${{T}}\n', 'off" ttl=${T}'),
            (
                "<VirtualHost *:80>\n<Proxy fcgi://localhost enablereuse=on>\n</Proxy>\n"
                "</VirtualHost>\n",
                "enablereuse=off>",
            ),
        ],
    )
    def test_fires_and_changes_only_that_parameter(self, server, config, after):
        host = server(config, php="fpm")

        host.fix(self.RULE)

        assert after in host.read(SITE)

    def test_a_continued_line_is_left_to_a_person(self, server):
        host = server(f"ProxyPass /a {WORKER}/a \\\n  enablereuse=on\n", php="fpm")

        patch = host.patch(only=(self.RULE,))

        assert (len(patch.files), len(patch.by_hand)) == (0, 1)

    @pytest.mark.parametrize(("protocols", "held"), [("h2 http/1.1", 976), ("http/1.1", 400)])
    def test_the_threads_of_mod_http2_keep_connections_too(self, server, protocols, held):
        config = f"Protocols {protocols}\nProxyPass / fcgi://php:9000/ enablereuse=on\n"

        plan = server(config, php="fpm", modules=["http2"]).check(self.RULE)

        assert f"{held} children" in plan.unchecked[0].reason

    def test_a_pool_elsewhere_is_not_guessed_at(self, server):
        plan = server("ProxyPass / fcgi://php:9000/ enablereuse=on\n", php="fpm").check(self.RULE)

        assert not plan.items
        assert "400 children" in plan.unchecked[0].reason

    @pytest.mark.parametrize(
        "config",
        [
            "",
            "<Proxy fcgi://localhost enablereuse=on max=1>\n</Proxy>\n",  # 16 processes.
            "<Proxy fcgi://unused enablereuse=on>\n</Proxy>\n",
            "<Proxy fcgi://localhost enablereuse=off>\nProxySet enablereuse=on\n</Proxy>\n",
            f"ProxyPass /a {WORKER}/\nProxyPass /b {WORKER}/b enablereuse=on\n",
        ],
    )
    def test_quiet(self, server, config):
        plan = server(config, php="fpm", files={POOL: pool(16)}).check(self.RULE)

        assert not plan.items
        assert not plan.unchecked


class TestProxyPool:
    RULE = "proxy-pool"

    @pytest.mark.parametrize(
        ("parameters", "mpm", "advice"),
        [
            ("max=64", "event", "max=4 acquire=3000"),
            ("max=20", "prefork", "only MaxRequestWorkers"),
            ("max=5", "event", "Add acquire=3000"),
        ],
    )
    def test_fires(self, server, parameters, mpm, advice):
        host = server(f"ProxyPass / http://app/ {parameters}\n", mpm=mpm, **PROXY)

        (item,) = host.check(self.RULE).items

        assert advice in item.finding.steps[0]
        assert str(item.finding.evidence[0]) == f"{SITE}:1"

    @pytest.mark.parametrize("parameters", ["", "max=25", "max=4 acquire=3000", "max=1000"])
    def test_quiet(self, server, parameters):
        host = server(f"ProxyPass / http://app/ {parameters}\n", **PROXY)

        assert not host.check(self.RULE).items


class TestProxyTimeout:
    RULE = "proxy-timeout"

    @pytest.mark.parametrize("config", ["", "ProxyTimeout 30\n"])
    def test_fires_where_php_may_run_longer(self, server, config):
        host = server(config, php="fpm", files={INI: "max_execution_time = 300\n"})

        assert host.changes(self.RULE) == {"ProxyTimeout": "305"}
        host.fix(self.RULE)

    def test_fires_since_waiting_does_not_count_towards_max_execution_time(self, server):
        files = {
            INI: "max_execution_time = 30\n",
            POOL: pool() + "request_terminate_timeout = 600\n",
        }
        host = server("Timeout 60\n", php="fpm", files=files)

        assert host.changes(self.RULE) == {"ProxyTimeout": "605"}

    def test_fires_on_the_workers_own_timeout(self, server):
        config = "ProxyTimeout 600\n<Proxy fcgi://localhost timeout=10>\n</Proxy>\n"

        assert server(config, php="fpm").changes(self.RULE) == {"timeout": "35"}

    def test_never_shortens_the_wait_of_a_virtual_host(self, server):
        config = "<VirtualHost *:80>\nTimeout 3600\n</VirtualHost>\n"
        files = {INI: "max_execution_time = 300\n"}
        mixed = server(config + "<VirtualHost *:80>\n</VirtualHost>\n", php="fpm", files=files)

        assert not server(config, php="fpm", files=files).check(self.RULE).items
        assert mixed.check(self.RULE).decisions[0].change.by_hand

    def test_fires_where_php_has_no_limit(self, server):
        (item,) = server(php="fpm", files={INI: "max_execution_time = 0\n"}).check(self.RULE).items

        assert "request_terminate_timeout = 60" in item.finding.steps[0]

    @pytest.mark.parametrize(("script_s", "terminate_s"), [(30, 0), (300, 60), (0, 60)])
    def test_quiet_where_php_stops_first(self, server, script_s, terminate_s):
        files = {
            INI: f"max_execution_time = {script_s}\n",
            POOL: pool() + f"request_terminate_timeout = {terminate_s}\n",
        }

        assert not server(php="fpm", files=files).check(self.RULE).items


class TestEphemeralPorts:
    RULE = "ephemeral-ports"
    FRESH = "ProxyPass / http://app/ disablereuse=on\n"

    def test_fires_under_a_stated_load(self, server):
        host = server(self.FRESH, sysctls=PORTS, **PROXY)

        assert host.changes(self.RULE, concurrency=1000) == {"net.ipv4.tcp_tw_reuse": "1"}
        host.fix(self.RULE, concurrency=1000)

    def test_fires_for_a_narrow_range(self, server):
        sysctls = {**PORTS, "net.ipv4.ip_local_port_range": "1024\t4999"}
        host = server(self.FRESH, sysctls=sysctls, **PROXY)

        assert host.changes(self.RULE) == {"net.ipv4.ip_local_port_range": "32768 60999"}
        host.fix(self.RULE)

    @pytest.mark.parametrize(
        ("config", "load"),
        [
            (FRESH, None),
            ("ProxyPass / http://app/\n", 1000),
            ("ProxyPass / fcgi://127.0.0.1:9000/\n", 1000),
            (f"ProxyPass / {WORKER}/\n", 1000),
        ],
    )
    def test_quiet(self, server, config, load):
        assert not server(config, sysctls=PORTS, **PROXY).check(self.RULE, concurrency=load).items


class TestProcessManagers:
    RULE = "process-managers"

    def test_fires(self, server):
        host = server("lsapi_backend_children 80\n", modules=("lsapi",), memory="1G")
        (item,) = host.check(self.RULE).items

        assert "run 80 at once" in item.finding.why
        assert item.finding.estimate

    @pytest.mark.parametrize("module", ["fcgid", "lsapi", "wsgi", "passenger"])
    def test_declines_to_size_and_nothing_is_raised(self, server, module):
        host = server(modules=(module,), memory="1G")
        plan = host.check(self.RULE)

        assert not plan.items
        assert "cannot size" in plan.unchecked[0].reason
        assert "MaxRequestWorkers" not in host.changes(concurrency=1000)

    def test_quiet_without_them(self, server):
        plan = server().check(self.RULE)

        assert not plan.items
        assert not plan.unchecked


def test_reuse_stalls_a_real_pool_until_it_is_turned_off(sandbox, tmp_path):
    box = sandbox(php="fpm")
    box.enable("proxy_http")
    box.write("/var/www/html/a.php", "<?php usleep(50000);")
    box.write(
        "/etc/apache2/conf-enabled/own.conf",
        'ServerName localhost\nProxyTimeout 1\n<Proxy "fcgi://localhost/" enablereuse=on>\n'
        "</Proxy>\nProxyPass /app http://127.0.0.1:81/ max=4 acquire=3000 ttl=4\n",
    )
    load = ("ab", "-n", "20", "-c", "20", "http://127.0.0.1/a.php")
    box.start()
    assert "Non-2xx" in box.run(*load).stdout

    rules = ("--only=fpm-connection-reuse", "--only=proxy-timeout")
    box.tuner("generate", "--risky", "--out", tmp_path, *rules)
    box.install(tmp_path)
    assert box.configtest() == []
    box.restart()

    assert "enablereuse=off>" in box.read("/etc/apache2/conf-enabled/own.conf")
    assert "ProxyTimeout 35" in box.read("/etc/apache2/conf-enabled/own.conf")
    assert "Non-2xx" not in box.run(*load).stdout
