"""How tuner controls this host's servers, and when it leaves that to the operator."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.host.base import Host
from tuner.httpd.invocation import ATTACHING as ATTACHING
from tuner.model.applying import ApacheService, ApplyError, FpmService, Services
from tuner.model.facts import Facts
from tuner.model.plan import Action, Effect, Step
from tuner.model.selection import Selection
from tuner.model.unknown import known
from tuner.plan.activation import RESTART_CONTAINER, apache_unit, kernel_steps, steps_for
from tuner.probe.discovery import Found, discover
from tuner.probe.processes import unit_of
from tuner.probe.textfiles import text_of
from tuner.probe.tls_keys import key_with_a_prompt

APACHE_ACTIONS = (Action.RELOAD, Action.RESTART)
# These keep httpd attached to whoever started it.
MAX_POOLS = 20
_PID_FILES = ("/run/httpd/httpd.pid", "logs/httpd.pid", "/run/httpd.pid", "/var/run/httpd.pid")


@dataclass(frozen=True)
class Target:
    """A host that is to be changed."""

    host: Host
    selection: Selection
    facts: Facts
    found: Found

    @property
    def is_here(self) -> bool:
        """Whether its programs are ours to run."""
        return self.host.live and not self.host.entered_through


@dataclass(frozen=True)
class Activation:
    steps: tuple[Step, ...] = ()
    manual_steps: tuple[Step, ...] = ()
    note: str = ""


def target_of(host: Host, selection: Selection, facts: Facts) -> Target:
    """A server that was started by hand is not its unit's to reload, though the unit exists."""
    apache = facts.apache
    if (
        apache.service
        and apache.unit
        and not _is_in(host, apache.service.parent.pid, apache.unit.name)
    ):
        facts = replace(facts, apache=replace(apache, unit=None)).sharing(facts.servers)
    fpms = tuple(
        replace(fpm, unit=None)
        if (service := known(fpm.service)) and not _is_in(host, service.parent.pid, fpm.name)
        else fpm
        for fpm in facts.fpms
    )
    facts = replace(facts, fpms=fpms).sharing(facts.servers)
    return Target(host, selection, facts, discover(host, selection))


def activation_of(target: Target, effects: Sequence[Effect], *, activate: bool) -> Activation:
    """tuner takes all the steps or none, so that nothing is left half active."""
    steps, service = steps_for(effects, target.facts), target.facts.apache.service
    if target.host.entered_through or (service and service.parent.pid == 1):
        note = "Apache runs in a container, so tuner only writes the files."
        return Activation((), (*kernel_steps(effects), RESTART_CONTAINER), note)
    if not target.is_here:
        return Activation((), steps, "With --root, nothing is tested or run.")
    if not activate:
        return Activation((), steps)
    if obstacle := next(_obstacles(target, steps), ""):
        return Activation((), steps, f"{obstacle}, so tuner only writes the files.")
    return Activation(steps, (), "" if service else "Apache is stopped, and stays so.")


def _obstacles(target: Target, steps: Sequence[Step]) -> Iterator[str]:
    apache, running = target.facts.apache, target.found.running
    masters = {fpm.name: known(fpm.service) for fpm in target.facts.fpms}
    for step in steps:
        master = masters.get(step.subject)
        if step.action in APACHE_ACTIONS and not apache.trusted:
            yield "This Apache is another user's"
        elif not step.commands or (master and master.parent.pid == 1):
            yield f"This host offers no safe way to {step.title[0].lower()}{step.title[1:]}"
        elif step.action is Action.RESTART and running and not apache_unit(target.facts):
            if set(ATTACHING) & set(running.arguments.defines):
                yield "Apache runs in the foreground, under a program that must restart it"
            elif step.commands[-1][0] != target.found.binary and _has_own_flags(target.found):
                yield "Apache was started with flags that its control script would not give it"


def _has_own_flags(found: Found) -> bool:
    assert found.running
    now, next_start = found.running.arguments, found.startup.arguments
    return not found.startup.direct and bool(
        {*now.defines, *now.before, *now.after}
        - {*next_start.defines, *next_start.before, *next_start.after}
    )


def services_of(target: Target) -> Services:
    if not target.is_here:
        return Services()
    return Services(_apache(target), tuple(_fpms(target)))


def _apache(target: Target) -> ApacheService | None:
    facts, running = target.facts, target.found.running
    if running is None or facts.apache.service is None or not facts.apache.trusted:
        return None
    host, servers, parent = target.host, facts.servers, running.parent
    named = [line.text for line in servers.main.own("pidfile")[-1:]]
    pid_files = map(servers.path, (*named, *_PID_FILES))
    unit, limits = apache_unit(facts), known(facts.apache.service.limits)
    return ApacheService(
        pid=parent.pid,
        uid=parent.uid,
        started_at=parent.started_at,
        argv=parent.argv,
        pid_file=next((x for x in pid_files if text_of(host, x) == str(parent.pid)), None),
        start=("systemctl", "restart", unit) if unit else facts.apache.layout.start_command,
        env=dict(target.found.invocation.env),
        open_files=limits.open_files if limits else None,
        cgroups=tuple(_other_cgroups(host, parent.pid)),
    )


def _fpms(target: Target) -> Iterator[FpmService]:
    processes = {process.pid: process for process in known(target.host.processes()) or ()}
    for fpm in target.facts.fpms:
        service = known(fpm.service)
        if service is None or service.parent.pid not in processes:
            continue
        master = processes[service.parent.pid]
        start: tuple[str, ...] = ()
        if fpm.unit:
            start = ("systemctl", "restart", fpm.name)
        elif fpm.binary and master.uid == os.geteuid():
            start = (fpm.binary, "--daemonize", "--fpm-config", fpm.main_file)
        sockets = (known(pool.setting("listen").effective) for pool in known(fpm.pools) or ())
        listed = tuple(filter(None, sockets))[:MAX_POOLS]
        yield FpmService(fpm.name, master.title, master.uid, listed, start)


def _is_in(host: Host, pid: int, unit: str) -> bool:
    return unit_of(host, pid) == unit.removesuffix(".service")


def _other_cgroups(host: Host, pid: int) -> Iterator[str]:
    own = text_of(host, "/proc/self/cgroup").splitlines()
    for line in text_of(host, f"/proc/{pid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        places = [controllers.removeprefix("name=")] if controllers else ["", "unified"]
        files = (f"/sys/fs/cgroup/{place}{path}/cgroup.procs" for place in places)
        yield from filter(host.is_file, files) if line not in own else ()


def refuse_a_stop_without_a_start(target: Target, steps: Sequence[Step]) -> None:
    """Where a person must type a passphrase, neither the start nor its undoing would work."""
    stops = target.facts.apache.service and any(x.action is Action.RESTART for x in steps)
    if stops and (key := key_with_a_prompt(target.host, target.facts.servers)):
        raise ApplyError(
            f"Apache cannot start without the passphrase of {key}. Use --no-activate, then stop"
            " and start it yourself"
        )
