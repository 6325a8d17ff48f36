import json
import sys
from dataclasses import replace

import pytest

from tests.apply.hosts import etc_state, outcome
from tests.support.trees import write_tree
from tuner.patch.proof import proven_patch

HOME = "/etc/php/8.2"
CACHED = "zend_extension=opcache.so\n"
OFF = "opcache.enable = 0\n"
SMALL = "opcache.memory_consumption = 16\nopcache.max_accelerated_files = 500\n"
ONLY = ("--only", "opcache", "--memory", "4G")
SAPIS = {"fpm": "fpm", "mod_php": "apache2"}
# What the cache itself says: whether it is on, its MiB, and how many scripts it has room for.
STATUS = """<?php
$status = opcache_get_status(false);
echo $status ? json_encode([
    array_sum(array_slice($status['memory_usage'], 0, 3)) >> 20,
    $status['opcache_statistics']['max_cached_keys'],
]) : 'null';
"""


def debian(server, php, files, config=""):
    sapi = f"{HOME}/{SAPIS[php]}"
    files = {f"{sapi}/{name}": text for name, text in {"php.ini": "", **files}.items()}
    if php == "fpm":
        return server(config, php=php, files=files)
    load = "LoadModule php_module /usr/lib/apache2/modules/libphp8.2.so\n"
    return server(load + config, mpm="prefork", files=files)


def link(host, path, target):
    place = host.root / path.lstrip("/")
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(target)


def refusal(host):
    patch = host.patch(only=("opcache",))
    assert not patch.files
    (left,) = patch.by_hand
    return left.reason


@pytest.mark.parametrize("php", SAPIS)
class TestPlace:
    def test_overrides_a_linked_file_and_then_edits_its_own(self, server, php):
        host, scanned = debian(server, php, {}), f"{HOME}/{SAPIS[php]}/conf.d"
        write_tree(host.root, {f"{HOME}/mods-available/opcache.ini": CACHED + SMALL})
        link(host, f"{scanned}/10-opcache.ini", "../../mods-available/opcache.ini")

        (file,) = host.fix("opcache").files
        assert (file.path, file.before) == (f"{scanned}/zz-tuner.ini", None)

        write_tree(host.root, {file.path: file.after.replace(b"= 128", b"= 32")})
        (again,) = host.fix("opcache").files
        assert again.after.count(b"opcache.memory_consumption") == 1

    def test_finds_a_scan_directory_that_sets_nothing(self, server, php):
        host = debian(server, php, {"php.ini": CACHED + OFF, "conf.d/20-curl.ini": ""})

        assert host.fix("opcache").files[0].path == f"{HOME}/{SAPIS[php]}/conf.d/zz-tuner.ini"

    @pytest.mark.parametrize("off", ["0", "Off"])
    def test_warns_when_it_hides_a_newer_line(self, server, php, off):
        text = f"{CACHED}opcache.enable = {off}\n{SMALL}"
        host = debian(server, php, {"conf.d/10-a.ini": text})
        assert b"Was 0." in host.apply(only=("opcache",)).files[0].after
        host.fix("opcache")
        assert not host.check("hidden-line").items

        edited = text.replace("= 16", "= 256")
        write_tree(host.root, {f"{HOME}/{SAPIS[php]}/conf.d/10-a.ini": edited})
        (item,) = host.check("hidden-line").items
        assert "opcache.memory_consumption" in item.finding.title

    def test_leaves_what_a_later_file_would_override(self, server, php):
        host = debian(server, php, {"conf.d/zzz.ini": CACHED + OFF})

        assert "a later file would override" in refusal(host)

    def test_leaves_what_php_would_not_read(self, server, php):
        files = {"conf.d/10-a.ini": CACHED + OFF, "conf.d/zz-tuner.ini": "[PATH=/srv]\n"}

        assert "10-a.ini:2 would override it" in refusal(debian(server, php, files))

    @pytest.mark.parametrize(
        ("path", "target"),
        [
            ("{sapi}/conf.d", "../cli/conf.d"),
            ("{sapi}/conf.d/zz-tuner.ini", "../../cli/conf.d/a.ini"),
            ("cli/conf.d/zz-tuner.ini", "../../{sapi}/conf.d/zz-tuner.ini"),
        ],
    )
    def test_writes_nothing_that_a_link_shares(self, server, php, path, target):
        host, sapi = debian(server, php, {"php.ini": CACHED + OFF}), SAPIS[php]
        write_tree(host.root, {f"{HOME}/cli/conf.d/a.ini": ""})
        if path.endswith(".ini"):
            write_tree(host.root, {f"{HOME}/{sapi}/conf.d/b.ini": ""})
        link(host, f"{HOME}/{path.format(sapi=sapi)}", target.format(sapi=sapi))

        assert "a link would share" in refusal(host)

    def test_a_snapshot_does_not_replace_the_drop_in(self, server, php):
        files = {"conf.d/10-a.ini": CACHED + OFF, "conf.d/zz-tuner.ini": "memory_limit = 64M\n"}
        host = debian(server, php, files)

        patch = proven_patch(replace(host.subject(), host=None), host.advise(only=("opcache",)))
        assert not patch.files
        assert "needs the host" in patch.by_hand[0].reason


