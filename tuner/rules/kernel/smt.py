"""Simultaneous multithreading."""

from __future__ import annotations

from tuner.model.finding import Finding, Severity
from tuner.rules.base import HEANET, LINUX, Context, Results, rule


@rule(
    "smt",
    Severity.INFO,
    risk="Threads of one core can leak data to each other, which is why it may be off.",
    activation="By hand: tuner only reports it.",
    sources=(HEANET, LINUX),
)
def smt(ctx: Context) -> Results:
    """Say when the processor's second threads are switched off.

    The HEAnet mirror served 37% more requests with hyper-threading, on the processors of 2005. It
    is often off on purpose, against side channels. So tuner never changes it, and mentions it only
    when you name a profile or a load.
    """
    system = ctx.facts.system
    asked = ctx.options.profile or ctx.demand.connections
    if asked and not system.container and system.smt in ("off", "forceoff"):
        yield Finding(
            "Hyper-threading is switched off",
            "This processor has SMT, and the kernel does not use it. If Apache is short of CPU, and"
            " it is not off for security, measure with it on.",
            steps=("Look for nosmt on the kernel's command line, in /proc/cmdline.",),
        )
