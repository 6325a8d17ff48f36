"""Reloads that come too fast, and the crashes that they cause."""

from __future__ import annotations

from tuner.diagnosis.hits import recent_hits
from tuner.model.error_codes import EXPLANATIONS
from tuner.model.finding import Finding, Severity
from tuner.model.log_rotation import RotationReload
from tuner.model.traffic import ReloadBurst
from tuner.model.units import duration_text
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.logged import seen_text

MANY_RELOADS = 3  # An access log and an error log make two on many hosts.
AFTERMATH_S = 60


@rule(
    "reload-storm",
    Severity.WARNING,
    risk="None: with `sharedscripts`, every log is still reopened.",
    activation="By hand, in logrotate's configuration.",
    sources=(HTTPD,),
)
def reload_storm(ctx: Context) -> Results:
    """Reload Apache once when its logs are rotated, not once for each log.

    Without `sharedscripts`, logrotate runs a block's `postrotate` script after every file. A reload
    that arrives while the last is still under way can crash the parent process (AH00060), and the
    site then stays down. Each also leaves a generation of children behind until they finish.

    The rule reads /etc/logrotate.conf and /etc/logrotate.d, and looks in the error log for reloads
    within seconds of each other. It also reports a crash of the parent that had no such cause.
    """
    logs, blocks = ctx.facts.evidence.logs, ctx.facts.rotation_reloads
    bursts = logs.reload_bursts if logs else ()
    crashes = recent_hits(ctx.facts, "parent-crash")
    crashed_at = max((hit.last_at or 0 for hit in crashes), default=0)
    fatal = next((x for x in bursts if x.first_at <= crashed_at <= x.last_at + AFTERMATH_S), None)
    reloads = sum(block.reloads for block in blocks)
    # In a copy, the logs that a pattern matches may be missing.
    culprits = [x for x in blocks if not x.is_shared and (x.logs > 1 or (fatal and x.has_pattern))]
    if reloads >= MANY_RELOADS and not culprits:
        culprits = list(blocks)
    if fatal:
        yield Finding(
            "Apache crashed in a burst of reloads",
            f"{seen_text(ctx, crashes)} The parent process died after {_burst_text(fatal)}."
            f" {_cause(culprits)}",
            evidence=tuple(x.origin for x in culprits),
            steps=(_step(culprits),),
            severity=Severity.CRITICAL if culprits or not blocks else None,
        )
        return
    if crashes:
        title, step = EXPLANATIONS["AH00060"]
        why = f"{seen_text(ctx, crashes)} Without it, no child is replaced and no reload works."
        yield Finding(title, why, steps=(step,))
    if reloads >= MANY_RELOADS:
        seen = f" The error log has {_burst_text(bursts[-1])}." if bursts else ""
        yield Finding(
            "Log rotation reloads Apache many times at once",
            f"{_cause(culprits)} That is up to {reloads} reloads, which can crash it.{seen}",
            evidence=tuple(x.origin for x in culprits),
            steps=(_step(culprits),),
            severity=None if bursts else Severity.INFO,
        )


def _burst_text(burst: ReloadBurst) -> str:
    return f"{burst.count} reloads in {duration_text(max(1, burst.last_at - burst.first_at))}"


def _cause(culprits: list[RotationReload]) -> str:
    if not culprits:
        return "The usual cause is logrotate without sharedscripts, but tuner found no such block."
    if any(not x.is_shared and (x.logs > 1 or x.has_pattern) for x in culprits):
        return "Without sharedscripts, logrotate reloads Apache after each log."
    return f"{len(culprits)} blocks of logrotate each reload Apache."


def _step(culprits: list[RotationReload]) -> str:
    if not culprits:
        return "Unless that is fixed, find what reloads Apache then, and have it do so once."
    if len(culprits) == 1:
        return "Add sharedscripts to that block."
    return "Name all of Apache's logs in one block, with sharedscripts."
