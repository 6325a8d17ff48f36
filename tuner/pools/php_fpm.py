"""Each PHP-FPM pool as a pool of workers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.evidence import Counters
from tuner.model.facts import Facts
from tuner.model.lane import source_of
from tuner.model.php import Fpm
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.process import Cgroup
from tuner.model.profile import Profile
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown, known
from tuner.pools.fpm_routes import PoolUse, pool_uses
from tuner.pools.fpm_settings import CHILDREN, LOW

PLACEHOLDER_CHILDREN = 5  # Of PHP's own www.conf.
PACKAGED_CHILDREN = (PLACEHOLDER_CHILDREN, 50)  # RHEL's is 50.


def pool_groups(facts: Facts, profile: Profile) -> Iterator[PoolGroup]:
    pools = defaultdict(list)
    for use in pool_uses(facts):
        pools[use.fpm.name].append(_pool(use, facts, profile))
    # The kernel's totals have all masters' CPU time as one sum, which the oldest stands for.
    starts = {x.name: service.started_at for x in facts.fpms if (service := known(x.service))}
    oldest = min(starts, key=starts.__getitem__, default=None)
    for fpm in facts.fpms:
        yield PoolGroup(
            fpm.name,
            fpm.pools if isinstance(fpm.pools, Unknown) else tuple(pools[fpm.name]),
            fpm.service,
            fpm_cgroup(facts, fpm),
            fpm.unit,
            (facts.evidence.counters or Counters()).php if fpm.name == oldest else None,
            has_opcache=True,
        )


def fpm_cgroup(facts: Facts, fpm: Fpm) -> Cgroup | None:
    """Without systemd to give it a cgroup of its own, a stopped master starts beside Apache."""
    if service := known(fpm.service):
        return known(service.cgroup)
    if known(facts.system.systemd):
        return None
    apache = facts.apache
    return known(apache.service.cgroup if apache.service else apache.starting_cgroup)


def memory_limit_bytes(settings: Mapping[str, Setting]) -> int | None:
    size = known(settings["memory_limit"].number) if "memory_limit" in settings else None
    return size if size and size > 0 else None


def _has_nginx(facts: Facts) -> bool:
    return any(each.kind == "nginx" for each in known(facts.neighbours) or ())


def _pool(use: PoolUse, facts: Facts, profile: Profile) -> WorkerPool:
    pool, service, cap = use.pool, known(use.fpm.service), use.fpm.process_max
    mode, limit = known(pool.setting("pm").effective), pool.setting(CHILDREN).number
    if isinstance(limit, Unknown):
        limit = Unknown(f"pool {pool.name}: {limit.reason}", limit.remedy)
    spare = (known(pool.setting(LOW).number) or 0) if mode == "dynamic" else 0
    pins, source = profile.pin.php_fpm.get(pool.name), source_of(use.key)
    return WorkerPool(
        use.key,
        "php-fpm",
        f"pool {pool.name}" if len(facts.fpms) == 1 else use.key,
        limit,
        runtime="PHP-FPM",
        noun="children",
        language="PHP",
        caller=APACHE if use.referenced else None,
        # That is unlikely where the master is stopped, or where mod_php runs Apache's pages and
        # no nginx has any of its own.
        may_be_used=use.fpm.service is not None
        and (not facts.apache.config.has_mod_php or _has_nginx(facts)),
        processes=pool.workers,
        parent=service.parent if service else None,
        memory_limit_bytes=memory_limit_bytes(pool.settings),
        resting=(known(limit) or 0) if mode == "static" else spare,
        can_rest_empty=mode in ("static", "dynamic"),
        is_meant_to_fill=source is not None,
        runs_pages_of=source,
        pinned=int((pins or {}).get(CHILDREN, 0)) or (known(limit) if source else None),
        is_pinned_at_all=pins is not None,
        is_packaged=limit in PACKAGED_CHILDREN,
        is_placeholder=limit == PLACEHOLDER_CHILDREN,
        bounds=(Figure(cap, Basis.CONFIGURED, f"process.max {cap}"),) if cap else (),
        full_kinds=() if mode == "static" else ("fpm-children",),  # A static pool logs nothing.
        log_names=(pool.name, use.key),
        spare=spare,
    )
