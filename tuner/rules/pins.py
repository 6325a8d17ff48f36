"""The operator's own values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.model.change import PINNED, Change, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.lane import source_of
from tuner.model.units import format_size
from tuner.model.unknown import Fact, Unknown, known
from tuner.pools.fpm_routes import pool_uses
from tuner.rules.apache.workers.mpm import pinned_mpm_changes
from tuner.rules.base import Context, Results, rule
from tuner.rules.changes import apache_change, pool_change, sysctl, sysctl_change
from tuner.rules.runtimes.fpm.size import pinned_pool_changes

_REASON = "Pinned by the profile."


@rule(
    "pinned",
    Severity.INFO,
    risk="A pinned value is set as given, even above what memory holds.",
    activation="That of the pinned setting.",
    sources=("Your profile",),
)
def pinned(ctx: Context) -> Results:
    """Set the values that the profile pins.

    A pin overrides every rule, and the report says which finding gave way. The values that depend
    on a pinned one follow it. tuner warns when a pinned worker limit is above the memory ceiling.
    """
    for changes in _pinned_changes(ctx):
        if isinstance(changes, Unknown):
            yield changes
        elif changes:
            why = f"The {ctx.profile.name} profile fixes these values, and they differ here."
            yield Finding("Pinned values are not set", why, changes)
    budget = known(ctx.budget)
    for each in budget.allocations if budget else ():
        is_lane = source_of(each.consumer.key)  # The other pools make room for it.
        is_pinned = each.consumer.pinned and not each.consumer.is_stand_in
        if is_pinned and each.workers > each.ceiling and not is_lane:
            size = each.consumer.worker_bytes
            yield Finding(
                f"The pinned limit of {each.consumer.label} is above the memory ceiling",
                f"It is pinned at {each.workers}, and memory holds {each.ceiling} workers at"
                f" {format_size(size.value)} each ({size.basis.value}).",
                steps=(f"Pin at most {each.ceiling} in the profile, or add memory.",),
                severity=Severity.WARNING,
            )


def _pinned_changes(ctx: Context) -> Iterator[Fact[tuple[Change, ...]]]:
    pins, main = ctx.profile.pin, ctx.servers.main
    sizing = {name for names in MPM_DIRECTIVES.values() for name in names}
    if sizing & set(pins.apache):
        yield pinned_mpm_changes(ctx)
    single = [
        apache_change(main, main.setting(name), Exactly(value), _REASON)
        for name, value in pins.apache.items()
        if name not in sizing and name in ctx.servers.tunables()
    ]
    uses = pool_uses(ctx.facts)
    for name in sorted(set(pins.php_fpm) - {use.pool.name for use in uses}):
        yield Unknown(f"the profile pins pool {name}, which this host does not have")
    for use in uses:
        values = pins.php_fpm.get(use.pool.name, {})
        if set(values) - {"pm.max_requests"}:
            yield pinned_pool_changes(ctx, use)
        if "pm.max_requests" in values:
            wanted = Exactly(values["pm.max_requests"])
            single.append(pool_change(use, "pm.max_requests", wanted, _REASON))
    for key, value in pins.sysctl.items():
        current = sysctl(ctx.facts, key)
        if current is None:
            yield Unknown(f"the profile pins {key}, which this kernel does not have")
        elif isinstance(current, Unknown):
            yield current
        else:
            single.append(sysctl_change(ctx.facts, current, Exactly(value), _REASON))
    for change in single:
        yield (replace(change, priority=PINNED),)
