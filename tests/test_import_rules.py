"""The import rules in pyproject.toml catch what they are meant to."""

import pkgutil
import re
import shutil
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import pytest

from tests.support.namespace import CHECKOUT
from tests.support.trees import write_tree

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="import-linter needs 3.11")

PARTS = {m.name for m in pkgutil.iter_modules([str(CHECKOUT / "tuner")])} - {"__main__"}
FRONT = {"cli", "api"}
FEATURES = {"apply", "export", "bench", "capacity", "fleet", "watch"}
CORE = PARTS - FRONT - FEATURES


def lint(directory, sources):
    """The complaints about tuner's modules, emptied, with these files added."""
    skeleton = {str(x.relative_to(CHECKOUT)): "" for x in (CHECKOUT / "tuner").rglob("*.py")}
    for part in ("api", "resources"):  # As packages, so that they can take a file too.
        skeleton[f"tuner/{part}/__init__.py"] = skeleton.pop(f"tuner/{part}.py")
    skeleton["tuner/host/live.py"] = "import psutil"
    skeleton["tuner/model/facts.py"] = "import tuner.httpd.semantics.virtual_hosts"
    write_tree(directory, skeleton | sources)
    shutil.copy(CHECKOUT / "pyproject.toml", directory)
    linter = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(linter, cwd=directory, capture_output=True, text=True, check=False)
    complaints = done.stdout.partition("Broken contracts")[2]
    assert done.returncode == bool(complaints), done.stdout
    return complaints


def test_features_may_use_the_core_and_the_core_knows_no_feature(tmp_path):
    pairs = set(permutations(PARTS, 2))

    complaints = lint(tmp_path, {f"tuner/{a}/to_{b}.py": f"import tuner.{b}" for a, b in pairs})

    refused = set(re.findall(r"tuner\.(\w+)\.to_(\w+)", complaints))
    assert {(a, b) for a, b in pairs if b in FRONT or (a in CORE and b in FEATURES)} <= refused
    assert not {(a, b) for a, b in refused if a not in CORE and b in CORE}
    assert {b for a, b in pairs - refused if a == "model"} == {"resources"}


def test_the_pure_stages_cannot_reach_the_machine_and_a_new_part_needs_a_place(tmp_path):
    sources = {
        "tuner/sizing/a.py": "import os.path",
        "tuner/rules/a.py": "import tuner.host.base",
        "tuner/report/a.py": "def late():\n    import subprocess",
        "tuner/probe/a.py": "import psutil",
        "tuner/cli/a.py": "import os",
        "tuner/novel/__init__.py": "",
    }

    complaints = lint(tmp_path, sources)

    assert set(re.findall(r"tuner\.(\w+)\.a ->", complaints)) == {
        "sizing",
        "rules",
        "report",
        "probe",
    }
    assert "tuner.novel" in complaints
