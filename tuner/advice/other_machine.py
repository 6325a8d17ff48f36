"""The same server on another machine."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.evidence import Evidence
from tuner.model.facts import Facts
from tuner.model.process import Service, Unit
from tuner.model.system import Swap
from tuner.model.unknown import Unknown

_UNIT_LIMITS = ("MemoryMax", "MemoryHigh", "CPUQuota")
_MACHINE_HITS = ("oom", "fork", "threads")  # They tell of this machine, not of the traffic.


def on_other_machine(facts: Facts, memory_bytes: int, cpus: int) -> Facts:
    """Keeps the configuration, the workers' sizes, the site's services and its traffic."""
    system = replace(
        facts.system,
        memory_bytes=memory_bytes,
        cpus=cpus,
        swap=Swap(0, 0, compressed=False),
        container=None,
    )
    apache = replace(
        facts.apache,
        service=facts.apache.service and _unconfined(facts.apache.service),
        unit=_unlimited(facts.apache.unit),
        starting_cgroup=None,
    )
    fpms = tuple(
        replace(
            fpm,
            service=_unconfined(fpm.service) if isinstance(fpm.service, Service) else fpm.service,
            unit=_unlimited(fpm.unit),
        )
        for fpm in facts.fpms
    )
    neighbours = facts.neighbours
    if not isinstance(neighbours, Unknown):
        neighbours = tuple(replace(x, memory_limits=()) for x in neighbours if x.kind != "other")
    moved = replace(
        facts,
        system=system,
        apache=apache,
        fpms=fpms,
        neighbours=neighbours,
        evidence=_of_the_traffic(facts.evidence),
    )
    return moved.sharing(facts.servers)


def _unconfined(service: Service) -> Service:
    return replace(service, cgroup=None, cpus_allowed=None)


def _unlimited(unit: Unit | None) -> Unit | None:
    if unit is None:
        return None
    return replace(unit, settings={k: v for k, v in unit.settings.items() if k not in _UNIT_LIMITS})


def _of_the_traffic(evidence: Evidence) -> Evidence:
    """A recording stays: it names its hardware, and on any other only its demand is used."""
    logs, counters = evidence.logs, evidence.counters
    if logs:
        logs = replace(logs, hits=tuple(x for x in logs.hits if x.kind not in _MACHINE_HITS))
    if counters:
        counters = replace(counters, oom_kills=0, machine_oom_kills=0)
    return replace(evidence, logs=logs, counters=counters, moment=None)
