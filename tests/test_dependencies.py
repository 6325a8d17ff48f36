"""The tests run beside many packages that a user's installation lacks."""

import ast
import sys
from pathlib import Path

import pytest

DECLARED = {
    "bs4",
    "rich",
    "click",
    "crawleruseragents",
    "jinja2",
    "markupsafe",
    "psutil",
    "pydantic",
    "pydantic_core",
    "yaml",
}


@pytest.mark.skipif(sys.version_info < (3, 10), reason="the list of standard modules is from 3.10")
def test_the_source_imports_only_what_it_declares():
    imported = set()
    for path in (Path(__file__).parents[1] / "tuner").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])

    assert imported - sys.stdlib_module_names - {"tuner"} <= DECLARED
