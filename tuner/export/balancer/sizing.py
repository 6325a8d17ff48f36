"""Sizes a front end so that it agrees with the backends' plan."""

from __future__ import annotations

import math

from tuner.export.balancer.model import BalancedSite, Balancer
from tuner.model.advice import Advice
from tuner.model.change import Target
from tuner.model.unknown import need
from tuner.pools.mpm_settings import LARGE_THREADS_PER_CHILD

TIMEOUT_MARGIN_S = 5  # So that the backend's own error page arrives before the front gives up.
REUSE_MARGIN_S = 1  # So that the front never sends on a connection that the backend is closing.
MOST_IDLE_PER_BACKEND = 32


def size_balancer(site: BalancedSite, advice: Advice) -> Balancer:
    planned = {decision.target: decision.value for decision in advice.plan.decisions}

    def value(name: str) -> str:
        setting = advice.facts.servers.main.setting(name)
        return planned.get(Target("apache", name)) or need(setting.effective) or "0"

    mpm = need(advice.facts.apache.config.mpm)
    workers = int(value("ThreadsPerChild" if mpm == "winnt" else "MaxRequestWorkers"))
    keep_alive_s = float(value("KeepAliveTimeout")) if value("KeepAlive") == "On" else 0
    count, threads = len(site.backends), LARGE_THREADS_PER_CHILD
    processes = math.ceil(workers * count / threads)
    return Balancer(
        site=site,
        backend_mpm=mpm,
        backend_workers=workers,
        backend_keep_alive_s=keep_alive_s,
        timeout_s=int(value("Timeout")) + TIMEOUT_MARGIN_S,
        # On the other MPMs an idle connection holds a worker.
        reuse_s=max(0, int(keep_alive_s) - REUSE_MARGIN_S) if mpm == "event" else 0,
        processes=processes,
        threads=threads,
        pool=max(1, workers // processes),
        idle_connections=count * max(1, min(workers // 4, MOST_IDLE_PER_BACKEND)),
    )
