"""What has no real effect on a host is folded away, causes no outage, and is said plainly."""

import re
from dataclasses import replace

import click
import pytest

from tests.diagnosis.scenes import hit, logged, traffic, with_php
from tests.support.advice import worker
from tuner.model.applied import MetPeak, PlanResult, PlanState
from tuner.model.change import Activation
from tuner.model.diagnosis import Diagnosis, Prediction
from tuner.model.evidence import Effort
from tuner.model.patch import Patch
from tuner.model.traffic import PathStat
from tuner.report.changes import change_table, left_out
from tuner.report.html.report import html_report
from tuner.report.text import text_report

RECYCLES = "MaxConnectionsPerChild 10000\n"
PROXIES = "ProxyPass / http://127.0.0.1:8080/\n"
STATUS = "<Location /status>\nSetHandler server-status\nRequire host localhost\n</Location>\n"
PRIVATE = "<Location /admin>\nRequire host office.example\n</Location>\n"
OVERRIDES = "DocumentRoot /srv/a\n<Directory /srv/a>\nAllowOverride All\n</Directory>\n"


def report(advice, **how):
    return " ".join(click.unstyle(text_report(advice, (), **how)).split())


def restarts(advice):
    needs = (x for x in advice.plan.decisions if x.change.activate is Activation.RESTART)
    return {x.target.name for x in needs}


def is_folded(advice, rule_id):
    tag = f"[{rule_id}"
    return tag not in report(advice) and tag in report(advice, in_full=True)


def test_a_name_that_guards_only_the_status_page_is_minor(server):
    assert is_folded(server(STATUS).advise(), "hidden-dns")
    assert "WARNING Access rules make workers wait" in report(server(STATUS + PRIVATE).advise())


@pytest.mark.parametrize(("options", "folded"), [("defaults", True), ("strictatime", False)])
def test_access_times_matter_only_when_every_read_writes(server, options, folded):
    fstab = {"/etc/fstab": f"UUID=2 /srv ext4 {options} 0 2\n"}

    assert is_folded(server("DocumentRoot /srv/a\n", files=fstab).advise(), "noatime") == folded


@pytest.mark.parametrize(("rules", "folded"), [("Unheard of\n", True), ("", False)])
def test_overrides_are_shown_only_where_they_can_move(server, rules, folded):
    host = server(OVERRIDES, files={"/srv/a/.htaccess": rules, "/srv/a/index.html": ""})

    assert is_folded(host.advise(htaccess_dirs=("/srv",)), "allow-override") == folded


def test_a_risky_change_in_the_plan_is_never_folded(server):
    host = server("DocumentRoot /srv/a\n", files={"/etc/fstab": "UUID=2 /srv ext4 defaults 0 2\n"})

    assert "[noatime, risky]" in report(host.advise(risky=True))


@pytest.mark.parametrize("risky", [False, True])
@pytest.mark.parametrize(
    "stock",
    [
        {},
        {"config": RECYCLES},
        {"config": PROXIES, "modules": ["proxy", "proxy_http"]},
        {"php": "fpm"},
        {"mpm": "prefork", "php": "mod_php"},
        {"mpm": "worker", "memory": "512M"},
    ],
)
def test_a_stock_host_needs_no_stop_and_start(server, stock, risky):
    assert not restarts(server(**stock).advise(risky=risky))


def test_a_tidy_change_waits_for_a_restart_and_says_so(server):
    advice = server(RECYCLES).advise()

    assert "waits until another change needs one" in report(advice, in_full=True)
    assert next(left_out(advice.plan, Patch())) == (
        "Left out as not worth a stop and start: scoreboard-room."
    )


def test_it_is_planned_with_another_restart_or_with_evidence(server):
    shared = server(RECYCLES + "ListenBacklog 20\n").advise()
    seen = server(RECYCLES, alter=logged(hit("scoreboard", "AH03490"))).advise()

    assert restarts(shared) == {"ListenBacklog", "ServerLimit"}
    assert restarts(seen) == {"ServerLimit"}


def test_a_value_that_stays_says_that_it_will_take_effect(server):
    advice = server("ServerLimit 16\nMaxRequestWorkers 30\n", mpm="prefork").advise()

    assert "MaxRequestWorkers 30 (runs as 16) → 30 (runs as 30)" in report(advice)
    assert "30 (runs as 30)" in "".join(change_table(advice.plan))


def test_the_worst_case_is_folded_and_says_what_to_do(server):
    advice = server(mpm="prefork", php="mod_php").advise()

    assert "memory_limit" not in report(advice)
    assert "use fewer only if the kernel kills workers" in report(advice, in_full=True)


@pytest.mark.parametrize("mean_s", [None, 0.2])
def test_a_column_is_shown_only_with_figures(server, mean_s):
    requests = replace(traffic(60), busiest=(PathStat("/", 900, dynamic=True, mean_s=mean_s),))

    page = html_report(server(alter=logged(requests=requests)).advise(), Patch(), ())

    assert "Busiest paths" in page
    assert ("<th>Mean</th>" in page) == (mean_s is not None)


def test_the_comment_on_a_limit_that_was_reached_is_a_sentence(server):
    logs = logged(hit("fpm-children", pool="www"), requests=traffic(60), php=Effort(3))
    plan = server(php="fpm", alter=with_php(logs, (worker(13),) * 3)).advise().plan

    (raised,) = (x for x in plan.decisions if x.target.name == "pm.max_children")

    assert re.match(r"Raised for a peak of [\w ]+ requests at once[.,]", raised.change.reason)


def test_a_kill_is_told_in_words(server):
    advice = server(alter=logged(hit("oom", "Killed process", 1, cause="mariadbd"))).advise()

    assert "Memory is the limit: it ran out, and the kernel killed mariadbd once." in report(advice)


def test_untried_limits_are_mentioned_once(server):
    sentence = "The new limits have not met a peak yet."
    advice = replace(server().advise(), afterwards=PlanResult(1, PlanState.NO_PEAK, None, None))
    told = replace(advice, diagnosis=Diagnosis(None, sentence, "none", is_untried=True))

    assert report(advice).count("not met a peak yet") == 1
    assert report(told).count("not met a peak yet") == 1


def test_untried_limits_get_no_estimate_from_the_quiet_since(server):
    untried = Diagnosis(None, "No peak yet.", "none", is_untried=True)
    quiet = Prediction(0.5, 0.5, 0.5, 0.5, 1500, "cpu")

    assert "Estimate" not in report(replace(server().advise(), diagnosis=untried, prediction=quiet))


@pytest.mark.parametrize(
    ("cpu_s", "reason"), [(3, "To be safe, tuner aims for"), (20, "as many as the CPUs allow")]
)
def test_a_raise_for_an_inexact_peak_says_why_that_number(server, cpu_s, reason):
    logs = logged(hit("fpm-children", pool="www"), requests=traffic(60), php=Effort(cpu_s))
    text = report(server(php="fpm", alter=with_php(logs, (worker(13),) * 3)).advise())

    assert reason in text
    assert "are enough" not in text


def test_a_peak_that_was_met_is_not_also_too_little_traffic(server):
    thin = Diagnosis(None, "Too little traffic.", "low", lacks_traffic=True)
    met = PlanResult(1, PlanState.MET, None, None, MetPeak(300, 500, None))
    advice = replace(server().advise(), diagnosis=thin)

    assert "Too little traffic" in report(advice)
    assert "Too little traffic" not in report(replace(advice, afterwards=met))
