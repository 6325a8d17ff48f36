"""A kill, a failed write, a full disk or Ctrl-C at each point in turn."""

import hashlib
import json
import sys

import pytest

from tests.apply.hosts import DRIVER, SITE, saved_plan

# Named so that the Include comes first in the plan: writing in that order would break Apache.
PART = "/etc/apache2/parts/timeout.conf"
SYSCTL = "/etc/sysctl.d/zz-tuner.conf"
# With the fewest points that each must find, so that a driver which breaks nothing fails.
RUNS = [
    ("kill", "apply", 9),
    pytest.param("kill", "rollback", 7, marks=pytest.mark.slow),
    ("fail", "apply", 20),
    pytest.param("fail", "rollback", 10, marks=pytest.mark.slow),
    ("interrupt", "apply", 7),
    pytest.param("full", "apply", 7, marks=pytest.mark.slow),
]


@pytest.mark.parametrize(("mode", "command", "least"), RUNS)
def test_the_files_stay_valid_and_all_is_restored(sandbox, tmp_path, mode, command, least):
    box = sandbox()
    if mode == "kill":  # The others differ from it only in what they do to files.
        box.start()
    box.write(SYSCTL, "net.core.somaxconn = 4096\n")
    additions = {
        SITE: f"Include {PART}\n",
        PART: "Timeout 77\n",
        SYSCTL: "net.core.somaxconn = 5000\n",
    }
    option, path = saved_plan(box, tmp_path, additions)
    plan = json.loads(path.read_text())
    kernel = {"kind": "sysctl", "name": "net.core.somaxconn", "value": "5000"}
    plan["effects"].append(plan["effects"][0] | kernel | {"activate": "sysctl"})
    plan["inputs"] |= sysctl_inputs(box)
    path.write_text(json.dumps(plan))

    assert int(box.run(*DRIVER, mode, command, option, path, timeout=600).stdout) >= least


def sysctl_inputs(box):
    imports = "from tuner.probe.system.sysctl.settings import *; from tuner.host.live import *"
    listed = box.run(sys.executable, "-c", f"{imports}; print(*read_sysctls(LiveHost()).files)")
    paths = listed.stdout.split()
    return {path: hashlib.sha256(box.path(path).read_bytes()).hexdigest() for path in paths}
