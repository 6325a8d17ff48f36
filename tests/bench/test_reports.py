import json
from dataclasses import replace
from pathlib import Path

import click
import pytest

from tests.support.browser import look_at
from tests.support.command import tuner
from tuner.bench.model import BenchResult, Failures, Machine, ServerUse, Sweep, Trial
from tuner.bench.review import knee, review
from tuner.bench.saved_result import RESULT
from tuner.bench.sweep import run_sweep
from tuner.bench.views.html import bench_page
from tuner.bench.views.text import bench_text
from tuner.model.bench import Load

VERSION_1 = Path(__file__).with_name("result-1.json")


def swept(rates, label="a", **more):
    trials = tuple(
        Trial(clients, 3, 9000, rate * noise, 12.5, 2345.0, 12345.0 * noise, **more)
        for noise in (1, 0.97, 1.04)
        for clients, rate in rates.items()
    )
    return BenchResult(label, "wrk", trials)


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ({1: 100, 4: 390, 16: 950, 64: 1000, 256: 700}, 16),
        ({1: 100, 4: 400, 16: 1600}, None),
        ({8: 100}, None),
        ({1: 0, 4: 0}, None),
    ],
)
def test_the_knee(rates, expected):
    assert knee(swept(rates)) == expected


@pytest.mark.parametrize(("cpu", "warned"), [(0.95, True), (0.4, False)])
def test_a_busy_generator_is_called_the_limit(cpu, warned):
    text = bench_text(review([swept({8: 100}, generator_cpu=cpu)]))
    assert ("wrk itself was the limit" in text) == warned


def test_noise_that_could_hide_a_change_asks_for_more_trials():
    def repeated(*rates):
        return BenchResult("a", "wrk", tuple(Trial(8, 3, 900, rate) for rate in rates))

    assert "--trials" in bench_text(review([repeated(100, 200), repeated(180, 360)]))
    assert "--trials" not in bench_text(review([repeated(100, 101, 99)] * 2))


def test_outliers_are_explained():
    text = bench_text(review([swept({8: 100}, syn_retries_s=(1, 3))]))
    assert "1 s and 3 s look like retransmitted SYNs" in text


def test_a_sweep_interleaves_and_stops_climbing_at_failures():
    seen = []

    def run(load, counts):
        seen.append((load.concurrency, load.duration_s, counts))
        return Trial(load.concurrency, 3, 100, 1, failures=Failures(50 * (load.concurrency > 1)))

    trials = run_sweep(Load(("http://localhost/",), 1, 3), Sweep((8, 1, 64), 2, 1), run)
    assert seen == [(1, 1, False), (1, 3, True), (8, 1, False), (8, 3, True)] * 2
    assert [trial.concurrency for trial in trials] == [1, 8, 1, 8]


def test_version_1_stays_readable():
    result = RESULT.load(str(VERSION_1))
    assert (result.label, result.machine) == ("stock", Machine(2, 2 << 30, "t3.small"))
    assert result.trials[0].server == ServerUse(0.5, 30 << 20)
    assert result.levels[1].spread("requests_per_s") == (3000, 2900, 3100)
    assert result.levels[1].failed == 3


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "upgrade"),
        ("2900", "-1", "damaged"),
        ("2900", "[]", "damaged"),
    ],
)
def test_a_newer_or_damaged_result_is_refused(tmp_path, old, new, cause):
    (tmp_path / "r.json").write_text(VERSION_1.read_text().replace(old, new))
    done = tuner("bench", tmp_path / "r.json")
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_result_equals_itself():
    report = json.loads(tuner("bench", VERSION_1, VERSION_1, "--format", "json").stdout)
    verdicts = {x["verdict"] for each in report["comparisons"] for x in each["figures"].values()}
    assert verdicts == {"no measurable difference"}


def hostile_report():
    a = swept({1: 100, 400: 123456, 60000: 123000}, "<script>\x1b[2J" + "x" * 90, waiting=3)
    return review([a, replace(swept({1: 900, 400: 2, 60000: 0}), label="b", remote=True)])


def test_text_fits_80_columns_and_stays_text():
    lines = click.unstyle(bench_text(hostile_report())).splitlines()
    assert max(map(len, lines)) <= 80
    assert any("<script>\\x1b[2J" in line for line in lines)
    assert any("not measured: it is another machine" in line for line in lines)


def test_the_page_fits_a_phone_and_stays_text(tmp_path):
    (tmp_path / "page.html").write_text(bench_page(hostile_report()))
    seen = look_at(tmp_path / "page.html", 375)
    assert "svg" in seen["tags"]
    assert "script" not in seen["tags"]
    assert seen["overflow"] == 0
