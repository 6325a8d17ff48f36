"""The limit on open files of each Apache process."""

from __future__ import annotations

from tuner.model.apache import OpenFiles, State
from tuner.model.change import Activation, AtLeast, Change, Target
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown, known, need
from tuner.rules.apache.serving import http2_streams
from tuner.rules.apache.workers.downloads import wanted_factor
from tuner.rules.base import HEANET, Context, Results, rule
from tuner.rules.changes import sysctl, unit_change

OVERHEAD = 32  # Standard streams, pipes, mutexes and the event poll.
PER_CONNECTION = 2  # The socket, and a file or a backend.
PER_HTTP2_CONNECTION = 4  # The socket, a poll descriptor and both ends of a pipe.
SAFE_SHARE = 0.8
SMALLEST_COMMON_LIMIT = 1024
DEFAULT_NR_OPEN = 1048576


@rule(
    "open-files",
    Severity.WARNING,
    risk="Low. A program that still uses select() cannot handle descriptors above 1023.",
    activation="A stop and start.",
    sources=(HEANET,),
)
def open_files(ctx: Context) -> Results:
    """Give each Apache process enough file descriptors.

    Every process holds every log and listener, and two descriptors for each of its connections.
    At the limit, httpd fails to start or to accept, although `apachectl -t` passes. The rule
    acts when the need passes 80% of the limit, and asks for twice the need.

    An HTTP/2 connection takes four descriptors, and an open file for each of its streams, up to
    `H2MaxSessionStreams`. Past the limit, clients get 403 for files that exist. The rule allows
    for one connection with all its streams open for each thread.

    The change goes where it takes effect. Debian's `apachectl` runs `ulimit -n 8192` itself,
    overriding systemd, so there it is `APACHE_ULIMIT_MAX_FILES` in `envvars`. Elsewhere it is
    `LimitNOFILE` in a drop-in for the unit. `limits.conf` does not apply to services.
    """
    apache = ctx.facts.apache
    if ctx.config.windows:
        return
    logs = len(ctx.servers.find("CustomLog", "TransferLog", "GlobalLog"))
    logs += len({found.directive.text for found in ctx.servers.find("ErrorLog")})
    connections = _connections_per_process(ctx)
    fixed = logs + len(ctx.servers.main.own("Listen")) + OVERHEAD
    streams = ctx.threads * http2_streams(ctx)
    each = PER_HTTP2_CONNECTION if streams else PER_CONNECTION
    needed = fixed + connections * each + streams
    unseen = isinstance(apache.open_files, Unknown) or apache.state is not State.RUNNING
    if unseen and needed <= SMALLEST_COMMON_LIMIT * SAFE_SHARE:
        return
    source = need(apache.open_files)
    if source.setting.effective in ("unlimited", "infinity"):
        return
    limit = need(source.setting.number)
    nr_open = known(sysctl(ctx.facts, "fs.nr_open"))
    most = (nr_open and known(nr_open.number)) or DEFAULT_NR_OPEN
    wanted = min(1 << (2 * needed - 1).bit_length(), most)
    if needed <= limit * SAFE_SHARE:
        return
    steps: tuple[str, ...] = ()
    if source.ceiling is not None:  # Past it, `ulimit` would fail and set nothing.
        if needed > source.ceiling:
            steps = (
                f"The hard limit here is {source.ceiling}: raise it to {wanted} from outside, as"
                " with --ulimit nofile.",
            )
        wanted = min(wanted, source.ceiling)
    if wanted > limit or steps:
        change = _change(ctx, source, wanted, f"A busy process can need {needed}.")
        files = f" a file for each of {streams} HTTP/2 streams," if streams else ""
        yield Finding(
            "Apache can run out of file descriptors",
            f"Each process may open {limit}, and can need {needed}: {logs} logs,{files} and"
            f" {each} for each of {connections} connections.",
            (change,) if wanted > limit else (),
            steps=steps,
            severity=Severity.CRITICAL if fixed - OVERHEAD > limit else None,
        )


def _connections_per_process(ctx: Context) -> int:
    mpm = need(ctx.config.mpm)
    threads = ctx.threads
    if mpm != "event":
        return threads
    factor = need(ctx.servers.main.setting("AsyncRequestWorkerFactor").number)
    return threads * (max(factor, wanted_factor(ctx) or 0) + 1)


def _change(ctx: Context, source: OpenFiles, wanted: int, reason: str) -> Change:
    unit, name = ctx.facts.apache.unit, source.setting.name
    if source.set_by == "systemd" and unit:
        return unit_change(unit, "LimitNOFILE", AtLeast(wanted), reason)
    if source.set_by == "envvars" and source.file:
        target = Target("envvars", name, source.file)
        return Change(target, AtLeast(wanted), source.setting, reason, Activation.RESTART)
    by_hand = "raise it where Apache is started: ulimit -n, or --ulimit nofile for a container"
    target = Target("limit", "nofile")
    return Change(
        target, AtLeast(wanted), source.setting, reason, Activation.RESTART, None, by_hand
    )
