"""Limits and failures that the error logs report since the last change."""

from __future__ import annotations

import errno

from tuner.diagnosis.hits import recent_hits
from tuner.diagnosis.peak import DESCRIPTORS
from tuner.httpd.semantics.mpm import SPARE_SLOTS_SINCE
from tuner.model.config import at_least
from tuner.model.finding import Finding, Severity
from tuner.model.traffic import FULL_KINDS, LimitHit
from tuner.model.units import format_size
from tuner.model.unknown import known
from tuner.rules.backends.proxy_errors import explained_hits
from tuner.rules.base import HTTPD, LINUX, PHP, Context, Results, rule
from tuner.rules.logged import seen_text

_NO_RISK = "None: it changes nothing."
_NOTHING = "Nothing to activate."

_START_FAILURES = {
    errno.EPERM: (
        "The container runtime's syscall filter (seccomp) refuses the call, usually clone3.",
        "Upgrade the runtime and libseccomp, or allow clone3 in the seccomp profile.",
    ),
    errno.EAGAIN: (
        "A task limit is full: TasksMax, the cgroup's pids.max, or the user's process limit.",
        "Raise that limit above MaxRequestWorkers plus the children, or lower MaxRequestWorkers.",
    ),
    errno.ENOMEM: (
        "The kernel had no memory for it.",
        "Lower the worker limits, or add memory.",
    ),
}
_UNEXPLAINED = (
    "The usual causes are a task limit and memory.",
    "Check both before adding workers.",
)

# By kind: the title, what it means, and what to do.
_BACKEND_FAILURES = {
    "backend-down": (
        "A backend refused connections",
        "Those requests got a 503.",
        "Check that the backend runs, and that its own listen queue is not full.",
    ),
    "backend-timeout": (
        "A backend did not answer in time",
        "Each held a worker until the timeout. More Apache workers do not help.",
        "Find what the backend waits for; a longer timeout only holds workers longer.",
    ),
    "backend-failed": (
        "A backend broke off its answers",
        "Those requests got a 502 or 503.",
        "Look for crashes and restarts in the backend's own log.",
    ),
    "proxy-pool": (
        "mod_proxy ran out of backend connections",
        "Requests found every pooled connection taken.",
        "Raise `max` or `acquire` on the ProxyPass line, if the backend can take more.",
    ),
    "fcgid-processes": (
        "mod_fcgid ran out of processes",
        "Those requests got a 503.",
        "Raise FcgidMaxProcessesPerClass, as far as memory allows.",
    ),
    "fcgid-timeout": (
        "A mod_fcgid program did not answer in time",
        "Each held a process until FcgidIOTimeout, and then failed. More processes do not help.",
        "Find what the page waits for. Raise FcgidIOTimeout only for one that is meant to be slow.",
    ),
    "fcgid-body": (
        "mod_fcgid refused large uploads",
        "Those requests failed. The default limit is 128 KiB.",
        "Raise FcgidMaxRequestLen to the largest upload that the site should take.",
    ),
    "passenger-queue": (
        "Passenger's queue was full",
        "Those requests got a 503.",
        "Raise PassengerMaxPoolSize and PassengerMaxInstancesPerApp, as far as memory allows.",
    ),
    "passenger-spawn": (
        "Passenger could not start an application",
        "Its requests got a 500.",
        "The lines after that one give the cause.",
    ),
    "wsgi-queue": (
        "Requests gave up waiting for a mod_wsgi group",
        "They got a 503 or 504.",
        "The line names the group: give it more threads or processes, or make its pages faster.",
    ),
    "wsgi-died": (
        "A mod_wsgi daemon ended during a request",
        "Those requests got a 500.",
        "Look for a crash, an OOM kill, request-timeout or a reload at those times. C extensions"
        " can crash without `WSGIApplicationGroup %{GLOBAL}`.",
    ),
    "database-connections": (
        "The database refused connections",
        "Every PHP worker holds one, so more workers make it worse.",
        "Look for slow queries first, since they keep connections busy: SHOW FULL PROCESSLIST, or"
        " the slow query log. Then lower the workers of all its clients to fit max_connections.",
    ),
}
_ALLOW_CONNECTING = (
    "For a Unix socket, let Apache's user write to it and enter its directories. Under SELinux,"
    " look for the denial with `ausearch -m avc`: a TCP port needs httpd_can_network_connect."
)
_PHP_LIMITS = {
    "php-memory": "Scripts ran into memory_limit",
    "php-timeout": "Scripts ran into max_execution_time",
    "fpm-timeout": "Scripts ran into request_terminate_timeout",
}


@rule(
    "start-failures", Severity.CRITICAL, risk=_NO_RISK, activation=_NOTHING, sources=(HTTPD, LINUX)
)
def start_failures(ctx: Context) -> Results:
    """Explain why a process or thread could not be started, from the error's number.

    "Operation not permitted" comes from a container runtime's syscall filter, which no Apache
    setting can mend. "Resource temporarily unavailable" is a limit on tasks. "Cannot allocate
    memory" is what it says. While any of them is recent, tuner raises no worker limit.
    """
    hits = recent_hits(ctx.facts, "fork", "threads")
    for number in dict.fromkeys(hit.errno for hit in hits):
        alike = [hit for hit in hits if hit.errno == number]
        cause, step = _START_FAILURES.get(number or 0, _UNEXPLAINED)
        service = ctx.facts.apache.service
        cgroup = known(service.cgroup) if service else None
        if number == errno.EAGAIN and cgroup and cgroup.tasks:
            cause += f" {cgroup.tasks.path} allows {cgroup.tasks.value}."
        what = "threads" if any(hit.kind == "threads" for hit in alike) else "processes"
        yield Finding(
            f"New {what} could not be started", f"{seen_text(ctx, alike)} {cause}", steps=(step,)
        )


