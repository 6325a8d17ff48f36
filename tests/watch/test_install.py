"""Installing the recorder, short of starting it: scripts/vm-recorder-check has real systemd."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import require
from tuner.model.errors import InputError
from tuner.subsystems.recorder import UNIT, UNIT_FILE
from tuner.watch.install import unit_text
from tuner.watch.own_code import open_to_others

NOBODY = 65534
LISTING = (
    "import sys; from tuner.watch.own_code import open_to_others as f; print(*f(sys.argv[1:]))"
)


def test_it_refuses_without_systemd(sandbox):
    box = sandbox()
    box.start()

    done = box.tuner("watch", "--install-recorder", "--yes", check=False)

    assert (done.returncode, "systemd is not running" in done.stderr) == (3, True)
    assert not box.path(UNIT_FILE).exists()


def test_code_that_others_can_change_is_found_wherever_it_hides(sandbox):
    box = sandbox()
    tree = """
        mount -t tmpfs -o mode=755 tmpfs /mnt && cd /mnt && umask 022
        mkdir -p safe/a open/inner deep/a/b linking shared
        touch safe/a/x.py open/inner/x.py deep/a/b/x.py shared/x.py
        ln -s .. safe/a/loop && ln -s ../shared/x.py linking/x.py
        chmod 775 open && chmod 646 deep/a/b/x.py && chmod 1777 shared
    """
    box.run("sh", "-ec", tree)

    def found(*places):
        return box.run(sys.executable, "-c", LISTING, *places).stdout.split()

    assert found("/mnt/safe", "/mnt/missing.zip") == []
    assert found("/mnt/open/inner") == found("/mnt/open/missing.zip") == ["/mnt/open"]
    assert found("/mnt/deep") == ["/mnt/deep/a/b/x.py"]
    assert found("/mnt/linking") == ["/mnt/shared"]


def test_another_users_file_is_not_trusted(tmp_path):
    (code := tmp_path / "x.py").touch(0o600)
    if os.geteuid() == 0:
        os.chown(code, NOBODY, -1)

    assert str(code) in open_to_others([str(tmp_path)])


def test_systemd_accepts_every_line_of_the_unit(tmp_path):
    Path(tmp_path, UNIT).write_text(unit_text((sys.executable, "--config", "/a site/httpd.conf")))

    verify = (require("systemd-analyze"), "verify", tmp_path / UNIT)
    done = subprocess.run(verify, capture_output=True, text=True, check=False)

    # It may also complain of the machine's cgroups.
    faults = [line for line in (done.stdout + done.stderr).splitlines() if UNIT in line]
    assert (done.returncode, faults) == (0, [])
    assert '--config "/a site/httpd.conf"\n' in Path(tmp_path, UNIT).read_text()


@pytest.mark.parametrize("path", ["/a\nExecStart=/bin/sh", "/100%n", "/$HOME", '/a"b'])
def test_a_path_stays_a_path(path):
    with pytest.raises(InputError):
        unit_text(("/usr/bin/python3", path))
