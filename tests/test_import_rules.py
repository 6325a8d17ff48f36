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

PARTS = [m.name for m in pkgutil.iter_modules([str(CHECKOUT / "tuner")]) if m.name != "__main__"]

# The table in docs/contributing.md. Besides these, any part may import `model` and `resources`.
STAGES = {"probe", "snapshot", "rules", "plan", "render", "capacity", "apply", "bench", "fleet"}
MAY_IMPORT = {
    "httpd": {"host"},
    "probe": {"host", "httpd"},
    "budget": {"pools"},
    "rules": {"budget", "pools"},
    "capacity": {"budget", "pools"},
    "apply": {"host"},
    "bench": {"host", "httpd"},
    "workflows": {"host", "httpd", "budget", "pools", *STAGES},
    "cli": {"workflows", "render"},
    "api": {"workflows", "render"},
}


def lint(directory, sources):
    """The complaints about an empty skeleton of tuner with these files added."""
    skeleton = {f"tuner/{part}/__init__.py": "" for part in PARTS}
    skeleton |= {"tuner/__init__.py": "", "tuner/host/live.py": "import psutil"}
    write_tree(directory, skeleton | sources)
    shutil.copy(CHECKOUT / "pyproject.toml", directory)
    linter = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(linter, cwd=directory, capture_output=True, text=True, check=False)
    complaints = done.stdout.partition("Broken contracts")[2]
    assert done.returncode == bool(complaints), done.stdout
    return complaints


def test_of_all_imports_between_parts_only_those_in_the_table_pass(tmp_path):
    pairs = set(permutations(PARTS, 2))
    allowed = {(a, b) for a, b in pairs if b in {"model", "resources", *MAY_IMPORT.get(a, ())}}
    allowed.remove(("resources", "model"))

    complaints = lint(tmp_path, {f"tuner/{a}/to_{b}.py": f"import tuner.{b}" for a, b in pairs})

    assert set(re.findall(r"tuner\.(\w+)\.to_(\w+)", complaints)) == pairs - allowed


def test_the_pure_stages_cannot_reach_the_machine_and_a_new_part_needs_a_place(tmp_path):
    sources = {
        "tuner/budget/a.py": "import os.path",
        "tuner/render/a.py": "def late():\n    import subprocess",
        "tuner/probe/a.py": "import psutil",
        "tuner/cli/a.py": "import os",
        "tuner/novel/__init__.py": "",
    }

    complaints = lint(tmp_path, sources)

    assert set(re.findall(r"tuner\.(\w+)\.a ->", complaints)) == {"budget", "render", "probe"}
    assert "tuner.novel" in complaints
