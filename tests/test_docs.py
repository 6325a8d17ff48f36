"""The manual stays in step with the product."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import click
import pytest

from tuner.cli.main import cli
from tuner.model.profile import Profile
from tuner.workflows.profiles import load_profile

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def text(page):
    return page.read_text("utf-8")


def shown_commands(page):
    blocks = "".join(re.findall(r"^```(?:sh|console)\n(.*?)^```", text(page), re.M | re.S))
    lines = re.findall(
        r"^(?:\$ )?(?:sudo )?(?:tuner|scripts/run) (.*)", blocks.replace("\\\n", " "), re.M
    )
    return [shlex.split(re.split(r" [|><]", line)[0], comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_has_real_options(page):
    for words in shown_commands(page):
        command, context = cli, click.Context(cli)
        while (
            isinstance(command, click.Group)
            and words
            and words[0] in command.list_commands(context)
        ):
            command = command.get_command(context, words.pop(0))
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in words if re.match(r"--?\w", word)} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text(page)):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page_and_command():
    readme = text(PAGES[0])

    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    commands = text(CHECKOUT / "docs/commands.md")
    assert [name for name in cli.list_commands(None) if f"`{name}" not in commands] == []


def test_the_profile_page_has_every_key_and_a_valid_example(tmp_path):
    page = text(CHECKOUT / "docs/profiles.md")
    (tmp_path / "own.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])

    assert [key for key in (x.name for x in fields(Profile)) if f"`{key}`" not in page] == []
    assert load_profile(str(tmp_path / "own.yaml")).pin.php_fpm == {
        "www": {"pm.max_children": "40"}
    }