@rule(
    "descriptors-exhausted", Severity.CRITICAL, risk=_NO_RISK, activation=_NOTHING, sources=(LINUX,)
)
def descriptors_exhausted(ctx: Context) -> Results:
    """Report that file descriptors really ran out.

    `open-files` works out what the configuration needs, and patches the limit. This rule reports
    what happened: "Too many open files" in a log, or a process seen within 5% of its limit. If the
    limit looks sufficient, something leaks descriptors.
    """
    hits, observed = recent_hits(ctx.facts, "descriptors"), ctx.demand.observed
    if not hits and observed.bottleneck != DESCRIPTORS:
        return
    source = known(ctx.facts.apache.open_files)
    if any(hit.errno == errno.ENFILE for hit in hits):
        step = "Raise fs.file-max: it is the machine's limit that was reached."
    elif hits and all(hit.pool for hit in hits):
        step = "Raise rlimit_files in the pool, or find the script that leaves files open."
    elif source:
        step = (
            f"Double {source.setting.name} (now {source.setting.effective}), then stop and start."
        )
    else:
        step = "Double the limit on open files where Apache is started."
    yield Finding(
        "File descriptors ran out",
        f"{seen_text(ctx, hits) if hits else observed.sentence} Past the limit, requests fail.",
        steps=(step,),
    )


@rule("scoreboard-full", Severity.WARNING, risk=_NO_RISK, activation=_NOTHING, sources=(HTTPD,))
def scoreboard_full(ctx: Context) -> Results:
    """Report that old children left no slot for new ones.

    After a reload, or when spare children are stopped, a child keeps its slot until its last
    connection ends. With every slot taken Apache cannot grow, although it is under
    MaxRequestWorkers.
    """
    if hits := recent_hits(ctx.facts, "scoreboard"):
        steps = ["Reload less often, and keep MaxConnectionsPerChild at 0 or high."]
        if ctx.config.mpm == "event" and at_least(ctx.config.version, SPARE_SLOTS_SINCE):
            steps.insert(0, "Set ServerLimit to twice MaxRequestWorkers / ThreadsPerChild.")
        if known(ctx.servers.clamps()):
            steps.insert(0, "Fix the mpm-clamped finding first: it causes this too.")
        why = f"{seen_text(ctx, hits)} Old children that were still finishing left no room."
        yield Finding(
            "Apache could not start new children: its scoreboard was full", why, steps=tuple(steps)
        )


@rule("crashes", Severity.WARNING, risk=_NO_RISK, activation=_NOTHING, sources=(HTTPD, PHP))
def crashes(ctx: Context) -> Results:
    """Report children of Apache or PHP-FPM that died on a signal.

    A crash loses every request in that process. It is a bug in a module or an extension, and
    tuning does not mend it.
    """
    for kind, who, step in (
        ("crash", "Apache", "Set CoreDumpDirectory, and read the backtrace of the next one."),
        ("fpm-crash", "PHP-FPM", "Set rlimit_core in the pool, and read the next backtrace."),
    ):
        if hits := recent_hits(ctx.facts, kind):
            why = f"{seen_text(ctx, hits)} That is a bug in a module or extension, and not a limit."
            yield Finding(f"{who} children have crashed", why, steps=(step,))


@rule("backend-failures", Severity.WARNING, risk=_NO_RISK, activation=_NOTHING, sources=(HTTPD,))
def backend_failures(ctx: Context) -> Results:
    """Report backends that were down, timed out or had no connection left.

    While a backend is slow, each request to it holds an Apache worker, so Apache can reach
    MaxRequestWorkers without being the limit. tuner does not raise it on that evidence.

    The rule also lists the logs that could not be read, since any of these may be in them.
    """
    evidence = ctx.facts.evidence
    yield from (*evidence.unread, *(evidence.logs.unread if evidence.logs else ()))
    explained = explained_hits(ctx)
    for kind, (title, meaning, step) in _BACKEND_FAILURES.items():
        hits = [hit for hit in recent_hits(ctx.facts, kind) if hit not in explained]
        if denied := [x for x in hits if kind == "backend-down" and x.errno == errno.EACCES]:
            why = f"{seen_text(ctx, denied)} {meaning}"
            yield Finding("Apache may not connect to a backend", why, steps=(_ALLOW_CONNECTING,))
        if hits := [hit for hit in hits if hit not in denied]:
            step = _not_more(ctx, hits[0]) or step
            yield Finding(title, f"{seen_text(ctx, hits)} {meaning}", steps=(step,))


def _not_more(ctx: Context, hit: LimitHit) -> str:
    """In place of the advice to enlarge a module's pool, where that would not help."""
    if hit.kind not in FULL_KINDS:
        return ""
    observed = ctx.demand.observed
    if (hit.pool or hit.kind.partition("-")[0]) in observed.failing:
        return "Mend the application's own failures first: more workers would fail too."
    return f"Raise no limit, because of {observed.no_raise}." if observed.no_raise else ""


@rule("php-limits-hit", Severity.INFO, risk=_NO_RISK, activation=_NOTHING, sources=(PHP,))
def php_limits_hit(ctx: Context) -> Results:
    """Report scripts that PHP stopped at a memory or time limit.

    Each is a failed request. Raising the limit lets one request take more of a worker's memory or
    time, so look at the script first.
    """
    for kind, title in _PHP_LIMITS.items():
        if hits := recent_hits(ctx.facts, kind):
            size = hits[0].limit if kind == "php-memory" else None
            limit = f" The limit was {format_size(size)}." if size else ""
            step = "The log names each script: fix it, or raise the limit for it alone."
            yield Finding(title, f"{seen_text(ctx, hits)}{limit}", steps=(step,))
