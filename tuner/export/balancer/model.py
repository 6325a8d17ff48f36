"""A front end for several equal backends."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class BalancedSite:
    """What the user says about it."""

    server_name: str
    backends: tuple[str, ...]  # host:port
    port: int
    health_path: str
    certificate: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class Balancer:
    """The values that follow from one backend's plan."""

    site: BalancedSite
    backend_mpm: str
    backend_workers: int
    backend_keep_alive_s: float  # 0 where the backend closes every connection.
    timeout_s: int
    reuse_s: int  # How long an idle connection to a backend is kept; 0 for no reuse.
    processes: int
    threads: int
    pool: int  # The most connections from one process to one backend.
    idle_connections: int  # Kept by one nginx worker, to all backends together.

    @property
    def workers(self) -> int:
        return self.processes * self.threads

    @property
    def server_limit(self) -> int:
        """With room for the old children during a reload."""
        return self.processes * 2

    @property
    def most_spare_threads(self) -> int:
        return self.workers + self.threads * 2

    @property
    def nginx_connections(self) -> int:
        """A proxied request takes two, and as many clients again may be idle."""
        return max(1024, self.workers * 4)
