"""The recorder's unit under a real systemd. scripts/vm-recorder-check does more, in a machine."""

import json
import time

import pytest

from tests.support.booted import Booted
from tuner.model.evidence import RECORDER_STORE
from tuner.subsystems.recorder import AT_BOOT_FILE, UNIT, UNIT_FILE

pytestmark = pytest.mark.slow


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
        wait_until(lambda: any(box.path(RECORDER_STORE).glob("[0-9]*")))

        box.run("systemctl", "stop", UNIT)
        box.run("systemctl", "start", "multi-user.target")  # As a boot does.
        wait_until(lambda: box.show(UNIT, "ActiveState") == "active")
        report = json.loads(box.tuner("recommend", "--format", "json").stdout)
        basis = report["diagnosis"]["basis"]
        assert "the recorder's" in basis
        assert "before the last change" not in basis  # Inside the unit it sees the same limits.
        assert "drift" not in {finding["rule"] for finding in report["findings"]}
        assert not box.read("/var/log/apache2/access.log")

        box.tuner("rollback", "--yes")
        assert (box.show(UNIT, "ActiveState"), box.show(UNIT, "LoadState")) == (
            "inactive",
            "not-found",
        )
        assert not box.path(AT_BOOT_FILE).parent.exists()
