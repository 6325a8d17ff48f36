"""What idle keep-alive connections cost a front pool whose workers wait for them."""

from __future__ import annotations

from tuner.diagnosis.traffic import recent_traffic
from tuner.model.budget import IdleClients
from tuner.sizing.consumers import NEED_TOLERANCE
from tuner.sizing.demand import Demand
from tuner.sizing.need import with_headroom

ROUND_TRIP_S = 0.1  # Of a distant or mobile client.
NOTABLE_SHARE = 0.25  # Of the workers. With fewer idle, closing connections frees too little.


def idle_workers(demand: Demand) -> int:
    """Those that idle clients will hold, once the timeout is as short as it may be."""
    keep_alive, seen = demand.front.keep_alive, demand.seen(demand.front)
    if keep_alive is None:
        return 0
    return seen.briefly_idle if _may_change(demand) else seen.idle


def closing_workers(demand: Demand) -> int:
    """With KeepAlive Off, those that wait for a client to close its end."""
    traffic, peak = recent_traffic(demand.facts), demand.observed.lead
    if not (traffic and peak):
        return 0
    return with_headroom(traffic.rate_per_s * peak.growth.likely * ROUND_TRIP_S)


def idle_clients(demand: Demand, workers: int, passing: int) -> IdleClients | None:
    """`workers` is the limit that memory allows; `passing` of them wait for pools behind."""
    front = demand.front
    if front.keep_alive is None or not _may_change(demand):
        return None
    seen = demand.seen(front)
    room = max(0, workers - seen.working - passing)
    needed = min(seen.working + passing + seen.briefly_idle, seen.everyone)
    must_close = needed > workers * NEED_TOLERANCE and seen.briefly_idle > workers * NOTABLE_SHARE
    return IdleClients(
        now=seen.idle,
        briefly=seen.briefly_idle,
        workers=workers,
        must_close=must_close,
        must_shorten=seen.was_full or seen.idle > room or workers < (front.written or workers),
    )


def _may_change(demand: Demand) -> bool:
    keep_alive = demand.front.keep_alive
    runs = demand.options.runs("keepalive", demand.profile.skip)
    return keep_alive is not None and keep_alive.may_change and runs
