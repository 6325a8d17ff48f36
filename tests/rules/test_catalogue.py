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


def test_the_reference_is_current():
    expected = rule_reference(rule.info for rule in catalogue().values())

    written = (HERE.parents[1] / "docs/rules.md").read_text()
    assert written == expected, "run: tuner explain --format markdown > docs/rules.md"
