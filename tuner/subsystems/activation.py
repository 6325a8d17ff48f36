"""What to run, in which order, for installed changes to take effect."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.model.apache import State
from tuner.model.applications import FCGID, MODULES, PASSENGER, WSGI
from tuner.model.budget import APACHE
from tuner.model.change import Activation
from tuner.model.control import (
    apache_restart,
    apache_restart_line,
    apache_unit,
    ends_with_apache,
    fpm_has_unit,
    fpm_line,
    fpm_reload,
    fpm_start,
)
from tuner.model.facts import Facts
from tuner.model.move import MOVE_KIND, MPM
from tuner.model.php import Fpm
from tuner.model.plan import Action, Decision, Effect, Step
from tuner.model.unknown import known
from tuner.subsystems.base import Subsystem
from tuner.subsystems.mpm_move import start_step, starts
from tuner.subsystems.registry import by_subsystem, subsystem

RESTART_CONTAINER = Step("Restart the container: a short outage", (), Action.RESTART)
_KINDS_IN_OLD_JOURNALS = {
    Action.SYSCTL: "sysctl",
    Action.REMOUNT: "fstab",
    Action.DAEMON_RELOAD: "systemd",
}
_NO_RELOAD = "Do it at once: a reload, such as logrotate's, ends an Apache whose MPM has changed."
_SLOW_STOP = (
    "This unit closes the ports and then waits for every request in progress, so one slow download"
    " keeps the site down until TimeoutStopSec: 90 s by default. `tuner apply` cuts the wait short."
)

# Apache gives a mod_wsgi daemon 3 s, whatever its own timeouts. All three were seen on real ones.
_RELOADING = {
    WSGI: (
        "mod_wsgi's daemons restart: a request that needs over 3 s more gets a 500, and new"
        " requests wait meanwhile."
    ),
    FCGID: (
        "mod_fcgid ends its processes: a request that needs over 8 s more may get a 500,"
        " sooner if its program ends on SIGTERM. Until then, new requests to every site wait."
    ),
    PASSENGER: (
        "Passenger lets requests finish, and starts each application anew: its next requests wait"
        " for that, and old and new processes take memory side by side."
    ),
}


def activation_steps(decisions: Sequence[Decision], facts: Facts) -> tuple[Step, ...]:
    return steps_for([Effect.of(decision) for decision in decisions], facts)


def steps_for(effects: Sequence[Effect], facts: Facts) -> tuple[Step, ...]:
    """The subsystems' own steps, then each PHP-FPM, then Apache, which sends to them."""
    needed: dict[str, set[Activation]] = defaultdict(set)
    for effect in effects:
        for server, activation in subsystem(effect.kind).reloads(effect, facts).items():
            needed[server].add(activation)
    started = {effect.scope for effect in effects if starts(effect)}
    pools = (
        step
        for fpm in facts.fpms
        for step in (
            _start(fpm, facts) if fpm.name in started else _fpm(needed[fpm.name], fpm, facts)
        )
    )
    apache = _apache(needed[APACHE], facts)
    if any((x.kind, x.name) == (MOVE_KIND, MPM) for x in effects):
        apache = (
            replace(x, caution=f"{_NO_RELOAD} {x.caution}".strip()) if x.outage else x
            for x in apache
        )
    return (*own_steps(effects), *pools, *apache)


def own_steps(effects: Sequence[Effect]) -> Iterator[Step]:
    """Those that are no server's reload or restart."""
    for each, own in by_subsystem([x for x in effects if x.activate is not Activation.NONE]):
        yield from (replace(step, kind=each.kind) for step in each.steps(own))


def owner_of(step: Step) -> Subsystem | None:
    """None for a server's reload or restart, which is its own undoing."""
    kind = step.kind or _KINDS_IN_OLD_JOURNALS.get(step.action)
    return subsystem(kind) if kind else None


def testing_servers(effects: Sequence[Effect], facts: Facts) -> set[str]:
    """Those whose configuration test reads one of these settings."""
    return {name for x in effects for name in subsystem(x.kind).tested_by(x, facts)}


def _start(fpm: Fpm, facts: Facts) -> Iterator[Step]:
    """Also for one that runs by now, since a rollback turns this step into its stop."""
    if facts.apache.state is not State.STOPPED or fpm.service is not None:
        yield start_step(fpm.name, fpm_start(facts, fpm))


def _fpm(needed: set[Activation], fpm: Fpm, facts: Facts) -> Iterator[Step]:
    if fpm.service is None or not needed & {Activation.RELOAD, Activation.RESTART}:
        return
    if Activation.RESTART in needed:
        command: tuple[str, ...] = ("systemctl", "restart", fpm.name)
        command = command if fpm_has_unit(facts, fpm) else ()
        title = f"Stop and start {fpm.name}: a short outage"
        action, caution = Action.RESTART_FPM, ""
    else:
        command = fpm_reload(facts, fpm)
        title, action, caution = f"Reload {fpm.name}", Action.RELOAD_FPM, _cutting(fpm)
    commands = (command,) if command else ()
    yield Step(title, commands, action, fpm.name, caution, fpm_line(fpm, command))


def _cutting(fpm: Fpm) -> str:
    """A master that has read no timeout kills its workers at once."""
    timeout = fpm.settings.get("process_control_timeout")
    unread = timeout and timeout.origin and timeout.origin.file in fpm.changed_since_start
    if timeout and known(timeout.number) and not unread:
        return (
            "This signals the PHP requests in progress, which cuts short a page that waits in"
            " sleep() or on a socket; `tuner apply` lets them finish first."
        )
    return (
        "This kills the PHP requests in progress; `tuner apply` lets them finish first. With"
        f" process_control_timeout = 10s in {fpm.main_file}, later reloads spare most of them."
    )


def _reload_cost(facts: Facts) -> str:
    """What a graceful reload does to the applications that Apache's modules run."""
    if not facts.apache.config.has_module(*MODULES):
        return ""
    from tuner.pools.modules import module_pools

    used = {pool.kind for pool in module_pools(facts)}
    return " ".join(text for module, text in _RELOADING.items() if module in used)


def _apache(needed: set[Activation], facts: Facts) -> Iterator[Step]:
    apache, layout = facts.apache, facts.apache.layout
    if apache.state in (State.STOPPED, State.ABSENT):
        return
    if not needed & {Activation.RELOAD, Activation.RESTART}:
        return
    unit = apache_unit(facts)
    # A reload kills a server whose files have come to name another MPM.
    mpms = {apache.running.get("MPM"), known(apache.config.mpm)} - {None}
    if Activation.RESTART not in needed and len(mpms) < 2:
        command = ("systemctl", "reload", unit) if unit else layout.reload_command
        title, commands = "Reload Apache gracefully", (command,) if command else ()
        if apache.entered_through:  # Typed here, the command would reach another Apache.
            title, commands = f"{title}, inside its container", ()
        yield Step(title, commands, Action.RELOAD, caution=_reload_cost(facts))
    elif ends_with_apache(facts):
        yield RESTART_CONTAINER
    else:
        yield Step(
            "Stop and start Apache: a short outage",
            apache_restart(facts),
            Action.RESTART,
            caution=_SLOW_STOP if unit and apache.unit and apache.unit.stops_gracefully else "",
            line=apache_restart_line(facts),
        )
