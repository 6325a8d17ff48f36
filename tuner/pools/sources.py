"""Every runtime. Each is a module with `pool_groups(facts, profile)`."""

from __future__ import annotations

from importlib import import_module

from tuner.model.applications import MODULES
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup
from tuner.model.profile import Profile

# Apache's own workers come first: every request passes them.
RUNTIMES = (
    "apache",
    "php_fpm",
    "backends",
)


def pool_groups(facts: Facts, profile: Profile) -> tuple[PoolGroup, ...]:
    names = (*RUNTIMES, *filter(facts.apache.config.has_module, MODULES))
    runtimes = (import_module(f"tuner.pools.{name}") for name in names)
    return tuple(group for runtime in runtimes for group in runtime.pool_groups(facts, profile))
