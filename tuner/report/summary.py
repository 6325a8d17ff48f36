"""What every report says, whatever its format."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tuner.model.advice import Advice
from tuner.model.apache import State
from tuner.model.applications import NAMES
from tuner.model.applied import PlanState
from tuner.model.budget import Allocation, Basis, Budget, Figure, Limit, Reserve
from tuner.model.change import Activation
from tuner.model.diagnosis import NOTABLE_GAIN
from tuner.model.facts import PACKAGE, Facts
from tuner.model.plan import Decision, Plan, PlannedFinding
from tuner.model.setting import Origin
from tuner.model.text import printable
from tuner.model.units import counted, format_size, rounded_text
from tuner.model.unknown import Unknown, known
from tuner.report.copies import (
    base_image_notice,
    in_plain_words,
    is_of_the_base,
    needs_the_host,
    what_to_give,
)
from tuner.report.incidents import left_out
from tuner.report.plan_result import result_text, undone_text
from tuner.subsystems.registry import subsystem

_STATES = {
    State.RUNNING: "",
    State.STOPPED: ", stopped",
    State.COPIED: ", from a copied tree",
    State.ABSENT: "",
}
CRASHED = "Failed: this is a bug in tuner"
TO_CHECK_MORE = "To check more"
CHANGE_HEADER = ("Setting", "Current", "Recommended", "Where")
_MOST_NAMED = 5
_LARGE_SHARE = 0.25  # Of a limit.
_THOUSANDS = 2000  # So far from the limit, an exact ceiling is false precision.
_UNREADABLE = re.compile(r"(.*cannot read )(/.*/)([^/]+)(: [^:/]+)")
_MOST_COMPARED = 100  # Keeps the search for repeats linear on a host with thousands of sites.
_NEXT = {
    "cpu": "the CPU",
    "workers": "Apache's workers",
    "php-fpm": "PHP-FPM's children",
    "backend": "the backend's workers",
    **{module: f"{name}'s {noun}" for module, (name, noun) in NAMES.items()},
}
ACTIVATIONS = {
    Activation.RESTART: "a stop and start",
    Activation.REMOUNT: "a remount",
    Activation.SYSCTL: "sysctl",
    Activation.RELOAD: "a reload",
}


class Slice(NamedTuple):
    """One row of the budget."""

    label: str
    size_bytes: int
    detail: str
    role: str  # "workers", "reserve" or "free"
    explained: bool = False  # A reserve so large that `detail` gives its arithmetic.


def host_line(advice: Advice) -> str:
    apache, config = advice.facts.apache, advice.facts.apache.config
    mpm = f" {config.mpm}{' (assumed)' * config.mpm_assumed}" if known(config.mpm) else ""
    version = ".".join(map(str, config.version))
    state = ", from its files alone" if advice.facts.checkout else _STATES[apache.state]
    cpus, memory = known(advice.capacity.cpus), known(advice.capacity.memory_bytes)
    parts = [
        f"Apache {version}{mpm}{' + mod_php' * config.has_mod_php}{state}",
        _installation(advice.facts),
        counted(round(cpus, 2), "CPU") if cpus else "",
        format_size(memory.value) if memory else "",
    ]
    return " · ".join(filter(None, parts))


def _installation(facts: Facts) -> str:
    if facts.checkout and facts.checkout.base:
        return facts.checkout.base.name.partition("@")[0]
    return facts.apache.layout.title if facts.apache.layout.name != "custom" else ""


def notices(advice: Advice) -> Iterator[str]:
    yield from news(advice)
    yield profile_text(advice)


def news(advice: Advice) -> Iterator[str]:
    """What the reader must know before any finding."""
    apache = advice.facts.apache
    yield from advice.notices
    yield from (f"{x.rule} cannot be made: {x.reason}." for x in advice.plan.refused)
    result, diagnosis = advice.afterwards, advice.diagnosis
    if result and not (result.state is PlanState.NO_PEAK and diagnosis and diagnosis.is_untried):
        yield result_text(result)
    if advice.undone:
        yield undone_text(advice.undone)
    if apache.state is State.ABSENT:
        yield "Apache is not installed here: this is advice for a fresh install."
    if apache.state is State.STOPPED:
        yield "Apache is not running, so this comes from its files alone."
    yield from base_image_notice(advice.facts)
    if apache.front_proxy:
        yield f"Apache is behind {apache.front_proxy}."
    if apache.others:
        pids = ", ".join(str(other.pid) for other in apache.others)
        yield f"Also running: Apache with PID {pids}. Choose one with --pid."


def no_findings_text(plan: Plan) -> str:
    return "No findings" + " in what could be checked" * bool(plan.unchecked)


def profile_text(advice: Advice) -> str:
    return f"Profile {advice.profile.name}: {advice.profile_reason}."


def grouped(plan: Plan) -> list[PlannedFinding]:
    """One item for findings that differ only in where they are."""
    groups: dict[object, list[PlannedFinding]] = {}
    for item in plan.items:
        found = item.finding
        key = (item.rule.id, item.severity, found.title, found.why, found.risky, item.overruled)
        groups.setdefault(key, []).append(item)
    return [_joined(items) for items in groups.values()]


def _joined(items: list[PlannedFinding]) -> PlannedFinding:
    finding = replace(
        items[0].finding,
        minor=all(item.finding.minor for item in items),
        evidence=tuple(dict.fromkeys(x for item in items for x in item.finding.evidence)),
        steps=tuple(dict.fromkeys(x for item in items for x in item.finding.steps)),
    )
    decisions = tuple(x for item in items for x in item.decisions)
    return replace(items[0], finding=finding, decisions=decisions)


def marks(item: PlannedFinding) -> list[str]:
    kind = ["remedy"] if item.rule.is_remedy else ["risky"] * item.finding.risky
    return kind + ["estimate"] * item.finding.estimate


def current_text(decision: Decision) -> str:
    change = decision.change
    written, effective = known(change.current.value), known(change.current.effective)
    differs = (written or "").isdigit() and effective != written
    if differs and effective and subsystem(change.target.kind).is_clamped:
        return f"{written} (runs as {effective})"
    return "not set" if change.was is None else change.was


def recommended_text(decision: Decision) -> str:
    if decision.value is None:
        return "remove"
    # The line is right already, and another change lifts what held it down.
    is_freed = current_text(decision).startswith(f"{decision.value} (runs as ")
    return decision.value + f" (runs as {decision.value})" * is_freed


def setting_name(decision: Decision) -> str:
    return subsystem(decision.target.kind).setting_name(decision.target)


def place_text(decision: Decision, facts: Facts) -> str:
    """Where the current value comes from."""
    change = decision.change
    if change.current.origin:
        return origin_text(change.current.origin, facts)
    if change.section:
        return f"in {change.target.scope}"
    if change.was is None:
        return ""
    return subsystem(change.target.kind).unset_text


def origin_text(origin: Origin, facts: Facts) -> str:
    if facts.apache.state is State.ABSENT and origin.file in facts.apache.config.files:
        return "as packaged"
    if is_of_the_base(origin, facts):
        return "from the base image"
    return facts.place(origin) + (f", used at {facts.place(origin.via[-1])}" if origin.via else "")


def manager_of(decision: Decision, facts: Facts) -> str | None:
    """The tool or panel that writes the line."""
    origin = decision.change.current.origin
    owner = facts.managed.get(origin.file) if origin else None
    return None if owner == PACKAGE else owner


def remarks(item: PlannedFinding, facts: Facts) -> Iterator[str]:
    """What stands between these changes and their taking effect."""
    if item.finding.price:
        yield f"The price: {item.finding.price}"
    if item.overruled:
        yield f"Not changed: {item.overruled}."
    elif item.command and item.finding.needs_remedy:
        yield f"It builds on the remedy {item.finding.needs_remedy}, which has a price of its own."
    elif item.finding.obstacle:
        yield f"It cannot be made yet: {item.finding.obstacle}."
    if offered_command(item, facts):
        yield "Planned only when you name it:" if item.is_possible else "After that, name it:"
    for reason in dict.fromkeys(x.change.by_hand for x in item.decisions if x.change.by_hand):
        yield f"By hand: {reason}."
    for owner in sorted(filter(None, {manager_of(x, facts) for x in item.decisions})):
        yield (
            f"{owner} manages the file: put these values in its template or settings. tuner never"
            " edits that file, and overrides it where it can."
        )
    needed = {decision.change.activate for decision in item.decisions}
    if Activation.RESTART in needed:
        needed.discard(Activation.RELOAD)
    how = " and ".join(words for kind, words in ACTIVATIONS.items() if kind in needed)
    if item.waits_for_a_restart:
        yield (
            "It is not worth a stop and start, so it waits until another change needs one."
            f" To make it now, add --only {item.rule.id}."
        )
    elif how and not item.planned:
        yield f"Planned only with --risky; needs {how}."
    elif how:
        yield f"Needs {how}."


def remedy_options(item: PlannedFinding) -> str:
    return " ".join(f"--with {x}" for x in (item.finding.needs_remedy, item.rule.id) if x)


def offered_command(item: PlannedFinding, facts: Facts) -> Sequence[str]:
    """None for a remedy that cannot be made on a copy: on those files it could only fail."""
    return item.command if item.is_possible or facts.apache.state is not State.COPIED else ()


def command_text(item: PlannedFinding, facts: Facts) -> str:
    return printable(shlex.join(offered_command(item, facts)))


def change_rows(item: PlannedFinding, facts: Facts) -> list[tuple[str, ...]]:
    """Under CHANGE_HEADER."""
    return [
        (setting_name(x), current_text(x), recommended_text(x), place_text(x, facts))
        for x in item.decisions
    ]


def confidence_text(advice: Advice) -> str:
    diagnosis = advice.diagnosis
    if diagnosis is None or diagnosis.confidence == "none":
        return ""
    return f"Confidence: {diagnosis.confidence}" + (
        f", from {diagnosis.basis}." if diagnosis.basis else "."
    )


def prediction_text(advice: Advice) -> str:
    found = advice.prediction
    if found is None:
        return ""
    diagnosis = advice.diagnosis
    bottleneck = diagnosis.bottleneck if diagnosis else None
    is_unsure = diagnosis and (diagnosis.confidence == "low" or diagnosis.is_untried)
    if is_unsure and not bottleneck and found.gain < NOTABLE_GAIN:
        return ""  # The report has just said that it saw no peak to judge by.
    now, most = rounded_text(found.current_per_s), rounded_text(found.most_per_s)
    text = f"Estimate: about {now} requests a second at the peak"
    if found.gain >= NOTABLE_GAIN:
        text += f", and {found.range_text} with these changes"
    if found.is_lower_bound:
        return f"{text}. The changes save CPU time on each request, but tuner cannot tell how much."
    what = _NEXT.get(found.next_bottleneck, found.next_bottleneck)
    if found.most_per_s < found.recommended_per_s * NOTABLE_GAIN:
        limit = "limit would still" if found.next_bottleneck == bottleneck else "next limit would"
        return f"{text}. The {limit} be {what}."
    when = "first" if found.may_reach_the_limit else f"at about {most} a second"
    return f"{text}. With more clients, {what} would run out {when}."


def caveats(advice: Advice, *, in_full: bool = True) -> dict[str, list[str]]:
    """What the findings leave open, by heading. In full, a copy's are by rule, like a host's."""
    plan = advice.plan
    rules: dict[str, list[str]] = {}
    causes = [str(each) for each in advice.facts.unread[:_MOST_COMPARED]]
    for each in plan.unchecked:
        # One unreadable file can stop a dozen rules, each over another setting.
        cause = next((text for text in causes if text in each.reason), each.reason)
        rules.setdefault(cause, []).append(each.rule)
    unchecked = [f"{_rule_names(names)}: {reason}" for reason, names in rules.items()]
    unread = advice.facts.unread
    if not in_full and advice.facts.apache.state is State.COPIED:
        unchecked = list(in_plain_words(advice, rules))
        unread = tuple(x for x in unread if not needs_the_host(str(x)))
    told = "\n".join(list(rules)[:_MOST_COMPARED])
    lists = {
        "Could not check": _by_directory(
            unchecked + [str(x) for x in unread if x.reason not in told]
        ),
        TO_CHECK_MORE: list(what_to_give(advice)),
        "Not searched for incidents": left_out(advice.facts.evidence.logs),
        "Skipped by the profile": [f"{x.rule}: {x.reason}" for x in plan.skipped],
        CRASHED: [f"{x.rule}: {x.reason}" for x in plan.crashed],
    }
    return {heading: lines for heading, lines in lists.items() if lines}


def _by_directory(lines: Iterable[str]) -> list[str]:
    """One line for the files of a directory that cannot be read for one reason."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for line in lines:
        found = _UNREADABLE.fullmatch(line)
        groups.setdefault(found.group(1, 2, 4) if found else (line,), []).append(line)
    return [
        f"{key[0]}{len(group)} files in {key[1].rstrip('/')}{key[2]}"
        if len(key) > 1 and len(group) > 1
        else group[0]
        for key, group in groups.items()
    ]


