"""One host four ways: stock, tuner's plain advice, its advice on a recording, and tuned by hand.

Each piece of advice follows one peak on a stock server of its own. Every entrant then gets a newly
started server, which meets the loads in turn: so the first load is cold, and the others are warm.
"""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.outcome import (
    BY_HAND,
    FORMULA,
    OPTIMIZE,
    PLAIN,
    RECORDED,
    SEEN,
    STOCK,
    SWEEP,
    USUAL,
    Outcome,
    Run,
    Verdict,
)
from benchmarks.peak import Advice, advise
from benchmarks.results import Result, machine, progress, render
from benchmarks.scenario import Configure, Scenario, setting, started, stock, trial
from benchmarks.targets import common_targets
from tests.support.sandbox import Sandbox

THREADS_PER_CHILD = 25
FINALISTS = 2  # Of the sweep. They run again with the rest, so that no lucky run sets the mark.
MOST_AT_ONCE = 4


@dataclass(frozen=True)
class Choices:
    repeats: int = 1
    entrants: Sequence[str] = USUAL
    shares: Sequence[float] = ()  # By default, the scenario's.
    keep: Path | None = None  # For what tuner saw.


def contest(scenario: Scenario, description: str, choices: Choices) -> tuple[Outcome, Result]:
    outcome = Outcome(
        title=scenario.title,
        description=description,
        machine=machine(),
        repeats=choices.repeats,
        by_hand_means=scenario.by_hand_means,
        told=list(scenario.told),
        latencies=list(scenario.latencies),
        rate_counts=scenario.rate_counts,
        extra_counts=scenario.extra_counts,
    )
    with (
        tempfile.TemporaryDirectory() as directory,
        ThreadPoolExecutor(MOST_AT_ONCE if scenario.side_by_side else 1) as pool,
    ):
        advice = _advice(scenario, choices, Path(directory), pool)
        for name, each in advice.items():
            said = (each.report["bottleneck"], each.report.get("prediction"))
            rules = [found["rule"] for found in each.report["findings"]]
            outcome.verdicts[name] = Verdict(each.peak, each.summary, *said, rules)
            progress(_said(name, outcome.verdicts[name]))
        entrants = _entrants(scenario, choices.entrants, advice, Path(directory), pool)
        outcome.same_as = _twins(entrants, advice)
        distinct = {name: x for name, x in entrants.items() if name not in outcome.same_as}
        shares = choices.shares or scenario.shares
        for repeat in range(choices.repeats):
            progress(f"round {repeat + 1} of {choices.repeats}")
            trials = pool.map(lambda x: trial(scenario, x, shares), distinct.values())
            loads = dict(zip(distinct, trials))
            for name in entrants:
                measured = zip(shares, loads[outcome.same_as.get(name, name)])
                outcome.runs += [Run(name, share, load) for share, load in measured]
    result = Result(*outcome.table(), [*common_targets(outcome), *scenario.own_targets(outcome)])
    if choices.keep:
        _keep_notes(choices.keep, scenario, outcome, result)
    return outcome, result


def _advice(
    scenario: Scenario, choices: Choices, directory: Path, pool: Executor
) -> dict[str, Advice]:
    optimizes = OPTIMIZE in choices.entrants and bool(scenario.optimize)
    wanted = {PLAIN: PLAIN in choices.entrants, RECORDED: RECORDED in choices.entrants or optimizes}
    pending = {
        name: pool.submit(
            advise,
            scenario,
            directory,
            recorded=name == RECORDED,
            optimized=directory / OPTIMIZE if optimizes and name == RECORDED else None,
            keep=choices.keep,
        )
        for name in wanted
        if wanted[name]
    }
    return {name: each.result() for name, each in pending.items()}


def _entrants(
    scenario: Scenario,
    wanted: Sequence[str],
    advice: dict[str, Advice],
    directory: Path,
    pool: Executor,
) -> dict[str, Configure]:
    known: dict[str, Configure] = {STOCK: stock}
    known |= {name: each.install for name, each in advice.items()}
    known[BY_HAND] = scenario.by_hand
    if FORMULA in wanted:
        known[FORMULA] = _formula(scenario)
    if (directory / OPTIMIZE).is_dir():
        recorded = advice[RECORDED]
        known[OPTIMIZE] = Advice(recorded.peak, recorded.report, directory / OPTIMIZE).install
    entrants = {name: each for name, each in known.items() if name in wanted}
    return entrants | (_finalists(scenario, pool) if SWEEP in wanted else {})


def _twins(entrants: dict[str, Configure], advice: dict[str, Advice]) -> dict[str, str]:
    """Each entrant whose configuration an earlier one has, with that one's name."""
    first: dict[object, str] = {}
    twins = {}
    for name, configure in entrants.items():
        effect = (advice[name].effect() or stock) if name in advice else configure
        if first.setdefault(effect, name) != name:
            twins[name] = first[effect]
    return twins


def _finalists(scenario: Scenario, pool: Executor) -> dict[str, Configure]:
    def screen(name: str) -> float:
        [load] = trial(scenario, setting(scenario.sweep[name]), [SEEN])
        progress(f"sweep, {name}: {load}")
        return load.rate

    rates = dict(zip(scenario.sweep, pool.map(screen, scenario.sweep)))
    best = sorted(rates, key=rates.__getitem__, reverse=True)[:FINALISTS]
    return {f"{SWEEP}: {name}": setting(scenario.sweep[name]) for name in best}


def _formula(scenario: Scenario) -> Configure:
    """Free memory over an idle child's RSS: for PHP-FPM where it runs, else for Apache."""
    with started(scenario) as box:
        sizes = box.run("ps", "-o", "rss=", "--ppid", box.fpm_pid or box.apache_pid).stdout.split()
        free_bytes = _limit_bytes(box) - box.peak_bytes()
        workers = free_bytes // (int(statistics.median(map(int, sizes))) * 1024)
        if box.fpm_pid:
            return setting({"pm.max_children": workers})
        threads = 1 if box.mpm == "prefork" else THREADS_PER_CHILD
    children = workers // threads
    return setting({"ServerLimit": children, "MaxRequestWorkers": children * threads})


def _limit_bytes(box: Sandbox) -> int:
    return int(box._limits["memory_bytes"])


def _said(name: str, verdict: Verdict) -> str:
    return (
        f"{name}: a peak of {verdict.peak.rate:.0f}/s; bottleneck {verdict.bottleneck}; "
        f"{', '.join(dict.fromkeys(verdict.changes)) or 'no change'}"
    )


def _keep_notes(directory: Path, scenario: Scenario, outcome: Outcome, result: Result) -> None:
    notes = [
        outcome.description,
        outcome.machine,
        f"The peak: {scenario.clients:g} clients for {scenario.warm_up_s + scenario.peak_s} s.",
        f"By hand: {scenario.by_hand_means}.",
        *(f"{_said(name, x)}\n{x.peak}" for name, x in outcome.verdicts.items()),
        render(result),
    ]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "notes.txt").write_text("\n\n".join(notes) + "\n")
