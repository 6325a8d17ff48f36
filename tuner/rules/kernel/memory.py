"""The virtual memory settings, other than swappiness."""

from __future__ import annotations

import math

from tuner.model.finding import Finding, Severity
from tuner.model.units import KIB, counted, format_size
from tuner.model.unknown import Unknown
from tuner.rules.base import HEANET, LINUX, Context, Results, rule
from tuner.rules.kernel.values import (
    PAGE_BYTES,
    booted,
    kernel_of,
    lowered,
    number,
    raised,
    ram_kib,
    serves_large_files,
    undo,
    written_lines,
)

DEFAULT_PAGE_CLUSTER = 3
MOST_PAGE_CLUSTER = 5  # 128 KiB, the kernel's usual read-ahead for files.

MIN_FREE = "vm.min_free_kbytes"
KERNEL_RESERVE_SHARE = 0.05  # The most that the kernel takes by itself, for huge pages.
MOST_RESERVE_SHARE = 0.06
USUAL_RESERVE_KIB = 67584  # What x86-64 settles on with transparent huge pages.
RAISED_RESERVE_SHARE = 0.01
MOST_RAISED_RESERVE_KIB = 262144  # The cap on the kernel's own formula.

CACHE_PRESSURE = "vm.vfs_cache_pressure"
DEFAULT_CACHE_PRESSURE = 100


@rule(
    "page-cluster",
    Severity.WARNING,
    risk="None: it restores the kernel's default.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def page_cluster(ctx: Context) -> Results:
    """Undo a huge read-ahead from swap.

    `vm.page-cluster` is the power of two of the pages read from swap at a time: 3 by default, which
    is 32 KiB. The HEAnet paper takes it for a count of pages to free, and its 20 allows 4 GiB. The
    rule acts above 5, with or without swap.
    """
    yield from undo(
        ctx.facts,
        "vm.page-cluster",
        lambda value: value > MOST_PAGE_CLUSTER,
        DEFAULT_PAGE_CLUSTER,
        "The kernel's default: 8 pages are read from swap at a time.",
        lambda value: Finding(
            "Swap read-ahead is far too large",
            f"vm.page-cluster is a power of two: at {value}, one fault may read up to"
            f" {format_size(PAGE_BYTES << min(value, 31))} from swap, against 32 KiB by default.",
        ),
    )


@rule(
    "min-free-kbytes",
    Severity.WARNING,
    risk="What the kernel keeps free is lost to workers and to the page cache.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def min_free_kbytes(ctx: Context) -> Results:
    """Size the kernel's reserve of free memory for this machine.

    The HEAnet paper kept 200 MiB free out of 12 GiB. On 1 GiB that is a fifth of the machine, and
    brings the OOM killer sooner. The rule lowers a reserve above 6% of RAM to what the kernel would
    choose.

    It raises the reserve, to 1% of RAM and at most 256 MiB, only after the kernel has logged a
    failure to allocate pages. Reading that log may need root.
    """
    facts, total_kib = ctx.facts, ram_kib(ctx)
    if total_kib is None:
        values = (number(MIN_FREE, line.effective) for line in written_lines(facts, MIN_FREE))
        if not facts.system.container and any((x or 0) > USUAL_RESERVE_KIB for x in values):
            yield Unknown(
                f"{MIN_FREE} is raised, and the machine's RAM is unknown", "give --memory"
            )
        return
    for_huge_pages = min(USUAL_RESERVE_KIB, int(total_kib * KERNEL_RESERVE_SHARE))
    yield from undo(
        facts,
        MIN_FREE,
        lambda value: value > total_kib * MOST_RESERVE_SHARE,
        max(for_huge_pages, min(math.isqrt(16 * total_kib), MOST_RAISED_RESERVE_KIB)),
        "About what the kernel chooses for this much RAM.",
        lambda value: Finding(
            "The kernel keeps too much memory free",
            f"{MIN_FREE} holds back {format_size(value * KIB)}, {value / total_kib:.0%} of this"
            " machine's RAM. Workers cannot use it, so the OOM killer comes sooner.",
        ),
    )
    failures, reserve_kib = kernel_of(facts).allocation_failures, booted(facts, MIN_FREE)
    floor = min(int(total_kib * RAISED_RESERVE_SHARE), MOST_RAISED_RESERVE_KIB)
    if failures and reserve_kib is not None and reserve_kib < floor:
        yield Finding(
            "The kernel has run out of free pages",
            f"Its log shows {counted(failures, 'failed allocation')} with a reserve of"
            f" {format_size(reserve_kib * KIB)}. In a burst, that drops incoming packets.",
            raised(facts, MIN_FREE, floor, "Room for allocations that cannot wait."),
        )


@rule(
    "cache-pressure",
    Severity.WARNING,
    risk="Memory that holds names and inodes is not there for file contents.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def cache_pressure(ctx: Context) -> Results:
    """Let the kernel reclaim its cache of names and inodes, but slowly on a mirror.

    At `vm.vfs_cache_pressure = 0` that cache is never reclaimed, and a crawl of a large tree ends
    in the OOM killer. With a `large_files` profile, 50 keeps directories cached while downloads
    stream through memory. It is the nearest heir of the HEAnet paper's `vm_vfs_scan_ratio`.

    Where `vm.vfs_cache_pressure_denom` is above its default of 100, these values grow with it.
    """
    mirror = serves_large_files(ctx)
    even = booted(ctx.facts, f"{CACHE_PRESSURE}_denom") or DEFAULT_CACHE_PRESSURE
    yield from undo(
        ctx.facts,
        CACHE_PRESSURE,
        lambda value: value == 0,
        even // 2 if mirror else even,
        "At 0, cached names and inodes are never reclaimed.",
        lambda _: Finding(
            "Cached names and inodes are never reclaimed",
            f"With {CACHE_PRESSURE} at 0, that cache grows with every path that a client asks for,"
            " until the OOM killer ends a worker.",
        ),
    )
    reason = "Keep directories cached while large files pass through memory."
    if mirror and (changes := lowered(ctx.facts, CACHE_PRESSURE, even // 2, reason)):
        yield Finding(
            "Downloads push directories out of the cache",
            f"The {ctx.profile.name} profile streams large files through memory. Where the tree is"
            " large too, keeping its names and inodes longer saves disk seeks.",
            changes,
            severity=Severity.INFO,
            estimate=True,
        )
