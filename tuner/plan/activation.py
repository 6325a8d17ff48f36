"""What to run, in which order, for installed changes to take effect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.apache import State
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.plan import Action, Decision, Effect, Step
from tuner.model.unknown import known

RESTART_CONTAINER = Step("Restart the container: a short outage", (), Action.RESTART)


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


def apache_unit(facts: Facts) -> str | None:
    """The unit through which Apache is controlled, where systemd may be running."""
    unit = facts.apache.unit
    return unit.name if unit and known(facts.system.systemd) is not False else None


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
    service = known(fpm.service)
    by_systemd = not service or (fpm.unit and known(facts.system.systemd))
    if Activation.RESTART in needed:
        commands = (("systemctl", "restart", fpm.name),) if by_systemd else ()
        title = f"Stop and start {fpm.name}: a short outage"
        yield Step(title, commands, Action.RESTART_FPM, fpm.name)
        return
    command = ("systemctl", "reload", fpm.name)
    if service and not by_systemd:
        command = ("kill", "-USR2", str(service.parent.pid))
    yield Step(f"Reload {fpm.name}", (command,), Action.RELOAD_FPM, fpm.name, _cutting(fpm))


def _cutting(fpm: Fpm) -> str:
    """A master that has read no timeout kills its workers at once."""
    timeout = fpm.settings.get("process_control_timeout")
    if timeout and known(timeout.number):
        return ""
    return (
        "This kills the PHP requests in progress; `tuner apply` lets them finish first. With"
        f" process_control_timeout = 10s in {fpm.main_file}, later reloads wait for them too."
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
        yield Step("Reload Apache gracefully", (command,) if command else (), Action.RELOAD)
    elif apache.service and (apache.entered_through or apache.service.parent.pid == 1):
        yield RESTART_CONTAINER
    else:
        by_script = tuple(filter(None, (layout.stop_command, layout.start_command)))
        commands = (("systemctl", "restart", unit),) if unit else by_script
        yield Step("Stop and start Apache: a short outage", commands, Action.RESTART)
