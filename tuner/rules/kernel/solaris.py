"""TCP on Solaris and illumos. tuner gives the commands, and runs none of them."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.model.change import Activation, Change, Exactly, Removed, Target
from tuner.model.finding import Finding, Severity
from tuner.model.kernel import TcpProperty, solaris_command
from tuner.model.setting import Setting
from tuner.model.units import format_size
from tuner.model.unknown import need
from tuner.rules.base import ORACLE, Context, Results, rule
from tuner.rules.kernel.queue import accept_queue
from tuner.rules.kernel.values import in_flight, power_of_two

ILLUMOS = "The illumos source"
HALF_OPEN_AFTER_DROPS = 4096
# Solaris 10's, for ndd, which does not tell. Later releases have the same or more.
DEFAULTS = {"tcp_xmit_hiwat": 49152, "tcp_recv_hiwat": 49152, "tcp_slow_start_initial": 4}
# Each timer's state, the longest that is tolerated, and the advised time.
TIMERS_MS = {
    "tcp_time_wait_interval": ("TIME_WAIT", 60_000, 60_000),
    "tcp_fin_wait_2_flush_interval": ("FIN_WAIT_2", 675_000, 60_000),
}
HASH_SIZE = "tcp:tcp_conn_hash_size"


@rule(
    "solaris-listen-queue",
    Severity.WARNING,
    risk="Under lasting overload, clients wait in a longer queue instead of retrying.",
    activation="ipadm or ndd, by hand; then a stop and start.",
    sources=(ORACLE, ILLUMOS),
)
def solaris_listen_queue(ctx: Context) -> Results:
    """Let Solaris give Apache the accept queue that it asks for.

    `tcp_conn_req_max_q` cuts every ListenBacklog, and is 128 by default. The rule raises it to
    1024, or to the expected peak. `tcp_conn_req_max_q0` holds the connections that are still
    opening: it rises with the other, and to 4096 once `netstat -s` counts a `tcpListenDropQ0`.
    """
    if ctx.facts.system.os != "solaris":
        return
    solaris = need(ctx.facts.kernel).solaris
    tcp, (needed, floor) = need(solaris.tcp), accept_queue(ctx)
    queue, half_open = tcp.get("tcp_conn_req_max_q"), tcp.get("tcp_conn_req_max_q0")
    if queue and queue.value < needed:
        drops = f" It has dropped {solaris.listen_drops}." if solaris.listen_drops else ""
        yield _finding(
            "Solaris cuts Apache's accept queue short",
            f"It allows {queue.value} waiting connections, where Apache needs {needed}.{drops}",
            queue,
            floor,
            "The kernel cuts every listen queue to this.",
            Activation.RESTART,
        )
    wanted = max(needed, HALF_OPEN_AFTER_DROPS if solaris.half_open_drops else 0)
    if half_open and half_open.value < wanted:
        drops = f"{solaris.half_open_drops} were dropped" if solaris.half_open_drops else ""
        yield _finding(
            "The queue of opening connections is short",
            f"It holds {half_open.value}, and {drops or f'a burst can bring {needed}'}.",
            half_open,
            max(wanted, floor),
            "Room for connections that are still opening.",
        )


@rule(
    "solaris-tcp",
    Severity.WARNING,
    risk="A larger buffer lets each slow client hold more kernel memory.",
    activation="ipadm or ndd, by hand. ndd's values are lost at a boot.",
    sources=(ORACLE, ILLUMOS),
)
def solaris_tcp(ctx: Context) -> Results:
    """Undo Solaris TCP values that have become reductions, and shorten long timers.

    The Oracle guide's 32768 for `tcp_xmit_hiwat` and `tcp_recv_hiwat`, and its 2 for
    `tcp_slow_start_initial`, are below today's defaults, which the rule restores. It shortens
    TIME_WAIT to the guide's 60 seconds, and FIN_WAIT_2 where it outlasts any release's default.

    With both `client_mbit_s` and `client_rtt_ms` in the profile, the send buffer rises to
    one client's bandwidth x delay, as far as `tcp_max_buf` allows.
    """
    if ctx.facts.system.os != "solaris":
        return
    tcp = need(need(ctx.facts.kernel).solaris.tcp)
    for_distance = list(_send_buffer(ctx, tcp))
    yield from for_distance
    for name, usual in DEFAULTS.items():
        found = tcp.get(name)
        default = found and (found.default or usual)
        if found and default and found.value < default:
            if for_distance and name == "tcp_xmit_hiwat":
                continue
            why = f"{found.name} is {found.value}, against {default}: less is sent per round trip."
            title = "A TCP setting is below the system's default"
            yield _finding(title, why, found, default, "The system's default.")
    for name, (state, most_ms, wanted_ms) in TIMERS_MS.items():
        if (found := tcp.get(name)) and found.value > most_ms:
            why = f"Each stays in {state}, and in the kernel's table, for {found.value // 1000} s."
            title = "Closed connections are kept for long"
            yield _finding(title, why, found, wanted_ms, f"One minute in {state} is enough.")


def _send_buffer(ctx: Context, tcp: dict[str, TcpProperty]) -> Iterator[Finding]:
    path, found, most = in_flight(ctx), tcp.get("tcp_xmit_hiwat"), tcp.get("tcp_max_buf")
    if not (path and found and most):
        return
    size_bytes, words, assumed = path
    default = found.default or DEFAULTS["tcp_xmit_hiwat"]
    wanted = min(power_of_two(size_bytes), most.value)
    # Solaris gives this buffer to every connection, so an assumed client is no reason.
    if not assumed and max(found.value, default) < wanted:
        yield _finding(
            "The send buffer limits a fast, distant client",
            f"{words} keeps {format_size(size_bytes)} in flight, and it holds"
            f" {format_size(found.value)}.",
            found,
            wanted,
            f"For the bandwidth x delay of {words}.",
        )


def _finding(
    title: str,
    why: str,
    found: TcpProperty,
    wanted: int,
    reason: str,
    activate: Activation = Activation.NONE,
) -> Finding:
    by_hand = f"run `{solaris_command(found.tool, found.name, str(wanted))}`"
    if found.tool == "ndd":
        by_hand += ", and again from a start-up script: a boot forgets it"
    current = Setting(found.name, str(found.value), str(found.value))
    target = Target(found.tool, found.name)
    change = Change(target, Exactly(str(wanted)), current, reason, activate, by_hand=by_hand)
    return Finding(title, why, (change,))


@rule(
    "solaris-etc-system",
    Severity.INFO,
    risk="A mistake in /etc/system can stop a boot: keep a copy.",
    activation="By hand; it is read at the next boot.",
    sources=(ORACLE, "The Solaris Tunable Parameters Reference Manual"),
)
def solaris_etc_system(ctx: Context) -> Results:
    """Remove the obsolete size of the connection table from `/etc/system`.

    The Oracle guide sets `tcp:tcp_conn_hash_size`. Since Solaris 10 the table is
    `ip:ipcl_conn_hash_size`, which the kernel sizes from the machine's memory.
    """
    if ctx.facts.system.os != "solaris":
        return
    for line in need(ctx.facts.kernel).solaris.boot:
        if line.name == HASH_SIZE:
            change = Change(
                Target("etc-system", line.name, str(line.origin)),
                Removed(),
                line,
                "The kernel sizes the connection table by itself.",
                Activation.NONE,
                by_hand="start the line with * to make it a comment",
            )
            why = "Since Solaris 10, the kernel sizes its connection table from the memory."
            yield Finding("/etc/system sets an obsolete table size", why, (change,))
