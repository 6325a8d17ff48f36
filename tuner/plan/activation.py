"""What to run, in which order, for installed changes to take effect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.apache import State
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.plan import Decision, Step
from tuner.model.unknown import known


def activation_steps(decisions: Sequence[Decision], facts: Facts) -> tuple[Step, ...]:
    """The kernel first, because a listener takes its queue length when it opens."""
    return (*_kernel(decisions), *_fpm(decisions, facts), *_apache(decisions, facts))


def _of_kind(decisions: Sequence[Decision], *kinds: str) -> list[Decision]:
    return [each for each in decisions if each.target.kind in kinds]


def _kernel(decisions: Sequence[Decision]) -> Iterator[Step]:
    settings = [x for x in _of_kind(decisions, "sysctl") if x.value is not None]
    if settings:
        commands = tuple(("sysctl", "-w", f"{x.target.name}={x.value}") for x in settings)
        yield Step("Set the kernel's values", commands)
    for each in _of_kind(decisions, "fstab"):
        yield Step(f"Remount {each.target.scope}", (("mount", "-o", "remount", each.target.scope),))
    if _of_kind(decisions, "systemd"):
        yield Step("Have systemd read the new limits", (("systemctl", "daemon-reload"),))


def _fpm(decisions: Sequence[Decision], facts: Facts) -> Iterator[Step]:
    masters = {each.target.scope.partition("/")[0] for each in _of_kind(decisions, "php-fpm")}
    for fpm in facts.fpms:
        if fpm.name not in masters or fpm.service is None:
            continue
        service = known(fpm.service)
        command: tuple[str, ...] = ("systemctl", "reload", fpm.name)
        if service and not (fpm.unit and known(facts.system.systemd)):
            command = ("kill", "-USR2", str(service.parent.pid))
        yield Step(f"Reload {fpm.name}", (command,))


def _apache(decisions: Sequence[Decision], facts: Facts) -> Iterator[Step]:
    apache, layout = facts.apache, facts.apache.layout
    needed = {x.change.activate for x in decisions if x.target.kind != "php-fpm"}
    if apache.state in (State.STOPPED, State.ABSENT):
        return
    unit = apache.unit.name if apache.unit and known(facts.system.systemd) is not False else None
    if Activation.RESTART in needed:
        by_script = tuple(filter(None, (layout.stop_command, layout.start_command)))
        commands = (("systemctl", "restart", unit),) if unit else by_script
        yield Step("Stop and start Apache: a short outage", commands, outage=True)
    elif Activation.RELOAD in needed:
        command = ("systemctl", "reload", unit) if unit else layout.reload_command
        yield Step("Reload Apache gracefully", (command,) if command else ())
