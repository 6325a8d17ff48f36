import ast
import re
from pathlib import Path

import pytest

from tuner.report.rule_pages import rule_reference
from tuner.rules.catalogue import catalogue

HERE = Path(__file__).parent
CASES = "\n".join(path.read_text() for path in sorted(HERE.rglob("test_*.py")))


@pytest.mark.parametrize("rule_id", catalogue())
def test_every_rule_has_its_page_and_its_cases(rule_id):
    info = catalogue()[rule_id].info
    cases = re.search(rf'^    RULE = "{rule_id}"\n(.*?)(?=^class |\Z)', CASES, re.M | re.S)

    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", rule_id)
    assert all((info.risk, info.activation, info.sources))
    assert info.page, "the docstring needs a summary, an empty line, and then the rule's page"
    assert "\n" not in info.summary, "the docstring's summary must fit one line"
    assert cases, f'no test class has RULE = "{rule_id}"'
    assert "def test_fires" in cases[1], "its test class needs a test_fires..."
    assert "def test_quiet" in cases[1], "its test class needs a test_quiet..."


def test_every_finding_says_what_to_do():
    """Here for those that no test reaches; `Server.advise` checks each that one does."""
    silent = []
    for path in sorted((HERE.parents[1] / "tuner/rules").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            call = node.value if isinstance(node, ast.Yield) else None
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Finding":
                named = {x.arg for x in call.keywords}
                if len(call.args) < 3 and not named & {"changes", "steps", "obstacle", "price"}:
                    silent.append(f"{path.name}:{call.lineno}")

    assert not silent, "give each of these findings changes or steps"


def test_the_reference_is_current():
    expected = rule_reference(rule.info for rule in catalogue().values())

    written = (HERE.parents[1] / "docs/rules.md").read_text()
    assert written == expected, "run: tuner explain --format markdown > docs/rules.md"
