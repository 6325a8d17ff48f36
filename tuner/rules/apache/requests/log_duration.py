"""Access logs that do not say how long requests took."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.access_logs import AccessLog, access_logs
from tuner.httpd.semantics.log_format import has_duration, letters_of
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.change import Added, Change, NewDirective
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.changes import apache_change

# Below either, the visitors are a few people and scanners, and durations would change no advice.
REAL_REQUESTS = 1_000
REAL_REQUESTS_PER_SECOND = 10

_MOST_STEPS = 5
# JSON, tabs and line ends, a variable with no value, and what a snapshot has hidden.
_NOT_TO_BE_COPIED = ('":', "\t", r"\t", r"\n", "${", "redacted")


@rule(
    "log-duration",
    Severity.INFO,
    risk="Programs that parse the log, such as fail2ban or AWStats, see one more field.",
    activation="A reload.",
    sources=(HTTPD,),
)
def log_duration(ctx: Context) -> Results:
    """Log how long each request took, so that limits can be sized from real traffic.

    The stock formats have no duration. Without one, a log cannot show how many requests ran at
    once or which pages are slow. `%D` adds the microseconds that each request took.

    The patch defines the format again under the same nickname, with `%D` at the end. A format
    that is written on the CustomLog line itself, or is JSON or tab-separated, is left for you to
    edit. The rule speaks where the log shows real traffic, or with `--risky`.
    """
    logs = ctx.facts.evidence.logs
    traffic = logs.traffic if logs else None
    busy = bool(
        traffic
        and traffic.requests >= REAL_REQUESTS
        and traffic.peak_requests_per_second >= REAL_REQUESTS_PER_SECOND
        and not traffic.timed_requests
    )
    untimed = _untimed(ctx.servers) if busy or ctx.options.risky else []
    if not untimed:
        return
    by_hand = [log.format_line.origin for log in untimed if log.format_line and not _can_add(log)]
    requests = f"the {traffic.requests:,} logged requests" if traffic and busy else "the requests"
    yield Finding(
        "The access log has no durations",
        f"Without them, tuner cannot tell how many of {requests} ran at once, or which were slow.",
        tuple(_changes([log for log in untimed if _can_add(log)])),
        steps=tuple(f"Add %D to the format at {origin}." for origin in by_hand[:_MOST_STEPS]),
        evidence=tuple(by_hand),
        risky=True,
        minor=True,
    )


def _untimed(servers: VirtualHosts) -> list[AccessLog]:
    """For each server that logs no duration, its fullest log; once for each format."""
    logs = [x for x in access_logs(servers) if x.target != "/dev/null" and not x.line.doubt]
    timed = {server for log in logs if has_duration(log.format) for server in log.servers}
    fullest: dict[VirtualHost, AccessLog] = {}
    for log in sorted(logs, key=lambda x: (not x.condition, "s" in letters_of(x.format))):
        if "t" in letters_of(log.format):
            fullest.update((server, log) for server in log.servers if server not in timed)
    distinct = {x.format_line.order if x.format_line else -1: x for x in fullest.values()}
    return [distinct[order] for order in sorted(distinct)]


def _can_add(log: AccessLog) -> bool:
    line = log.format_line
    if line is None:
        return True
    structured = any(x in log.format for x in _NOT_TO_BE_COPIED)
    return line.name == "logformat" and not line.doubt and not structured


def _changes(logs: list[AccessLog]) -> Iterator[Change]:
    lines: dict[VirtualHost, list[NewDirective]] = {}
    for log in logs:
        nickname = log.format_line.args[1:2] if log.format_line else ()
        server = log.format_server if log.format_line else log.format_server.servers.main
        lines.setdefault(server, []).append(
            NewDirective("LogFormat", (f"{log.format} %D", *nickname))
        )
    for server, added in lines.items():
        names = ", ".join(line.args[1] if line.args[1:] else "the default" for line in added)
        reason = "%D is the time that a request took, in microseconds."
        yield apache_change(
            server, Setting("LogFormat"), Added(f"{names} with %D", tuple(added)), reason
        )
