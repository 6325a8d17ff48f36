"""Discovery against real running servers."""

import os
import subprocess
import time

import psutil
import pytest

from tests.support.probing import facts_inside, facts_of
from tests.support.programs import require
from tests.support.sandbox import Sandbox
from tuner.host.live import LiveHost
from tuner.host.overlay import OverlayHost
from tuner.model.apache import State
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.model.unknown import Unknown
from tuner.probe.apache.command_line import serves
from tuner.probe.apache.discovery.binary import read_build
from tuner.probe.gather import read_apache_config
from tuner.probe.hosts import open_host

MPM_FILE = "/etc/apache2/mods-enabled/mpm_event.conf"
SHOP = """
LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
ServerRoot {top}
ServerName shop
Listen 127.0.0.1:{port}
PidFile httpd.pid
ErrorLog error.log
User www-data
Group www-data
StartServers 1
<IfDefine BIG>
MaxRequestWorkers ${{WORKERS}}
</IfDefine>
"""


def start_shop(box, top="/srv/shop", port=7080, user=None):
    """A renamed binary in a tree of its own, started with relative paths."""
    box.write(f"{top}/conf/web.conf", SHOP.format(top=top, port=port))
    box.run("cp", require("apache2"), f"{top}/frontend")
    box.run("chown", "-R", user or "root", top)
    options = ["-d", ".", "-f", "conf/web.conf", "-DBIG", "-c", "Timeout 17"]
    box.run("./frontend", *options, cwd=top, env={"WORKERS": "77", "PWD": top}, user=user)
    pid_file = box.path(f"{top}/httpd.pid")
    box.wait_for(lambda: pid_file.exists() and pid_file.read_text())
    pid = int(pid_file.read_text())
    box.wait_for(lambda: box.path(f"/proc/{pid}/task/{pid}/children").read_text())
    return pid


def settle(box, children=2, threads=27):
    def ready():
        pid = box.apache_pid
        pids = box.path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        counts = [len(list(box.path(f"/proc/{each}/task").glob("*"))) for each in pids]
        return counts.count(threads) == children

    box.wait_for(ready)


def outer_pid(box):
    inside = psutil.Process(box.init_pid).children()
    return next(process.pid for process in inside if process.name() == "apache2")


@pytest.fixture(scope="module")
def stock():
    with Sandbox() as box:
        box.write("/etc/apache2/envvars", "export WORKERS=125\n", append=True)
        box.write(MPM_FILE, "MaxRequestWorkers ${WORKERS}\nListenBacklog 300\n", append=True)
        box.enable("cgid")
        box.run("sh", "-c", "echo 777 > /proc/sys/net/core/somaxconn")
        box.start()
        settle(box)
        yield box


def test_a_binary_read_says_what_it_says_when_run():
    binary = require("apache2")
    build = read_build(LiveHost(), binary)
    said = {
        flag: subprocess.run([binary, flag], capture_output=True, text=True)
        for flag in ("-v", "-V", "-l")
    }

    assert f"Apache/{'.'.join(map(str, build.version))} " in said["-v"].stdout
    assert f'HTTPD_ROOT="{build.server_root}"' in said["-V"].stdout
    assert f'SERVER_CONFIG_FILE="{build.main_file}"' in said["-V"].stdout
    sources = said["-l"].stdout.split(":")[1].replace("http_core", "http").split()
    assert set(build.modules) == {f"{name[:-2].removeprefix('mod_')}_module" for name in sources}
    assert read_build(LiveHost(), require("sh")) is None


