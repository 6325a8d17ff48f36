"""The workers that a request passes through, and how many of them a target keeps busy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.capacity.model import Estimate, RequestCost, TargetTraffic, exactly
from tuner.model.budget import APACHE, Basis, Budget, Consumer
from tuner.model.unknown import known
from tuner.sizing.demand import Demand

_OF_MODULES = {
    "wsgi": ("wsgi", "mod_wsgi thread", "processes × threads"),
    "fcgid": ("fcgid", "mod_fcgid process", "FcgidMaxProcesses"),
    "passenger": ("passenger", "Passenger process", "PassengerMaxPoolSize"),
    "backend": ("backend", "backend worker", "the backend's limit of"),
}


@dataclass(frozen=True)
class Stage:
    """Apache's workers, or the children of all pools."""

    kind: str
    label: str
    directive: str
    limit: int
    worker_bytes: int
    basis: Basis
    limits: frozenset[str]  # As `Consumer.limits`.
    per_request: float  # Its workers that are busy, for each request in progress.
    per_connection: float


def stages_of(budget: Budget, demand: Demand, cost: RequestCost) -> list[Stage]:
    consumers = [allocation.consumer for allocation in budget.allocations]
    apache = [each for each in consumers if each.key == APACHE]
    names = ("workers", "Apache worker", "MaxRequestWorkers")
    stages = [_stage(apache, names, 1, demand.threads_per_connection)]
    if pools := [each for each in consumers if each.key != APACHE]:
        names = ("php-fpm", "PHP-FPM child", "pm.max_children")
        kinds = {demand.by_key[each.key][1].kind for each in pools}
        if "php-fpm" not in kinds:
            names = next((x for kind, x in _OF_MODULES.items() if kind in kinds), names)
        # An idle connection holds no child, so where a request's time is known, the rate decides.
        timed = known(cost.response) or known(cost.cpu)
        per_connection = 0 if timed else demand.profile.php_share
        stages.append(_stage(pools, names, cost.php_share, per_connection))
    return stages


def _stage(
    consumers: Sequence[Consumer],
    names: tuple[str, str, str],
    per_request: float,
    per_connection: float,
) -> Stage:
    limit = sum(each.current for each in consumers)
    size_bytes = sum(each.current * each.worker_bytes.value for each in consumers) // limit
    bases = {each.worker_bytes.basis for each in consumers}
    basis = next(x for x in (Basis.ASSUMED, Basis.CONFIGURED, Basis.MEASURED) if x in bases)
    limits = frozenset(key for each in consumers for key in each.limits)
    return Stage(*names, limit, size_bytes, basis, limits, per_request, per_connection)


def in_progress(target: TargetTraffic, cost: RequestCost, workers_per_cpu: int) -> Estimate:
    """Requests at once, by Little's law. Without a response time, the profile's rule of thumb."""
    if response := known(cost.response):
        return response.seconds.times(target.rate_per_s)
    cpu = known(cost.cpu)
    return cpu.seconds.times(target.rate_per_s * workers_per_cpu) if cpu else exactly(0)


def busy_bytes(stages: Sequence[Stage], requests: float, connections: int | None) -> float:
    return sum(
        stage.worker_bytes
        * max(requests * stage.per_request, (connections or 0) * stage.per_connection)
        for stage in stages
    )
