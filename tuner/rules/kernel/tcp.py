"""How TCP connections open, idle and close."""

from __future__ import annotations

from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown
from tuner.rules.base import HEANET, LINUX, ORACLE, Context, Results, rule
from tuner.rules.kernel.values import (
    FULL_SHARE,
    booted,
    kernel_of,
    lowered,
    number,
    power_of_two,
    raised,
    ram_kib,
    removal,
    reset_step,
    running,
    serves_large_files,
    undo,
    written_lines,
)

RECYCLE = "net.ipv4.tcp_tw_recycle"

KEEPALIVE_S = 300
TOLERATED_KEEPALIVE_S = 600
_KEEPALIVE_UNITS_PER_S = {"net.ipv4.tcp_keepalive_time": 1, "net.inet.tcp.keepidle": 1000}

ORPHANS = "net.ipv4.tcp_max_orphans"
FEWEST_ORPHANS = 1024  # The default on 256 MiB.
USUAL_ORPHANS = 16384  # The default on 4 GiB.
MOST_DEFAULT_ORPHANS = 262144
RAM_KIB_PER_ORPHAN = 256

DEFAULT_FIN_TIMEOUT_S = 60
MOST_FIN_TIMEOUT_S = 180  # The default of Linux 2.2.
MANY_CONNECTIONS = 1000

DISTANT_RTT_MS = 50


