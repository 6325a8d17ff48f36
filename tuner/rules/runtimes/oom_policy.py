"""What systemd does to a service when the kernel kills one of its workers."""

from __future__ import annotations

from dataclasses import replace

from tuner.diagnosis.hits import recent_hits
from tuner.model.change import Activation, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.pools.apache import apache_cgroup
from tuner.pools.fpm_routes import pool_uses
from tuner.rules.base import LINUX, Context, Results, rule
from tuner.rules.changes import unit_change


@rule(
    "oom-policy",
    Severity.INFO,
    risk="The service carries on after a kill, which then shows only in the logs.",
    activation="`systemctl daemon-reload`. Nothing restarts.",
    sources=(LINUX,),
)
def oom_policy(ctx: Context) -> Results:
    """Keep one killed worker from taking its whole service down.

    Since version 243, on cgroup v2, systemd stops a service when the kernel kills any of its
    processes for lack of memory. Debian's unit for PHP-FPM does not turn that off, so one runaway
    page ends every site until somebody starts it again. With `OOMPolicy=continue` only that request
    fails. The rule covers Apache and each PHP-FPM that it uses. It leaves alone a policy that the
    unit or system.conf states.
    """
    facts, cgroup = ctx.facts, apache_cgroup(ctx.facts)
    if cgroup and cgroup.version < 2:
        return
    serving = {use.fpm.name: use.fpm.unit for use in pool_uses(facts) if use.referenced}
    counters = facts.evidence.counters
    has_killed = bool(recent_hits(facts, "oom", "fpm-killed") or (counters and counters.oom_kills))
    for unit in filter(None, (facts.apache.unit, *serving.values())):
        if unit.stops_on_oom and not unit.bypassed and known(facts.system.systemd) is not False:
            reason = "A worker that the kernel kills is replaced."
            change = unit_change(unit, "OOMPolicy", Exactly("continue"), reason)
            current = Setting("OOMPolicy", effective="stop")
            yield Finding(
                "One killed worker would stop the whole service",
                f"If the kernel kills any process of {unit.name} for lack of memory, systemd stops"
                " all the others.",
                (replace(change, current=current, activate=Activation.RELOAD),),
                severity=Severity.WARNING if has_killed else None,
            )
