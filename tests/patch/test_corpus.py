"""Every real tree yields a patch that applies, and that leaves nothing more to patch."""

import shutil
import subprocess

import pytest

from tests.support.programs import require
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import GIB, MIB
from tuner.patch.proposal import propose
from tuner.patch.unified import unified_diff


@pytest.mark.parametrize(
    ("options", "least_patched"),
    [
        (Options(memory_bytes=256 * MIB, cpus=1), 5),
        (Options(memory_bytes=16 * GIB, cpus=8, concurrency=3000), 10),
        (Options("static-mirror", 16 * GIB, 8, risky=True), 10),
    ],
    ids=["small", "busy", "risky"],
)
def test_the_patch_applies_and_settles(shared, tmp_path, options, least_patched):
    patched = 0
    for tree in sorted((shared / "corpus/roots").iterdir()):
        root = tmp_path / tree.name
        shutil.copytree(tree, root, symlinks=True)
        subprocess.run(["chmod", "-R", "u+w", root], check=True)
        proposal = propose(Selection(root=str(root)), options)
        assert not proposal.advice.plan.crashed, tree.name
        assert not proposal.advice.plan.conflicts, tree.name

        diff = unified_diff(proposal.patch.files)
        subprocess.run([require("patch"), "-sp1", "-d", root], input=diff, check=True)
        for file in proposal.patch.files:
            assert (root / file.path[1:]).read_bytes() == file.after, tree.name
        assert not propose(Selection(root=str(root)), options).patch.files, tree.name
        patched += bool(diff)
    assert patched >= least_patched
