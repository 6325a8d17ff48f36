"""Lines that a reader must be able to defend to a colleague."""

from dataclasses import replace

import click
import pytest

from tests.diagnosis.scenes import hit, logged, traffic, with_php
from tests.support.advice import POOL, pool, worker
from tests.support.command import tuner
from tests.support.trees import write_tree
from tuner.model.diagnosis import Diagnosis, Prediction
from tuner.model.evidence import Effort
from tuner.model.finding import Finding
from tuner.model.patch import ByHand, Patch
from tuner.model.plan import PlannedFinding
from tuner.report.changes import left_out
from tuner.report.summary import prediction_text
from tuner.report.text import text_report
from tuner.report.text_findings import action_text
from tuner.rules.catalogue import one_rule

PARTIAL = "ServerRoot /etc/httpd\nListen 80\nInclude conf.modules.d/*.conf\n"
WHOLE = "ServerRoot /usr/local/apache2\nListen 80\n" + "".join(
    f"LoadModule {x}_module modules/mod_{x}.so\n" for x in ("mpm_event", "authz_core", "reqtimeout")
)


def words(text):
    return " ".join(click.unstyle(text).split())


@pytest.fixture
def repository(tmp_path):
    def report(text, *options):
        write_tree(tmp_path, {".git/HEAD": "", "conf/httpd.conf": text})
        return words(tuner("recommend", "--config", tmp_path / "conf/httpd.conf", *options).stdout)

    return report


def test_a_partial_copy_gets_no_clean_bill_and_is_told_what_to_give(repository):
    text = repository(PARTIAL)

    assert "Only partly checked: no pressing fault in the files that are here." in text
    assert "No findings" not in text
    assert "--root" in text.partition("To check more")[2]
    assert "## No findings in what could be checked" in repository(PARTIAL, "--format", "markdown")


def test_a_copy_is_not_asked_for_what_it_has(repository):
    text = repository(WHOLE, "--memory", "4G", "--cpus", "2")

    assert "files alone cannot show" in text
    assert "To check more" not in text


def test_the_lines_of_a_partial_copy_are_judged_and_the_rest_is_not(repository):
    clamped = "<IfModule prefork.c>\nServerLimit 100\nMaxRequestWorkers 500\n</IfModule>\n"
    lines = "HostnameLookups On\nLogLevel debug\nKeepAlive On\nKeepAliveTimeout 120\nTimeout 3000\n"

    text = repository(PARTIAL + lines + clamped, "--all")

    assert all(
        f"[{x}]" in text for x in ("hostname-lookups", "log-level", "keepalive", "mpm-clamped")
    )
    assert "Nothing in the files that tuner could read shows a stream" in text
    assert "Only partly checked" not in text
    assert "To check more" in text


def test_a_remedy_that_cannot_be_made_is_not_a_thing_to_review(server):
    finding = Finding("A lane", "A flood.", obstacle="it needs PHP-FPM")
    item = PlannedFinding(one_rule("slow-lane"), finding, command=("tuner", "diff"))

    assert action_text(item, server().advise().facts) == "It cannot be made yet: it needs PHP-FPM."


def test_every_refused_remedy_is_named(server, tmp_path):
    host = server("MaxRequestWorkers 1010\n", mpm="prefork", php="mod_php", memory="1G")
    snapshot = tmp_path / "host.json"
    tuner("probe", "--root", host.root, "--output", snapshot)

    both = tuner("diff", "--snapshot", snapshot, "--with", "slow-lane", "--with", "mpm-choice")

    assert "slow-lane cannot be made" in both.stderr
    assert "mpm-choice cannot be made" in both.stderr


def test_a_step_names_its_pool_and_settings_of_one_file_share_a_reason(server):
    names = ("a", "b")
    config = "".join(f"ProxyPass /{x} unix:/run/php/{x}.sock|fcgi://{x}\n" for x in names)
    files = {POOL: "".join(pool(5, name=x) for x in names)}
    hits = (hit("fpm-children", pool=x) for x in names)
    alter = with_php(logged(*hits, requests=traffic(60), php=Effort(3)), (worker(13),) * 3)
    advice = server(config, php="fpm", files=files, alter=alter).advise()

    assert " in php8.2-fpm/a, and " in words(text_report(advice, ()))
    unwritten = Patch(by_hand=tuple(ByHand(x, "it is far") for x in advice.plan.decisions))
    scopes = {x.target.scope for x in advice.plan.decisions}
    told = words("\n".join(left_out(advice.plan, unwritten)))
    assert told.count("it is far") == len(scopes) < len(advice.plan.decisions)


@pytest.mark.parametrize(
    ("bottleneck", "confidence", "ending"),
    [
        ("cpu", "medium", "The limit would still be the CPU."),
        ("workers", "medium", "The next limit would be the CPU."),
        (None, "low", ""),
    ],
)
def test_the_estimate_agrees_with_the_diagnosis(server, bottleneck, confidence, ending):
    advice = replace(
        server().advise(),
        diagnosis=Diagnosis(bottleneck, "", confidence),
        prediction=Prediction(60, 60, 50, 70, 60, "cpu"),
    )

    assert prediction_text(advice).partition("at the peak. ")[2] == ending
    assert bool(prediction_text(advice)) == bool(ending)


def test_a_limit_above_the_need_says_that_it_was_rounded(server):
    rounded, exact = (
        words(text_report(server(mpm=mpm).advise(concurrency=661), (), in_full=True))
        for mpm in ("event", "prefork")
    )

    assert "for whole processes" in rounded
    assert "for whole processes" not in exact
