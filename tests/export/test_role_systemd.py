"""The generated role's kernel, systemd and PHP-FPM steps, under real systemd."""

import json
import os
import sys

import pytest

from tests.export.test_role import changed
from tests.support.booted import Booted
from tests.support.programs import SYSTEM_PATH

# As on RHEL, systemd runs httpd itself, so that the unit's limit is the one that counts.
DIRECT = """[Service]
EnvironmentFile=/etc/apache2/variables
LimitNOFILE=128
ExecStart=
ExecStart=/usr/sbin/apache2 -k start
"""
SET_UP = """
a2enmod proxy_fcgi && a2enconf 'php*-fpm' && . /etc/apache2/envvars &&
env | grep ^APACHE_ >/etc/apache2/variables && sysctl -w net.core.somaxconn=128 &&
systemctl daemon-reload && systemctl restart apache2
"""
PROFILE = "pin: {php-fpm: {www: {pm.max_children: 7, pm.start_servers: 3}}}\n"
PLAN = ("--concurrency", "1000", "--profile", "/srv/profile.yaml")
PLAN += ("--only", "open-files,listen-backlog,pinned")
# It passes the test of the configuration, and fails on a start with the plan's limit.
TRAP = "[Service]\nExecStartPre=/bin/sh -c 'test $$(ulimit -n) = 128'\n"
UNIT = "/etc/systemd/system/apache2.service.d"
FPM = "php8.2-fpm"


@pytest.mark.slow
def test_a_failed_start_brings_the_server_back_then_every_step_takes_effect():
    def play(*options):
        given = {"ansible_python_interpreter": "/usr/bin/python3", "tuner_allow_restart": True}
        words = ("-i", "here,", "-c", "local", "-e", json.dumps(given), "/srv/out/tuner.yml")
        env = {"PATH": f"{os.path.dirname(sys.executable)}:{SYSTEM_PATH}", "HOME": "/srv"}
        return box.run("ansible-playbook", *words, *options, env=env, check=False, timeout=900)

    def state():
        limits = box.read(f"/proc/{box.show('apache2', 'MainPID')}/limits")
        return {
            "files": int(limits.partition("Max open files")[2].split()[0]),
            "queue": int(box.run("ss", "-Hltn", "sport = :80").stdout.split()[2]),
            "children": len(box.run("pgrep", "-f", "^php-fpm: pool").stdout.split()),
        }

    with Booted() as box:
        box.write(f"{UNIT}/direct.conf", DIRECT)
        box.write("/srv/profile.yaml", PROFILE)
        box.run("sh", "-c", SET_UP)
        box.tuner("generate", "--target", "ansible", "--out", "/srv/out", *PLAN)
        master = box.show(FPM, "MainPID")
        assert state() == {"files": 128, "queue": 128, "children": 2}

        assert changed(play("--check")) > 0
        assert state() == {"files": 128, "queue": 128, "children": 2}

        box.write(f"{UNIT}/trap.conf", TRAP)
        assert "The old files are back" in play().stdout
        assert box.show("apache2", "ActiveState") == "active"
        assert state() == {"files": 128, "queue": 128, "children": 2}

        box.path(f"{UNIT}/trap.conf").unlink()
        done = play()
        assert changed(done) > 0
        assert "kills the PHP requests in progress" in done.stdout
        planned_files = int(box.show("apache2", "LimitNOFILESoft"))
        assert planned_files >= 1024
        assert state() == {"files": planned_files, "queue": 1024, "children": 3}
        assert box.show(FPM, "MainPID") == master
        assert changed(play()) == 0
        box.tuner("diff", "--exit-code", *PLAN)

        box.run("sh", "-c", "sysctl -w net.core.somaxconn=128 && /lib/systemd/systemd-sysctl")
        assert box.run("sysctl", "-n", "net.core.somaxconn").stdout == "4096\n"
