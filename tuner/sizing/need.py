"""How many workers each pool would have needed at the peaks that were seen."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tuner.diagnosis.bottleneck import WORKERS_PER_BUSY_CPU
from tuner.diagnosis.peak import FULL_SHARE, Peak, PoolLoad, Span, exactly
from tuner.model.budget import Basis, Figure
from tuner.model.pool import WorkerPool
from tuner.model.units import counted

BUSY_PROCESS_SHARE = 0.7  # Of one CPU: from here on, its threads mostly wait for each other.
HEADROOM = 1.5  # The peak that was seen is seldom the largest.
# A worker without an interpreter costs little, and a request costs more CPU while they are full,
# since connections are then closed and opened again.
PLAIN_WORKERS_PER_BUSY_CPU = 4 * WORKERS_PER_BUSY_CPU


class SeenNeed(NamedTuple):
    """Workers, with headroom. The front's leave out those that only wait for a full pool."""

    working: int = 0
    idle: int = 0  # For clients that keep a connection open, under the timeout of the time.
    briefly_idle: int = 0  # The same, under a short timeout.
    everyone: int = 0  # For every client that came, whatever it waited for.
    ready: int = 0  # Of `working`: those to start early, where a peak comes suddenly.
    was_full: bool = False
    may_raise: bool = False  # The CPUs are known to have had room.
    basis: Basis = Basis.MEASURED
    note: str = ""
    peak: str = ""  # The part of `note` that says what was seen.
    useful: Figure | None = None  # The most at work that the CPUs can feed.
    lacked_processes: bool = False  # Each had the one CPU that it can use, whatever its threads.


def with_headroom(count: float) -> int:
    return math.ceil(round(count * HEADROOM, 6))


def enough_for(demand: Span) -> int:
    """A limit costs little while it is unused, so it allows for all that may have come."""
    return max(with_headroom(demand.least), math.ceil(round(demand.high, 6)))


def seen_needs(peaks: Iterable[Peak], pools: Mapping[str, WorkerPool]) -> dict[str, SeenNeed]:
    needs: dict[str, SeenNeed] = {}
    for peak in peaks:
        for load in (each for each in peak.loads if each.key in pools):
            need = _need(peak, load, pools[load.key])
            needs[load.key] = _greater(needs[load.key], need) if load.key in needs else need
    return needs


def _need(peak: Peak, load: PoolLoad, pool: WorkerPool) -> SeenNeed:
    growth = peak.growth
    if load is peak.front:
        everyone = load.present
        working = exactly(load.busy - load.idle - peak.passing_on).times(growth)
    else:
        everyone = working = load.present.times(growth)
    useful = _useful(peak, load, pool)
    if useful and load.long_lived:  # They come on top of those that the CPUs can feed.
        held = enough_for(exactly(load.long_lived).times(growth))
        useful = replace(useful, value=useful.value + held)
    need = SeenNeed(
        idle=enough_for(exactly(load.idle).times(growth)),
        briefly_idle=enough_for(exactly(load.briefly_idle).times(growth)),
        everyone=enough_for(everyone),
        useful=useful,
    )
    # A pool that had most of a full front's requests gets those that waited there too.
    has_most = peak.front.is_full and load.busy * 2 >= peak.front.busy
    if not load.is_full and (working.high if has_most else load.busy) < load.limit * FULL_SHARE:
        return need
    count, note = enough_for(working), _note(load, everyone)
    if pool.caller:  # No more can reach it than the front will have.
        count = min(count, max(peak.front.limit, enough_for(peak.front.present)))
    if useful and useful.value < count:
        count, note = useful.value, f"{note}, as far as {useful.note}"
    return need._replace(
        working=count,
        # The queue of a pool behind is mostly unseen, so a best guess would often be far short.
        ready=count if pool.caller else min(count, with_headroom(working.likely)),
        was_full=load.is_full,
        may_raise=useful is not None or peak.seconds is not None or _only_waits(load, pool),
        lacked_processes=_lacked_processes(peak, load, pool),
        basis=Basis.MEASURED if everyone.is_exact else Basis.ASSUMED,
        note=note,
        peak=_note(load, everyone),
    )


def _only_waits(load: PoolLoad, pool: WorkerPool) -> bool:
    """Whether more workers are safe although nothing says how busy the CPUs were."""
    return load.is_mostly_long_lived and not pool.runs_code


def _note(load: PoolLoad, everyone: Span) -> str:
    least = round(everyone.least)
    if everyone.is_exact:
        return f"a peak of {counted(least, 'request')} at once"
    if everyone.high < everyone.most:
        return f"a peak of {least} or more requests at once"
    return f"a peak of between {least} and {round(everyone.most)} requests at once"


def _useful(peak: Peak, load: PoolLoad, pool: WorkerPool) -> Figure | None:
    """As many as keep every CPU busy, with a margin."""
    if peak.cpu is None or not load.workers_per_cpu:
        return None
    if _lacked_processes(peak, load, pool):
        most = math.ceil(peak.cpu.allowed) * pool.threads
        return Figure(most, Basis.MEASURED, "the CPUs allow (each process keeps one busy)")
    margin = WORKERS_PER_BUSY_CPU if pool.runs_code else PLAIN_WORKERS_PER_BUSY_CPU
    most = math.ceil(round(margin * max(peak.cpu.allowed, 1) * load.workers_per_cpu, 6))
    share = min(1, 1 / load.workers_per_cpu)
    amount = f"about {share:.0%}" if share >= 0.01 else "under 1%"
    note = f"the CPUs allow (a request uses a CPU for {amount} of its time)"
    return Figure(most, Basis.MEASURED, note)


def _lacked_processes(peak: Peak, load: PoolLoad, pool: WorkerPool) -> bool:
    """A thread that waits for Python's lock sleeps, and so seems to wait for something else."""
    if not (peak.cpu and load.is_full and pool.is_regrouped and pool.threads > 1):
        return False
    return peak.cpu.server * pool.cpu_share >= pool.process_count * BUSY_PROCESS_SHARE


def _greater(first: SeenNeed, second: SeenNeed) -> SeenNeed:
    """One that allows a raise stands before one that does not."""
    lead = max(first, second, key=lambda x: (x.may_raise, x.working + x.briefly_idle))
    return lead._replace(
        idle=max(first.idle, second.idle),
        briefly_idle=max(first.briefly_idle, second.briefly_idle),
        everyone=max(first.everyone, second.everyone),
        ready=min(lead.working, max(first.ready, second.ready)),
        was_full=first.was_full or second.was_full,
        useful=lead.useful or first.useful or second.useful,
    )
