"""What to run, in which order, for installed changes to take effect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.apache import State
from tuner.model.change import Activation
from tuner.model.control import (
    apache_restart,
    apache_restart_line,
    apache_unit,
    ends_with_apache,
    fpm_has_unit,
    fpm_line,
    fpm_reload,
)
from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.plan import Action, Decision, Effect, Step
from tuner.model.unknown import known

RESTART_CONTAINER = Step("Restart the container: a short outage", (), Action.RESTART)
_SLOW_STOP = (
    "This unit closes the ports and then waits for every request in progress, so one slow download"
    " keeps the site down until TimeoutStopSec: 90 s by default. `tuner apply` cuts the wait short."
)


def activation_steps(decisions: Sequence[Decision], facts: Facts) -> tuple[Step, ...]:
    return steps_for([Effect.of(decision) for decision in decisions], facts)


def steps_for(effects: Sequence[Effect], facts: Facts) -> tuple[Step, ...]:
    """The kernel first, because a listener takes its queue length when it opens."""
    steps = [*kernel_steps(effects)]
    for fpm in facts.fpms:
        steps += _fpm({x.activate for x in effects if _is_for(fpm, x)}, fpm, facts)
    own = {x.activate for x in effects if not any(_is_for(fpm, x) for fpm in facts.fpms)}
    # PrivateTmp, which the packaged units set, gives Apache a copy of each mount with the options
    # that it had at the start. A remount does not reach that copy.
    if Activation.REMOUNT in own and apache_unit(facts):
        own.add(Activation.RESTART)
    return (*steps, *_apache(own, facts))


def _is_for(fpm: Fpm, effect: Effect) -> bool:
    return effect.scope.partition("/")[0].removesuffix(".service") == fpm.name


def kernel_steps(effects: Sequence[Effect]) -> Iterator[Step]:
    effects = [x for x in effects if x.activate is not Activation.NONE]
    settings = [x for x in effects if x.kind == "sysctl" and x.value is not None]
    if settings:
        commands = tuple(("sysctl", "-w", f"{x.name}={x.value}") for x in settings)
        yield Step("Set the kernel's values", commands, Action.SYSCTL)
    for target in dict.fromkeys(x.scope for x in effects if x.kind == "fstab"):
        command = ("mount", "-o", "remount", target)
        yield Step(f"Remount {target}", (command,), Action.REMOUNT, target)
    if any(x.kind == "systemd" for x in effects):
        reread = ("systemctl", "daemon-reload")
        yield Step("Have systemd read the new limits", (reread,), Action.DAEMON_RELOAD)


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
        if apache.entered_through:  # Typed here, the command would reach another Apache.
            yield Step("Reload Apache gracefully, inside its container", (), Action.RELOAD)
        else:
            yield Step("Reload Apache gracefully", (command,) if command else (), Action.RELOAD)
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
