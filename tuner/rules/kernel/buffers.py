"""Socket buffers: never below the kernel's own, and above one client's bandwidth x delay."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tuner.model.change import Change
from tuner.model.finding import Finding, Severity
from tuner.model.units import KIB, MIB, format_size
from tuner.rules.base import HEANET, LINUX, ORACLE, Context, Results, rule
from tuner.rules.kernel.values import (
    booted,
    in_flight,
    number,
    power_of_two,
    raised,
    ram_kib,
    release_is_at_least,
    running,
    undo,
    written_lines,
)

# Each limit on automatic sizing, with the lowest default that it has had on 1 GiB or more.
SENDING = {"net.ipv4.tcp_wmem": 4 * MIB, "net.inet.tcp.sendbuf_max": 2 * MIB}
RECEIVING = {"net.ipv4.tcp_rmem": 6 * MIB, "net.inet.tcp.recvbuf_max": 2 * MIB}
NEWER_RECEIVING_BYTES, DEFAULT_RAM_SHARE = 32 * MIB, 1 / 128  # Since Linux 6.16, the lesser.
SMALL_LIMIT_BYTES = 256 * KIB  # Linux's own is larger on any machine above 32 MiB.
SWITCHES = (
    "net.ipv4.tcp_window_scaling",
    "net.ipv4.tcp_moderate_rcvbuf",
    "net.inet.tcp.sendbuf_auto",
    "net.inet.tcp.recvbuf_auto",
)
MOST_BUFFER_BYTES = 256 * MIB
MOST_RAM_SHARE = 1 / 32  # For the buffer of one connection.

DEFAULT_CORE_BYTES = 212992
NEWER_CORE_MAX_BYTES = 4 * MIB  # Since Linux 6.18.
SMALL_CORE_BYTES = 64 * KIB
HEANET_CORE_BYTES = 262144


@rule(
    "tcp-buffers",
    Severity.WARNING,
    risk="A fast, distant client can hold more kernel memory. Others use only what they need.",
    activation="sysctl.",
    sources=(ORACLE, HEANET, LINUX),
)
def tcp_buffers(ctx: Context) -> Results:
    """Let TCP's buffers grow to one client's bandwidth x delay.

    A connection moves at most one buffer per round trip. The kernel sizes each by itself, up to a
    limit: the last number of `net.ipv4.tcp_wmem` and `tcp_rmem`, or FreeBSD's `sendbuf_max` and
    `recvbuf_max`. The Oracle guide's 32 KB was an increase in its day, and now holds a client
    100 ms away to 2.6 Mbit/s. The rule restores a limit of 256 KiB or less, and turns window
    scaling and automatic sizing back on.

    With `client_mbit_s` or `client_rtt_ms` in the profile, or `large_files`, the sending limit
    rises to twice bandwidth x delay; with `long_requests`, for uploads, the receiving one too. A
    missing figure is taken as 100. The bandwidth is capped at the link's speed, and the buffer at
    256 MiB and a 32nd of RAM.
    """
    facts, wanted = ctx.facts, _wanted_bytes(ctx)
    growing = {**SENDING, **(RECEIVING if ctx.profile.long_requests else {})}
    for key, default in {**SENDING, **RECEIVING}.items():
        safe = max(default, _newer_default(ctx, key), wanted if key in growing else 0)
        reason = "The kernel sizes each buffer by itself, up to this."
        yield from undo(facts, key, lambda x: x <= SMALL_LIMIT_BYTES, safe, reason, _too_small)
    for key in SWITCHES:
        off = Finding("TCP windows cannot grow", f"With {key} off, distant clients are slow.")
        yield from undo(facts, key, lambda x: x == 0, 1, "The default.", partial(_same, off))
    if path := in_flight(ctx):
        size_bytes, words, assumed = path
        reason = f"Twice the bandwidth x delay of {words}."
        # A small limit has its finding above.
        keys = [x for x in growing if (booted(facts, x) or wanted) > SMALL_LIMIT_BYTES]
        changes = [change for key in keys for change in raised(facts, key, wanted, reason)]
        if changes:
            yield Finding(
                "TCP buffers limit a fast, distant client",
                f"{words} keeps {format_size(size_bytes)} in flight, and the kernel needs a buffer"
                " of about twice that.",
                (*_room_on_freebsd(ctx, wanted), *changes),
                severity=Severity.INFO,
                estimate=assumed,
            )


def _newer_default(ctx: Context, key: str) -> int:
    if key != "net.ipv4.tcp_rmem" or not release_is_at_least(ctx.facts, 6, 16):
        return 0
    return min(NEWER_RECEIVING_BYTES, int((ram_kib(ctx) or 0) * KIB * DEFAULT_RAM_SHARE))


def _same(finding: Finding, _: int) -> Finding:
    return finding


def _wanted_bytes(ctx: Context) -> int:
    path, total_kib = in_flight(ctx), ram_kib(ctx)
    if path is None:
        return 0
    affordable = int(total_kib * KIB * MOST_RAM_SHARE) if total_kib else MOST_BUFFER_BYTES
    return min(power_of_two(2 * path[0]), MOST_BUFFER_BYTES, affordable)


def _room_on_freebsd(ctx: Context, wanted: int) -> tuple[Change, ...]:
    reason = "It caps every socket buffer, overhead included."
    return raised(ctx.facts, "kern.ipc.maxsockbuf", 2 * wanted, reason)


def _too_small(size_bytes: int) -> Finding:
    return Finding(
        "TCP buffers are held far below the default",
        f"At {format_size(size_bytes)} per round trip, a client 100 ms away gets at most"
        f" {size_bytes * 8 / 100_000:.1f} Mbit/s.",
    )


@rule(
    "socket-buffers",
    Severity.INFO,
    risk="None: it restores the kernel's default.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def socket_buffers(ctx: Context) -> Results:
    """Undo `rmem` and `wmem` values that have become reductions.

    `net.core.rmem_default` and `wmem_default` size Unix and UDP sockets, such as the one to
    PHP-FPM. `rmem_max` and `wmem_max` cap what a program may ask for, as with SendBufferSize. TCP's
    own sizing uses none of them, so the HEAnet paper's 262144 gains nothing, and on recent kernels
    it lowers a maximum of 4 MiB.
    """
    for name in ("rmem_default", "wmem_default", "rmem_max", "wmem_max"):
        yield from _core_buffer(ctx, f"net.core.{name}")


def _core_buffer(ctx: Context, key: str) -> Iterator[Finding]:
    facts = ctx.facts
    newer = key.endswith("_max") and release_is_at_least(facts, 6, 18)
    default = NEWER_CORE_MAX_BYTES if newer else DEFAULT_CORE_BYTES
    lines = list(written_lines(facts, key))
    # Without a line, a value a little lower is the default of an older or 32-bit kernel.
    least = default if newer and lines else SMALL_CORE_BYTES + 1
    small = Finding(
        "Socket buffers are set below the default",
        "This lowers what the kernel gives by itself. It sizes Unix sockets and caps buffers that"
        " programs ask for; TCP's own sizing does not use it.",
    )
    reason = "The kernel's default."
    found = list(undo(facts, key, lambda x: x < least, default, reason, partial(_same, small)))
    yield from found
    pasted = [x for x in lines if number(key, x.effective) == HEANET_CORE_BYTES]
    if found or not pasted or not key.endswith("_max"):
        return
    if (live := running(facts, key) or 0) > HEANET_CORE_BYTES:
        yield replace(small, changes=raised(facts, key, live, "The running value."))
    else:
        yield Finding(
            "A socket buffer setting does nothing for TCP",
            "TCP sizes its buffers from tcp_rmem and tcp_wmem. On recent kernels, whose maximum is"
            " 4 MiB, this line is a reduction.",
            evidence=tuple(line.origin for line in pasted if line.origin),
            steps=("Remove the line, unless another program on this host needs it.",),
            minor=True,
        )
