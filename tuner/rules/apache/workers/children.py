"""Apache's child processes: how long they live, their slots, and the limits on their tasks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from tuner.diagnosis.hits import recent_hits
from tuner.httpd.semantics.mpm import SPARE_SLOTS_SINCE, hard_limit
from tuner.model.budget import APACHE
from tuner.model.change import Activation, AtLeast, Change, Target
from tuner.model.config import at_least
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known, need
from tuner.pools.apache import SIZED_MPMS, apache_cgroup
from tuner.rules.apache.serving import http2_threads, main_change
from tuner.rules.base import HTTPD, IRIS, LINUX, Context, Results, rule
from tuner.rules.changes import unit_change

# Below the first number a child is replaced within seconds under load. The second is the advice.
PREFORK_CONNECTIONS = (200, 1000)
THREADED_CONNECTIONS = (1000, 10_000)
SPARE_SLOT_SHARE = 0.25
SYSTEMD_TASKS = 4915  # 15% of a pid_max of 32768.
TASKS_PER_CHILD = 2  # A threaded child's main thread and its listener.
OTHER_TASKS = 16  # The parent, the CGI daemon and scripts.
TASK_STEP = 1024


@rule(
    "child-churn",
    Severity.WARNING,
    risk="A child that leaks memory grows for longer. Risky where it holds an interpreter.",
    activation="A reload.",
    sources=(HTTPD,),
    saves_cpu=True,
)
def child_churn(ctx: Context) -> Results:
    """Keep MaxConnectionsPerChild from replacing children all the time.

    It exists to contain leaks. Set very low, it makes httpd fork constantly, and on a threaded MPM
    each replacement closes a whole child's idle connections and backend pools, and holds a
    scoreboard slot while it drains. Zero, which never replaces a child, is left alone.
    """
    mpm = known(ctx.config.mpm) or "prefork"  # What is too few there is too few anywhere.
    if mpm not in SIZED_MPMS or ctx.config.has_module("mpm_itk", "ruid2"):
        return
    limit = need(ctx.servers.main.setting("MaxConnectionsPerChild").number)
    if PREFORK_CONNECTIONS[0] <= limit < THREADED_CONNECTIONS[0]:
        need(ctx.config.mpm)
    least, wanted = PREFORK_CONNECTIONS if mpm == "prefork" else THREADED_CONNECTIONS
    if 0 < limit < least:
        reason = "Still contains a leak, without constant forking."
        yield Finding(
            "Children are replaced too often",
            f"Each ends after {counted(limit, 'connection')}, so under load httpd keeps forking and"
            " requests wait for it. If this was set to contain a leak, watch memory afterwards.",
            (main_change(ctx, "MaxConnectionsPerChild", AtLeast(wanted), reason),),
            risky=ctx.config.has_mod_php
            or ctx.config.has_module("perl", "python")
            or isinstance(ctx.config.mpm, Unknown),
        )


@rule(
    "scoreboard-room",
    Severity.INFO,
    risk="After a reload, old and new children take memory together for a while.",
    activation="A stop and start.",
    sources=(HTTPD,),
)
def scoreboard_room(ctx: Context) -> Results:
    """Leave event spare scoreboard slots for children that are draining.

    After a reload, or at MaxConnectionsPerChild, an old child keeps its slot until its last
    connection ends. With no slot free, no new child starts, and httpd logs AH03490 while it is
    under MaxRequestWorkers. That takes recycled children, or long connections such as WebSockets,
    so the rule acts only there. ServerLimit at twice the children holds one whole old generation.
    Before 2.4.24 event never used the spare slots.

    Until the logs show AH03490 or such connections, this is not worth an outage. It is then planned
    only with another change that needs a stop and start, or with `--only scoreboard-room`.
    """
    main, profile = ctx.servers.main, ctx.profile
    if need(ctx.config.mpm) != "event" or "ServerLimit" in profile.pin.apache:
        return
    if not at_least(ctx.config.version, SPARE_SLOTS_SINCE):
        return
    recycles = need(main.setting("MaxConnectionsPerChild").number) > 0
    held = max((peak.front.long_lived for peak in ctx.demand.observed.peaks), default=0)
    drains_slowly = profile.long_requests or profile.large_files or held >= ctx.threads
    if ctx.config.has_mod_php or not (recycles or drains_slowly):
        return
    workers, threads = ctx.workers, ctx.threads
    children, slots = workers // threads, need(main.setting("ServerLimit").number)
    wanted = min(2 * children, hard_limit("event", "ServerLimit"))
    # With fewer slots than children, the sizing raises ServerLimit itself.
    if children <= slots < min(children * (1 + SPARE_SLOT_SHARE), wanted):
        reason = "Slots for old children while they drain."
        yield Finding(
            "After a reload, Apache may have no room for new children",
            f"ServerLimit allows {slots} child processes, and the workers need {children}. An old"
            " child counts until its last connection ends, so new ones may have to wait (AH03490).",
            (main_change(ctx, "ServerLimit", AtLeast(wanted), reason),),
            minor=held < threads and not recent_hits(ctx.facts, "scoreboard"),
        )


@rule(
    "task-limit",
    Severity.WARNING,
    risk="A runaway script can start more processes before the limit stops it.",
    activation="`systemctl daemon-reload`, then a stop and start.",
    sources=(IRIS, LINUX),
)
def task_limit(ctx: Context) -> Results:
    """Let Apache start all the threads and processes that it is sized for.

    Every thread counts against systemd's TasksMax, a container's pids limit and the user's process
    limit. systemd's default is 15% of the kernel's limit, which is 4915 where `pid_max` is 32768:
    too few for 5000 workers. At the limit httpd logs "Resource temporarily unavailable" and the
    child dies. mod_http2 adds threads of its own to each child.

    The rule counts the workers that the budget recommends, and asks for twice their tasks, since
    old and new children overlap in a reload. A unit gets a drop-in. You raise any other limit.
    """
    if ctx.config.windows or need(ctx.config.mpm) not in SIZED_MPMS:
        return
    workers, threads = ctx.workers, ctx.threads
    allocation, most = ctx.allocation(APACHE), ctx.demand.most_tasks()
    if allocation and allocation.consumer.need and most and most == allocation.consumer.most:
        # The budget stops short of the need because of this very limit.
        workers = max(workers, min(allocation.consumer.need.value, allocation.ceiling))
    needed = _tasks(ctx, workers, threads)
    floor = AtLeast(math.ceil(2 * needed / TASK_STEP) * TASK_STEP)
    reason = f"Twice the {needed} tasks of {workers} workers, for the overlap in a reload."
    for name, limit, change in _limits(ctx, floor, reason):
        if needed > (SYSTEMD_TASKS if limit is None else limit):
            shown = (
                f"can be as low as {SYSTEMD_TASKS} by default" if limit is None else f"is {limit}"
            )
            yield Finding(
                "A task limit stops Apache short of its workers",
                f"{workers} workers take up to {needed} threads and processes, and {name} {shown}."
                " Past it, new children fail to start.",
                (change,),
                estimate=limit is None,
            )


def _tasks(ctx: Context, workers: int, threads: int) -> int:
    per_child = 1
    if ctx.config.mpm != "prefork":
        per_child = threads + TASKS_PER_CHILD + http2_threads(ctx)
    logs = ctx.servers.find("CustomLog", "TransferLog", "ErrorLog")
    pipes = sum(found.directive.text.startswith("|") for found in logs)
    return math.ceil(workers / threads) * per_child + pipes + OTHER_TASKS


def _limits(ctx: Context, floor: AtLeast, reason: str) -> Iterator[tuple[str, int | None, Change]]:
    """Each limit's name, its value (None for systemd's default, unseen), and how to raise it."""

    def by_hand(name: str, value: int, how: str) -> Change:
        current = Setting(name, effective=str(value))
        return Change(Target("limit", name), floor, current, reason, Activation.RESTART, None, how)

    apache, cgroup = ctx.facts.apache, apache_cgroup(ctx.facts)
    unit, tasks = apache.unit, cgroup.tasks if cgroup else None
    if tasks and ctx.demand.most_tasks():
        how = f"raise it on the cgroup {tasks.path}: --pids-limit for a container"
        yield "the cgroup's pids limit", tasks.value, by_hand("pids.max", tasks.value, how)
        tasks = None
    if unit:
        change = unit_change(unit, "TasksMax", floor, reason)
        if known(change.current.effective) is None and tasks:
            change = replace(change, current=replace(change.current, effective=str(tasks.value)))
        unlimited = change.current.effective == "infinity" or (cgroup and not cgroup.tasks)
        if (limit := known(change.current.number)) is not None or not unlimited:
            yield "TasksMax", limit, change
    limits = known(apache.service.limits) if apache.service else None
    if unit and "LimitNPROC" in unit.settings:
        if (limit := known(unit.settings["LimitNPROC"].number)) is not None:
            yield "LimitNPROC", limit, unit_change(unit, "LimitNPROC", floor, reason)
    elif limits and limits.processes is not None:
        change = by_hand("nproc", limits.processes, "raise it where Apache is started: ulimit -u")
        if unit:
            change = unit_change(unit, "LimitNPROC", floor, reason)
        yield "the user's process limit", limits.processes, change
