import re
from dataclasses import replace

import pytest

from tests.support.browser import look_at
from tuner.model.evidence import Evidence, Recording, Sample, Workers
from tuner.model.traffic import Logs, PathStat, Traffic, TrafficPoint
from tuner.patch.proposal import proposal_for
from tuner.report.html.charts import chart, steps
from tuner.report.html.report import html_report

HOSTILE = '/<script>alert(1)</script><img src=x onerror="alert(1)">\x1b' + "x" * 200
CONFIG = "SetEnv PASSWORD hunter2\nHostnameLookups On\n"


def with_evidence(facts):
    points = tuple(TrafficPoint(60.0 * n, 60, 600, n % 2, 10 + n, n, n // 2) for n in range(30))
    paths = (PathStat(HOSTILE, 900, dynamic=True, mean_s=0.2, most_s=0.4),)
    traffic = Traffic(("/l",), 18000, 0, 0.0, 1800.0, busiest=paths, slowest=paths, timeline=points)
    pools = {"php8.2-fpm/www": Workers(5, 5, 3)}
    samples = tuple(Sample(float(n), 1.0, Workers(400, 75, n), pools, cpus=2.0) for n in range(30))
    evidence = Evidence(logs=Logs(traffic), recording=Recording("", {}, 30, timeline=samples))
    return replace(facts, evidence=evidence)


@pytest.fixture
def page(server, tmp_path):
    host = server(CONFIG, php="fpm", alter=with_evidence)
    proposal = proposal_for(host.subject(), host.advise())
    path = tmp_path / "report.html"
    path.write_text(html_report(proposal.advice, proposal.patch, proposal.steps), "utf-8")
    return path


def test_it_is_one_file_with_the_patch_and_without_its_neighbouring_lines(page):
    text = page.read_text("utf-8")

    assert not re.search(r"<(script|link|img)|url\(|https?://|\x1b", text)
    assert "+HostnameLookups Off" in text
    assert "hunter2" not in text
    assert text.count("<svg") == 6


@pytest.mark.parametrize(
    ("width", "dark", "background"),
    [(360, False, "rgb(255, 255, 255)"), (1200, True, "rgb(20, 23, 27)")],
)
def test_in_a_browser_a_logged_path_stays_text_and_nothing_overflows(page, width, dark, background):
    seen = look_at(page, width, dark=dark)

    assert not {"script", "img"} & set(seen["tags"])
    assert "<script>alert(1)</script>" in seen["text"]
    assert (seen["overflow"], seen["background"]) == (0, background)


def test_a_chart_is_broken_where_time_is_missing():
    drawn = chart("", {"a": steps([(0, 1, 5), (1, 1, 0), (9, 1, 5)])})

    assert drawn.y_labels == ("6", "3", "0")
    assert (
        drawn.lines[0].path == "M0.0 16.7L100.0 16.7L100.0 100.0L200.0 100.0M900.0 16.7L1000.0 16.7"
    )
