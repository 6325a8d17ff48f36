import gzip
import json
import time
from dataclasses import replace
from functools import cache

import pytest

from tests.probe.logs import weeks
from tests.probe.logs.lines import read
from tests.probe.logs.weeks import CONFIG, DAY, END, NIGHT, START, text
from tuner.advice.advise import advise, demand_of
from tuner.diagnosis.traffic import recent_traffic
from tuner.formats.snapshot.store import dump_snapshot
from tuner.model.options import Options
from tuner.probe.logs.read import read_logs
from tuner.probe.logs.week import incidents, peak, survey
from tuner.probe.logs.week.requests import requests_between
from tuner.report.incidents import down_now, story_of
from tuner.report.json_report import report_json
from tuner.report.markdown import markdown_report
from tuner.report.text import text_report

usual = cache(weeks.ordinary)


@pytest.fixture
def facts_of(server):
    def make(access, errors="", more=None, **options):
        files = {"/l/access.log": access, "/l/error.log": errors, **(more or {})}
        subject = server(CONFIG, files=files).subject()
        logs = read_logs(subject.host, subject.facts, budget_bytes=200_000, **options)
        evidence = replace(subject.facts.evidence, logs=logs, now=time.time())
        return replace(subject.facts, evidence=evidence)

    return make


def rotated(*groups):
    """As Debian leaves them: one file a day, all but two of them gzipped."""
    lines = [x for each in groups for x in each]
    days = [text([x for x in lines if int((END - x[0]) // DAY) == n]) for n in range(7)]
    old = {f"/l/access.log.{n}.gz": gzip.compress(days[n].encode(), 1) for n in range(2, 7)}
    return days[0], {"/l/access.log.1": days[1], **old}


def test_a_period_that_ends_before_it_begins_has_no_requests(facts_of, monkeypatch):
    """As the hours after an incident do, where that reaches past the end of the log."""
    found = []

    def backwards(index, start_at, end_at, most_bytes):
        found.append(requests_between(index, NIGHT + 300, NIGHT, most_bytes))
        return requests_between(index, start_at, end_at, most_bytes)

    monkeypatch.setattr(incidents, "requests_between", backwards)
    facts_of(text([*weeks.ordinary(NIGHT - 3600, NIGHT + 3600), *weeks.crawler(1500)]))

    assert found
    assert not any(found)


def test_the_morning_after_a_flood(facts_of):
    access, more = rotated(usual(), weeks.crawler())
    noise = weeks.error(END - 60, "AH00128: File does not exist: /x") * 3000
    restart = weeks.error(NIGHT + 900, "AH00489: Apache configured -- resuming normal operations")
    more["/l/error.log.2.gz"] = gzip.compress((weeks.full(NIGHT + 5) + restart).encode())
    more["/var/log/kern.log.1"] = weeks.killed(NIGHT + 100)
    failed = sum(" 503 " in x and NIGHT <= at < NIGHT + 300 for at, x in usual()) + 4000

    facts = facts_of(access, noise, more)

    advice = advise(facts, Options())
    (incident,) = json.loads(report_json(advice))["incidents"]
    assert (incident["kind"], incident["errors"]) == ("flood", failed)
    assert (incident["began_at"], incident["ended_at"]) == (NIGHT, NIGHT + 300)
    assert [(x["name"], x["address_count"], x["requests"]) for x in incident["senders"]] == [
        ("GPTBot", 6, 4500),
        (None, 1, 1500),
    ]
    assert [x["path"] for x in incident["pages"][:2]] == ["/wp-login.php", "/"]  # By time.
    assert incident["parameters"] == ["s", "paged"]
    screen = " ".join(" ".join(text_report(advice, []).splitlines()[:24]).split())
    for words in ("02:14 to 02:19", "GPTBot", "192.0.2.77", "POST /wp-login.php", f"{failed:,}"):
        assert words in screen
    for words in ("killed MariaDB", "workers ran out at 02:14", "restarted or reloaded at 02:29"):
        assert words in screen
    assert "## A flood of bots" in markdown_report(advice, [])
    assert facts.evidence.logs.peak_is_flood
    snapshot = dump_snapshot(facts)
    assert "GPTBot" in snapshot
    assert not any(x in snapshot for x in ("192.0.2.", "203.0.113.", "198.18.", "secret1"))


def test_a_scraper_with_one_request_from_each_address(facts_of):
    (incident,) = facts_of(text(usual(), weeks.scraper())).evidence.logs.incidents

    (sender,) = incident.senders
    assert (incident.kind, sender.kind) == ("flood", "swarm")
    assert sender.address_count == pytest.approx(10_000, abs=10)
    assert incident.parameters == ("colour",)


@pytest.mark.parametrize("proxy", [None, "10.0.0.1"])
def test_a_rush_is_no_flood_and_is_the_peak(facts_of, proxy):
    lines = [*usual(), *weeks.rush()]
    if proxy:
        lines = [(at, f"{proxy} {line.partition(' ')[2]}") for at, line in lines]

    facts = facts_of(text(lines), weeks.full(NIGHT + 5))

    logs, traffic = facts.evidence.logs, recent_traffic(facts)
    (incident,) = logs.incidents
    assert incident.kind == ("surge" if proxy else "rush")
    assert (story_of(incident).lines, logs.peak_is_flood) == ((), False)
    assert traffic.rate_per_s == 30
    for started_at in (START + DAY, NIGHT - 60, NIGHT + 900):
        served = sum(at >= started_at for at, _ in lines)
        assert traffic.served_since(started_at) == pytest.approx(served, rel=0.03)


@pytest.mark.parametrize("rate", [3000, 9000])
def test_a_peak_too_dense_to_read_in_full_still_has_its_rate(facts_of, monkeypatch, rate):
    monkeypatch.setattr(peak, "_MOST_BYTES", 600_000)
    seconds = (weeks.request(NIGHT + n, "192.0.2.1", "/logo.png")[1] * rate for n in range(6))

    traffic = recent_traffic(facts_of("".join(seconds)))

    assert traffic.rate_per_s == pytest.approx(rate, rel=0.1)


def test_sizing_goes_by_the_visitors_beside_a_larger_flood(facts_of):
    access = text(usual(), weeks.rush(1000, NIGHT - DAY), weeks.crawler())

    for errors in ("", weeks.full(NIGHT - DAY + 9) + weeks.full(NIGHT + 9)):
        facts = facts_of(access, errors)

        assert not facts.evidence.logs.peak_is_flood
        assert recent_traffic(facts).mean_per_s == pytest.approx(10, abs=1)


def test_no_limit_rises_for_a_flood(facts_of):
    hours = weeks.ordinary(NIGHT - 9000, NIGHT + 9000)

    facts = facts_of(text(hours, weeks.crawler(failing=False)), weeks.full(NIGHT + 9))

    assert "flood of bots" in demand_of(advise(facts, Options())).observed.no_raise


def test_a_healthy_week_has_no_incident(facts_of):
    deploys = [(START + day * DAY + 50_000, START + day * DAY + 50_040) for day in range(7)]
    nightly = [weeks.crawler(900, START + day * DAY + 9000, failing=False) for day in range(7)]
    week = weeks.ordinary(visits_per_s=0.05, failing=deploys)
    restarts = "".join(weeks.error(x, "resuming normal operations") for _, x in deploys)

    logs = facts_of(text(week, *nightly), restarts).evidence.logs

    assert logs.incidents == ()
    assert logs.week.requests_between(START, END) == pytest.approx(len(week) + 6300, rel=0.02)


def test_an_outage_and_a_silence_at_the_usual_rate(facts_of):
    noon = END - DAY / 2
    week = weeks.ordinary(END - 3 * DAY, END, 0.08, failing=[(noon, noon + 900)])

    facts = facts_of(text([x for x in week if not 0 <= x[0] - (noon - DAY) < 1800]))

    found = {x.kind: (x.began_at, x.ended_at) for x in facts.evidence.logs.incidents}
    assert found == {
        "errors": pytest.approx((noon, noon + 900), abs=60),
        "silence": pytest.approx((noon - DAY, noon - DAY + 1800), abs=60),
    }
    assert not down_now(facts)
    assert advise(facts, Options()).diagnosis.sentence.startswith("Could not tell whether a")


def test_a_site_that_is_down_now_comes_first(facts_of):
    now = time.time()
    hours = weeks.ordinary(now - 4 * 3600, now, 0.3, failing=[(now - 3000, now)])

    facts = facts_of(text(hours, weeks.crawler(start=now - 3200)))

    (incident,) = facts.evidence.logs.incidents
    assert (incident.kind, incident.ongoing) == ("flood", True)
    assert incident.load_ended_at == pytest.approx(now - 2900, abs=5)
    facts = replace(facts, evidence=replace(facts.evidence, now=now))
    assert "The site is down now" in text_report(advise(facts, Options()), []).splitlines()[0]


def test_clients_that_all_leave_at_the_end_of_a_load_are_no_outage(facts_of):
    now = int(time.time())
    served = [weeks.request(now - 4 + n / 100, "192.0.2.1", "/") for n in range(400)]
    lost = [weeks.request(now, "192.0.2.1", "/", 500)] * 100

    facts = facts_of(text(served, lost))

    assert not down_now(facts)
    assert not facts.evidence.logs.incidents


def test_gzipped_logs_are_read_newest_first_within_a_budget(facts_of, monkeypatch):
    access, more = rotated(usual(), weeks.crawler(start=NIGHT - 3 * DAY))
    monkeypatch.setattr(survey, "GZIP_BUDGET_BYTES", int(len(access) * 2.5))

    logs = facts_of(access, more=more).evidence.logs

    assert logs.incidents == ()
    assert logs.week.left_out[0].startswith("/l/access.log.4.gz and 2 more files")
    assert len(facts_of(access, more=more, since=START).evidence.logs.incidents) == 1
    assert facts_of(access, more=more, since=NIGHT).evidence.logs.incidents == ()


def test_new_limits_have_not_met_a_peak(facts_of):
    facts = facts_of(text(weeks.ordinary(END - DAY, END, 0.1)))
    logs = replace(facts.evidence.logs, changed_at=END + 60, peak=None, peak_traffic=None)

    advice = advise(replace(facts, evidence=replace(facts.evidence, logs=logs)), Options())

    assert "have not met a peak yet" in advice.diagnosis.sentence
    assert advice.diagnosis.is_untried


def test_a_pipe_has_incidents_too():
    logs = read(text(weeks.ordinary(NIGHT - 9000, NIGHT + 9000), weeks.crawler()))

    assert [(x.kind, x.began_at) for x in logs.incidents] == [("flood", NIGHT)]


def test_a_flood_begins_with_the_bots_and_not_with_the_errors():
    bots = [*weeks.crawler(450, NIGHT - 150, failing=False)[:225], *weeks.crawler(450)]

    (incident,) = read(text(weeks.ordinary(NIGHT - 3000, NIGHT + 900, 2), bots)).incidents

    assert (incident.kind, incident.began_at) == ("flood", pytest.approx(NIGHT - 150, abs=5))


def test_a_containers_output_has_incidents_too():
    lines = text(weeks.ordinary(NIGHT - 9000, NIGHT + 9000), weeks.crawler(1500)).splitlines(True)

    logs = read([json.dumps({"log": x, "stream": "stdout"}) + "\n" for x in lines])

    assert [(x.senders[0].name, x.parameters) for x in logs.incidents] == [
        ("GPTBot", ("s", "paged"))
    ]


def test_a_load_test_is_no_flood():
    load = [weeks.request(at, "127.0.0.1", "/", agent="curl/8") for _, at in weeks.times(6000)]

    assert [x.kind for x in read(text(weeks.ordinary(NIGHT - 9000, NIGHT), load)).incidents] == [
        "surge"
    ]


def test_a_search_engine_is_not_blocked():
    agent = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
    hours = weeks.ordinary(NIGHT - 9000, NIGHT + 9000)

    story = story_of(read(text(hours, weeks.crawler(agent=agent))).incidents[0])

    assert "robots.txt" in story.rows[-1][1]
    assert story.lines[0] == "<If \"-R '192.0.2.77'\">"


def test_a_log_that_is_out_of_order_is_named(facts_of):
    logs = facts_of(text(usual()[-3000:]) + text(usual()[:3000])).evidence.logs

    assert logs.incidents == ()
    assert "not in order of time" in logs.week.left_out[0]


def test_an_address_whose_first_requests_came_early_is_still_named(facts_of):
    early = [weeks.request(NIGHT - 100 + n * 8, "192.0.2.77", "/wp-login.php") for n in range(8)]

    (incident,) = facts_of(text(usual(), early, weeks.crawler())).evidence.logs.incidents

    assert ("192.0.2.77",) in [x.addresses for x in incident.senders]
