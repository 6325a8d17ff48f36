"""What only FreeBSD needs. Its other TCP settings share their rules with Linux's."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.change import Activation
from tuner.model.finding import Finding, Severity
from tuner.rules.base import ORACLE, Context, Results, rule
from tuner.rules.kernel.queue import accept_queue
from tuner.rules.kernel.values import booted, raised

ACCEPT_QUEUE = "kern.ipc.soacceptqueue"


@rule(
    "freebsd-listen-queue",
    Severity.WARNING,
    risk="Under lasting overload, clients wait in a longer queue instead of being refused.",
    activation="sysctl, then a stop and start: a reload keeps the old queue.",
    sources=(ORACLE, "FreeBSD's listen(2)"),
)
def freebsd_listen_queue(ctx: Context) -> Results:
    """Let FreeBSD give Apache the accept queue that it asks for.

    `kern.ipc.soacceptqueue` cuts every ListenBacklog, and its default of 128 is a quarter of
    httpd's. The rule raises it, in `/etc/sysctl.conf`, to ListenBacklog or the expected peak.
    """
    if ctx.facts.system.os != "freebsd":
        return
    needed, floor = accept_queue(ctx)
    changes = raised(ctx.facts, ACCEPT_QUEUE, floor, "The kernel cuts every listen queue to this.")
    limit = booted(ctx.facts, ACCEPT_QUEUE)
    if limit is not None and limit < needed:
        yield Finding(
            "FreeBSD cuts Apache's accept queue short",
            f"It allows {limit} waiting connections, where Apache needs {needed}. In a burst, the"
            " rest are turned away.",
            tuple(replace(change, activate=Activation.RESTART) for change in changes),
        )
