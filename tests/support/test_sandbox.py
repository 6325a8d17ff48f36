import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.namespace import CHECKOUT
from tests.support.trees import Link, write_tree

MIB = 1 << 20


@pytest.mark.parametrize(
    ("mpm", "php", "sapi"),
    [("prefork", "mod_php", b"apache2handler"), ("worker", "fpm", b"fpm-fcgi")],
)
def test_serves_php_across_a_restart(sandbox, mpm, php, sapi):
    box = sandbox(mpm, php)
    box.write("/var/www/html/sapi.php", "<?php echo PHP_SAPI;")
    assert box.configtest() == []
    box.start()
    first = box.apache_pid
    box.restart()

    assert box.apache_pid not in (None, first)
    assert box.status()["ServerMPM"] == mpm
    assert box.get("/sapi.php").body == sapi


def test_configtest_gives_the_warnings_of_clamping(sandbox):
    box = sandbox("event")
    box.write("/etc/apache2/apache2.conf", "MaxRequestWorkers 1000\n", append=True)

    assert "ServerLimit" in " ".join(box.configtest())


def test_two_sandboxes_share_nothing(sandbox):
    one, other = sandbox(), sandbox()
    one.write("/var/www/html/only", "one")
    one.run("a2enmod", "rewrite")
    one.run("sysctl", "net.ipv4.tcp_fin_timeout=77")
    one.start()
    other.start()
    one.stop()

    assert other.get("/only").status == 404
    assert "rewrite" not in other.run("apache2ctl", "-M").stdout
    assert other.run("sysctl", "-n", "net.ipv4.tcp_fin_timeout").stdout != "77\n"
    assert "apache2" not in one.run("ps", "-e").stdout


def test_the_machine_is_read_only(sandbox):
    box = sandbox()
    paths = ["/usr", "/proc/sys/vm/swappiness", "/proc/sys/net/ipv4/tcp_fin_timeout", "/etc"]

    writable = [path for path in paths if not os.statvfs(box.path(path)).f_flag & os.ST_RDONLY]

    assert writable == ["/proc/sys/net/ipv4/tcp_fin_timeout", "/etc"]


def test_an_absolute_link_resolves_inside(sandbox):
    box = sandbox()
    box.write("/srv/target", "inside")
    box.link("/etc/link", "/srv/target")

    assert box.read("/etc/../etc/link") == "inside"
    assert box.path("/etc/link", follow=False).is_symlink()


def test_install_leaves_out_the_notes(sandbox, tmp_path):
    box = sandbox()
    files = {"/fstab.snippet": "", "/etc/new/a.conf": "A", "/etc/new/b.conf": Link("a.conf")}

    box.install(write_tree(tmp_path, files))

    assert box.run("cat", "/etc/new/b.conf").stdout == "A"
    assert not box.path("/fstab.snippet").exists()


def test_another_user_can_import_tuner(sandbox):
    code = "import os, tuner, psutil; print(os.getuid(), input())"

    done = sandbox().run(sys.executable, "-c", code, user="www-data", input="typed")

    assert done.stdout == "33 typed\n"


def test_a_signal_reaches_the_command(sandbox):
    script = "trap 'exit 7' INT; echo ready; while :; do sleep 0.01; done"
    with sandbox().popen("sh", "-c", script, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)

        assert process.wait() == 7


def test_limits_bind_the_servers_only(sandbox):
    box = sandbox(memory_bytes=32 * MIB, cpus=1, tasks=100)
    hog = [sys.executable, "-c", f"b'x' * {64 * MIB}"]

    box.run(*hog)
    assert box.oom_kills() == 0
    box.run(*hog, limited=True, check=False)
    assert box.oom_kills() == 1
    assert 30 * MIB < box.peak_bytes() < 33 * MIB


def test_nothing_outlives_a_killed_test(sandbox):
    watcher = sandbox(memory_bytes=64 * MIB)  # Also skips where the child could make none.
    code = """
from tests.support.sandbox import Sandbox
with Sandbox(memory_bytes=1 << 28) as box:
    box.start()
    print(box.init_pid, *box.cgroup.directories, flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=CHECKOUT, text=True, **pipes) as test:
        init_pid, cgroup = test.stdout.readline().split()
        servers = psutil.Process(int(init_pid)).children(recursive=True)
        leftovers = [Path(cgroup), Path("/var/tmp", Path(cgroup).name)]
        assert servers
        assert all(path.exists() for path in leftovers)
        test.kill()

    watcher.wait_for(lambda: not any(path.exists() for path in leftovers), "the clean-up")
    assert not any(server.is_running() for server in servers)
