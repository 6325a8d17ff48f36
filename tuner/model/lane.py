"""How a slow lane is named, so that every stage knows one when it sees it.

PHP's handler has `SWITCH` after its socket and after its host. Apache sets the variable to `SUFFIX`
for a request that belongs in the lane. Without it, the handler reads as it did before.
"""

from __future__ import annotations

from dataclasses import dataclass

SLOW_LANE = "slow-lane"  # The rule's ID.
SUFFIX = "-slow-lane"  # Of the lane's pool, its socket and its proxy worker.
VARIABLE = "tuner_slow_lane"
SWITCH = f"%{{ENV:{VARIABLE}}}"
KIND = "php-fpm-lane"  # Its pool's subsystem.
REFUSED = "lane-refused"  # As `LimitHit.kind`.


def source_of(pool: str) -> str | None:
    """The name or key of the pool whose lane this is."""
    return pool.removesuffix(SUFFIX) if pool.endswith(SUFFIX) else None


def both_lanes(handler: str) -> tuple[str, ...]:
    """What a handler can come to: first for a visitor, then in the lane if it has one."""
    return tuple(dict.fromkeys(handler.replace(SWITCH, value) for value in ("", SUFFIX)))


def is_own_setting(key: str) -> bool:
    """Whether a lane has its own value for this setting of PHP-FPM. It copies all others."""
    return key.startswith(("pm.", "ping.")) or key in ("pm", "listen", "process.priority")


@dataclass(frozen=True)
class RequestKind:
    """Pages alike: a GET by the names in its query, any other request by its path."""

    is_get: bool  # Or HEAD.
    path: str  # Empty for a GET with a query.
    parameters: tuple[str, ...]
    share: float  # Of all pages.
    visitors_share: float  # Of those that have a Referer, which most bots do not send.


@dataclass(frozen=True)
class OrdinaryPages:
    """A sample of the pages that were asked for while the server coped."""

    peak_per_s: float
    kinds: tuple[RequestKind, ...]  # The commonest first.
    # For comparison, the pages without a Referer in the minute after a pool was last full.
    when_full: tuple[RequestKind, ...] = ()
