"""The manual stays in step with the product. tests/manual runs its commands."""

import functools
import re
from dataclasses import fields

import pytest

from benchmarks import outcome, publish
from tests.manual.pages import CHECKOUT, PAGES, text
from tuner.advice.profiles import load_profile
from tuner.cli.main import cli
from tuner.model.profile import Profile


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@functools.cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_file_of_the_project_that_is_named_exists(page):
    named = re.findall(r"`((?:tuner|tests|scripts|requirements)/[a-z0-9_./-]*)`", text(page))

    assert [path for path in named if not (CHECKOUT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_are_in_blocks_that_are_run(page):
    assert re.findall(r"^```(?:bash|shell|console|zsh)", text(page), re.M) == []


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


def test_the_published_figures_are_the_measured_ones():
    for path, renewed in publish.pages(outcome.read(publish.MEASURED)).items():
        assert path.read_text(encoding="utf-8") == renewed, "run: python -m benchmarks.publish"