def _rule_names(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names) if len(names) <= _MOST_NAMED else counted(len(names), "rule")


def shown_limits(budget: Budget) -> list[Limit]:
    """Apache's own, and any other that sets a ceiling."""
    binding = {allocation.limit.key for allocation in budget.allocations}
    return [x for x in budget.limits if x is budget.limits[0] or x.key in binding]


def slices(budget: Budget, limit: Limit) -> list[Slice]:
    """How a limit is divided once the advice is followed."""
    rows = [
        Slice(x.consumer.label, x.size_bytes, _allocation_text(x), "workers")
        for x in budget.within(limit)
    ]
    rows += [_reserve_slice(x, limit) for x in limit.reserves]
    rows.append(Slice("headroom", limit.headroom_bytes, "assumed", "reserve"))
    free = limit.total_bytes.value - sum(row.size_bytes for row in rows)
    return [*rows, Slice("free", max(0, free), "", "free")]


def _reserve_slice(reserve: Reserve, limit: Limit) -> Slice:
    size = reserve.size_bytes
    large = bool(size.note) and size.value > limit.total_bytes.value * _LARGE_SHARE
    detail = f"{size.basis.value}: {size.note}" if large else size.basis.value
    return Slice(reserve.label, size.value, detail, "reserve", large)


def worst_case(allocation: Allocation) -> str:
    """Said only where a run of the heaviest requests would not fit."""
    worst = allocation.consumer.worst_bytes
    if worst is None or worst.value * allocation.workers <= allocation.limit.total_bytes.value:
        return ""
    total = format_size(worst.value * allocation.workers)
    return (
        f"If all {allocation.workers} reached {format_size(worst.value)} ({worst.note}) at once,"
        f" they would take {total}. That is rare: use fewer only if the kernel kills"
        " workers at this limit."
    )


