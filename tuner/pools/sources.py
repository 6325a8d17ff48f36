"""Every runtime. Each is a module with `pool_groups(facts, profile)`."""

from __future__ import annotations

from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup
from tuner.model.profile import Profile
from tuner.pools import apache, php_fpm

RUNTIMES = (apache, php_fpm)  # Apache's own workers come first: every request passes them.


def pool_groups(facts: Facts, profile: Profile) -> tuple[PoolGroup, ...]:
    return tuple(group for runtime in RUNTIMES for group in runtime.pool_groups(facts, profile))
