import re
from dataclasses import replace

import pytest

from tests.probe.logs import weeks
from tests.probe.logs.weeks import NIGHT, request
from tests.support.advice import FPM_HANDLER, POOL, pool
from tuner.model.errors import InputError
from tuner.model.incidents import FLOOD, Incident, PageCost
from tuner.model.lane import OrdinaryPages, RequestKind
from tuner.report.text import text_report
from tuner.rules.remedies.lane_requests import LaneRequests, choose_requests

NAMED = {"remedies": ("slow-lane",)}
HOURS = (NIGHT - 9000, NIGHT + 9000)
LANE = "php8.2-fpm/www-slow-lane"
REFUSAL = (
    "(70007)The timeout specified has expired: AH00941: FCGI: failed to acquire connection for"
    " (localhost-slow-lane:8000)"
)


def logged(server, *lines, errors="", php="fpm", **options):
    files = {"/l/access.log": weeks.text(weeks.ordinary(*HOURS), *lines), "/l/error.log": errors}
    return server(weeks.CONFIG, php=php, files=files, **options)


def offers(host):
    return [x for x in host.advise().plan.items if x.rule.id == "slow-lane"]


class TestSlowLane:
    RULE = "slow-lane"

    def test_fires_after_a_flood_until_it_is_made(self, server):
        host = logged(server, weeks.crawler(1500))

        (offer,) = offers(host)
        assert (offer.finding.gain, offer.severity.value) == (10, "warning")
        assert not host.check(self.RULE).decisions
        host.fix(self.RULE, **NAMED)
        assert not offers(host)

    @pytest.mark.parametrize(("referer", "count"), [("-", 1), ("https://a.example/admin", 0)])
    def test_fires_where_unusual_requests_filled_the_server(self, server, referer, count):
        searches = [
            request(at, "127.0.0.1", f"/?s={n}", referer=referer)
            for n, at in weeks.times(90, seconds=60)
        ]
        host = logged(server, searches, errors=weeks.full(NIGHT))

        assert len(offers(host)) == count

    @pytest.mark.parametrize(("later_s", "severity"), [(-9000, "warning"), (9000, "info")])
    def test_it_is_optional_once_the_limits_have_changed(self, server, later_s, severity):
        def changed(facts):
            logs = replace(facts.evidence.logs, changed_at=NIGHT + later_s)
            return replace(facts, evidence=replace(facts.evidence, logs=logs))

        (offer,) = offers(logged(server, weeks.crawler(1500), alter=changed))

        assert offer.severity.value == severity

    def test_quiet(self, server):
        assert not offers(logged(server))
        assert not offers(logged(server, weeks.rush(700)))

    def test_on_mod_php_it_names_the_first_step(self, server):
        host = logged(server, weeks.crawler(1500), php="mod_php", mpm="prefork")

        (offer,) = offers(host)

        assert "mpm-choice" in offer.finding.obstacle
        assert offer.command[3:] == ("--with", "mpm-choice", "--with", "slow-lane")
        assert "cannot be made" not in text_report(host.advise(), (), in_full=True)

    @pytest.mark.parametrize(
        ("config", "options", "reason"),
        [
            ("", {"php": "fpm", "mpm": "prefork"}, "event MPM"),
            ("", {"mpm": "prefork"}, "none on this host"),
            ("SSLVerifyClient require\n", {"php": "fpm", "modules": ["ssl"]}, "certificates"),
            ("", {"php": "fpm", "files": {POOL: "; Managed by Puppet\n" + pool()}}, "Puppet"),
            (
                "",
                {"php": "fpm", "files": {POOL: pool(), POOL + "2.conf": "env[RUNS_ON] = 1\n"}},
                "www.conf2.conf:1",
            ),
        ],
    )
    def test_refused(self, server, config, options, reason):
        with pytest.raises(InputError, match=f"slow-lane cannot be made: .*{reason}"):
            server(config, **options).patch(**NAMED)

    def test_one_site_under_two_hosts(self, server):
        host = server(
            "<VirtualHost *:80>\nServerName a.test\n</VirtualHost>\n"
            f"<VirtualHost *:443>\nServerName a.test\n{FPM_HANDLER}</VirtualHost>\n"
            "<VirtualHost *:80>\nServerName b.test\n</VirtualHost>\n",
            php="fpm",
        )
        host.fix(self.RULE, sites=("a.test",), **NAMED)

        found = host.subject().facts.servers.find("SetEnvIfExpr")
        assert [x.server.name for x in found] == ["a.test", "a.test"]

    def test_it_is_in_the_budget_and_never_grows(self, server):
        host = server(php="fpm", memory="1G")
        without, named = (host.advise(concurrency=900, **x).budget for x in ({}, NAMED))
        key = LANE.removesuffix("-slow-lane")
        assert named.allocation(key).workers == without.allocation(key).workers - 2

        host.fix(self.RULE, **NAMED)
        after = host.advise(concurrency=900)
        assert after.budget.allocation(LANE).workers == 2
        assert after.budget.allocation(key).workers == named.allocation(key).workers
        assert LANE not in {x.target.scope for x in after.plan.decisions}

    def test_its_refusals_are_no_errors(self, server):
        bots = [(at, line.replace('" 500 ', '" 503 ')) for at, line in weeks.crawler(1500)]
        errors = "".join(weeks.error(at, REFUSAL) for at, _ in bots[::10])
        host = logged(server, bots, errors=errors)
        host.apply(**NAMED)

        advice = host.advise()
        (flood,) = advice.facts.evidence.logs.incidents
        assert (flood.kind, flood.refused, flood.errors) == (FLOOD, 1000, 0)
        assert "The slow lane refused 1,000. None failed." in " ".join(
            text_report(advice, []).split()
        )
        assert "backend-failures" not in {x.rule.id for x in advice.plan.items}

    def test_the_log_keeps_the_site_s_own_pages_out(self, server):
        pages = [
            request(at, "192.0.2.1", f"/?p={n}", referer="https://a.example/")
            for n, at in weeks.times(200, HOURS[0], 18000)
        ]
        (item,) = logged(server, pages, weeks.crawler(1500)).check(self.RULE, **NAMED).items

        assert "needs them: queries of only p." in item.finding.why


