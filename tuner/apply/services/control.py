"""How tuner controls this host's servers, and when it leaves that to the operator."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.apply.checks.preflight import fatal_lines
from tuner.apply.model import ApacheService, ApplyError, FpmService, Services
from tuner.apply.services.apache import GRACE_S
from tuner.apply.services.fpm import refuse_a_blind_reload
from tuner.apply.services.fpm_proxy import reuse_origin, shortest_timeout_s
from tuner.apply.services.inheritance import out_of_reach, traits_of
from tuner.host.base import Host
from tuner.model.change import Activation
from tuner.model.control import apache_unit, fpm_start
from tuner.model.facts import Facts
from tuner.model.plan import Action, Effect, Step
from tuner.model.selection import Selection
from tuner.model.unknown import known
from tuner.probe.apache.control import why_it_must_not_stop
from tuner.probe.apache.discovery.find import FoundApache, discover
from tuner.probe.apache.tls_keys import key_with_a_prompt
from tuner.probe.textfiles import text_of
from tuner.subsystems.activation import RESTART_CONTAINER, own_steps, steps_for

APACHE_ACTIONS = (Action.RELOAD, Action.RESTART)
_KEPT = (
    "Apache keeps its connections to PHP-FPM open ({}). To close them, tuner reloads Apache"
    " gracefully once more as it reloads PHP-FPM."
)


@dataclass(frozen=True)
class HostToChange:
    """A host that is to be changed."""

    host: Host
    selection: Selection
    facts: Facts
    found: FoundApache

    @property
    def is_here(self) -> bool:
        """Whether its programs are ours to run."""
        return self.host.live and not self.host.entered_through


@dataclass(frozen=True)
class ActivationPlan:
    steps: tuple[Step, ...] = ()
    manual_steps: tuple[Step, ...] = ()
    note: str = ""


def target_of(host: Host, selection: Selection, facts: Facts) -> HostToChange:
    """A server that was started by hand is not its unit's to reload, though the unit exists."""
    apache = facts.apache
    if apache.unit and apache.unit.bypassed:
        facts = replace(facts, apache=replace(apache, unit=None)).sharing(facts.servers)
    fpms = tuple(replace(x, unit=None) if x.unit and x.unit.bypassed else x for x in facts.fpms)
    facts = replace(facts, fpms=fpms).sharing(facts.servers)
    return HostToChange(host, selection, facts, discover(host, selection))


def activation_of(
    target: HostToChange, effects: Sequence[Effect], *, activate: bool
) -> ActivationPlan:
    """tuner takes all the steps or none, so that nothing is left half active."""
    steps, service = steps_for(effects, target.facts), target.facts.apache.service
    if target.host.entered_through or (service and service.parent.pid == 1):
        note = "Apache runs in a container, so tuner only writes the files."
        return ActivationPlan((), (*own_steps(effects), RESTART_CONTAINER), note)
    if not target.is_here:
        return ActivationPlan((), steps, "With --root, nothing is tested or run.")
    if not activate:
        return ActivationPlan((), steps)
    reuse = _reuse(target.facts) if any(x.action is Action.RELOAD_FPM for x in steps) else None
    if reuse:
        steps = _with_apache_first(effects, target.facts)
    if obstacle := next(_obstacles(target, steps), ""):
        return ActivationPlan((), steps, f"{obstacle}, so tuner only writes the files.")
    note = "Apache is stopped, and stays so."
    if service:
        note = " ".join((*([_KEPT.format(reuse)] if reuse else []), *_costs(target, steps)))
    return ActivationPlan(steps, (), note)


def _reuse(facts: Facts) -> str | None:
    return reuse_origin(facts) if facts.apache.service and facts.apache.trusted else None


def _with_apache_first(effects: Sequence[Effect], facts: Facts) -> tuple[Step, ...]:
    """The reload that closes Apache's connections must find no file that it has yet to load."""
    reload = replace(effects[0], kind="apache", scope="", activate=Activation.RELOAD)
    steps = steps_for([*effects, reload], facts)
    return tuple(sorted(steps, key=lambda x: x.action in (Action.RELOAD_FPM, Action.RESTART_FPM)))


def _costs(target: HostToChange, steps: Sequence[Step]) -> Iterator[str]:
    """What a reload does to applications, and a stop and start beyond the outage."""
    yield from (x.caution for x in steps if x.action is Action.RELOAD and x.caution)
    apache, unit = _apache(target), target.facts.apache.unit
    if apache is None or not any(step.action is Action.RESTART for step in steps):
        return
    if not apache_unit(target.facts):
        if lost := out_of_reach(apache.traits, apache.cgroups):
            yield (
                f"Apache will start with tuner's own {', '.join(lost)}: tuner has no right to give"
                " it what it has now."
            )
    elif unit and unit.stops_gracefully:
        yield (
            f"{unit.name} closes the ports and then waits for the requests in progress. tuner cuts"
            f" them short after {GRACE_S} s, so that one slow download cannot keep the site down."
        )


