"""The queue of connections that no worker has accepted yet."""

from __future__ import annotations

from tuner.model.budget import Basis
from tuner.model.change import Activation, AtLeast, Change
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown, known, need
from tuner.rules.base import BOOK, LINUX, ORACLE, Context, Results, rule
from tuner.rules.changes import apache_change, sysctl, sysctl_change

DEFAULT_BACKLOG = 511
DEFAULT_SOMAXCONN = 4096  # Since Linux 5.4.
MOST_BACKLOG = 65535  # Older kernels keep it in 16 bits.


@rule(
    "listen-backlog",
    Severity.WARNING,
    risk="Under lasting overload, clients wait in a longer queue instead of retrying.",
    activation="sysctl, then a stop and start: a reload keeps the old queue.",
    sources=(BOOK, ORACLE, LINUX),
)
def listen_backlog(ctx: Context) -> Results:
    """Make the accept queue as long as a burst, in Apache and in the kernel together.

    The queue is the lesser of ListenBacklog and `net.core.somaxconn`, so raising one alone does
    nothing. When it is full the kernel drops the SYN, and the client tries again after 1 second,
    then after 3. The queue should hold the expected peak of connections. The kernel counts the
    drops on each of Apache's listeners, but not how many clients they were. So a queue that has
    overflowed goes to 4096, the kernel's usual bound, and from there it doubles.

    With SYN cookies off, `net.ipv4.tcp_max_syn_backlog` limits the half-open connections too, and
    rises with it.
    """
    main = ctx.servers.main
    setting = main.setting("ListenBacklog")
    backlog = need(setting.number)
    wanted, cause, assumed = _wanted_queue(ctx, backlog)
    changes = []
    queue = backlog
    if wanted > backlog:
        changes.append(apache_change(main, setting, AtLeast(wanted), f"Room for {cause}."))
    somaxconn = sysctl(ctx.facts, "net.core.somaxconn")
    steps: tuple[str, ...] = ()
    if isinstance(somaxconn, Unknown):
        yield somaxconn
        steps = (f"Check that net.core.somaxconn is at least {wanted}, or it cuts the queue.",)
    elif somaxconn is not None and need(somaxconn.number) < wanted:
        queue = min(backlog, need(somaxconn.number))
        floor = AtLeast(max(wanted, DEFAULT_SOMAXCONN))
        reason = "The kernel cuts every listen queue to this."
        changes.append(sysctl_change(ctx.facts, somaxconn, floor, reason, Activation.RESTART))
    changes.extend(_syn_queue(ctx, wanted))
    if changes:
        yield Finding(
            "The accept queue is too short for a burst",
            f"It holds {queue} connections, too few for {cause}. The kernel drops the rest, and"
            " each of those clients waits 1 to 3 seconds to try again.",
            tuple(changes),
            steps=steps,
            severity=Severity.INFO if assumed else None,
            estimate=assumed,
            minor=assumed and not ctx.options.profile and queue >= DEFAULT_BACKLOG,
        )


def _wanted_queue(ctx: Context, backlog: int) -> tuple[int, str, bool]:
    """The length, the reason for it, and whether that is an assumption."""
    wanted = [(min(backlog, MOST_BACKLOG), f"ListenBacklog {backlog}", False)]
    connections = ctx.demand.stated_connections
    if connections and connections.value > backlog:
        cause = f"{connections.value} connections at once ({connections.note})"
        wanted.append((_rounded(connections.value), cause, connections.basis is Basis.ASSUMED))
    if (burst := ctx.demand.queue) and burst.value > backlog:
        wanted.append((_rounded(burst.value), "the burst at the peak", False))
    if ctx.options.profile and (floor := ctx.profile.listen_backlog):
        wanted.append((floor, f"the {floor} of the {ctx.profile.name} profile", True))
    if backlog < DEFAULT_BACKLOG // 4:
        wanted.append((DEFAULT_BACKLOG, f"httpd's default of {DEFAULT_BACKLOG}", True))
    return max(wanted, key=lambda each: each[0])


def _rounded(connections: int) -> int:
    return min(1 << (connections - 1).bit_length(), MOST_BACKLOG)


def _syn_queue(ctx: Context, wanted: int) -> list[Change]:
    cookies = known(sysctl(ctx.facts, "net.ipv4.tcp_syncookies"))
    half_open = known(sysctl(ctx.facts, "net.ipv4.tcp_max_syn_backlog"))
    if not (cookies and half_open and cookies.effective == "0" and need(half_open.number) < wanted):
        return []
    reason = "Without SYN cookies, this limits the connections that are still opening."
    return [sysctl_change(ctx.facts, half_open, AtLeast(wanted), reason)]
