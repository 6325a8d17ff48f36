"""Every tunable that a line of a file can set, under the name that a change gives it."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.model.change import Target
from tuner.model.facts import Facts
from tuner.model.setting import Setting
from tuner.model.unknown import known


def named_settings(facts: Facts) -> dict[Target, Setting]:
    """Of Apache's main server, php.ini, PHP-FPM's pools, the kernel at boot, and the units."""
    return {
        Target(kind, name, scope): setting
        for kind, scope, settings in _groups(facts)
        for name, setting in settings.items()
    }


def setting_label(name: str, scope: str) -> str:
    return f"{name} in {scope}" if scope else name


def _groups(facts: Facts) -> Iterator[tuple[str, str, dict[str, Setting]]]:
    yield "apache", "", facts.servers.tunables()
    yield "php-ini", "mod_php", facts.apache.php_ini
    for fpm in facts.fpms:
        yield "php-ini", fpm.name, fpm.ini
        for pool in known(fpm.pools) or ():
            yield "php-fpm", f"{fpm.name}/{pool.name}", pool.settings
    yield "sysctl", "", facts.sysctls.persisted
    for unit in filter(None, (facts.apache.unit, *(fpm.unit for fpm in facts.fpms))):
        yield "systemd", unit.name, unit.settings


def same_value(one: str, other: str | None) -> bool:
    return other is not None and one.lower().split() == other.lower().split()