def test_leaves_a_directive_of_apache(server):
    files = {"conf.d/10-a.ini": CACHED}
    host = debian(server, "mod_php", files, "php_admin_flag opcache.enable off\n")

    assert "Apache's directive overrides" in refusal(host)


def started(sandbox, php, text):
    box = sandbox(php=php)
    box.write(f"/etc/php/{box.php_version}/{SAPIS[php]}/conf.d/99-own.ini", text)
    box.write("/var/www/html/status.php", STATUS)
    box.start()
    return box


def cache(box):
    return json.loads(box.get("/status.php").body)


@pytest.mark.parametrize("php", SAPIS)
def test_real_php_takes_it_and_drops_it_on_a_rollback(sandbox, php):
    box = started(sandbox, php, OFF + SMALL)
    before, switching = etc_state(box), ("--allow-restart",) * (php == "mod_php")
    assert cache(box) is None

    outcome(box, "apply", *ONLY, *switching)
    assert cache(box) == [16, 983]  # PHP rounds the number of scripts up to a prime.
    parent = box.apache_pid
    outcome(box, "apply", *ONLY)
    assert cache(box) == [128, 16229]

    outcome(box, "rollback")
    assert (cache(box), box.apache_pid) == ([16, 983], parent)
    outcome(box, "rollback", *switching)
    assert (cache(box), etc_state(box)) == (None, before)


def test_mod_php_is_restarted_to_undo_a_switch_that_a_reload_took(sandbox):
    box = started(sandbox, "mod_php", OFF)
    outcome(box, "apply", "--no-activate", *ONLY)
    box.run("apache2ctl", "graceful")  # As logrotate does.
    box.wait_for(lambda: cache(box), "the cache")

    outcome(box, "rollback", "--allow-restart")
    assert cache(box) is None


def test_a_value_that_the_running_php_ignores_is_undone(sandbox):
    box = sandbox(php="fpm")
    jit = "opcache.jit = off\nopcache.jit_buffer_size = 100M\n"  # Mapped, and no part of the cache.
    box.write(f"/etc/php/{box.php_version}/fpm/conf.d/99-own.ini", SMALL + jit)
    # A flag beats every file, and the master's title hides it.
    box.run(box.php_fpm, "--daemonize", "-d", "opcache.memory_consumption=32", limited=True)
    box.run("apache2ctl", "start", limited=True)
    box.wait_for(lambda: box.apache_pid and box.fpm_pid, "the servers")
    before = etc_state(box)

    done = outcome(box, "apply", *ONLY, status=3)
    assert "opcache.memory_consumption runs as 32, not 128" in done["error"]
    assert etc_state(box) == before


@pytest.mark.slow
@pytest.mark.parametrize("php", SAPIS)
def test_the_ansible_role_installs_and_activates_it(sandbox, php, ansible_env, tmp_path):
    box = started(sandbox, php, SMALL)
    box.tuner("generate", "--target", "ansible", "--out", tmp_path / "out", *ONLY)
    given = {"ansible_python_interpreter": sys.executable, "tuner_backup_dir": "/srv/backups"}
    words = ("-i", "here,", "-c", "local", "-e", json.dumps(given), tmp_path / "out/tuner.yml")

    box.run("ansible-playbook", *words, env=ansible_env, timeout=600)
    box.wait_for(lambda: box.get("/status.php").body == b"[128,16229]", "the larger cache")
