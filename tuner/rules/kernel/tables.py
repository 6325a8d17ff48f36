"""The kernel's host-wide queues and tables."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.model.budget import Basis
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import known
from tuner.rules.base import HEANET, LINUX, Context, Results, rule
from tuner.rules.kernel.values import (
    FULL_SHARE,
    booted,
    kernel_of,
    number,
    power_of_two,
    raised,
    ram_kib,
    removal,
    running,
    undo,
    written_lines,
)

# Fewer drops than either are lost among TCP's ordinary retransmissions.
FEWEST_DROPS = 100
LEAST_DROP_SHARE = 1e-5
INPUT_QUEUE = 4096
FAST_INPUT_QUEUE = 16384
FAST_LINK_MBIT_S = 10_000

CONNTRACK_MAX = "net.netfilter.nf_conntrack_max"
ENTRIES_PER_CONNECTION = 4  # Assumed: a closed connection stays in the table for 120 s.

FILE_MAX = "fs.file-max"
FILES_PER_CONNECTION = 2  # The socket, and a file or a backend.
RAM_KIB_PER_FILE = 10  # The kernel's default.
FEWEST_DEFAULT_FILES = 8192  # Its floor, on any machine.
NO_FILE_LIMIT = 1 << 62
HEANET_FILE_MAX = 5049800


@rule(
    "netdev-backlog",
    Severity.WARNING,
    risk="Under lasting overload, packets wait longer before they are dropped.",
    activation="sysctl.",
    sources=(LINUX,),
)
def netdev_backlog(ctx: Context) -> Results:
    """Lengthen the kernel's input queue where it has dropped packets.

    `/proc/net/softnet_stat` counts the packets that found a CPU's input queue full. From 100 drops
    and one packet in 100,000, the rule raises `net.core.netdev_max_backlog` to 4096, or to 16384 on
    a link of 10 Gbit/s. Without drops, a longer queue gains nothing.
    """
    kernel, key = kernel_of(ctx.facts), "net.core.netdev_max_backlog"
    drops, packets = kernel.backlog_drops or 0, kernel.packets or 0
    if drops < max(FEWEST_DROPS, packets * LEAST_DROP_SHARE):
        return
    floor = FAST_INPUT_QUEUE if (kernel.link_mbit_s or 0) >= FAST_LINK_MBIT_S else INPUT_QUEUE
    if changes := raised(ctx.facts, key, floor, "Room for a burst of incoming packets."):
        yield Finding(
            "The kernel has dropped incoming packets",
            f"Since the boot, {drops} found the input queue full, against {packets} taken from it."
            " Each cost its client a retransmission.",
            changes,
        )


@rule(
    "conntrack",
    Severity.WARNING,
    risk="Each entry in use takes about 300 bytes of kernel memory.",
    activation="sysctl.",
    sources=(LINUX,),
)
def conntrack(ctx: Context) -> Results:
    """Give the firewall's connection table room.

    When the table is full, the kernel drops new connections before Apache sees them. The need is
    the entries in use, or four for each expected connection, since closed ones stay for two
    minutes. Past 80% of `net.netfilter.nf_conntrack_max`, the rule asks for twice the need. It is
    quiet where nothing is tracked.
    """
    tracked = running(ctx.facts, "net.netfilter.nf_conntrack_count")
    limit, expected = booted(ctx.facts, CONNTRACK_MAX), ctx.demand.connections
    if not tracked or not limit:  # A limit of 0 is none.
        return
    needed = max(tracked, expected.value * ENTRIES_PER_CONNECTION if expected else 0)
    if needed <= limit * FULL_SHARE:
        return
    seen = tracked > limit * FULL_SHARE
    use = f"{tracked} are in use" if seen else f"the expected load needs about {needed}"
    step = "List nf_conntrack in /etc/modules-load.d, or a boot may set this before it exists."
    yield Finding(
        "The connection tracking table can fill up",
        f"It holds {limit} entries, and {use}. Once it is full, new connections are dropped.",
        raised(ctx.facts, CONNTRACK_MAX, power_of_two(2 * needed), "Twice the entries needed."),
        steps=() if ctx.facts.system.container else (step,),
        severity=None if seen else Severity.INFO,
        estimate=not seen,
    )


@rule(
    "file-max",
    Severity.WARNING,
    risk="None: the limit reserves no memory.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def file_max(ctx: Context) -> Results:
    """Keep the machine's limit on open files out of the way.

    Linux sets `fs.file-max` to one file for each 10 KiB of RAM, and recent versions of systemd lift
    it altogether. So a pasted number, even the HEAnet paper's 5049800, is often a reduction. The
    rule undoes one that is below half the default, or that replaces no limit at all.

    It raises the limit, or FreeBSD's `kern.maxfiles`, to twice the need when the open files and two
    for each expected connection pass 80% of it. For the limit of one process, see `open-files`.
    """
    found = list(_too_few_files(ctx, FILE_MAX, "fs.file-nr")) or list(_reduced_file_max(ctx))
    yield from found
    yield from _too_few_files(ctx, "kern.maxfiles", "kern.openfiles")


def _too_few_files(ctx: Context, key: str, counter: str) -> Iterator[Finding]:
    limit, expected = booted(ctx.facts, key), ctx.demand.connections
    in_use = running(ctx.facts, counter) or 0
    needed = in_use + (expected.value * FILES_PER_CONNECTION if expected else 0)
    if limit is None or needed <= limit * FULL_SHARE:
        return
    floor = max(power_of_two(2 * needed), _default_files(ctx) if key == FILE_MAX else 0)
    more = f", and {expected.value} connections need two each" if expected else ""
    yield Finding(
        "The machine can run out of open files",
        f"All processes together may open {limit}. {in_use} are open{more}.",
        raised(ctx.facts, key, floor, f"At least twice the {needed} that are needed."),
        estimate=expected is not None and expected.basis is Basis.ASSUMED,
    )


def _default_files(ctx: Context) -> int:
    return max((ram_kib(ctx) or 0) // RAM_KIB_PER_FILE, FEWEST_DEFAULT_FILES)


def _reduced_file_max(ctx: Context) -> Iterator[Finding]:
    facts, default = ctx.facts, _default_files(ctx)
    title, lines = (
        "fs.file-max lowers the limit on open files",
        list(written_lines(facts, FILE_MAX)),
    )
    if (running(facts, FILE_MAX) or 0) >= NO_FILE_LIMIT:
        capping = (x for x in lines if (number(FILE_MAX, x.effective) or 0) < NO_FILE_LIMIT)
        reason = "Without this line there is no limit."
        if changes := tuple(removal(facts, line, reason) for line in capping):
            why = "This machine runs without a limit, and the line would bring one back."
            yield Finding(title, why, changes, severity=Severity.INFO)
        return
    found = list(
        undo(
            facts,
            FILE_MAX,
            lambda value: value < default // 2,
            default,
            "The kernel's default for this much RAM.",
            lambda value: Finding(
                title,
                f"It allows {value} for all processes together. By itself the kernel would allow"
                f" about {default}, and recent versions of systemd set no limit.",
                severity=Severity.INFO,
            ),
        )
    )
    yield from found
    pasted = [x.origin for x in lines if known(x.effective) == str(HEANET_FILE_MAX) and x.origin]
    if pasted and not found:
        yield Finding(
            "fs.file-max is set to an obsolete figure",
            f"Recent versions of systemd set no limit at all, so there {HEANET_FILE_MAX} is a"
            " reduction.",
            evidence=tuple(pasted),
            steps=("Remove the line.",),
            minor=True,
            severity=Severity.INFO,
        )