def figure_text(size: Figure) -> str:
    return f"{format_size(size.value)} ({size.basis.value})"


def _allocation_text(allocation: Allocation) -> str:
    size = allocation.consumer.worker_bytes
    if allocation.consumer.is_stand_in:
        return f"assumed to have {allocation.workers} workers, since the copy does not say"
    # "Configured" would hide that an earlier run measured it.
    basis = size.note if size.basis is Basis.CONFIGURED else size.basis.value
    each = f"{format_size(size.value)} ({basis})"
    ample = allocation.ceiling - allocation.workers >= _THOUSANDS
    if allocation.workers > allocation.ceiling:
        return f"{allocation.workers} × {each}; {_excess_text(allocation)}"
    room = "thousands more" if ample else allocation.ceiling
    return f"{allocation.workers} × {each}; room for {room}"


def _excess_text(allocation: Allocation) -> str:
    """Why a limit stays above the number that fits."""
    consumer, ceiling = allocation.consumer, allocation.ceiling
    room = f"room for {ceiling}" if ceiling else "no room beside the rest"
    if consumer.pinned:
        return f"{room}, but the profile pins the limit"
    if allocation.is_guess or (ceiling and consumer.worker_bytes.basis is Basis.ASSUMED):
        return f"{room}, if the assumed sizes are right"
    excess = allocation.workers - ceiling
    if ceiling and excess * consumer.worker_bytes.value <= allocation.limit.headroom_bytes:
        return f"{room}, and for {excess} more in the headroom, so the limit can stay"
    if ceiling and allocation.limit.keepable_bytes > allocation.limit.available_bytes:
        return f"{room} if quiet pools get busy too, which alone is no reason for a cut"
    return room


def fact_text(fact: object) -> str:
    if isinstance(fact, Unknown):
        return f"unknown: {fact}"
    return "none" if fact is None else str(fact)
