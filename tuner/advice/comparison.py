"""What differs between two looks at a server, or between two servers."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Union

from tuner.diagnosis.traffic import recent_traffic
from tuner.httpd.semantics.tunables import SIZING, canonical
from tuner.model.advice import Advice
from tuner.model.comparison import SnapshotDifference, Value
from tuner.model.config import Directive
from tuner.model.facts import Facts
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown, known
from tuner.subsystems.named_settings import named_settings
from tuner.subsystems.registry import subsystem

NOISE_SHARE = 0.1  # Two measurements of the same thing differ by this much.
ROUNDING_SHARE = 0.005  # MemTotal moves a little from boot to boot.
# The kernel counts in these: nobody sets them.
_COUNTER = re.compile(r"fs\.quota\..*|.*(?:[-.]nr|-state|conntrack_count|_avail|ns_last_pid)")

_Key = tuple[str, str, str]  # Name, scope and unit.
_Readings = Iterator[tuple[_Key, Union[Value, Unknown]]]


def differences(old: Advice, new: Advice) -> list[SnapshotDifference]:
    """Both must be redacted, since any directive's arguments may be shown."""
    readers: dict[str, tuple[Callable[[Advice], _Readings], float]] = {
        "host": (_host, 0),
        "settings": (_settings, 0),
        "limits": (_limits, 0),
        "memory": (_memory, NOISE_SHARE),
        "worker_sizes": (_worker_sizes, NOISE_SHARE),
        "traffic": (_traffic, NOISE_SHARE),
    }
    found: list[SnapshotDifference] = []
    for topic, (read, share) in readers.items():
        found += _differing(topic, dict(read(old)), dict(read(new)), share)
        if topic == "settings":
            found += _kernel_values(old.facts, new.facts)
            found += _other_directives(old.facts, new.facts)
    return [*found, *_findings(old, new)]


def _differing(
    topic: str, old: dict[_Key, Value | Unknown], new: dict[_Key, Value | Unknown], share: float
) -> Iterator[SnapshotDifference]:
    for key in {**old, **new}:
        before, after = (_shown(side.get(key)) for side in (old, new))
        if not _alike(before, after, max(share, ROUNDING_SHARE * (key[2] == "bytes"))):
            yield SnapshotDifference(topic, *key, before, after)


def _alike(old: Value, new: Value, share: float) -> bool:
    if isinstance(old, (int, float)) and isinstance(new, (int, float)):
        return abs(old - new) <= share * max(old, new)
    return old == new


def _shown(value: Value | Unknown) -> Value:
    return "unknown" if isinstance(value, Unknown) else value


def _host(advice: Advice) -> _Readings:
    facts, config = advice.facts, advice.facts.apache.config
    memory = advice.capacity.memory_bytes
    yield ("Memory", "", "bytes"), memory if isinstance(memory, Unknown) else memory.value
    yield ("CPUs", "", ""), advice.capacity.cpus
    yield ("System", "", ""), facts.system.distribution
    yield ("Kernel", "", ""), facts.system.kernel
    yield ("Apache", "", ""), ".".join(map(str, config.version))
    yield ("State", "", ""), facts.apache.state.value
    yield ("MPM", "", ""), config.mpm
    yield ("Virtual hosts", "", ""), len(facts.servers.vhosts)
    yield ("Profile", "", ""), advice.profile.name
    for fpm in facts.fpms:
        yield ("PHP", fpm.name, ""), fpm.version or "unknown"


def _settings(advice: Advice) -> _Readings:
    facts = advice.facts
    for target, setting in named_settings(facts).items():
        scope = target.scope or subsystem(target.kind).unscoped_text
        yield (target.name, scope, ""), _in_effect(setting)
    for fpm in facts.fpms:
        yield from (((name, fpm.name, ""), _in_effect(x)) for name, x in fpm.settings.items())
    for mount in known(facts.mounts) or ():
        options = mount.options
        text = options if isinstance(options, Unknown) else ",".join(options)
        yield ("Mount options", mount.target, ""), text


def _in_effect(setting: Setting) -> Value | Unknown:
    """What a line means, so that `128M` and the default that it repeats are the same."""
    written, effective = known(setting.value), setting.effective
    if written and written.isdigit() and setting.name in SIZING and known(effective):
        return effective if effective == written else f"{written} (runs as {effective})"
    return written if effective is None else effective


def _kernel_values(old: Facts, new: Facts) -> Iterator[SnapshotDifference]:
    """Those that both kernels showed."""
    before, after = (known(facts.sysctls.live) or {} for facts in (old, new))
    if bool(before) != bool(after):
        states = ("read" if side else "unknown" for side in (before, after))
        yield SnapshotDifference("settings", "Kernel values", "", "", next(states), next(states))
    for key in before:
        was, now = known(before[key]), known(after.get(key))
        if None not in (was, now) and was != now and not _COUNTER.fullmatch(key):
            yield SnapshotDifference("settings", key, "", "", was, now)


