"""Shares memory between consumers, under every limit that holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.model.budget import Allocation, Basis, Consumer, Limit

# An assumed size is uncertain, so a limit is lowered on it only if it would still be too high
# with workers this much smaller.
ASSUMED_DISCOUNT = 0.75
WORTHWHILE_RAISE = 1.1  # A smaller step would follow the noise in the measurements.
PLAIN_WEIGHT = 0.25  # In a cut, workers that run the application keep more than those in front.
FULL_WEIGHT = 4  # And a pool that was full keeps more than one that was not.
MOST_GUESSED_SHARE = 0.5  # Of memory, that workers of a guessed size can take from measured ones.

Counts = dict[str, int]


def is_exhausted(limit: Limit, consumers: Sequence[Consumer]) -> bool:
    one_each = sum(each.worker_bytes.value for each in _members(limit, consumers))
    return one_each > limit.keepable_bytes


def share(
    limits: Sequence[Limit], consumers: Sequence[Consumer], *, risky: bool = False
) -> tuple[Allocation, ...]:
    """Lower what does not fit, then raise what is wanted into the memory that is left.

    A guess at a worker's size lowers nothing unless `risky`.
    """
    safe = fitting = _counts(limits, consumers)
    if any(each.certain_bytes for each in consumers):
        fitting = _counts(limits, [replace(each, certain_bytes=None) for each in consumers])
    counts = fitting if risky else safe
    free = {limit.key: _free_bytes(limit, consumers, counts) for limit in limits}
    allocations = []
    for each in consumers:
        limit = min((x for x in limits if x.key in each.limits), key=lambda x: free[x.key])
        ceiling = max(0, counts[each.key] + free[limit.key] // each.worker_bytes.value)
        is_guess = fitting[each.key] < min(safe[each.key], each.current)
        fits = fitting[each.key] if is_guess else counts[each.key]
        allocations.append(Allocation(each, counts[each.key], ceiling, limit, fits, is_guess))
    return tuple(allocations)


def _counts(limits: Sequence[Limit], consumers: Sequence[Consumer]) -> Counts:
    counts = {each.key: each.pinned or each.current for each in consumers}
    # Inner limits go first: what they cut is free for others in the limit around them.
    for limit in sorted(limits, key=lambda limit: len(_members(limit, consumers))):
        # With room for nobody, fewer workers would stall the site and still not fit.
        if not is_exhausted(limit, consumers):
            counts.update(_lowered(limit, _members(limit, consumers), counts))
    # Going on until nothing moves is what leaves a second run nothing to propose.
    cautious = list(map(_at_its_largest, consumers))
    while raised := _raised(limits, cautious, counts):
        counts.update(raised)
    return counts


def _at_its_largest(consumer: Consumer) -> Consumer:
    size = replace(consumer.worker_bytes, value=consumer.raise_bytes or consumer.worker_bytes.value)
    return replace(consumer, worker_bytes=size)


def _members(limit: Limit, consumers: Sequence[Consumer]) -> list[Consumer]:
    return [each for each in consumers if limit.key in each.limits]


def _size_bytes(consumer: Consumer, counts: Counts) -> int:
    return counts[consumer.key] * consumer.worker_bytes.value


def _free_bytes(limit: Limit, consumers: Sequence[Consumer], counts: Counts) -> int:
    return limit.available_bytes - sum(_size_bytes(x, counts) for x in _members(limit, consumers))


def _whole_steps(consumer: Consumer, count: int) -> int:
    return count - count % consumer.step if count >= consumer.step else max(1, count)


def _lowered(limit: Limit, members: Sequence[Consumer], counts: Counts) -> Counts:
    """Each gets a share of the bytes by its demand; what a small one leaves goes to the larger."""

    def weight(consumer: Consumer) -> float:
        return (FULL_WEIGHT if consumer.was_full else 1.0) if consumer.runs_code else PLAIN_WEIGHT

    def least_bytes(consumer: Consumer) -> float:
        is_assumed = consumer.worker_bytes.basis is Basis.ASSUMED
        size = consumer.worker_bytes.value * (ASSUMED_DISCOUNT if is_assumed else 1.0)
        return counts[consumer.key] * (consumer.certain_bytes or size)

    room_bytes = limit.keepable_bytes + limit.headroom_bytes
    if sum(map(least_bytes, members)) <= room_bytes:
        return {}
    # Those of a guessed size keep their limits, unless they cannot work whatever their size.
    kept = [each for each in members if each.certain_bytes and not each.pinned]
    movable = [each for each in members if not (each.certain_bytes or each.pinned)]
    if sum(map(least_bytes, kept)) > limit.total_bytes.value:
        kept, movable = [], [*kept, *movable]
    # Everyone's first worker is set aside, so that no share comes to less than one.
    left = limit.keepable_bytes - sum(_size_bytes(x, counts) for x in members if x.pinned)
    left -= int(min(sum(map(least_bytes, kept)), left * MOST_GUESSED_SHARE))
    left -= sum(each.worker_bytes.value for each in movable)
    if left < 0:
        return {}
    weights = sum(weight(each) for each in movable)
    lowered = {}
    for each in sorted(movable, key=lambda x: (_size_bytes(x, counts) / weight(x), x.key)):
        fits = 1 + int(left * weight(each) / weights) // each.worker_bytes.value
        count = counts[each.key] if fits >= counts[each.key] else _whole_steps(each, fits)
        lowered[each.key] = count
        left -= (count - 1) * each.worker_bytes.value
        weights -= weight(each)
    return lowered


def _raised(limits: Sequence[Limit], consumers: Sequence[Consumer], counts: Counts) -> Counts:
    """Where memory is short, each gets the same fraction of what it lacks."""
    asking = [each for each in consumers if not each.pinned and each.wanted > counts[each.key]]
    extra = {each.key: each.wanted - counts[each.key] for each in asking}
    for limit in sorted(limits, key=lambda limit: len(_members(limit, consumers))):
        members = _members(limit, asking)
        asked = sum(_size_bytes(each, extra) for each in members)
        free = max(0, _free_bytes(limit, consumers, counts))
        if asked > free:
            extra.update({each.key: extra[each.key] * free // asked for each in members})
    raised = {}
    for each in asking:
        count = counts[each.key] + extra[each.key]
        if count == each.wanted:
            raised[each.key] = count
        elif _whole_steps(each, count) > counts[each.key] * WORTHWHILE_RAISE:
            raised[each.key] = _whole_steps(each, count)
    return raised
