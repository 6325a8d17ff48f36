"""Undoing a remount gives the mount the atime option that it had."""

import sys

UNDO = """
import sys
from types import SimpleNamespace
from tuner.apply.model import Services
from tuner.apply.services.activation import perform
from tuner.model.plan import Action, Step
from tuner.subsystems.activation import owner_of
step = Step("Remount", (), Action.REMOUNT, "/srv")
back = owner_of(step).undo(step, SimpleNamespace(before={"/srv": sys.argv[1]}), None)
perform(back, Services(), may_cut=False)
"""


def test_noatime_comes_off_a_mount_that_has_no_fstab_line(sandbox):
    box = sandbox()
    for before in ("relatime", "strictatime"):
        box.run("mount", "-t", "tmpfs", "-o", f"nosuid,{before}", "tmpfs", "/srv")
        first = box.run("findmnt", "/srv").stdout
        box.run("mount", "-o", "remount,noatime", "/srv")

        box.run(sys.executable, "-c", UNDO, before)

        assert box.run("findmnt", "/srv").stdout == first
