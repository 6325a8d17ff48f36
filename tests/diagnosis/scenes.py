"""Evidence made up for the `server` fixture, for what a short load cannot show."""

from dataclasses import replace

from tests.support.advice import running, service, worker
from tuner.diagnosis.recorder import limits_of, record
from tuner.model.evidence import Counters, Evidence, Recording, Sample, Workers
from tuner.model.traffic import LimitHit, Logs, Percentiles, Traffic, TrafficPoint
from tuner.model.units import GIB

POOL_KEY = "php8.2-fpm/www"
NOW = 1_000_000.0


def sample(apache=None, pool=None, **figures):
    """`apache` and `pool` are `(limit, busy, queued)`."""

    def workers(limit, busy, queued, **more):
        return Workers(limit, limit, busy, queued, **more)

    figures = {
        "cpus": 2,
        "backlog": 511,
        "memory_bytes": GIB,
        "memory_limit_bytes": 4 * GIB,
    } | figures
    idle = {name: figures.pop(name) for name in ("keep_alive", "briefly_idle") if name in figures}
    front = workers(*(apache or (400, 0, 0)), **idle)
    pools = {POOL_KEY: workers(*pool, runnable=figures.pop("runnable", 0))} if pool else {}
    return Sample(NOW, 1.0, front, pools, connections=front.busy, **figures)


def recorded(*samples, sizes=None):
    """For `Server(alter=...)`: these samples, recorded under the limits of the first reading."""
    made = []

    def alter(facts):
        if not made:
            recording = Recording("host", limits_of(facts))
            for second, each in enumerate(samples):
                recording = record(recording, replace(each, at=NOW + second), sizes or {})
            made.append(recording)
        return replace(facts, evidence=replace(facts.evidence, recording=made[0]))

    return alter


def hit(kind, code="AH00000", since_change=3, **more):
    return LimitHit(kind, code, 3, "error.log", NOW, count_since_change=since_change, **more)


def traffic(rate, seconds=60, *, dynamic=True, concurrency=None, **more):
    points = tuple(
        TrafficPoint(NOW - seconds + x, 1, rate, 0, rate, concurrency, concurrency)
        for x in range(seconds)
    )
    return Traffic(
        ("access.log",),
        rate * seconds,
        0,
        NOW - seconds,
        NOW - 1,
        peak_requests_per_second=rate,
        peak_concurrency=concurrency,
        peak_dynamic_concurrency=concurrency,
        dynamic_requests=rate * seconds * dynamic,
        size_bytes=Percentiles(2048, 2048, 2048, 2048),
        timeline=points,
        **more,
    )


def logged(*hits, requests=None, changed_at=None, **counters):
    """For `Server(alter=...)`: a running Apache with these logs and counters."""

    def alter(facts):
        facts = running([worker(0.2)] * 3)(facts)
        logs = Logs(requests, hits, changed_at)
        return replace(facts, evidence=Evidence(NOW, logs, Counters(**counters)))

    return alter


def with_php(alter, children, only=None):
    """`alter`, on a host whose PHP-FPM runs these children in each pool, or in those of `only`.

    The other pools then have two children that have run no page.
    """

    def running_php(facts):
        (fpm,) = facts.fpms
        pools = tuple(
            replace(x, workers=children if only is None or x.name in only else (worker(0.5),) * 2)
            for x in fpm.pools
        )
        master = service([child for each in pools for child in each.workers])
        return alter(replace(facts, fpms=(replace(fpm, pools=pools, service=master),)))

    return running_php
