import json
from dataclasses import replace

import pytest

from tuner.bench.experiments.candidates import least_workers, may_be_remote
from tuner.bench.experiments.contest import contest
from tuner.bench.experiments.model import (
    Attempt,
    Conditions,
    Optimization,
    ShadowTrial,
    TrialTiming,
)
from tuner.bench.experiments.search import OutOfTimeError, Search, WorkerRange
from tuner.bench.experiments.views.optimize import optimization_lines
from tuner.bench.model import Failures, Trial
from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.content import Content
from tuner.model.mounts import Mount
from tuner.model.plan import Plan
from tuner.model.unknown import Unknown


def search(
    rate, *, plan=10, most=200, least=1, ceiling=999, switches=(), p99=None, bound=None, trials=99
):
    """`rate` gives None for values that fail requests."""

    def measure(values):
        if len(attempts) >= trials:
            raise OutOfTimeError
        failures = Failures(500 * (rate(values) is None))
        latency = p99(values) if p99 else 10
        return ShadowTrial(
            Trial(most, 1, 1000, rate(values) or 1, p99_ms=latency, failures=failures), 0
        )

    attempts, start = [], {"n": plan, "KeepAlive": 1}
    attempts.append(Attempt(start, measure(start)))
    counts = [WorkerRange("n", most, least=least)]
    best = Search(counts, switches, measure, lambda x: x["n"] <= ceiling, bound, attempts).run()
    return best, [each.values["n"] for each in attempts]


def test_a_waiting_page_gets_a_worker_for_each_client_in_few_trials():
    best, tried = search(lambda x: x["n"] * 10)

    assert best["n"] == 200
    assert len(tried) <= 4


def test_the_smallest_value_that_keeps_up_wins():
    assert 40 <= search(lambda x: min(x["n"], 40))[0]["n"] <= 50


@pytest.mark.parametrize(("least", "found"), [(1, 1), (64, 64)])
def test_it_goes_below_the_plan_only_where_trials_can_tell(least, found):
    assert search(lambda x: 1000 / x["n"], plan=64, least=least)[0]["n"] == found


@pytest.mark.parametrize(
    ("rate", "p99", "failed", "kills", "merit"),
    [
        (50, 10, 0, 0, "it serves more requests"),
        (100, 10, 30, 0, "fewer requests fail"),
        (100, 10, 30, 1, "the kernel kills no worker"),
        (100, 900, 0, 0, "it keeps the latency bound"),
    ],
)
def test_the_report_says_what_the_winner_is_better_at(rate, p99, failed, kills, merit):
    plan = ShadowTrial(Trial(8, 1, 1000, rate, p99_ms=p99, failures=Failures(failed)), kills)
    winner = ShadowTrial(Trial(8, 1, 1000, 100, p99_ms=10), 0)
    conditions = Conditions(("/",), False, 8, "given", "wrk", TrialTiming(1, 0))
    attempts = (Attempt({"n": 1}, plan), Attempt({"n": 2}, winner))
    result = contest(lambda: plan, lambda: winner, 4)
    found = Optimization(conditions, 100, attempts, {"n": 2}, result, True, True, "")

    assert f"Fresh trials confirm it: {merit}." in "".join(optimization_lines(found, Plan()))


def test_the_plan_stands_within_noise():
    best, _ = search(lambda x: 100 + 3 * (x["n"] != 10), switches=[{"KeepAlive": 0}])

    assert best == {"n": 10, "KeepAlive": 1}


@pytest.mark.parametrize("plan", [10, 30])
def test_nothing_above_the_memory_ceiling_is_tried(plan):
    best, tried = search(lambda x: x["n"], plan=plan, ceiling=22)

    assert best["n"] == max(tried[1:]) == 22


def test_it_backs_away_from_failures():
    assert 60 <= search(lambda x: x["n"] if x["n"] <= 90 else None)[0]["n"] <= 90


def test_the_latency_bound_outranks_throughput():
    assert 40 <= search(lambda x: x["n"], p99=lambda x: x["n"], bound=60)[0]["n"] <= 60


def test_a_switch_that_ends_the_failures_opens_the_way_up():
    best, _ = search(lambda x: None if x["KeepAlive"] else x["n"], switches=[{"KeepAlive": 0}])

    assert best == {"n": 200, "KeepAlive": 0}


@pytest.mark.parametrize(("ceiling", "held"), [(10, True), (199, True), (200, False)])
def test_it_knows_when_memory_cut_the_search_short(ceiling, held):
    run = ShadowTrial(Trial(200, 1, 1000, 100, p99_ms=10), 0)
    plan = [Attempt({"n": 10}, run)]
    found = Search(
        [WorkerRange("n", 200)], (), lambda _: run, lambda x: x["n"] <= ceiling, None, plan
    )
    found.run()

    assert found.held_by_memory is held


def test_out_of_time_gives_the_best_so_far():
    assert search(lambda x: min(x["n"], 40), trials=2) == ({"n": 200, "KeepAlive": 1}, [10, 200])


@pytest.mark.parametrize(("filesystem", "tried"), [("ext4", True), ("nfs", False)])
def test_sendfile_and_mmap_stay_off_on_a_network_filesystem(server, filesystem, tried):
    facts = server().subject().facts
    mount = Mount("/var/www", filesystem, (), document_roots=("/var/www/html",))

    assert may_be_remote(replace(facts, mounts=(mount,), content=Content())) is not tried
    assert may_be_remote(replace(facts, mounts=Unknown("unread"), content=Content()))


@pytest.mark.parametrize(
    ("mpm", "profile", "seen", "least"),
    [
        ("prefork", None, None, 300),
        ("worker", None, 40, 300),
        ("event", "static-mirror", None, 300),
        ("event", None, None, 1),
        ("event", None, 40, 40),
        ("event", None, 900, 300),
    ],
)
def test_workers_stay_for_the_clients_that_a_trial_lacks(server, mpm, profile, seen, least):
    advice = server(mpm=mpm).advise(profile=profile)
    need = seen and Figure(seen, Basis.MEASURED, "seen")
    consumer = replace(advice.budget.allocation(APACHE).consumer, need=need)

    assert least_workers(advice, consumer, 300) == least


def test_the_winner_is_a_plan_that_its_profile_reproduces(sandbox):
    box = sandbox("event", "fpm")
    box.write("/var/www/html/wait.php", "<?php usleep(100000); echo 'done';")
    shared = ("--concurrency", "20", "--only", "pinned")

    done = box.tuner(
        *("optimize", "/wait.php", "--allow-backends", "--time-limit", "15", *shared),
        *("--out", "/srv/found", "--format", "json"),
    )
    box.tuner("generate", "--out", "/srv/again", "--profile", "/srv/found/optimized.yaml", *shared)

    report = json.loads(done.stdout)
    assert report["confirmed"]
    assert report["throughput"]["ratio"] > 2
    assert report["finalist"][f"php{box.php_version}-fpm/www pm.max_children"] == 20
    box.run("diff", "-r", "/srv/found/etc", "/srv/again/etc")
    box.install(box.path("/srv/found"))
    assert not box.configtest()
