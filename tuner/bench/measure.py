"""Measure a URL, or read saved results; then review them."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from tuner.bench.driver import find_generator, run_trial
from tuner.bench.importers.reader import as_results, read_runs
from tuner.bench.model import BenchReport, BenchResult, Machine, Sweep, Trial, without_secrets
from tuner.bench.review import review
from tuner.bench.saved_result import RESULT
from tuner.bench.sweep import check_answers, run_sweep
from tuner.bench.target import checked_target
from tuner.formats.decoding import saved_text
from tuner.model.bench import Load
from tuner.model.errors import InputError
from tuner.model.units import counted, format_size

Progress = Callable[[float, str], None]  # The share that is done, and what is happening.


def measure(
    load: Load, sweep: Sweep, generator_name: str | None, progress: Progress = lambda *_: None
) -> BenchResult:
    from tuner.bench.meter import Meter, find_servers, read_machine
    from tuner.host.live import LiveHost

    target = checked_target(load)
    load = replace(load, address=target.address, concurrency=max(sweep.concurrencies))
    generator = find_generator(generator_name, load)
    check_answers(target, load.timeout_s)
    host, started_at = LiveHost(), time.time()
    servers = find_servers(host, target.urls[0].port) if target.local else []
    total_s = len(set(sweep.concurrencies)) * sweep.trials * (sweep.warm_up_s + load.duration_s)
    done_s = 0.0

    def run(level: Load, counts: bool) -> Trial:
        nonlocal done_s
        meter = Meter(host, servers if counts else (), level.duration_s)
        doing = f"{'Measuring' if counts else 'Warming up'}, {counted(level.concurrency, 'client')}"

        def tick(elapsed_s: float) -> None:
            meter.tick(elapsed_s)
            progress((done_s + elapsed_s) / total_s, doing)

        trial = run_trial(generator, level, tick)
        if load.http_version == "2" and not done_s and trial.lost_clients == trial.requests:
            raise InputError("the server does not speak HTTP/2 there; see its Protocols directive")
        done_s += level.duration_s
        return replace(trial, server=meter.use)

    trials = run_sweep(load, sweep, run)
    reached = max(trial.concurrency or 0 for trial in trials)
    notes = []
    if reached < load.concurrency:
        notes.append(
            f"The sweep stopped at {counted(reached, 'client')}: too many requests failed."
        )
    if any(trial.server and trial.server.pss_bytes is None for trial in trials):
        notes.append("The server's memory was not measured; that needs root.")
    return BenchResult(
        label=time.strftime("%Y-%m-%d %H:%M", time.localtime(started_at)),
        generator=generator.name,
        trials=tuple(trials),
        urls=tuple(without_secrets(url.text()) for url in target.urls),
        started_at=started_at,
        machine=read_machine(host, servers) if target.local else Machine(),
        http_version=generator.protocol(load),
        keep_alive=load.keep_alive,
        remote=not target.local,
        notes=tuple(notes),
    )


def read_results(paths: Sequence[str], *, alone: bool = False) -> list[BenchResult]:
    """Saved results, or any generator's output. `alone`: there is nothing else to compare with."""
    results = []
    for path in paths:
        text = saved_text(_read(path))
        if text.lstrip().startswith("{") and '"format"' in text:
            results.append(_checked(RESULT.load(path if path != "-" else "/dev/stdin"), path))
        else:
            name = "standard input" if path == "-" else path
            results += as_results(read_runs(text, name), os.path.basename(name), alone=alone)
    return results


def _read(path: str) -> bytes:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(RESULT.max_bytes + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(RESULT.max_bytes + 1)
    except FileNotFoundError:
        cause = "there is no such file; a URL starts with http:// or https://"
        raise InputError(cause, without_secrets(f"//{path}")[2:]) from None
    except OSError as error:
        raise InputError(f"cannot read it: {(error.strerror or '').lower()}", path) from None
    if len(data) > RESULT.max_bytes:
        raise InputError(f"it is larger than the limit of {format_size(RESULT.max_bytes)}", path)
    return data


def _checked(result: BenchResult, path: str) -> BenchResult:
    figures = [value for trial in result.trials for value in vars(trial).values()]
    if not figures or any(isinstance(x, (int, float)) and not 0 <= x < 2**63 for x in figures):
        raise InputError("the benchmark result is damaged: it has no trials, or absurd ones", path)
    return result


def check_writable(path: str) -> None:
    """Before a sweep, so that its minutes are not lost."""
    if os.path.isdir(path):
        raise InputError("cannot write: it is a directory", path)
    if not os.access(path, os.W_OK) and not os.access(os.path.dirname(path) or ".", os.W_OK):
        raise InputError("cannot write: its directory is missing or read-only", path)


def save(result: BenchResult, path: str) -> None:
    RESULT.save(result, path)


def report_on(results: Sequence[BenchResult]) -> BenchReport:
    """Equal labels are numbered, so that a comparison can tell them apart."""
    uses = Counter(result.label for result in results)
    return review(
        [
            replace(result, label=f"{result.label} ({index})") if uses[result.label] > 1 else result
            for index, result in enumerate(results, 1)
        ]
    )
