"""A report that is read to the end: its first screen, its length, and what it folds away."""

import json
from dataclasses import replace

import click
import pytest

from tests.diagnosis.scenes import hit, logged, traffic, with_php
from tests.probe.logs import weeks
from tests.support.advice import worker
from tests.support.command import tuner
from tuner.model.evidence import Effort
from tuner.model.finding import Finding, Severity, Unchecked
from tuner.model.plan import Plan, PlannedFinding
from tuner.model.setting import Origin
from tuner.report.json_report import report_json
from tuner.report.text import text_report
from tuner.rules.catalogue import one_rule

RECYCLES = "MaxConnectionsPerChild 10000\n"  # A minor finding: scoreboard-room.
HOURS = (weeks.NIGHT - 9000, weeks.NIGHT + 9000)
NEXT = ("tuner", "diff", "--patch")


def lines_of(advice, **how):
    return click.unstyle(text_report(advice, NEXT, **how)).splitlines()


def words(lines):
    return " ".join(" ".join(lines).split())


def crowded(advice, critical=0, warning=0, info=0, *, alike=False):
    """With this many findings more, each of some length, and much that could not be checked."""
    items = [
        PlannedFinding(
            one_rule("config-error"),
            Finding(
                f"Fault {severity.value}" + f" {n}" * (not alike),
                f"Cause {n}. " + "It matters for this reason. " * 8,
                evidence=(Origin(f"/etc/{severity.value}.conf", 100 + n),),
                steps=("Correct the line.",),
                severity=severity,
            ),
        )
        for severity, count in zip(Severity, (critical, warning, info))
        for n in range(count)
    ]
    unchecked = tuple(Unchecked("x", f"reason {n} " + "is long " * 12) for n in range(12))
    return replace(advice, plan=Plan((*advice.plan.items, *items), unchecked=unchecked))


def test_the_first_screen_has_the_limit_and_the_change_with_its_gain(server):
    logs = logged(hit("fpm-children", pool="www"), requests=traffic(60), php=Effort(3))
    advice = server(php="fpm", alter=with_php(logs, (worker(13),) * 3)).advise()

    screen = words(lines_of(crowded(advice, warning=9))[:24])

    assert "PHP-FPM is the limit" in screen
    assert "What to do first 1. pm.max_children 5 →" in screen
    assert "Gain (estimate, all changes): from 60 to " in screen


def test_a_flood_leaves_room_on_the_first_screen_for_what_to_do(server):
    log = weeks.text(weeks.ordinary(*HOURS), weeks.crawler(1500))
    advice = server(weeks.CONFIG, php="fpm", files={"/l/access.log": log}).advise()

    lines = lines_of(crowded(advice, 2, 9, 9))

    assert lines[0].startswith(("A flood of bots", "The site"))
    assert "What to do first 1." in words(lines[:24])
    assert "Require all denied" in words(lines)
    assert len(lines) <= 60


@pytest.mark.parametrize("counts", [(0, 0, 40), (0, 7, 0), (1, 40, 40), (6, 3, 3), (12, 300, 0)])
def test_it_fits_60_lines_and_says_what_it_left_out(server, counts):
    advice = crowded(server().advise(), *counts)

    lines = lines_of(advice)

    assert len(lines) <= 60
    assert max(map(len, lines)) <= 80
    assert "--all" in lines[-3]
    assert lines[-1] == "Next: tuner diff --patch"
    assert sum(x.startswith("CRITICAL") for x in lines) == counts[0]
    whole = lines_of(advice, in_full=True)
    assert words(whole).count("[config-error]") == sum(counts)
    assert "--all" not in words(whole)


@pytest.mark.parametrize(("count", "fits"), [(40, True), (200, False)])
def test_no_critical_place_is_hidden_to_fit(server, count, fits):
    lines = lines_of(crowded(server().advise(), count, 5, alike=True))

    assert all(f"/etc/critical.conf:{100 + n}" in words(lines) for n in range(count))
    assert (len(lines) <= 60) == fits


def test_one_critical_finding_names_all_its_lines(server):
    advice = crowded(server().advise(), 1, 9)
    *others, item = sorted(advice.plan.items, key=lambda x: x.severity is Severity.CRITICAL)
    places = tuple(Origin("/etc/a.conf", 100 + n) for n in range(70))
    item = replace(item, finding=replace(item.finding, evidence=places))

    lines = lines_of(replace(advice, plan=replace(advice.plan, items=(item, *others))))

    assert all(str(place) in words(lines) for place in places)
    assert len(lines) <= 60


def test_a_crashed_rule_is_never_folded(server):
    advice = crowded(server().advise(), 9, 40)
    plan = replace(advice.plan, crashed=(Unchecked("mmap", "KeyError: 1"),))

    assert "mmap: KeyError: 1" in words(lines_of(replace(advice, plan=plan)))


def test_a_minor_finding_is_one_line_until_it_is_asked_for(server):
    host = server(RECYCLES)

    def shown(*options):
        return tuner("recommend", "--root", host.root, *options).stdout

    assert "1 minor finding (scoreboard-room); --all shows it." in shown()
    assert "ServerLimit" not in shown()
    assert "ServerLimit 16 → 32" in shown("--all")
    assert "ServerLimit 16 → 32" in shown("--only", "scoreboard-room")
    findings = json.loads(report_json(host.advise()))["findings"]
    assert [x["rule"] for x in findings if x["minor"]] == ["scoreboard-room"]


def test_the_next_command_is_not_given_all(server):
    text = tuner("recommend", "--all", "--root", server("HostnameLookups On\n").root).stdout

    assert "--all" not in text.partition("Next: tuner diff")[2] != ""


def test_help_starts_with_the_four_commands_that_everybody_needs():
    first = tuner("--help").stdout.partition("Start here:\n")[2].partition("\n\n")[0]

    assert [x.split()[0] for x in first.splitlines()] == ["recommend", "diff", "apply", "rollback"]
