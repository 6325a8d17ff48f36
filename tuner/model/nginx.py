"""An nginx in front of Apache. It holds numbers and places, and no address or header."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from tuner.model.config import Version
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Fact

HTTP2_DIRECTIVE_SINCE = (1, 25, 1)  # Before it, `http2` is a parameter of `listen`.
UPSTREAM_TIMEOUT_SINCE = (1, 15, 3)  # Before it, an upstream refuses `keepalive_timeout`.
REUSES_BY_DEFAULT_SINCE = (1, 29, 7)


@dataclass(frozen=True)
class Upstream:
    """An `upstream` block with this Apache among its servers."""

    name: str
    origin: Origin
    keepalive: Setting  # Idle connections kept by each worker process; "0" for none.
    keepalive_timeout: Setting
    keepalive_timeout_ms: Fact[int]


@dataclass(frozen=True)
class Route:
    """A `proxy_pass` that leads to this Apache."""

    origin: Origin
    upstream: Optional[str]  # None where it names the address itself.
    # Whether its HTTP version and Connection header let Apache keep the connection. None where
    # that depends on a variable, or on a version of nginx that is not known.
    persistent: Optional[bool]
    # A `proxy_set_header` of the set in effect: a new one in a deeper block would drop that set.
    headers: Optional[Origin] = None


@dataclass(frozen=True)
class Nginx:
    """An nginx that passes requests to this Apache."""

    main_file: str
    worker_processes: Setting  # A number, or "auto".
    worker_connections: Setting
    worker_rlimit_nofile: Setting  # Where no line sets it, `effective` is a running worker's.
    routes: tuple[Route, ...]
    upstreams: tuple[Upstream, ...] = ()
    without_http2: tuple[Origin, ...] = ()  # The TLS `listen` lines of servers that have a route.
    version: Optional[Version] = None
    has_http2_module: Optional[bool] = None  # None if its binary could not be read.

    @property
    def files(self) -> tuple[str, ...]:
        """Those that advice may be about."""
        settings = [self.worker_processes, self.worker_connections, self.worker_rlimit_nofile]
        settings += (x for each in self.upstreams for x in (each.keepalive, each.keepalive_timeout))
        origins = [x.origin for x in settings] + [x.origin for x in self.upstreams]
        origins += (*(x.origin for x in self.routes), *self.without_http2)
        return tuple(dict.fromkeys((self.main_file, *(x.file for x in origins if x))))
