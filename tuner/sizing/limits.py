"""The memory and CPU that a service may use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.model.budget import Basis, Capacity, Figure, Limit, Reserve
from tuner.model.facts import Facts
from tuner.model.neighbours import Neighbour
from tuner.model.options import Options
from tuner.model.process import Cgroup, Unit
from tuner.model.profile import Profile
from tuner.model.units import GIB, MIB
from tuner.model.unknown import Fact, Unknown, known
from tuner.pools.apache import apache_cgroup

MACHINE = "machine"
GIVEN = "--memory"  # A smaller machine, for the web server and the services behind it.
COMPOSE = "compose"  # A container's limit, which --memory replaces.

# The kernel and the usual daemons: a fixed part, and page tables and slabs that grow with RAM.
OS_BYTES = 48 * MIB
OS_SHARE = 0.06
MOST_OS_BYTES = 4 * GIB


def capacity(facts: Facts, options: Options) -> Capacity:
    totals = [limit.total_bytes for limit in apache_limits(facts, options)]
    memory: Fact[Figure] = Unknown("the size of memory is not known", "give --memory")
    if totals:
        memory = min(totals, key=lambda total: total.value)
    service, cgroup = facts.apache.service, apache_cgroup(facts)
    stated = facts.checkout and facts.checkout.size
    counts = (
        known(facts.system.cpus),
        cgroup and cgroup.cpus,
        service and service.cpus_allowed,
        options.cpus or (stated and stated.cpus),
    )
    cpus = [count for count in counts if count]
    return Capacity(memory, min(cpus) if cpus else Unknown("the CPUs are not known", "give --cpus"))


def apache_limits(facts: Facts, options: Options) -> list[Limit]:
    return memory_limits(facts, options, apache_cgroup(facts), facts.apache.unit)


def neighbour_keys(neighbour: Neighbour) -> frozenset[str]:
    """The limits that it counts against. A process that is no part of the site is outside GIVEN."""
    machines = (MACHINE,) if neighbour.kind == "other" else (MACHINE, GIVEN)
    return frozenset({*machines, *(limit.path for limit in neighbour.memory_limits)})


def with_reserves(limit: Limit, reserves: Sequence[Reserve], profile: Profile) -> Limit:
    total = limit.total_bytes.value
    own = []
    cache_share = profile.page_cache_share
    if limit.key in (MACHINE, GIVEN):
        size = min(OS_BYTES + int(total * OS_SHARE), MOST_OS_BYTES)
        own.append(Reserve("OS", Figure(size, Basis.ASSUMED, "kernel and system daemons")))
    else:  # The system's own files are cached outside a cgroup.
        cache_share /= 2
    cache = Figure(int(total * cache_share), Basis.ASSUMED, f"{cache_share:.0%} of the limit")
    own.append(Reserve("cached files", cache))
    own.extend(reserve for reserve in reserves if limit.key in reserve.limits)
    return replace(limit, reserves=tuple(own), headroom_bytes=int(total * profile.headroom_share))


def memory_limits(
    facts: Facts, options: Options, cgroup: Cgroup | None, unit: Unit | None
) -> list[Limit]:
    found = [
        Limit(
            each.path, "cgroup limit", Figure(each.value, Basis.CONFIGURED, f"cgroup {each.path}")
        )
        for each in (cgroup.memory_limits if cgroup else ())
    ]
    # The unit's limit counts even where the service is stopped, or not yet restarted under it.
    # cgroup v1 has nothing like MemoryHigh, so there systemd does not apply it.
    for name in ("MemoryMax",) if cgroup and cgroup.version == 1 else ("MemoryMax", "MemoryHigh"):
        size = known(unit.settings[name].number) if unit and name in unit.settings else None
        if unit and size and all(size < limit.total_bytes.value for limit in found):
            total = Figure(size, Basis.CONFIGURED, f"{name} of {unit.name}")
            found.append(Limit(f"{unit.name}:{name}", name, total))
    if given := options.memory_bytes:
        found.append(Limit(GIVEN, GIVEN, Figure(given, Basis.CONFIGURED, GIVEN)))
    elif facts.checkout and (stated := facts.checkout.size) and stated.memory_bytes:
        label = f"the limit in {facts.checkout.name(stated.file)}"
        found.append(Limit(COMPOSE, label, Figure(stated.memory_bytes, Basis.CONFIGURED, label)))
    ram = known(facts.system.memory_bytes)
    if ram is None:
        return found
    machine = Limit(MACHINE, "RAM", Figure(ram, Basis.MEASURED, "RAM"))
    return [machine, *(each for each in found if each.total_bytes.value < ram)]
