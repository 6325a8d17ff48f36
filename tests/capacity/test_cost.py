from dataclasses import replace

import pytest

from tests.diagnosis import scenes
from tests.support.advice import service, worker
from tuner.advice.advise import demand_of
from tuner.bench.model import BenchResult, Failures, Machine, ServerUse, Trial
from tuner.capacity.cost import bench_cost, host_cost, peak_cost
from tuner.model.evidence import Counters, Effort, Evidence, Recording, Sample, Workers
from tuner.model.traffic import Logs, PathStat, Percentiles, Traffic, TrafficPoint
from tuner.model.unknown import Unknown

NOW = 100_000


def traffic(first=0, step=1000, **more):
    """One request a second."""
    points = tuple(TrafficPoint(at, step, step, 0, 1) for at in range(first, NOW, step))
    return Traffic(("log",), NOW - first, 0, first, NOW - 1, timeline=points, **more)


@pytest.fixture
def cost(server):
    facts = server(php="fpm").subject().facts

    def measure(logged, *, apache=(0, 100), php=(0, 900), recording=None, unread=()):
        """Each service is (started at, CPU seconds)."""
        running = replace(facts.apache, service=replace(service([]), started_at=apache[0]))
        fpm = replace(facts.fpms[0], service=replace(service([]), started_at=php[0]))
        counters = Counters("", Effort(apache[1]), Effort(php[1]))
        evidence = Evidence(NOW, Logs(logged, unread=unread), counters, recording=recording)
        return host_cost(replace(facts, apache=running, fpms=(fpm,), evidence=evidence))

    return measure


def test_divides_cpu_time_by_requests(cost):
    seconds = cost(traffic()).cpu.seconds
    assert seconds.low < seconds.value == pytest.approx(0.01)


def test_each_service_counts_the_requests_since_its_own_start(cost):
    found = cost(traffic(), apache=(50_000, 50), php=(90_000, 90))
    assert found.cpu.seconds.value == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("logged", "options", "reason"),
    [
        (traffic(500, whole=False), {}, "does not cover Apache"),
        (traffic(50_000), {}, "does not cover Apache"),
        (traffic(50_000), {"apache": (60_000, 40)}, "does not cover PHP-FPM"),
        (traffic(step=50_000), {"apache": (70_000, 30)}, "matched closely"),
        (traffic(), {"apache": (0, 1), "php": (0, 1)}, "idling"),
        (traffic(), {"unread": (Unknown("b.log is unreadable"),)}, "b.log"),
        (replace(traffic(), unparsed_lines=NOW), {}, "could not be read"),
        (None, {}, "no access log"),
    ],
)
def test_says_why_it_cannot_be_measured(cost, logged, options, reason):
    assert reason in cost(logged, **options).cpu.reason


@pytest.mark.parametrize(("rate", "expected_s"), [(None, 0.5), (10, 0.05)])
def test_a_recording_has_its_own_period(cost, rate, expected_s):
    sample = Sample(80_000, 9_999, Workers(requests_per_s=rate), apache_cpus=0.1, php_cpus=0.4)
    found = cost(traffic(50_000, whole=False), recording=Recording("", {}, timeline=(sample,)))
    assert found.cpu.seconds.value == pytest.approx(expected_s, rel=0.001)


def test_a_recording_from_after_the_log_was_read_is_not_matched(cost):
    recording = Recording("", {}, timeline=(Sample(NOW - 5000, 50_000, php_cpus=1),))
    assert "does not cover the recording" in cost(traffic(), recording=recording).cpu.reason


def test_response_time_is_the_mean_with_its_share_in_php(cost):
    paths = (PathStat("/a.php", 10_000, True, 0.9), PathStat("/a.css", 90_000, False, 0.01))
    latency = Percentiles(0.01, 0.02, 1, 2)
    found = cost(traffic(latency_s=latency, busiest=paths, timed_requests=NOW))
    assert found.response.seconds.value == pytest.approx(0.099)
    assert found.php_share == pytest.approx(10 / 11)


def test_a_benchmark_leaves_out_failing_and_queued_trials():
    queued = Trial(50, 1, 100, 100, mean_ms=500, server=ServerUse(1))
    failing = Trial(500, 1, 900, 10, failures=Failures(status=890), server=ServerUse(1))
    found = bench_cost(BenchResult("a", "wrk", (queued, failing), machine=Machine(1)))
    assert found.cpu.seconds.value == 0.01
    assert isinstance(found.response, Unknown)


@pytest.mark.parametrize(("at_once", "is_measured"), [(5, True), (30, False)])
def test_time_in_the_pools_queue_is_not_taken_for_work(cost, at_once, is_measured):
    logged = traffic(latency_s=Percentiles(1, 1, 1, 1), timed_requests=NOW, dynamic_requests=NOW)
    points = tuple(replace(x, peak_dynamic_concurrency=at_once) for x in logged.timeline)
    page = PathStat("/a.php", NOW, dynamic=True, mean_s=1, most_s=1)

    response = cost(replace(logged, timeline=points, busiest=(page,))).response
    assert isinstance(response, Unknown) is not is_measured


def test_a_full_pool_gives_the_figures_of_the_prediction(server):
    full = scenes.hit("fpm-children", pool=scenes.POOL_KEY)
    logs = scenes.logged(full, requests=scenes.traffic(50), php=Effort(1.5))
    advice = server(php="fpm", alter=scenes.with_php(logs, (worker(10),) * 5)).advise()

    found = peak_cost(demand_of(advice))

    assert (found.cpu.seconds.value, found.response.seconds.value) == pytest.approx((0.0005, 0.1))
    children = advice.budget.allocation(scenes.POOL_KEY).workers
    assert advice.prediction.most_per_s <= children / found.response.seconds.value
    assert peak_cost(demand_of(server(php="fpm").advise())) is None