def _other_directives(old: Facts, new: Facts) -> Iterator[SnapshotDifference]:
    """Lines that are in one configuration only. Their files and their order do not count."""
    tunables = {name.lower() for facts in (old, new) for name in facts.servers.tunables()}
    before, after = (_lines(facts, tunables) for facts in (old, new))
    changed: dict[tuple[str, str], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, lines in enumerate((before - after, after - before)):
        for scope, name, text in lines.elements():
            changed[canonical(name), scope][side].append(text or "set")
    for (name, scope), (gone, added) in changed.items():
        if len(gone) == len(added) == 1:
            yield SnapshotDifference("settings", name, scope, "", gone[0], added[0])
        else:
            yield from (
                SnapshotDifference("settings", name, scope, "", text, None) for text in gone
            )
            yield from (
                SnapshotDifference("settings", name, scope, "", None, text) for text in added
            )


def _lines(facts: Facts, tunables: set[str]) -> Counter[tuple[str, str, str]]:
    def inside(lines: Iterable[Directive], scope: str) -> Iterator[tuple[str, str, str]]:
        for line in lines:
            if line.children is None and (scope or line.name not in tunables):
                yield scope, line.name, line.args[0] if line.name == "loadmodule" else line.text
            elif line.children and line.name != "virtualhost":
                tag = f"{line.name.title()} {line.text}".rstrip()
                yield from inside(line.children, f"{scope} <{tag}>".lstrip())

    return Counter(
        line
        for x in facts.servers.all
        for line in inside(x.directives, f"<VirtualHost {x.name}>" if x.section else "")
    )


def _limits(advice: Advice) -> _Readings:
    """Those that the running processes have."""
    facts = advice.facts
    services = {"Apache": facts.apache.service, **{x.name: known(x.service) for x in facts.fpms}}
    for name, service in services.items():
        if service is None:
            continue
        if isinstance(limits := service.limits, Unknown):
            yield from (((what, name, ""), limits) for what in ("Open files", "Processes"))
        else:
            yield ("Open files", name, ""), limits.open_files or "unlimited"
            yield ("Processes", name, ""), limits.processes or "unlimited"
        if cgroup := known(service.cgroup):
            memory = min((x.value for x in cgroup.memory_limits), default=None)
            yield ("Memory limit", name, "bytes"), memory
            yield ("CPU limit", name, ""), cgroup.cpus
            yield ("Task limit", name, ""), cgroup.tasks.value if cgroup.tasks else None


def _memory(advice: Advice) -> _Readings:
    if swap := known(advice.facts.system.swap):
        yield ("Swap", "", "bytes"), swap.total_bytes
        yield ("Swap in use", "", "bytes"), swap.used_bytes
    if isinstance(budget := advice.budget, Unknown):
        yield ("Left for workers", "", "bytes"), budget
        return
    for limit in budget.limits[:1]:
        yield from (((x.label, "", "bytes"), x.size_bytes.value) for x in limit.reserves)
        yield ("Left for workers", "", "bytes"), limit.available_bytes


def _worker_sizes(advice: Advice) -> _Readings:
    budget = known(advice.budget)
    for each in budget.allocations if budget else ():
        key, size = each.consumer.key, each.consumer.worker_bytes
        yield ("Busy worker", key, "bytes"), size.value
        yield ("Basis of that size", key, ""), size.basis.value
        yield ("Workers that fit", key, ""), each.ceiling


def _traffic(advice: Advice) -> _Readings:
    yield ("Bottleneck", "", ""), advice.diagnosis.bottleneck if advice.diagnosis else None
    logs = advice.facts.evidence.logs
    traffic = logs.traffic if logs else None
    if traffic is None or not traffic.requests:
        return
    span_s = (traffic.last_at or 0) + 1 - (traffic.first_at or 0)
    errors = sum(count for status, count in traffic.statuses.items() if status.startswith("5"))
    yield ("Time in the access logs", "", "seconds"), span_s
    yield ("Requests", "", ""), traffic.requests
    yield ("Dynamic requests", "", ""), traffic.dynamic_requests
    yield ("Server errors", "", ""), errors
    if recent := recent_traffic(advice.facts):
        yield ("Requests a second at the peak", "", ""), round(recent.rate_per_s, 1) or None
    yield ("Most requests at once", "", ""), traffic.peak_concurrency
    if latency := traffic.latency_s:
        yield ("Median response time", "", "seconds"), latency.p50
        yield ("Response time, 99th percentile", "", "seconds"), latency.p99


def _findings(old: Advice, new: Advice) -> Iterator[SnapshotDifference]:
    """By rule, since a title can hold a measurement. A rule that could not check mended nothing."""
    before, after = _verdicts(old), _verdicts(new)
    for rule in {**after, **before}:
        (was, old_title), (now, title) = (x.get(rule, (None, "")) for x in (before, after))
        if was != now and (title or old_title):
            yield SnapshotDifference("findings", rule, "", "", was, now, title or old_title)


def _verdicts(advice: Advice) -> dict[str, tuple[str, str]]:
    """Each rule's worst severity, with that finding's title."""
    plan = advice.plan
    silent = {x.rule: ("unchecked", "") for x in (*plan.unchecked, *plan.skipped, *plan.crashed)}
    found: dict[str, tuple[str, str]] = {}
    for item in plan.items:
        found.setdefault(item.rule.id, (item.severity.value, item.finding.title))
    return {**silent, **found}
