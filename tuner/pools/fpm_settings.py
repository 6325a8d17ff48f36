"""A pool's process settings as one consistent set, which PHP-FPM accepts."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tuner.model.php import Pool
from tuner.model.unknown import known, need

CHILDREN = "pm.max_children"
START = "pm.start_servers"
LOW = "pm.min_spare_servers"
HIGH = "pm.max_spare_servers"

MOST_PRESTARTED = 512
# A pool forks only as many children a second as it lacks spares. With many more spares than this
# share of its limit, it would log that limit long before it is full.
SPARE_SHARE = 1 / 8


def pool_values(
    pool: Pool, pins: Mapping[str, str], children: int, ready: int = 0
) -> dict[str, int]:
    """Keeps 1 <= min_spare <= start <= max_spare <= max_children, changing as few as possible.

    `ready` is how many children should not have to be forked when traffic arrives.
    """
    if need(pool.setting("pm").effective) != "dynamic":
        return {CHILDREN: children}
    start, low, high = (need(pool.setting(key).number) for key in (START, LOW, HIGH))
    ready = min(ready, children, MOST_PRESTARTED)
    if start * 2 < ready or children > (known(pool.setting(CHILDREN).number) or children):
        low = max(low, math.ceil(children * SPARE_SHARE))
        high = max(high, 2 * low)
    if start * 2 < ready:
        start, high = ready, max(high, ready)
    start, low, high = (int(pins.get(k, v)) for k, v in ((START, start), (LOW, low), (HIGH, high)))
    high = max(1, min(high if HIGH in pins else max(high, start, low), children))
    low = max(1, min(low, high, start if START in pins else high))
    return {CHILDREN: children, START: min(max(start, low), high), LOW: low, HIGH: high}
