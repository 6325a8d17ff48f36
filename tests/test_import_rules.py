"""The import rules in pyproject.toml catch what they are meant to."""

import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.namespace import CHECKOUT
from tests.support.trees import write_tree

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="import-linter needs 3.11")

PARTS = [m.name for m in pkgutil.iter_modules([str(CHECKOUT / "tuner")]) if m.name != "__main__"]


def broken_contracts(directory, sources):
    """Lint an empty skeleton of tuner with these files added."""
    skeleton = {f"tuner/{part}/__init__.py": "" for part in PARTS}
    skeleton |= {"tuner/__init__.py": "", "tuner/host/live.py": "import psutil"}
    write_tree(directory, skeleton | sources)
    shutil.copy(CHECKOUT / "pyproject.toml", directory)
    linter = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(linter, cwd=directory, capture_output=True, text=True, check=False)
    broken = set(re.findall(r"^(.+) BROKEN", done.stdout, re.MULTILINE))
    assert done.returncode == bool(broken), done.stdout
    return broken


def test_permitted_imports_pass(tmp_path):
    sources = {
        "tuner/rules/a.py": "import tuner.budget, tuner.model, tuner.rules.b",
        "tuner/rules/b.py": "",
        "tuner/cli/a.py": "import os, tuner.workflows.a",
        "tuner/workflows/a.py": "import tuner.host.live",
    }

    assert broken_contracts(tmp_path, sources) == set()


def test_each_violation_breaks_its_contract(tmp_path):
    sources = {
        "tuner/rules/a.py": "from tuner.host import live",
        "tuner/budget/a.py": "import os.path",
        "tuner/render/a.py": "def late():\n    import subprocess",
        "tuner/cli/a.py": "from .. import probe",
        "tuner/probe/a.py": "import psutil",
    }

    broken = broken_contracts(tmp_path, sources)

    assert broken == {"rules", "budget", "render", "cli", "psutil only in host.live"}


def test_every_part_has_a_contract(tmp_path):
    sources = {f"tuner/{part}/a.py": "import tuner.cli" for part in PARTS}

    assert broken_contracts(tmp_path, sources) == set(PARTS) - {"cli"}
