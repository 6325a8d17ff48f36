"""When the limits last changed: the first start or reload after their files were edited."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Optional

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.tunables import SIZING
from tuner.model.applications import MODULES
from tuner.model.facts import Facts
from tuner.model.setting import Setting
from tuner.model.unknown import known

_BY_THE_UNIT = ("descriptors", "fork", "threads", "oom")
_HOLDING_WORKERS = ("KeepAlive", "KeepAliveTimeout", "EnableSendfile", "ListenBacklog")


@dataclass
class ConfigLoads:
    """When a service read its configuration, as its log shows."""

    times: set[float] = field(default_factory=set)
    logged_from: float = math.inf

    def covers(self, at: float) -> None:
        self.logged_from = min(self.logged_from, at)


@dataclass(frozen=True)
class ChangeTimes:
    """When the limits last changed."""

    mpm_at: Optional[float] = None
    unit_at: Optional[float] = None  # Descriptor, task and memory limits.
    pools_at: dict[str, Optional[float]] = field(default_factory=dict)

    @property
    def latest_at(self) -> float | None:
        return _latest([self.mpm_at, *self.pools_at.values()])

    def affecting(self, kind: str, pool: str | None) -> float | None:
        """A larger pool relieves Apache too, but more Apache workers do not relieve a pool."""
        if pool is not None:
            return self.pools_at.get(pool)
        return _latest([self.latest_at, self.unit_at if kind in _BY_THE_UNIT else None])


def find_changes(host: Host, facts: Facts, loads: Mapping[str | None, ConfigLoads]) -> ChangeTimes:
    apache = facts.apache

    def of_apache(files: Iterable[str]) -> float | None:
        pending = apache.changed_since_start if apache.service else None
        return _loaded_at(host, files, loads.get(None), pending)

    limits = [*(apache.unit.settings.values() if apache.unit else ())]
    limits += [source.setting] if (source := known(apache.open_files)) else []
    pools_at = {
        f"{fpm.name}/{pool.name}": _loaded_at(
            host,
            {pool.origin.file, *_files([pool.setting("pm"), pool.setting("pm.max_children")])},
            loads.get(fpm.name),
            fpm.changed_since_start if known(fpm.service) else None,
        )
        for fpm in facts.fpms
        for pool in known(fpm.pools) or ()
    }
    if apache.config.has_module(*MODULES):
        from tuner.pools.modules import module_pools

        pools_at.update({x.key: of_apache(x.limit_files) for x in module_pools(facts)})
    sizing = map(facts.servers.main.setting, (*SIZING, *_HOLDING_WORKERS))
    return ChangeTimes(of_apache(_files(sizing)), of_apache(_files(limits)), pools_at)


def _files(settings: Iterable[Setting]) -> set[str]:
    return {setting.origin.file for setting in settings if setting.origin}


def _loaded_at(
    host: Host, files: Iterable[str], loads: ConfigLoads | None, pending: tuple[str, ...] | None
) -> float | None:
    """`pending` are the files that the running service has not read; None if it is not running."""
    loads = loads or ConfigLoads()
    times = []
    for path in set(files).difference(pending or ()):
        # Switching the MPM changes only a link.
        stats = (host.stat(path), host.stat(path, follow=False))
        edited_at = max((x.modified_at for x in stats if isinstance(x, Stat)), default=math.inf)
        # Some logs have whole seconds.
        after = [at for at in loads.times if at >= (edited_at if at % 1 else edited_at // 1)]
        if after and loads.logged_from < edited_at:
            times.append(min(after))
        elif after or (pending is not None and edited_at < math.inf):
            # The load that mattered may be older than the log; a later one is only a rotation.
            times.append(min([edited_at, *after]))
    return _latest(times)


def _latest(times: Iterable[float | None]) -> float | None:
    return max(filter(None, times), default=None)
