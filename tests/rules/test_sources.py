"""docs/sources.md stays in step with the rules, and with the documents."""

import re
from pathlib import Path

import pytest

from tuner.cli.main import COMMANDS
from tuner.rules.catalogue import catalogue

PAGE = (Path(__file__).parents[2] / "docs/sources.md").read_text("utf-8")
TITLES = dict(re.findall(r"^- \*\*(.+)\*\*: \*(.+)\*$", PAGE, re.M))
FILES = {
    "IRIS article": "iris-gateway-article.txt",
    "EC2 study": "ec2-study.txt",
    "Book": "book-chapter.txt",
    "Oracle guide": "oracle-http-server-guide.txt",
    "HEAnet paper": "heanet-paper.txt",
}
SETTING = re.compile(
    r"\b(?:tcp|worker|rmem)_\w+|(?<=vm/)[\w-]+|pm\.\w+"
    r"|\b(?:Max|Min|Start|Thread|Keep|SSL|Allow|Server|Threads)[A-Z][a-z]\w+"
)


def rows(document):
    return "\n".join(line for line in PAGE.splitlines() if line.startswith(f"| {document} |"))


def test_every_rule_and_command_that_it_names_exists():
    assert set(re.findall(r"rules\.md#([\w-]+)", PAGE)) <= set(catalogue())
    assert set(re.findall(r"`tuner (\w+)", PAGE)) <= set(COMMANDS)


@pytest.mark.parametrize("document", FILES)
def test_every_rule_that_credits_a_document_is_in_its_rows(document):
    crediting = {key for key, rule in catalogue().items() if TITLES[document] in rule.info.sources}
    absent = sorted(crediting - set(re.findall(r"rules\.md#([\w-]+)", rows(document))))

    assert crediting
    assert not absent, (
        f'in docs/sources.md, link to rules.md#{absent[0]} from a row that begins "| {document} |",'
        " or take that work out of the rule's `sources`"
    )


@pytest.mark.parametrize("document", FILES)
def test_every_setting_in_a_document_is_in_its_rows(shared, document):
    named = set(SETTING.findall((shared / "sources" / FILES[document]).read_text("utf-8")))

    assert {name for name in named - {"ServerAdmin"} if name not in rows(document)} == set()
