"""Errors in the logs that are no limit: repeated or severe lines, and requests that failed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tuner.model.error_codes import EXPLANATIONS
from tuner.model.finding import Finding, Severity
from tuner.model.incidents import AFTERMATH_S, Incident
from tuner.model.traffic import ErrorGroup, Traffic
from tuner.model.units import duration_text
from tuner.rules.base import HTTPD, PHP, Context, Results, rule

_NO_RISK = "None: it changes nothing."
_NOTHING = "Nothing to activate."
_DAY_S = 86400
_WEEK_S = 7 * _DAY_S
_CAUSES = ("oom", "database-connections")  # Events that account for failed pages.
_MOST_SHOWN = 3  # Of the explained errors, and of the others.


@rule("logged-errors", Severity.WARNING, risk=_NO_RISK, activation=_NOTHING, sources=(HTTPD, PHP))
def logged_errors(ctx: Context) -> Results:
    """Report the last week's errors that are severe, or that keep coming.

    That is any line at level crit or above, an error seen 10 times, or a warning seen 100 times,
    in the logs of Apache, PHP-FPM or PHP. A common one is explained. Any other is shown as it is,
    with `*` for addresses, logins and values. Warnings, and errors that stopped over a day ago,
    are only notes.

    What scanners cause on any server, such as missing files and denials, is left out.
    """
    logs = ctx.facts.evidence.logs
    groups = [x for x in (logs.errors if logs else ()) if x.is_notable and _age_s(ctx, x) < _WEEK_S]
    groups.sort(key=lambda group: not _is_pressing(ctx, group))
    explained: dict[str, ErrorGroup] = {}
    for group in groups:
        if group.code in EXPLANATIONS and len(explained) < _MOST_SHOWN:
            explained.setdefault(EXPLANATIONS[group.code].title, group)
    for group in explained.values():
        title, step = EXPLANATIONS[group.code]
        yield Finding(title, _seen(ctx, group), steps=(step,), severity=_severity(ctx, [group]))
    if others := [x for x in groups if x not in explained.values()]:
        files = " and ".join(dict.fromkeys(x.file for x in others[:_MOST_SHOWN]))
        more = len(others) - _MOST_SHOWN
        why = " ".join(_seen(ctx, group) for group in others[:_MOST_SHOWN])
        yield Finding(
            "The logs have repeated or severe errors",
            why + (f" `tuner logs` lists {more:,} more." if more > 0 else ""),
            steps=(f"Read those lines in {files}, and fix their cause before tuning.",),
            severity=_severity(ctx, others),
        )


@rule("server-errors", Severity.WARNING, risk=_NO_RISK, activation=_NOTHING, sources=(HTTPD,))
def server_errors(ctx: Context) -> Results:
    """Report that many requests ended in status 500.

    That is at least 20, and 1% of all requests or 10% of those in some stretch of time. The
    application or the configuration failed, and more workers do not mend that. Where they came only
    in incidents whose cause the report names, such as a killed database, this is a minor note.
    """
    logs = ctx.facts.evidence.logs
    if logs and logs.traffic and logs.traffic.has_many_500s:
        failed, requests = logs.traffic.statuses["500"], logs.traffic.requests
        part = "" if logs.traffic.whole else " the newest part of"
        why = f"That is {failed:,} of the {requests:,} requests in{part} the access log."
        step = "Run `tuner logs` for the errors, or read the application's own log."
        is_told = not _outside(logs.traffic, filter(_has_a_cause, logs.incidents)).has_many_500s
        if is_told:
            why += " They came while memory or the database's connections had run out."
            step = "`tuner logs` tells what happened then. Mend that, and they stop."
        yield Finding(
            "Many requests ended in status 500",
            why,
            steps=(step,),
            severity=Severity.INFO if is_told else None,
            minor=is_told,
        )


def _has_a_cause(incident: Incident) -> bool:
    return "500" in incident.statuses and any(x.kind in _CAUSES for x in incident.events)


def _outside(traffic: Traffic, incidents: Iterable[Incident]) -> Traffic:
    """Without the errors of those incidents. The timeline does not tell a 500 from a 503."""
    spans = [(x.began_at, x.ended_at + AFTERMATH_S) for x in incidents]
    rest = tuple(
        x
        for x in traffic.timeline
        if not any(start <= x.at + x.length_s and x.at <= end for start, end in spans)
    )
    if len(rest) == len(traffic.timeline):
        return traffic
    failed = min(traffic.statuses["500"], sum(x.server_errors for x in rest))
    requests = sum(x.requests for x in rest)
    return replace(traffic, requests=requests, statuses={"500": failed}, timeline=rest)


def _age_s(ctx: Context, group: ErrorGroup) -> float:
    """0 where it is not known."""
    now = ctx.facts.evidence.now
    return max(0, now - group.last_at) if now and group.last_at else 0


def _is_pressing(ctx: Context, group: ErrorGroup) -> bool:
    return group.level != "warn" and _age_s(ctx, group) < _DAY_S


def _severity(ctx: Context, groups: Sequence[ErrorGroup]) -> Severity:
    return Severity.WARNING if any(_is_pressing(ctx, x) for x in groups) else Severity.INFO


def _seen(ctx: Context, group: ErrorGroup) -> str:
    times = "once" if group.count == 1 else f"{group.count:,} times"
    if (logs := ctx.facts.evidence.logs) and not logs.errors_whole:
        times = f"at least {times}"
    ago = f", last {duration_text(age_s)} ago" if (age_s := _age_s(ctx, group)) else ""
    what = group.code if group.code in EXPLANATIONS else f'"{group.message}"'
    return f"{what} is in {group.file} {times}{ago}."
