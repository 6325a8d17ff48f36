"""The recorder's unit under a real systemd. scripts/vm-recorder-check does more, in a machine."""

import json
import time

import pytest

from tests.diagnosis.loads import changes, script
from tests.support.booted import Booted
from tuner.subsystems.recorder import AT_BOOT_FILE, UNIT, UNIT_FILE

pytestmark = pytest.mark.slow

PAGE = "<?php $s = str_repeat('x', rand(8, 8) << 20); sleep(1);"
VISITORS = """
import sys, threading, time, urllib.request
def visit():
    while True:
        urllib.request.urlopen("http://127.0.0.1/page.php").read()
for _ in range(int(sys.argv[1])):
    threading.Thread(target=visit, daemon=True).start()
time.sleep(float(sys.argv[2]))
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_it_is_installed_records_and_is_rolled_back():
    with Booted() as box:
        asked = box.tuner("watch", "--install-recorder", check=False)
        if "another user can change" in asked.stderr:
            pytest.skip(asked.stderr)
        assert (asked.returncode, "needs --yes" in asked.stderr) == (2, True)
        assert not box.path(UNIT_FILE).exists()

        box.tuner("watch", "--install-recorder", "--yes")
        assert "Nothing to change" in box.tuner("watch", "--install-recorder", "--yes").stdout
        box.run("sh", "-c", "a2enmod proxy_fcgi && a2enconf 'php*-fpm'")
        pid = box.show(UNIT, "MainPID")
        box.run("systemctl", "restart", "apache2", "php*-fpm.service")
        assert not box.read("/var/log/apache2/access.log")
        box.write("/var/www/html/page.php", PAGE)
        box.run(*script(VISITORS, 20, 25))
        assert box.show(UNIT, "MainPID") == pid

        box.run("systemctl", "stop", UNIT)
        box.run("systemctl", "restart", "apache2", "php*-fpm.service")
        box.run("systemctl", "start", "multi-user.target")  # As a boot does.
        wait_until(lambda: box.show(UNIT, "ActiveState") == "active")
        report = json.loads(box.tuner("recommend", "--no-logs", "--format", "json").stdout)
        basis = report["diagnosis"]["basis"]
        assert "the recorder's" in basis
        assert "before the last change" not in basis  # Inside the unit it sees the same limits.
        assert "drift" not in {finding["rule"] for finding in report["findings"]}
        assert report["diagnosis"]["bottleneck"] == "php-fpm"
        assert int(changes(report)["pm.max_children"]) >= 30
        assert "busiest moment of the recording" in json.dumps(report["budget"])

        box.tuner("rollback", "--yes")
        assert (box.show(UNIT, "ActiveState"), box.show(UNIT, "LoadState")) == (
            "inactive",
            "not-found",
        )
        assert not box.path(AT_BOOT_FILE).parent.exists()