def test_the_running_server(stock):
    facts = facts_inside(stock)
    apache = facts.apache

    assert (apache.state, apache.layout.name) == (State.RUNNING, "debian")
    assert apache.service.parent.pid == stock.apache_pid
    assert [child.threads for child in apache.service.children] == [27, 27]  # No CGI daemon.
    shown = {"MPM": "event", "ThreadsPerChild": "25", "ListenBacklog": "300"}
    assert apache.running.items() >= {**shown, "MaxRequestWorkers": "125", "Timeout": "300"}.items()
    assert facts.servers.main.setting("MaxRequestWorkers").value == "125"
    assert apache.open_files.setting.number == apache.service.limits.open_files == 8192
    assert (apache.changed_since_start, apache.others, facts.unread) == ((), (), ())
    assert (apache.config.problems, apache.starting_cgroup, apache.trusted) == ((), None, True)


def test_without_root(stock):
    facts = facts_inside(stock, user="nobody")

    assert facts.apache.service.parent.pid == stock.apache_pid
    assert facts.servers.main.setting("MaxRequestWorkers").value == "125"
    assert facts.apache.running["ListenBacklog"] == "300"
    assert any("private memory" in each.reason and each.remedy for each in facts.unread)


def test_a_container_is_read_from_outside(stock):
    pid = outer_pid(stock)
    facts = facts_of(pid=psutil.Process(pid).children()[-1].pid)

    assert facts.apache.entered_through == facts.apache.service.parent.pid == pid
    assert facts.servers.main.setting("MaxRequestWorkers").value == "125"
    assert facts.sysctls.running("net.core.somaxconn") == "777"
    assert facts.apache.running["ListenBacklog"] == "300"
    assert facts.apache.others == ()


def test_a_container_host_shows_only_the_container(stock, tmp_path):
    selection = Selection(pid=outer_pid(stock))
    host = open_host(selection)
    stock.link("/etc/absolute", "/etc/apache2/envvars")

    assert "WORKERS" in host.read_text("/etc/absolute")
    assert os.getppid() not in {process.pid for process in host.processes()}
    assert isinstance(host.query(["true"]), Unknown)
    for way_out in ("/proc/self/root/etc/apache2/envvars", "/proc/../etc/apache2/envvars"):
        text = host.read_text(way_out)
        assert not isinstance(text, str) or "WORKERS" in text
    patched = OverlayHost(host, {"/etc/apache2/conf-enabled/zz.conf": b"Timeout 9\n"})
    assert "/etc/apache2/conf-enabled/zz.conf" in read_apache_config(patched, selection).files


def test_a_pid_that_is_not_apache(stock):
    with pytest.raises(
        InputError, match=rf"process 1 is .*not Apache; running: {stock.apache_pid}"
    ):
        facts_inside(stock, pid=1)


def test_another_configuration_is_not_mixed_up_with_the_running_one(stock):
    stock.write("/srv/other/conf/httpd.conf", "ServerRoot /srv/other\nInclude conf/more.conf\n")
    stock.write("/srv/other/conf/more.conf", "Timeout ${WORKERS}\n")
    facts = facts_inside(stock, config="/srv/other/conf/httpd.conf")

    assert (facts.apache.state, facts.apache.layout.service) == (State.STOPPED, None)
    assert isinstance(facts.servers.main.setting("Timeout").value, Unknown)
    assert [other.pid for other in facts.apache.others] == [stock.apache_pid]
    assert facts_inside(stock, config="/etc/apache2/apache2.conf").apache.state is State.RUNNING


def test_a_private_tmp_is_no_container():
    with Sandbox() as box:
        box.run("unshare", "--mount", "sh", "-c", "mount -t tmpfs none /tmp && apache2ctl start")
        box.wait_for(lambda: box.apache_pid)
        settle(box)

        for user in (None, "nobody"):
            apache = facts_inside(box, user=user).apache
            assert (apache.state, apache.entered_through) == (State.RUNNING, None)


def test_the_only_apache_is_found_in_its_container():
    with Sandbox() as box:
        box.run("unshare", "--mount", "apache2ctl", "start")
        box.wait_for(lambda: box.apache_pid)
        settle(box)
        box.run("mount", "-t", "tmpfs", "none", "/etc/apache2")

        assert facts_inside(box).apache.entered_through == box.apache_pid
        with pytest.raises(InputError, match="in a container; run as root"):
            facts_inside(box, user="nobody")