def query(*names, share):
    return RequestKind(True, "", names, share, share)


FLOODED = Incident(FLOOD, 0, 1, 1, 1, 1, 1, parameters=("s",), uncacheable_share=1)
AJAX = RequestKind(False, "/ajax.php", (), 0.2, 0.2)
LOGIN_BOTS = RequestKind(False, "/login.php", (), 0.3, 0)
FEED = replace(FLOODED, pages=(PageCost("/feed/", "GET", 9, 0.9),), uncacheable_share=0)


@pytest.mark.parametrize(
    ("kinds", "per_s", "flood", "wanted"),
    [
        ([query("s", share=0.15), query("p", share=0.15)], 1, FLOODED, LaneRequests(("p",))),
        ([query("s", share=0.5)], 1, FLOODED, LaneRequests(("s",))),
        ([AJAX, LOGIN_BOTS], 1, FLOODED, LaneRequests((), ("/ajax.php",))),
        ([query("s", share=0.05), query("v", share=0.04)], 30, FLOODED, LaneRequests(("v",))),
        ([], 1, FEED, LaneRequests((), (), ("/feed/",))),
        ([RequestKind(True, "/feed/", (), 0.1, 0)], 1, FEED, LaneRequests()),
    ],
)
def test_what_goes_to_the_lane(kinds, per_s, flood, wanted):
    assert choose_requests(OrdinaryPages(per_s, tuple(kinds)), [flood], room_per_s=2) == wanted


@pytest.mark.parametrize(
    ("line", "is_in_lane"),
    [
        ("GET /a", False),
        ("HEAD /?p=1&utm_medium=x", False),
        ("POST /ajax.php?x=1", False),
        ("GET /?p=1&s=x", True),
        ("GET /?pp=1", True),
        ("GET /ajax.php?x=1", True),
        ("POST /ajax.php/../login.php", True),
        ("GET /tag/7/feed/", True),
    ],
)
def test_the_expression(line, is_in_lane):
    expression = LaneRequests(("p",), ("/ajax.php",), ("/tag/*/feed/",)).expression
    light, added = re.findall("m#(.*?)#", expression.replace("*+", "*"))

    assert (
        not re.match(light, f"{line} HTTP/1.1") or bool(re.match(added, f"{line} "))
    ) == is_in_lane
