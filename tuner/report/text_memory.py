"""The memory budget for a terminal: a bar for each limit, and its legend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.advice import Advice
from tuner.model.budget import Budget, Limit
from tuner.model.text import WIDTH, wrap
from tuner.model.units import counted, format_size
from tuner.model.unknown import Unknown
from tuner.report import summary
from tuner.report.colour import BOLD, CYAN, DIM, GREEN, paint

MOST_ROWS = 6
BAR_WIDTH = WIDTH - 4
_FILLS = {"workers": ("█", GREEN), "reserve": ("▒", CYAN), "free": ("·", DIM)}


def memory_lines(advice: Advice, *, in_full: bool) -> Iterator[str]:
    if not isinstance(advice.budget, Unknown):
        for limit in summary.shown_limits(advice.budget):
            yield from _limit(advice.budget, limit, in_full=in_full)


def _limit(budget: Budget, limit: Limit, *, in_full: bool) -> Iterator[str]:
    rows = summary.slices(budget, limit)
    total = limit.total_bytes
    changed = any(x.workers != x.consumer.current for x in budget.within(limit))
    title = f"Memory: {format_size(total.value)} ({limit.label}, {total.basis.value})"
    yield from (paint(x, BOLD) for x in wrap(title + ", once the advice is followed" * changed))
    yield f"  [{_bar(rows, total.value)}]"
    workers = sorted((x for x in rows if x.role == "workers"), key=lambda x: -x.size_bytes)
    worst = {x.consumer.label: summary.worst_case(x) for x in budget.within(limit)}
    most = len(workers) if in_full else MOST_ROWS
    for row in workers[:most]:
        yield from _legend("workers", f"{row.label} {format_size(row.size_bytes)}: {row.detail}")
        yield from wrap(worst[row.label] * in_full, "    ")
    if rest := workers[most:]:
        size = format_size(sum(row.size_bytes for row in rest))
        yield from _legend("workers", f"{counted(len(rest), 'more pool')} {size}")
    by_basis: dict[str, list[str]] = {}
    for row in rows:
        if row.explained:
            yield from _legend(
                "reserve", f"{row.label} {format_size(row.size_bytes)}, {row.detail}"
            )
        elif row.role == "reserve" and row.size_bytes:
            by_basis.setdefault(row.detail, []).append(f"{row.label} {format_size(row.size_bytes)}")
    for basis, parts in sorted(by_basis.items(), reverse=True):
        yield from _legend("reserve", f"{basis}: {', '.join(parts)}")


def _legend(role: str, text: str) -> Iterator[str]:
    first, *rest = wrap(text, "    ")
    yield f"  {paint(*_FILLS[role])} {first[4:]}"
    yield from rest


def _bar(rows: Sequence[summary.Slice], total_bytes: int) -> str:
    total_bytes = max(total_bytes, sum(row.size_bytes for row in rows), 1)
    bar, used = "", 0
    for role, (fill, colour) in _FILLS.items():
        size = sum(row.size_bytes for row in rows if row.role == role)
        cells = max(round(size / total_bytes * BAR_WIDTH), 1 if size else 0)
        cells = BAR_WIDTH - used if role == "free" else min(cells, BAR_WIDTH - used)
        bar += paint(fill * cells, colour)
        used += cells
    return bar
