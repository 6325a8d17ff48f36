"""One load against stock, the common formula, tuner's two answers, and a sweep of settings.

tuner records the stock server under the load once, and its files are then used in every round.
Every point of the sweep gets one run, and its two best then join the rounds, so that no lucky run
sets the mark. Every trial is on a newly started server: the first run is cold, the second warm.
OPTIMIZE_S sets the time limit of `tuner optimize`; 0 leaves it out.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.load import Load, drain
from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.sandbox import Sandbox

STOCK, FORMULA, RECOMMEND, OPTIMIZE, SWEEP = "stock", "formula", "recommend", "optimize", "sweep"
OPTIMIZE_S = int(os.environ.get("OPTIMIZE_S", "60"))
THREADS_PER_CHILD = 25
DRAIN_S = 15
SETTLE_S = 0.5  # For the children that StartServers asks for to be forked.
FINALISTS = 2
MOST_AT_ONCE = 3

Settings = Mapping[str, object]  # Apache directives, and PHP-FPM keys, which start with "pm".
Entrant = Callable[[Sandbox], None]


@dataclass(frozen=True)
class Scenario:
    server: Callable[[], Sandbox]
    site: Callable[[Sandbox], None]  # Writes the pages and the stock host's own configuration.
    load: Callable[[Sandbox], Load]
    memory_bytes: int
    sweep: Mapping[str, Settings]
    optimize: Sequence[str]  # Its URL and options.
    advice: Sequence[str] = ()  # Options for both of tuner's commands.
    rate: str = "Requests/s"
    extra: str = ""  # What `Load.extra` counts.
    has_warm_run: bool = True
    side_by_side: bool = False  # The load leaves the CPUs idle, so entrants can run at once.


@dataclass
class Outcome:
    cold: dict[str, list[Load]] = field(default_factory=lambda: defaultdict(list))
    warm: dict[str, list[Load]] = field(default_factory=lambda: defaultdict(list))
    finalists: list[str] = field(default_factory=list)
    optimize_s: float = 0
    report: dict[str, Any] = field(default_factory=dict)  # Of `tuner recommend`, on the recording.

    def rates(self, name: str, *, cold: bool = False) -> list[float]:
        return [load.rate for load in (self.cold if cold else self.warm)[name]]

    def gain(self, *, cold: bool = False) -> float:
        return ratio(self.rates(RECOMMEND, cold=cold), self.rates(STOCK, cold=cold))

    def p99_gain(self) -> float:
        stock, ours = ([x.p99_ms for x in self.warm[name]] for name in (STOCK, RECOMMEND))
        return ratio(stock, ours)

    def every_run(self, name: str) -> list[Load]:
        return [*self.cold[name], *(x for x in self.warm[name] if x not in self.cold[name])]


def contest(
    scenario: Scenario, repeats: int, own_targets: Callable[[Outcome], Sequence[Target]]
) -> Result:
    outcome = Outcome()
    with tempfile.TemporaryDirectory() as directory:
        entrants = _entrants(scenario, Path(directory), outcome)
        with ThreadPoolExecutor(MOST_AT_ONCE if scenario.side_by_side else 1) as pool:
            finalists = _finalists(scenario, pool)
            entrants, outcome.finalists = entrants | finalists, list(finalists)
            for repeat in range(repeats):
                progress(f"round {repeat + 1} of {repeats}")
                trials = pool.map(lambda entrant: _trial(scenario, entrant), entrants.values())
                for name, (cold, warm) in zip(entrants, trials):
                    outcome.cold[name].append(cold)
                    outcome.warm[name].append(warm)
    header = ["Configuration", f"{scenario.rate}, cold", "warm", "p99 ms, cold", "warm", "Failed"]
    rows = [_row(name, outcome, scenario) for name in entrants]
    targets = [*own_targets(outcome), *_common_targets(outcome)]
    return Result([*header, *filter(None, [scenario.extra])], rows, targets)


def _entrants(scenario: Scenario, directory: Path, outcome: Outcome) -> dict[str, Entrant]:
    with scenario.server() as box:
        scenario.site(box)
        box.start()
        formula = _formula(box, scenario.memory_bytes)
        options = [*scenario.advice, "--recording", _recorded(box, scenario, directory)]
        outcome.report = json.loads(box.tuner("recommend", "--format", "json", *options).stdout)
        box.tuner("generate", "--out", directory / RECOMMEND, *options)
        planned = [
            x for found in outcome.report["findings"] if found["planned"] for x in found["changes"]
        ]
        progress("recommend: " + ", ".join(f"{x['name']} {x['recommended']}" for x in planned))
        if OPTIMIZE_S:
            limit = ("--time-limit", OPTIMIZE_S, "--out", directory / OPTIMIZE)
            began, command = time.monotonic(), ("optimize", *scenario.optimize, *limit, *options)
            done = box.tuner(*command, timeout=OPTIMIZE_S + 120, check=False)
            outcome.optimize_s = time.monotonic() - began
            progress(done.stderr + done.stdout)
            if not (directory / OPTIMIZE).is_dir():
                raise RuntimeError(f"tuner optimize exited {done.returncode}")

    def installing(name: str) -> Entrant:
        def install(box: Sandbox) -> None:
            box.install(directory / name)
            for change in planned:
                if change["kind"] == "sysctl" and change["name"].startswith("net."):
                    box.run("sysctl", "-w", f"{change['name']}={change['recommended']}")

        return install

    return {
        STOCK: _setting({}),
        FORMULA: _setting(formula),
        **{name: installing(name) for name in (RECOMMEND, OPTIMIZE)[: 2 if OPTIMIZE_S else 1]},
    }


def _finalists(scenario: Scenario, pool: Executor) -> dict[str, Entrant]:
    def screen(name: str) -> float:
        with _started(scenario, _setting(scenario.sweep[name])) as box:
            load = scenario.load(box)
        progress(f"sweep, {name}: {load.rate:.0f}, p99 {load.p99_ms:.0f} ms, {load.failed} failed")
        return load.rate

    rates = dict(zip(scenario.sweep, pool.map(screen, scenario.sweep)))
    best = sorted(rates, key=rates.__getitem__, reverse=True)[:FINALISTS]
    return {f"{SWEEP}: {name}": _setting(scenario.sweep[name]) for name in best}


def _recorded(box: Sandbox, scenario: Scenario, directory: Path) -> Path:
    path = directory / "recording.json"
    command = (sys.executable, "-m", "tuner", "watch", "--interval", "0.5", "--output", path)
    script = 'echo $$; exec "$@"'  # Its process id inside the sandbox, to stop it by.
    with box.popen("sh", "-c", script, "sh", *command, stdout=subprocess.PIPE) as watch:
        pid = watch.stdout.readline().strip()
        watch.stdout.readline()
        for _ in range(1 + scenario.has_warm_run):
            scenario.load(box)
        box.run("kill", "-INT", pid)
        watch.communicate()
    return path


def _formula(box: Sandbox, memory_bytes: int) -> Settings:
    """Free memory over an idle child's RSS: for PHP-FPM where it runs, else for Apache."""
    sizes = box.run("ps", "-o", "rss=", "--ppid", box.fpm_pid or box.apache_pid).stdout.split()
    workers = (memory_bytes - box.peak_bytes()) // (int(statistics.median(map(int, sizes))) * 1024)
    if box.fpm_pid:
        return {"pm.max_children": workers}
    children = workers if box.mpm == "prefork" else workers // THREADS_PER_CHILD
    threads = 1 if box.mpm == "prefork" else THREADS_PER_CHILD
    return {"ServerLimit": children, "MaxRequestWorkers": children * threads}


