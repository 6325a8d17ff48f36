"""How readily the kernel swaps."""

from __future__ import annotations

from tuner.model.change import AtMost
from tuner.model.finding import Finding, Severity
from tuner.model.units import format_size
from tuner.model.unknown import known, need
from tuner.rules.base import HEANET, LINUX, Context, Results, rule
from tuner.rules.changes import sysctl, sysctl_change
from tuner.rules.kernel.values import undo

KEY = "vm.swappiness"
EVEN_SWAPPINESS = 100  # Above it, the kernel takes swap to be faster than the filesystem.
TOLERATED_SWAPPINESS = 30
DEFAULT_SWAPPINESS = 60


@rule(
    "swappiness",
    Severity.INFO,
    risk="Under memory pressure the kernel drops more of the page cache instead.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def swappiness(ctx: Context) -> Results:
    """Keep workers in RAM rather than in swap on a disk.

    `vm.swappiness` weighs swapping out processes against dropping cached files. A worker that was
    swapped out stalls its next request, so a web server does better at 10 to 30 than at the default
    of 60. The 200 in the HEAnet paper is today's maximum, and swaps workers out first.

    The rule is quiet with zram or zswap, where swapping is cheap. Without swap it flags only a
    value above 100, which does its harm on the day that swap is added.
    """
    swap = known(ctx.facts.system.swap)
    if swap is not None and swap.compressed:
        return
    reason = "Drop cached files before swapping out workers."
    pasted = list(
        undo(ctx.facts, KEY, lambda x: x > EVEN_SWAPPINESS, ctx.profile.swappiness, reason, _eager)
    )
    yield from pasted
    mended = any(x.target.scope == "" for found in pasted for x in found.changes)
    if mended or (swap is not None and not swap.total_bytes):
        return
    setting = need(sysctl(ctx.facts, KEY))
    if setting is None:
        return
    value = need(setting.number)
    if value <= max(TOLERATED_SWAPPINESS, ctx.profile.swappiness):
        return
    size = format_size(need(ctx.facts.system.swap).total_bytes)
    yield Finding(
        "The kernel readily swaps out workers",
        f"With {size} of swap on disk and vm.swappiness at {value}, idle workers are paged out to"
        " keep files cached, and their next request waits for the disk.",
        (sysctl_change(ctx.facts, setting, AtMost(ctx.profile.swappiness), reason),),
        severity=Severity.WARNING if value > DEFAULT_SWAPPINESS else None,
    )


def _eager(value: int) -> Finding:
    return Finding(
        "The kernel is told to swap out workers first",
        f"{KEY} at {value} suits only swap in compressed memory. With swap on a disk, workers are"
        " paged out before cached files are dropped, and their requests wait for it.",
        severity=Severity.WARNING,
    )
