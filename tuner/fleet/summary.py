"""Advice on many snapshots, on every core. Only a small summary of each leaves its worker."""

from __future__ import annotations

import gc
import os
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from tuner.advice.advise import advise
from tuner.fleet.model import ChangeSummary, Drift, FindingSummary, HostSummary, SkippedHost
from tuner.model.advice import Advice
from tuner.model.apache import State
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.options import Options
from tuner.model.plan import Plan, PlannedFinding
from tuner.model.selection import Selection
from tuner.model.unknown import known
from tuner.probe.subject import open_subject
from tuner.report.summary import command_text, current_text, recommended_text, remarks
from tuner.rules.catalogue import catalogue

MOST_CHUNK = 8  # Fewer messages between processes, yet no core idles for long at the end.
MOST_POOLS = 10  # A host with more has one for each customer, and those have no peers.
# Not those that the kernel derives from the amount of memory.
COMPARED_SYSCTLS = ("net.core.somaxconn", "net.ipv4.tcp_syncookies", "vm.swappiness")


class SavedSnapshot(NamedTuple):
    host: str
    group: str
    path: str
    options: Options


def summarise_all(snapshots: Sequence[SavedSnapshot]) -> Iterator[HostSummary | SkippedHost]:
    affinity = getattr(os, "sched_getaffinity", None)
    workers = min(len(snapshots), len(affinity(0)) if affinity else os.cpu_count() or 1)
    if not workers:
        return
    chunk = max(1, min(MOST_CHUNK, len(snapshots) // (workers * MOST_CHUNK)))
    pool = ProcessPoolExecutor(workers, initializer=_start_worker)
    try:
        yield from pool.map(summarise, snapshots, chunksize=chunk)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends the pool.
    catalogue()
    gc.freeze()  # What is loaded by now stays, so that each collection has little to look at.


def summarise(saved: SavedSnapshot) -> HostSummary | SkippedHost:
    result = _advised(saved)
    # tuner collects seldom, and a host's indexes hold cycles. It takes a full collection, since
    # the rules' caches keep each host until the next.
    gc.collect()
    return result


def _advised(saved: SavedSnapshot) -> HostSummary | SkippedHost:
    try:
        facts = open_subject(Selection(snapshot=saved.path)).facts
        if facts.apache.state is State.ABSENT:
            return SkippedHost(saved.host, "Apache is not installed there", harmless=True)
        advice = advise(facts, saved.options)
        for rule_id, reason in advice.plan.refused:
            return SkippedHost(saved.host, f"{rule_id} cannot be made: {reason}")
        return _summary(saved, advice)
    except InputError as error:
        cause = error.cause if error.file == saved.path else str(error)
        place = f"{os.path.basename(saved.path)}{f':{error.line}' if error.line else ''}: "
        return SkippedHost(saved.host, place * (error.file == saved.path) + cause)
    except Exception as error:  # One host must not cost the report on all the others.
        return SkippedHost(
            saved.host, f"internal error ({type(error).__name__}: {error})", bug=True
        )


def _summary(saved: SavedSnapshot, advice: Advice) -> HostSummary:
    plan, memory = advice.plan, known(advice.capacity.memory_bytes)
    return HostSummary(
        name=saved.host,
        group=saved.group,
        memory_bytes=memory.value if memory else None,
        cpus=known(advice.capacity.cpus),
        profile=advice.profile.name,
        bottleneck=advice.diagnosis.bottleneck if advice.diagnosis else None,
        settings={name: value for name, value in _settings(advice.facts) if value is not None},
        findings=tuple(_findings(plan, advice.facts)),
        edits=tuple(_edits(plan)),
        unchecked=tuple({x.rule: x.reason for x in plan.unchecked}.items()),
        crashed=tuple((x.rule, x.reason) for x in plan.crashed),
    )


def _findings(plan: Plan, facts: Facts) -> Iterator[FindingSummary]:
    alike: dict[object, list[PlannedFinding]] = {}
    for item in plan.items:
        alike.setdefault((item.rule.id, item.severity), []).append(item)
    for items in alike.values():
        first = items[0]
        risky, estimate = (any(getattr(x.finding, y) for x in items) for y in ("risky", "estimate"))
        title, why = first.finding.title, first.finding.why
        rule, times = first.rule, len(items)
        if rule.is_remedy:
            why = " ".join([why, *remarks(first, facts), command_text(first, facts)]).strip()
        yield FindingSummary(
            rule.id, first.severity, title, why, risky, estimate, times, rule.is_remedy
        )


def _edits(plan: Plan) -> Iterator[ChangeSummary]:
    scopes: dict[ChangeSummary, list[str]] = {}
    for each in plan.decisions:
        target, values = each.target, (current_text(each), recommended_text(each))
        edit = ChangeSummary(target.kind, target.name, "", *values, each.change.activate.value)
        scopes.setdefault(edit, []).append(target.scope)
    for edit, places in scopes.items():
        yield edit._replace(scope=f"{len(places)} places" if places[1:] else places[0])


def _settings(facts: Facts) -> Iterator[tuple[str, str | None]]:
    apache, config = facts.apache, facts.apache.config
    yield "Apache version", None if apache.version_assumed else ".".join(map(str, config.version))
    yield "MPM", None if config.mpm_assumed else known(config.mpm)
    for name, setting in facts.servers.tunables().items():
        value = known(setting.effective)
        yield name, value.capitalize() if value and value.lower() in ("on", "off") else value
    pools = [(fpm.name, pool) for fpm in facts.fpms for pool in known(fpm.pools) or ()]
    for service, pool in pools if len(pools) <= MOST_POOLS else ():
        for key in ("pm", "pm.max_children", "memory_limit"):
            yield f"{key} in {service}/{pool.name}", known(pool.setting(key).effective)
    yield from ((key, known(facts.sysctls.running(key))) for key in COMPARED_SYSCTLS)


def find_drift(hosts: Sequence[HostSummary]) -> Iterator[Drift]:
    """A host is compared only on what it is known to have."""
    seen: dict[tuple[str, str], dict[str, list[str]]] = {}
    for host in sorted(hosts, key=lambda x: x.group):
        for setting, value in host.settings.items():
            seen.setdefault((host.group, setting), {}).setdefault(value, []).append(host.name)
    for (group, setting), by_value in seen.items():
        counts = Counter({value: len(names) for value, names in by_value.items()})
        (commonest, count), *rest = counts.most_common()
        if rest and count * 2 > sum(counts.values()):
            yield Drift(group, setting, commonest, count, {x: by_value[x] for x, _ in rest})
        elif rest:
            yield Drift(group, setting, None, 0, {x: by_value[x] for x, _ in counts.most_common()})
