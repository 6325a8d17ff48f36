"""Event and PHP-FPM on a page that only computes.

tuner measures a request's cost under one client without limits, and predicts the most that one
CPU and half a CPU can serve. Then sweeps in cgroups shaped like three t2 types are ranked.
"""

from __future__ import annotations

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.load import ab
from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.command import tuner
from tests.support.sandbox import Sandbox

PATH = "/page.php"
BODY = "done"
PAGE = f"<?php for ($n = 0, $x = ''; $n < 30000; $n++) $x = md5($x); echo '{BODY}';"
QUOTAS = (1.0, 0.5)
DURATION_S = 8
SATURATING_CLIENTS = 4
SHAPES = {"t2.micro": (1, 1 << 30), "t2.small": (1, 2 << 30), "t2.medium": (2, 4 << 30)}
SWEEP = (1, 8, 64)
MOST_ERROR = 0.25


@contextmanager
def serving(cpus: float | None = None, memory_bytes: int | None = None) -> Iterator[Sandbox]:
    with Sandbox("event", "fpm", cpus=cpus, memory_bytes=memory_bytes) as box:
        box.write(f"/var/www/html{PATH}", PAGE)
        box.start()
        yield box


def rate(box: Sandbox, clients: int) -> float:
    return ab(box, PATH, body_bytes=len(BODY), count=clients, seconds=DURATION_S).rate


def sweep(box: Sandbox, file: str, clients: tuple[int, ...], *options: str) -> None:
    how = ("-c", ",".join(map(str, clients)), "-d", "2", "--trials", "2", "--warm-up", "0")
    box.tuner("bench", f"http://127.0.0.1{PATH}", *how, "--save", file, *options)


def predicted(box: Sandbox, cpus: float, *options: str) -> float:
    report = json.loads(box.tuner("capacity", "--cpus", cpus, "--format", "json", *options).stdout)
    for limit in report["limits"]:
        if limit["kind"] == "cpu":
            return float(limit["requests_per_s"]["estimate"])
    raise AssertionError(report["cpu_per_request_s"]["note"])


def ranking(directory: str) -> Any:
    for name, (cpus, memory_bytes) in SHAPES.items():
        with serving(cpus, memory_bytes) as box:
            sweep(box, f"{directory}/{name}.json", SWEEP, "--instance", name)
    done = tuner("capacity", *(f"{directory}/{name}.json" for name in SHAPES), "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["ranking"]


def run(repeats: int) -> Result:
    forecasts: dict[tuple[float, str], list[float]] = defaultdict(list)
    measured: dict[float, list[float]] = defaultdict(list)
    ranked: dict[tuple[int, str], list[Any]] = defaultdict(list)
    for repeat in range(repeats):
        progress(f"round {repeat + 1} of {repeats}")
        with tempfile.TemporaryDirectory() as directory:
            saved = f"{directory}/cost.json"
            with serving() as box:
                rate(box, 1)
                for cpus in QUOTAS:
                    forecasts[cpus, "the log"].append(predicted(box, cpus))
                sweep(box, saved, (1,))
                for cpus in QUOTAS:
                    forecasts[cpus, "a result"].append(predicted(box, cpus, "--bench", saved))
            for cpus in QUOTAS:
                with serving(cpus) as box:
                    measured[cpus].append(rate(box, SATURATING_CLIENTS))
            for each in ranking(directory):
                for machine in each["machines"]:
                    ranked[each["concurrency"], machine["type"]].append(machine)

    rows, targets = [], []
    for (cpus, source), rates in forecasts.items():
        case = f"{cpus:g} CPU, cost from {source}"
        rows.append([case, spread(rates), spread(measured[cpus]), ""])
        targets.append(
            Target(f"error, {case}", abs(ratio(rates, measured[cpus]) - 1), "<=", MOST_ERROR)
        )
    for (clients, name), machines in sorted(ranked.items(), key=place):
        served = spread(x["requests_per_s"]["median"] for x in machines)
        value = spread((x["per_price"] for x in machines), 2)
        rows.append([f"{name}, concurrency {clients}", "", served, value])
    targets.append(
        Target("machines ranked, all levels", len(ranked), "==", len(SHAPES) * len(SWEEP))
    )
    return Result(["Case", "Predicted", "Requests/s", "For each $ a month"], rows, targets)


def place(item: tuple[tuple[int, str], list[Any]]) -> tuple[int, float]:
    (clients, _), machines = item
    return clients, -statistics.median(machine["per_price"] for machine in machines)
