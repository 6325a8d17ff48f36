"""Several pools' findings of one kind as one finding, with a table of the pools."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.model.budget import Allocation, Basis
from tuner.model.finding import Finding, Severity
from tuner.model.units import format_size
from tuner.rules.allocation_text import awaits_a_measurement, started_early, unmeasured
from tuner.rules.base import Context

_HEADER = ("Pool", "At the peak", "One worker", "Now", "Recommended")


def as_one(
    ctx: Context, found: Sequence[tuple[Allocation | None, Finding]], *, has_peak: bool
) -> Iterator[Finding]:
    """Each keeps its own changes, so that a pool that cannot be edited holds back no other.

    Reports show findings of the same words as one.
    """
    groups, guessed = defaultdict(list), defaultdict(list)
    for allocation, finding in found:
        if allocation and finding.estimate and awaits_a_measurement(ctx, allocation):
            guessed[allocation.limit.key].append((allocation, finding))
        elif allocation and finding.changes and allocation.fitting != allocation.consumer.current:
            rises = allocation.fitting > allocation.consumer.current
            groups[rises, finding.risky].append((allocation, finding))
        else:
            yield finding
    for group in guessed.values():
        pools = [(x.consumer.current, x.consumer.worker_bytes) for x, _ in group]
        who = f"{len(pools)} PHP-FPM pools"
        yield unmeasured(who, pools, group[0][0].limit) if pools[1:] else group[0][1]
    for (rises, _), group in groups.items():
        if len(group) == 1:
            yield group[0][1]
            continue
        group.sort(key=lambda each: _busyness(each[0]), reverse=True)
        title, why = (_raise_words if rises else _cut_words)([each for each, _ in group])
        starts = [started_early(finding.changes, x.fitting) for x, finding in group]
        why += starts[0] * (rises and all(starts) and all(x.consumer.was_full for x, _ in group))
        severities = (finding.severity or Severity.WARNING for _, finding in group)
        rows = (_HEADER, *(_row(allocation) for allocation, _ in group))
        shared = replace(
            group[0][1],
            title=f"{len(group)} PHP-FPM pools {title}",
            why=why,
            table=rows if has_peak else tuple((name, *rest) for name, _, *rest in rows),
            severity=min(severities, key=lambda severity: severity.rank),
            estimate=any(finding.estimate for _, finding in group),
        )
        yield from (replace(shared, changes=finding.changes) for _, finding in group)


def _raise_words(pools: Sequence[Allocation]) -> tuple[str, str]:
    needs = [(x, x.consumer.need) for x in pools if x.consumer.need]
    why = "Requests waited for these pools."
    inexact = [(x, need) for x, need in needs if need.basis is Basis.ASSUMED]
    for pool, need in inexact[:1]:
        why += (
            f" The logs do not count them exactly: {pool.consumer.label} had {need.note}."
            " tuner aims high, since too few would leave requests waiting."
        )
    if any(x.ceiling <= x.fitting < need.value for x, need in needs):
        why += " They get as many workers as memory holds beside the other pools."
    else:
        why += " Each gets enough workers for its peak, as far as this host allows."
    why += " A recording (`tuner watch`) may show that far fewer are enough." * bool(inexact)
    return "have too few workers for the observed load", why


def _cut_words(pools: Sequence[Allocation]) -> tuple[str, str]:
    why = (
        "With all their workers busy they do not fit, and the host would swap or the kernel kill"
        " workers. With these limits, further requests wait in the queue."
    )
    if len({x.consumer.was_full for x in pools}) > 1:
        why += " A pool that was full keeps the larger share."
    if all(x.is_guess for x in pools):
        why += " The sizes are a guess and nothing shows that memory ran out, so a cut is risky."
    return "can outgrow memory", why


def _busyness(allocation: Allocation) -> tuple[int, ...]:
    consumer = allocation.consumer
    need = consumer.need.value if consumer.need else 0
    return consumer.was_full, need, consumer.ready, consumer.current * consumer.worker_bytes.value


def _row(allocation: Allocation) -> tuple[str, ...]:
    consumer, size = allocation.consumer, allocation.consumer.worker_bytes
    return (
        consumer.label.removeprefix("pool "),
        "full" if consumer.was_full else "not full",
        f"{format_size(size.value)} ({size.basis.value})",
        str(consumer.current),
        str(allocation.fitting),
    )