def _obstacles(target: HostToChange, steps: Sequence[Step]) -> Iterator[str]:
    apache = target.facts.apache
    unstoppable = why_it_must_not_stop(target.found, apache.layout.start_command)
    masters = {fpm.name: known(fpm.service) for fpm in target.facts.fpms}
    for step in steps:
        master = masters.get(step.subject)
        if step.action in APACHE_ACTIONS and not apache.trusted:
            yield "This Apache is another user's"
        elif step.action is Action.RESTART and unstoppable and not step.commands:
            yield unstoppable
        elif not step.commands or (master and master.parent.pid == 1):
            yield f"This host offers no safe way to {step.title[0].lower()}{step.title[1:]}"


def services_of(target: HostToChange) -> Services:
    if not target.is_here:
        return Services()
    apache = _apache(target)
    return Services(apache, tuple(_fpms(target)), tuple(_stopped_fpms(target.facts, apache)))


def _stopped_fpms(facts: Facts, apache: ApacheService | None) -> Iterator[FpmService]:
    """Without systemd, one that takes over from mod_php starts under Apache's limits."""
    for fpm in (x for x in facts.fpms if x.service is None):
        title = f"php-fpm: master process ({fpm.main_file})"
        listed = (known(x.setting("listen").effective) for x in known(fpm.pools) or ())
        inherited = (apache.cgroups, apache.traits) if apache else ((), None)
        sockets, start = tuple(filter(None, listed)), fpm_start(facts, fpm)
        yield FpmService(fpm.name, title, os.geteuid(), sockets, start, *inherited)


def _apache(target: HostToChange) -> ApacheService | None:
    facts, running = target.facts, target.found.running
    if running is None or facts.apache.service is None or not facts.apache.trusted:
        return None
    host, parent = target.host, running.parent
    unit, limits = apache_unit(facts), known(facts.apache.service.limits)
    return ApacheService(
        pid=parent.pid,
        uid=parent.uid,
        started_at=parent.started_at,
        argv=parent.argv,
        pid_file=facts.apache.pid_file,
        start=("systemctl", "restart", unit) if unit else facts.apache.layout.start_command,
        env=dict(target.found.invocation.env),
        open_files=limits.open_files if limits else None,
        cgroups=tuple(_other_cgroups(host, parent.pid)),
        traits=traits_of(parent.pid),
    )


def _fpms(target: HostToChange) -> Iterator[FpmService]:
    processes = {process.pid: process for process in known(target.host.processes()) or ()}
    proxy = bool(_reuse(target.facts)), shortest_timeout_s(target.facts)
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
        keys, pools = ("listen", "pm.status_listen"), known(fpm.pools) or ()
        listed = tuple(filter(None, (known(x.setting(y).effective) for y in keys for x in pools)))
        inherited = tuple(_other_cgroups(target.host, master.pid)), traits_of(master.pid)
        yield FpmService(fpm.name, master.title, master.uid, listed, start, *inherited, *proxy)


def _other_cgroups(host: Host, pid: int) -> Iterator[str]:
    own = text_of(host, "/proc/self/cgroup").splitlines()
    for line in text_of(host, f"/proc/{pid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        places = [controllers.removeprefix("name=")] if controllers else ["", "unified"]
        files = (f"/sys/fs/cgroup/{place}{path}/cgroup.procs" for place in places)
        yield from filter(host.is_file, files) if line not in own else ()


def refuse_what_a_server_would_die_of(facts: Facts, steps: Sequence[Step]) -> None:
    """No undoing would help: the cause is mostly in files that are not tuner's."""
    for fault in fatal_lines(facts, steps):
        raise ApplyError(
            f"{fault}. The server would stop on reading this. Mend it first, or use --no-activate"
            " to write the files only"
        )


def refuse_a_reload_that_would_cut(services: Services, steps: Sequence[Step]) -> None:
    reloaded = {step.subject for step in steps if step.action is Action.RELOAD_FPM}
    for service in services.fpms:
        if service.name in reloaded:
            refuse_a_blind_reload(service)


def refuse_a_stop_without_a_start(target: HostToChange, steps: Sequence[Step]) -> None:
    """Where a person must type a passphrase, neither the start nor its undoing would work."""
    stops = target.facts.apache.service and any(x.action is Action.RESTART for x in steps)
    if stops and (key := key_with_a_prompt(target.host, target.facts.servers)):
        raise ApplyError(
            f"Apache cannot start without the passphrase of {key}. Use --no-activate, then stop"
            " and start it yourself"
        )