def _setting(settings: Settings) -> Entrant:
    def write(box: Sandbox) -> None:
        pool = {key: value for key, value in settings.items() if re.match(r"pm\b", key)}
        lines = (f"{key} {value}\n" for key, value in settings.items() if key not in pool)
        box.write("/etc/apache2/sites-enabled/zzz.conf", "".join(lines))
        if pool:
            text = "[www]\n" + "".join(f"{key} = {value}\n" for key, value in pool.items())
            box.write(f"/etc/php/{box.php_version}/fpm/pool.d/zzz.conf", text)

    return write


def prestarted(processes: int, threads: int = 0) -> dict[str, object]:
    """All at once, so that the sweep loses nothing to ramping up."""
    workers = processes * (threads or 1)
    spare = {"ThreadsPerChild": threads, "MaxSpareThreads": workers + 2 * threads}
    return {
        **dict.fromkeys(("ServerLimit", "StartServers"), processes),
        "MaxRequestWorkers": workers,
        **(spare if threads else {"MaxSpareServers": workers}),
    }


@contextmanager
def _started(scenario: Scenario, entrant: Entrant) -> Iterator[Sandbox]:
    with scenario.server() as box:
        scenario.site(box)
        entrant(box)
        box.start()
        time.sleep(SETTLE_S)
        yield box


def _trial(scenario: Scenario, entrant: Entrant) -> tuple[Load, Load]:
    with _started(scenario, entrant) as box:
        cold = scenario.load(box)
        if not scenario.has_warm_run:
            return cold, cold
        drain(box, DRAIN_S)
        return cold, scenario.load(box)


def _row(name: str, outcome: Outcome, scenario: Scenario) -> list[str]:
    cold, warm = outcome.cold[name], outcome.warm[name] if scenario.has_warm_run else []
    cells = [
        *(spread(x.rate for x in runs) if runs else "" for runs in (cold, warm)),
        *(_milliseconds([x.p99_ms for x in runs]) for runs in (cold, warm)),
        str(sum(x.failed for x in (*cold, *warm))),
    ]
    extra = [spread(x.extra for x in (*cold, *warm))] if scenario.extra else []
    return [name, *cells, *extra]


def _milliseconds(samples: list[float]) -> str:
    return spread(samples, int(statistics.median(samples) < 20)) if any(samples) else ""


def _common_targets(outcome: Outcome) -> list[Target]:
    best = max((outcome.rates(name) for name in outcome.finalists), key=statistics.median)
    targets = []
    for name, share in ((RECOMMEND, 0.8), (OPTIMIZE, 0.95)):
        if name in outcome.warm:
            failed = sum(load.failed for load in outcome.every_run(name))
            targets += [
                Target(
                    f"{name} over the sweep's best", ratio(outcome.rates(name), best), ">=", share
                ),
                Target(f"{name}: failed requests", failed, "==", 0),
            ]
    if OPTIMIZE_S:
        targets.append(Target("optimize: seconds", round(outcome.optimize_s), "<=", 300))
    return targets
