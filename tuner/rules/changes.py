"""Builds the changes that rules ask for, so that two rules name one setting the same way."""

from __future__ import annotations

from dataclasses import replace
from typing import Optional

from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost
from tuner.model.change import Activation, AtLeast, Change, Constraint, Exactly, Target
from tuner.model.config import Directive
from tuner.model.facts import Facts
from tuner.model.process import Unit
from tuner.model.secrecy import section_arguments
from tuner.model.setting import Setting
from tuner.model.sysctl import is_freebsd_key, is_per_container
from tuner.model.unknown import Fact, Unknown, known
from tuner.pools.fpm_routes import PoolUse

# httpd ignores a change to these on a reload.
NEED_A_RESTART = ("ServerLimit", "ThreadLimit", "ListenBacklog")

_SECTION_NAMES = {
    name.lower(): name
    for base in ("Directory", "Files", "Location", "Proxy")
    for name in (base, f"{base}Match")
}


def apache_change(
    server: VirtualHost,
    current: Setting,
    constraint: Constraint,
    reason: str,
    section: Directive | None = None,
) -> Change:
    """A directive of this server, or of a section inside it."""
    scope = f"<VirtualHost {server.name}>" if server.section else ""
    if section is not None:
        name = _SECTION_NAMES.get(section.name, section.name.title())
        tag = f"{name} {section_arguments(section)}".rstrip()
        scope = f"{scope} <{tag}>".lstrip()
    section = section or server.section
    target = Target("apache", current.name, scope, section.order if section else -1)
    activate = Activation.RESTART if current.name in NEED_A_RESTART else Activation.RELOAD
    return Change(target, constraint, current, reason, activate, section)


def line_change(
    found: FoundDirective, current: Setting, constraint: Constraint, reason: str
) -> Change:
    """The directive that `VirtualHosts.find` found, in whichever section holds it."""
    section = found.sections[-1] if found.sections else None
    return apache_change(found.server, current, constraint, reason, section)


def is_last_in_its_section(found: FoundDirective) -> bool:
    """Whether no later line of the same name shadows it."""
    line = found.directive
    if found.sections:
        rivals = [x for x in found.sections[-1].children or () if x.name == line.name]
        return rivals[-1].order == line.order
    return found.server.own(line.name)[-1].order == line.order


def pool_change(use: PoolUse, key: str, constraint: Constraint, reason: str) -> Change:
    target = Target("php-fpm", key, use.key)
    return Change(target, constraint, use.pool.setting(key), reason, Activation.RELOAD)


def unit_change(unit: Unit, name: str, constraint: Constraint, reason: str) -> Change:
    current = unit.settings.get(name) or Setting(name)
    return Change(
        Target("systemd", name, unit.name), constraint, current, reason, Activation.RESTART
    )


def is_native(facts: Facts, key: str) -> bool:
    """Whether the key is one of this operating system's."""
    return facts.system.os == ("freebsd" if is_freebsd_key(key) else "linux")


def sysctl(facts: Facts, key: str) -> Fact[Optional[Setting]]:
    """A key as the next boot leaves it: persisted, else live. None if this kernel lacks it."""
    if not is_native(facts, key):
        return None
    live, persisted = facts.sysctls.running(key), facts.sysctls.persisted.get(key)
    if live is None:
        return None
    # A container's sysctl.d is not applied: its values come from the runtime or the host.
    if persisted and not (facts.system.container and isinstance(live, str)):
        return persisted
    return live if isinstance(live, Unknown) else Setting(key, effective=live)


def sysctl_change(
    facts: Facts,
    current: Setting,
    constraint: Constraint,
    reason: str,
    activate: Activation = Activation.SYSCTL,
) -> Change:
    key = current.name
    live = known(facts.sysctls.running(key)) or ""
    change = Change(Target("sysctl", key), constraint, current, reason, activate)
    # Persisting a floor must not lower a higher value that somebody set by hand.
    too_low = isinstance(constraint, AtLeast) and (known(current.number) or 0) < constraint.value
    if too_low and isinstance(constraint, AtLeast) and live.isdigit():
        change = replace(change, constraint=AtLeast(max(constraint.value, int(live))))
    return replace(change, by_hand=set_elsewhere(facts, key))


def set_elsewhere(facts: Facts, key: str) -> str:
    """Where a container's key is set. Nothing outside a container."""
    if not facts.system.container:
        return ""
    if is_per_container(key) and known(facts.system.systemd):  # Such as LXC.
        return "set it in the container's /etc/sysctl.d; without its own network, on its host"
    if is_per_container(key):
        return "set it through the container's runtime, as with --sysctl"
    return "this key belongs to the container's host: set it there"


def change_by_hand(
    kind: str, current: Setting, value: object, where: str, scope: str = ""
) -> Change:
    """A change to a program that tuner does not test and reload. `where` says how to make it."""
    target = Target(kind, current.name, scope)
    return Change(target, Exactly(str(value)), current, "", Activation.NONE, by_hand=where)
