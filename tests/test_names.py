"""A reader can tell what a module or a class is from its name and first line."""

import ast
from collections import defaultdict

import pytest

from tests.support.namespace import CHECKOUT


@pytest.fixture(scope="module")
def modules():
    paths = sorted((CHECKOUT / "tuner").rglob("*.py"))
    return {str(path.relative_to(CHECKOUT)): ast.parse(path.read_bytes()) for path in paths}


def test_no_two_classes_share_a_name(modules):
    places = defaultdict(list)
    for path, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                places[node.name].append(path)

    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_every_module_says_what_it_is_for(modules):
    silent = [path for path, tree in modules.items() if not ast.get_docstring(tree)]

    # A command's help says it.
    assert [path for path in silent if "cli/commands/" not in path] == ["tuner/__main__.py"]
