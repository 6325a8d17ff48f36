"""What every remedy shares, shown with one made for the purpose."""

import json
from dataclasses import replace

import pytest

from tests.support.advice import SITE
from tuner import api
from tuner.apply.pending import pending_install
from tuner.apply.storage.saved_plan import check_remedies, dump_plan, load_plan
from tuner.model.change import Exactly
from tuner.model.errors import InputError
from tuner.model.finding import Finding, Severity
from tuner.model.options import Options
from tuner.model.patch import Patch
from tuner.model.unknown import Unknown
from tuner.patch.proposal import proposal_for
from tuner.report.html.report import html_report
from tuner.report.json_report import report_json
from tuner.report.markdown import markdown_report
from tuner.report.text import text_report
from tuner.rules.base import HTTPD, rule
from tuner.rules.catalogue import catalogue
from tuner.rules.changes import apache_change
from tuner.rules.remedies.sites import chosen_sites

NAMED = {"remedies": ("haste",)}
COMMAND = "tuner diff --patch --with haste"
SITES = """
<VirtualHost *:80>
ServerName http://Shop.example:80
ServerAlias www.shop.example
</VirtualHost>
<VirtualHost *:80>
ServerName blog.example
</VirtualHost>
"""


@rule("haste", Severity.INFO, risk="Some.", activation="Now.", sources=(HTTPD,), is_remedy=True)
def haste(ctx):
    """Hurry."""
    if ctx.config.has_module("dav"):
        yield Unknown("the locks cannot be read")
        return
    for site in chosen_sites(ctx):
        change = apache_change(site, site.setting("Timeout"), Exactly("7"), "Haste.")
        yield Finding("Hurry", "It is slow.", (change,), gain=4, price="Waste.")
    if ctx.config.has_module("cgi"):
        yield Finding("No hurry", "It is slow.", obstacle="install the package speed")


@pytest.fixture(autouse=True)
def _with_the_remedy(monkeypatch):
    monkeypatch.setitem(catalogue(), "haste", haste)


def hurried(plan):
    return [x.target.scope for x in plan.decisions if x.value == "7"]


def test_it_is_planned_only_when_named_and_consents_to_nothing_else(server):
    host = server(SITES + "HostnameLookups Double\n")

    assert not hurried(host.advise(risky=True).plan)
    plan = host.advise(**NAMED).plan
    assert len(hurried(plan)) == 2
    assert "HostnameLookups" not in {x.target.name for x in plan.decisions}
    assert hurried(host.advise(only=("pinned",), **NAMED).plan)


def test_every_format_offers_it_first_with_its_price_and_command(server):
    advice = server(SITES + "HostnameLookups On\n").advise()

    first = json.loads(report_json(advice))["findings"][0]
    assert (first["rule"], first["planned"], first["changes"]) == ("haste", False, [])
    assert first["remedy"] == {"gain": 4, "price": "Waste.", "command": COMMAND, "obstacle": None}
    pages = text_report(advice, []), markdown_report(advice, []), html_report(advice, Patch(), ())
    for page in pages:
        assert page.count("The price: Waste.") == page.count(COMMAND) == 1


@pytest.mark.parametrize("name", ["shop.example", "WWW.shop.example"])
def test_a_site_is_picked_by_any_of_its_names(server, name):
    (scope,) = hurried(server(SITES).advise(sites=(name,), **NAMED).plan)

    assert "shop" in scope.lower()


def test_the_main_server_is_a_site_on_a_port_of_its_own(server):
    assert len(hurried(server(SITES + "Listen 81\n").advise(**NAMED).plan)) == 3


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"remedies": ("hast",)}, "no remedy is called 'hast'; did you mean haste?"),
        ({"remedies": ("pinned",)}, "no remedy is called 'pinned'; --with takes .*haste"),
        ({"skip": ("haste",), **NAMED}, "both --with and --skip"),
        ({"sites": ("blog.example",)}, "--site needs --with"),
        ({"sites": ("blog.exampel",), **NAMED}, "did you mean blog.example?"),
        ({"sites": ("x",), **NAMED}, "no site is called 'x'; this server has blog.example, "),
    ],
)
def test_a_wrong_name_is_refused(server, options, error):
    with pytest.raises(InputError, match=error):
        api.recommend(api.Selection(root=str(server(SITES).root)), api.Options(**options))


@pytest.mark.parametrize(
    ("module", "reason"),
    [("cgi", "install the package speed"), ("dav", "the locks cannot be read")],
)
def test_one_that_cannot_be_made_says_why_and_changes_nothing(server, module, reason):
    host = server(SITES + "HostnameLookups On\n", modules=[module])
    advice = host.advise(**NAMED)

    assert not hurried(advice.plan)
    assert f"haste cannot be made: {reason}." in text_report(advice, [])
    with pytest.raises(InputError, match=f"haste cannot be made: {reason}"):
        host.patch(**NAMED)
    assert host.patch().files


def test_an_edit_that_cannot_be_written_refuses_the_whole(server):
    def managed(facts):
        return replace(facts, managed={SITE: "Puppet"})

    with pytest.raises(InputError, match=r"haste cannot be made: Timeout: .*Puppet"):
        server(SITES, alter=managed).patch(**NAMED)


def test_a_saved_plan_needs_its_remedies_named_again(server, tmp_path):
    host, path = server(SITES), tmp_path / "plan.json"
    path.write_bytes(dump_plan(pending_install(proposal_for(host.subject(), host.advise(**NAMED)))))
    saved = load_plan(str(path))

    assert (saved.remedies, saved.risky) == (("haste",), ())
    check_remedies(saved, Options(**NAMED), "plan.json")
    with pytest.raises(InputError, match="add --with haste"):
        check_remedies(saved, Options(risky=True), "plan.json")
    with pytest.raises(InputError, match="does not hold haste"):
        check_remedies(replace(saved, remedies=()), Options(**NAMED), "plan.json")