def test_a_change_is_pending_until_a_reload():
    with Sandbox() as box:
        box.start()
        time.sleep(0.02)  # File times move in ticks.
        box.write(MPM_FILE, "ThreadsPerChild 30\n", append=True)
        assert facts_inside(box).apache.changed_since_start == (MPM_FILE,)

        box.run("apache2ctl", "graceful")
        settle(box, threads=32)
        assert facts_inside(box).apache.changed_since_start == ()


def test_several_instances():
    with Sandbox() as box:
        shop = start_shop(box)
        facts = facts_inside(box)
        apache = facts.apache
        assert (apache.binary, apache.config.server_root) == ("/srv/shop/frontend", "/srv/shop")
        assert facts.servers.main.setting("MaxRequestWorkers").value == "77"
        assert facts.servers.main.setting("Timeout").value == "17"
        assert (apache.running["MPM"], apache.layout.service) == ("prefork", None)
        box.run(*apache.layout.test_command, env={"WORKERS": "77"})

        blog = start_shop(box, "/srv/blog", 7081)
        with pytest.raises(InputError, match=rf"{shop} \(/srv/shop/.*{blog} .*--pid"):
            facts_inside(box)
        assert facts_inside(box, pid=blog).apache.config.main_file == "/srv/blog/conf/web.conf"

        box.start()
        apache = facts_inside(box).apache
        assert apache.service.parent.pid == box.apache_pid
        assert [other.pid for other in apache.others] == [shop, blog]


def test_root_gets_no_command_that_runs_a_tenants_binary():
    with Sandbox() as box:
        pid = start_shop(box, user="www-data")
        running = facts_inside(box, pid=pid).apache
        box.write("/srv/shop/conf/idle.conf", "ServerRoot /srv/shop\nTimeout 5\n")
        stopped = facts_inside(box, config="/srv/shop/conf/idle.conf").apache

        for apache in (running, stopped):
            assert (apache.trusted, apache.layout.test_command) == (False, ())
        assert facts_inside(box, pid=pid, user="www-data").apache.trusted


def test_stopped_and_then_removed():
    with Sandbox() as box:
        apache = facts_inside(box).apache
        assert (apache.state, apache.version_assumed) == (State.STOPPED, False)
        assert apache.starting_cgroup is not None

        box.run("rm", "-r", "/etc/apache2")
        assert facts_inside(box).apache.state is State.ABSENT


def test_a_proxy_in_front():
    listen = "import socket, time; s = socket.create_server(('127.0.0.1', 80)); time.sleep(60)"
    with Sandbox() as box:
        start_shop(box)
        assert facts_inside(box).apache.front_proxy is None

        box.link("/srv/nginx", os.path.realpath(psutil.Process().exe()))
        with box.popen("/srv/nginx", "-c", listen) as proxy:
            try:
                box.wait_for(lambda: ":0050 " in box.read("/proc/1/net/tcp"))
                assert facts_inside(box).apache.front_proxy == "nginx"
            finally:
                proxy.kill()


def test_a_parent_between_generations_runs_and_an_orphan_does_not(sandbox):
    box = sandbox("prefork")
    box.start()
    parent = box.apache_pid

    def children():
        return box.run("pgrep", "-P", parent).stdout.split()

    box.run("kill", "-STOP", parent)
    box.run("kill", "-KILL", *children())
    assert facts_inside(box).apache.state is State.RUNNING

    box.run("kill", "-CONT", parent)
    box.get("/")
    box.run("kill", "-KILL", parent)
    assert facts_inside(box).apache.state is State.STOPPED


@pytest.mark.parametrize("line", ["-t", "-k graceful", "-DFOREGROUND -k graceful-stop", "-qS"])
def test_a_check_or_a_signal_is_no_server(line):
    assert not serves(line.split())
    assert serves(["-k", "start", "-DFOREGROUND", "-f", "-t.conf"])