@rule(
    "syn-cookies",
    Severity.WARNING,
    risk="None: cookies are sent only while the queue is full.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def syn_cookies(ctx: Context) -> Results:
    """Keep accepting connections while the SYN queue is full.

    With cookies off, a flood of half-open connections shuts real clients out. Linux's 2 sends a
    cookie to every client, and is meant for tests. Both Linux and FreeBSD default to 1.
    """
    for key in ("net.ipv4.tcp_syncookies", "net.inet.tcp.syncookies"):
        reason = "Send SYN cookies when the queue is full, and only then."
        yield from undo(ctx.facts, key, lambda value: value in (0, 2), 1, reason, _cookies)


def _cookies(value: int) -> Finding:
    if value:
        why = "At 2, a mode meant for tests, the kernel never resends a lost SYN-ACK."
        return Finding("Every client gets a SYN cookie", why, severity=Severity.INFO)
    why = "Once half-open connections fill the queue, in a burst or a flood, nobody can connect."
    return Finding("SYN cookies are off", why)


@rule(
    "tcp-tw-recycle",
    Severity.CRITICAL,
    risk="None for incoming connections. A busy proxy may then need more outgoing ports.",
    activation="sysctl.",
    sources=(LINUX,),
)
def tcp_tw_recycle(ctx: Context) -> Results:
    """Turn off the setting that locks out clients behind NAT.

    With `net.ipv4.tcp_tw_recycle`, the kernel drops a SYN whose timestamp is older than the last
    from that address. Clients that share an address have different clocks, so some cannot connect.

    The finding is critical where the running kernel has it on. Linux 4.12 removed the key: there,
    and where the kernel is not known, the line is commented out.
    """
    facts, reason = ctx.facts, "It drops connections from clients behind NAT."
    live = running(facts, RECYCLE)
    title = "tcp_tw_recycle locks out clients behind NAT"
    why = "The kernel drops their SYNs when another client of that address has a later clock."
    if live is not None:
        finding = Finding(title, why, severity=None if live else Severity.WARNING)
        yield from undo(facts, RECYCLE, bool, 0, reason, lambda _: finding)
        return
    lines = (x for x in written_lines(facts, RECYCLE) if number(RECYCLE, x.effective))
    changes = tuple(removal(facts, line, reason) for line in lines)
    if changes and isinstance(facts.sysctls.running(RECYCLE), Unknown):
        steps = (reset_step(facts, RECYCLE, "0"),)
        why = f"{why} Linux 4.12 and later no longer have the key."
        yield Finding(title, why, changes, steps=steps, severity=Severity.WARNING)
    elif changes:
        why = "The line does nothing here. Before Linux 4.12 it locks out clients behind NAT."
        title = "tcp_tw_recycle is set, but this kernel lacks it"
        yield Finding(title, why, changes, severity=Severity.WARNING)


@rule(
    "tcp-keepalive",
    Severity.INFO,
    risk="Low. It applies to every program's idle connections; a live peer answers and stays.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def tcp_keepalive(ctx: Context) -> Results:
    """Notice within minutes that an idle peer has vanished.

    httpd asks for TCP keep-alive on its connections, but the first probe comes after two hours.
    That matters only for connections that Apache lets idle for long, such as WebSockets and event
    streams. So the rule asks for 300 seconds only under a chosen profile with `long_requests` or
    `large_files`. It has nothing to do with HTTP's KeepAlive.
    """
    if not (serves_large_files(ctx) or (ctx.options.profile and ctx.profile.long_requests)):
        return
    for key, per_s in _KEEPALIVE_UNITS_PER_S.items():
        reason = "Probe an idle peer after 5 minutes."
        changes = lowered(ctx.facts, key, KEEPALIVE_S * per_s, reason)
        idle_s = (booted(ctx.facts, key) or 0) // per_s
        if idle_s > TOLERATED_KEEPALIVE_S:
            yield Finding(
                "Dead connections are noticed late",
                f"The kernel first probes an idle connection after {idle_s} s. Until then, or one"
                " of Apache's own timeouts, a long-lived connection keeps its place.",
                changes,
            )


@rule(
    "tcp-orphans",
    Severity.WARNING,
    risk="Each orphan can hold up to 64 KiB of kernel memory.",
    activation="sysctl.",
    sources=(HEANET, LINUX),
)
def tcp_orphans(ctx: Context) -> Results:
    """Let closed connections finish sending.

    A connection that Apache has closed while data is still on its way is an orphan. Past
    `net.ipv4.tcp_max_orphans` the kernel resets them, which cuts downloads short. The HEAnet
    paper's 1000 was meant to limit processes, but it limits sockets.

    The rule restores the kernel's default for this RAM where the limit is under a quarter of it,
    and asks for twice the orphans in use once they pass 80% of the limit.
    """
    facts, total_kib = ctx.facts, ram_kib(ctx)
    default, fewest = USUAL_ORPHANS, FEWEST_ORPHANS
    if total_kib:
        default = min(power_of_two(total_kib // RAM_KIB_PER_ORPHAN), MOST_DEFAULT_ORPHANS)
        fewest = min(default, max(fewest, default // 4))
    in_use, limit = kernel_of(facts).orphans or 0, booted(facts, ORPHANS)
    if limit is not None and in_use > limit * FULL_SHARE:
        fewest = limit + 1
    wanted = max(default, power_of_two(2 * in_use))
    yield from undo(
        facts,
        ORPHANS,
        lambda value: value < fewest,
        wanted,
        "Past this, the kernel resets closed connections that are still sending.",
        lambda value: Finding(
            "A low limit on orphans can cut downloads short",
            f"The kernel resets closed connections that are still sending once there are {value}."
            + (f" There are {in_use} now." if in_use else "")
            + (f" Its default for this much RAM is about {default}." if total_kib else ""),
        ),
    )


@rule(
    "fin-wait-2",
    Severity.INFO,
    risk="A client that closes its side very late gets a reset, after it has had all the data.",
    activation="sysctl.",
    sources=(ORACLE, LINUX),
)
def fin_wait_2(ctx: Context) -> Results:
    """Do not keep half-closed connections for long.

    When Apache closes an idle connection and the client never closes its side, it stays in
    FIN_WAIT_2. That costs kernel memory, not a worker. Linux ends it after
    `net.ipv4.tcp_fin_timeout`, and the default of 60 seconds is enough: the rule acts above 180.
    Lowering it does not shorten TIME_WAIT, which is fixed at 60 seconds.

    FreeBSD waits much longer unless `net.inet.tcp.fast_finwait2_recycle` is on, which the rule asks
    for from 1000 expected connections. For Solaris, see `solaris-tcp`.
    """
    title = "Half-closed connections are kept for long"
    yield from undo(
        ctx.facts,
        "net.ipv4.tcp_fin_timeout",
        lambda value: value > MOST_FIN_TIMEOUT_S,
        DEFAULT_FIN_TIMEOUT_S,
        "The kernel's default.",
        lambda value: Finding(
            title, f"A client that never closes its side holds a socket for {value} s."
        ),
    )
    expected = ctx.demand.connections
    if expected and expected.value >= MANY_CONNECTIONS:
        reason = "End FIN_WAIT_2 after net.inet.tcp.finwait2_timeout."
        if changes := raised(ctx.facts, "net.inet.tcp.fast_finwait2_recycle", 1, reason):
            why = f"With {expected.value} connections, sockets that clients leave open pile up."
            yield Finding(title, why, changes, estimate=True)


@rule(
    "slow-start-after-idle",
    Severity.INFO,
    risk="After a pause the server sends a full window at once, which a congested path may drop.",
    activation="sysctl.",
    sources=(ORACLE, LINUX),
)
def slow_start_after_idle(ctx: Context) -> Results:
    """Keep a connection's speed between keep-alive requests.

    Linux shrinks the congestion window of a connection that pauses, so the next response needs
    several round trips to regain its speed. The rule turns that off where KeepAlive is on and the
    chosen profile has `large_files`, or a `client_rtt_ms` of 50 or more.
    """
    if not (serves_large_files(ctx) or (ctx.profile.client_rtt_ms or 0) >= DISTANT_RTT_MS):
        return
    if str(ctx.servers.main.setting("KeepAlive").effective).lower() == "off":
        return
    reason = "Keep the congestion window between requests."
    if changes := lowered(ctx.facts, "net.ipv4.tcp_slow_start_after_idle", 0, reason):
        yield Finding(
            "Kept-alive connections start slowly again",
            "After each pause the kernel shrinks the sending window, so a distant client's next"
            " large response takes extra round trips.",
            changes,
            estimate=True,
        )
