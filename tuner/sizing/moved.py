"""What a host is sized for once it has moved to event, where the evidence is of the old MPM."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.diagnosis.assessment import Assessment
from tuner.diagnosis.peak import WORKERS, Peak
from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.diagnosis import Prediction
from tuner.model.pool import WorkerPool
from tuner.model.units import counted
from tuner.model.unknown import known, need
from tuner.sizing import workers
from tuner.sizing.demand import Demand
from tuner.sizing.need import SeenNeed, with_headroom
from tuner.sizing.prediction import Bound, at_work, predict_with, used_cpus
from tuner.sizing.worker_cost import worker_bytes


def predict_on_event(demand: Demand) -> Prediction | None:
    """With as many workers as today, none of them held by an idle client.

    The move is offered before its files are drafted, so there is no budget for it to go by.
    """

    def bounds(peak: Peak) -> list[Bound]:
        front = peak.front
        working = at_work(front.busy - front.idle, front, used_cpus(peak))
        return [(front.limit / max(1, working), WORKERS)]

    return predict_with(demand, bounds, frees_memory=True)


@dataclass(frozen=True)
class MovedDemand(Demand):
    """Idle connections need no worker now, and the pool does the work that mod_php did."""

    heir: str | None = None  # That pool's key.

    @property
    def _old(self) -> Demand:
        assert self.before
        return self.before

    @cached_property
    def observed(self) -> Assessment:
        return self._old.observed

    @cached_property
    def seen_connections(self) -> Figure | None:
        return None  # Those that were turned away had waited for idle ones.

    def seen(self, pool: WorkerPool) -> SeenNeed:
        old = self._old.seen(pool)
        if pool.key == self.heir:
            return self._inherited if self._inherited.working > old.working else old
        if pool.key != APACHE:
            return old
        everyone = max(old.everyone, self._inherited.working)
        return SeenNeed(everyone=everyone) if self.heir else old._replace(idle=0, briefly_idle=0)

    def no_raise(self, pool: WorkerPool) -> Figure | None:
        """The pool's packaged limit has never met the traffic, so the evidence is not about it."""
        return None if pool.key == self.heir else super().no_raise(pool)

    def known_size(self, pool: WorkerPool) -> Figure | None:
        size = worker_bytes(self._old, self._old.front) if pool.key == self.heir else None
        if size is None or size.basis is Basis.ASSUMED:
            return None
        # Many of those processes have only sent files, and every one of the pool's runs pages.
        old = self._old.front
        heaviest = sorted(workers.warm(old.processes, old.parent), key=workers.peak_bytes)
        del heaviest[: -max(workers.ENOUGH_WARM_WORKERS, self._inherited.working)]
        value = workers.typical_bytes(heaviest) if heaviest[1:] else 0
        if size.basis is Basis.MEASURED and value > size.value:
            size = Figure(value, Basis.MEASURED, f"peaks of the {len(heaviest)} largest workers")
        return replace(size, note=f"{size.note}, under mod_php")

    @cached_property
    def _inherited(self) -> SeenNeed:
        if not self.heir:
            return SeenNeed()
        front, per_cpu = self._old.front, self.profile.php_children_per_cpu
        seen, cpus = self._old.seen(front), self.cpus or 1
        count = min(math.ceil(per_cpu * cpus), need(front.limit))
        note, basis = f"{per_cpu} children per CPU on {counted(cpus, 'CPU')}", Basis.ASSUMED
        at_work = max((x.front.busy - x.front.idle for x in self.observed.peaks), default=0)
        # More than ran before only where the CPUs are known to have had room.
        needed = min(with_headroom(at_work), known(front.limit) or 0)
        needed = seen.working if seen.may_raise else needed
        if needed > count and not self._old.no_raise(front):
            count, basis = needed, seen.basis
            note = seen.note or f"a peak of {counted(round(at_work), 'request')} at once"
        ready = min(count, max(seen.ready, count // 2))
        return SeenNeed(count, ready=ready, may_raise=True, basis=basis, note=note)
