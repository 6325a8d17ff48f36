"""Which PHP-FPM pools serve this Apache."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tuner.model.facts import Facts
from tuner.model.lane import both_lanes
from tuner.model.php import Fpm, Pool
from tuner.model.unknown import known

_HANDLERS = (
    *("SetHandler", "AddHandler", "RewriteRule"),
    *("ProxyPass", "ProxyPassMatch", "Proxy", "BalancerMember"),
)
_SOCKET = re.compile(r"unix:([^|]+)\|fcgi:", re.I)
_LOCAL_PORT = re.compile(r"fcgi://(?:localhost|127\.[\d.]+|\[::1\]):(\d+)", re.I)
_DEBIAN_ALTERNATIVE = "php-fpm.sock"  # A link to the socket of the newest PHP version.


class PoolUse(NamedTuple):
    """A pool of PHP-FPM, and whether Apache refers to it."""

    fpm: Fpm
    pool: Pool
    referenced: bool  # Apache's configuration sends requests to it.

    @property
    def key(self) -> str:
        return pool_key(self.fpm, self.pool)


def pool_key(fpm: Fpm, pool: Pool) -> str:
    return f"{fpm.name}/{pool.name}"


def pool_uses(facts: Facts) -> tuple[PoolUse, ...]:
    return facts.derived(_pool_uses)


def _pool_uses(facts: Facts) -> tuple[PoolUse, ...]:
    addresses = set(_fastcgi_addresses(facts))
    return tuple(
        PoolUse(fpm, pool, _is_referenced(pool, addresses))
        for fpm in facts.fpms
        for pool in known(fpm.pools) or ()
    )


def uses_fastcgi(facts: Facts) -> bool:
    return any("fcgi:" in text.lower() for text in _handler_texts(facts))


def _handler_texts(facts: Facts) -> set[str]:
    texts = {found.directive.text for found in facts.servers.find(*_HANDLERS)}
    return {each for text in texts for each in both_lanes(text)}


def _fastcgi_addresses(facts: Facts) -> Iterator[str]:
    for text in _handler_texts(facts):
        if socket := _SOCKET.search(text):
            yield socket_name(socket[1])
        elif port := _LOCAL_PORT.search(text):
            yield port[1]


@lru_cache(maxsize=4096)  # Thousands of virtual hosts may name one socket.
def socket_name(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/")).removeprefix("/var")  # /var/run is /run.


def _is_referenced(pool: Pool, addresses: set[str]) -> bool:
    listen = known(pool.setting("listen").effective) or ""
    if "/" not in listen:
        return listen.rpartition(":")[2] in addresses
    name = socket_name(listen)
    alternative = posixpath.join(posixpath.dirname(name), _DEBIAN_ALTERNATIVE)
    return name in addresses or (pool.name == "www" and alternative in addresses)
