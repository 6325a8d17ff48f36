"""One trial with a real load generator.

load = Load(("http://127.0.0.1:8080/",), concurrency=32, duration_s=2)
trial = run_trial(find_generator(load=load), load)
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from tuner.bench import latency
from tuner.bench.generators.ab import Ab
from tuner.bench.generators.base import Generator, GeneratorJob, GeneratorOutput
from tuner.bench.generators.h2load import H2load
from tuner.bench.generators.wrk import Wrk
from tuner.bench.model import Failures, Trial
from tuner.bench.target import checked_target
from tuner.bench.unanswered import UnansweredRequest, open_sockets, read_unanswered
from tuner.model.bench import Load
from tuner.model.errors import InputError

# Best first. wrk replaces a connection that an overloaded server drops; h2load does not.
GENERATORS: tuple[type[Generator], ...] = (Wrk, H2load, Ab)
MAX_THREADS = 8
SPARE_DESCRIPTORS = 64
TICK_S = 0.1
LOOK_AHEAD_S = 0.05  # Sockets are examined this long before the end, while they are still open.
REPORT_S = 30  # Time for ab to sort millions of requests.
LOG_FLUSH_S = 0.2
WAITING_S = 1.0  # A younger request is merely in flight; in a short trial, half the trial.
WHOLE_TRIAL = 0.9  # Silent for this share of the trial, a client was never served.
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class _Observed:
    silences: list[UnansweredRequest] | None
    connections: int | None
    cpus: float


def find_generator(name: str | None = None, load: Load | None = None) -> Generator:
    """The one named, or the best installed; given a load, one that can offer it."""
    kinds = [kind for kind in GENERATORS if name in (None, kind.name)]
    found = [kind(path) for kind in kinds if (path := shutil.which(kind.name))]
    if not found:
        wanted = name or "wrk, h2load or ab"
        raise InputError(f"{wanted} is not installed; ab comes with apache2-utils or httpd-tools")
    refusals = [load and generator.refusal(load) for generator in found]
    for generator, refusal in zip(found, refusals):
        if not refusal:
            return generator
    raise InputError("; ".join(dict.fromkeys(map(str, refusals))))


def run_trial(
    generator: Generator, load: Load, on_tick: Callable[[float], None] | None = None
) -> Trial:
    """A server that is down gives failures, not an error. `on_tick` gets the seconds elapsed."""
    if refusal := generator.refusal(load):
        raise InputError(refusal)
    target = checked_target(load)
    threads = _threads(load.concurrency) if generator.threaded else 1
    with contextlib.ExitStack() as stack:
        # Files without a name, so that nothing is left even if tuner is killed.
        output, first, second = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        descriptors = (first.fileno(), second.fileno())
        job = GeneratorJob(
            load, target, threads, (f"/dev/fd/{descriptors[0]}", f"/dev/fd/{descriptors[1]}")
        )
        argv = [generator.path, *generator.arguments(job)]
        process = _start(argv, output, descriptors, load.concurrency)
        try:
            observed = _follow(process, generator, load, on_tick)
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        text = output.read().decode(errors="replace")
        measured = generator.read(job, text)
    if measured is None:
        last = text.strip().rpartition("\n")[2][:200] or f"exit status {process.returncode}"
        raise InputError(f"{generator.name} failed: {last}")
    return _trial(generator, job, measured, observed)


def _threads(concurrency: int) -> int:
    """At most half the CPUs. wrk drops the connections that do not divide among its threads."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    most = max(1, min(cpus // 2, MAX_THREADS))
    return next(count for count in range(most, 0, -1) if concurrency % count == 0)


def _start(
    argv: list[str], output: IO[bytes], descriptors: tuple[int, ...], concurrency: int
) -> subprocess.Popen[bytes]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = concurrency + SPARE_DESCRIPTORS
    if hard != resource.RLIM_INFINITY and needed > hard:
        raise InputError(f"{concurrency} clients need {needed} open files; `ulimit -Hn` is {hard}")
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None

    def prepare() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))
        if prctl:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    try:
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            preexec_fn=prepare,
        )
    except OSError as error:
        raise InputError(f"cannot run it: {error.strerror}", argv[0]) from None


def _follow(
    process: subprocess.Popen[bytes],
    generator: Generator,
    load: Load,
    on_tick: Callable[[float], None] | None,
) -> _Observed:
    started, cpu_before_s = time.monotonic(), _children_cpu_s()

    def runs_until(elapsed_s: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(0, started + elapsed_s - time.monotonic()))
        return process.returncode is None

    look_s = load.duration_s - LOOK_AHEAD_S
    while runs_until(min(time.monotonic() - started + TICK_S, look_s)):
        elapsed_s = time.monotonic() - started
        if elapsed_s >= look_s:
            break
        if on_tick:
            on_tick(elapsed_s)
    # Several looks, as one may fall between a client's closing and its reconnecting.
    looks = [open_sockets(process.pid) for _ in range(1 if generator.reconnects else 3)]
    inodes = max((look for look in looks if look is not None), key=len, default=None)
    silences = None if inodes is None else read_unanswered(inodes)
    # Had it already finished, its sockets would be closed through no fault of the server's.
    in_time = time.monotonic() - started < load.duration_s
    if runs_until(load.duration_s):
        if generator.reports_when_interrupted:
            process.send_signal(signal.SIGINT)
            runs_until(load.duration_s + REPORT_S)
        elif runs_until(load.duration_s + LOG_FLUSH_S):
            process.kill()
            process.wait()
    cpus = (_children_cpu_s() - cpu_before_s) / (time.monotonic() - started)
    return _Observed(silences, len(inodes) if in_time and inodes is not None else None, cpus)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _trial(
    generator: Generator, job: GeneratorJob, measured: GeneratorOutput, observed: _Observed
) -> Trial:
    load = job.load
    silences = observed.silences or []
    waiting_s = [s for s, _ in silences if s >= min(WAITING_S, load.duration_s / 2)]
    # wrk and h2load do not time the connecting, so there only the kernel sees a SYN sent again.
    connecting_s = max((s for s, connecting in silences if connecting), default=0)
    clusters = latency.syn_retries(measured.latencies)
    retries = tuple(s for s in latency.SYN_RETRIES_S if s in clusters or s <= connecting_s)
    given_up_s = min(load.timeout_s, (load.duration_s - LOOK_AHEAD_S) * WHOLE_TRIAL)
    unanswered = sum(s >= given_up_s for s in waiting_s)
    answered = measured.answers - measured.bad_statuses
    late = min(answered, sum(n for ms, n in measured.latencies if ms > load.timeout_s * 1000))
    lost = 0
    if not generator.reconnects and observed.connections is not None:
        lost = max(0, load.concurrency - observed.connections)
    broken = max(measured.broken, lost)
    if not measured.answers and not broken:
        unanswered = load.concurrency
    histogram = sorted([*measured.latencies, *((s * 1000, 1) for s in waiting_s)])
    return Trial(
        concurrency=load.concurrency,
        duration_s=measured.duration_s,
        requests=measured.answers + broken + max(unanswered, len(waiting_s)),
        requests_per_s=(answered - late) / (measured.duration_s or load.duration_s),
        p50_ms=latency.percentile(histogram, 50),
        p90_ms=latency.percentile(histogram, 90),
        p99_ms=latency.percentile(histogram, 99),
        max_ms=latency.percentile(histogram, 100),
        mean_ms=latency.mean(histogram),
        failures=Failures(measured.bad_statuses, broken, late + unanswered),
        waiting=None if observed.silences is None else len(waiting_s),
        lost_clients=lost,
        syn_retries_s=retries,
        generator_cpu=min(1, observed.cpus / job.threads),
    )
