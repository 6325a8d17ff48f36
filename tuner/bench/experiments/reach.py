"""Whether a load is large enough to meet the limits on workers that a plan changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tuner.bench.shadow.builder import Side
from tuner.model.unknown import known

_BARELY_PAST, _WELL_PAST = 1.05, 1.25  # A change must gain 5% to be measured.
_STEP_DOWN = 0.95
_MOST_FORKS_A_SECOND = 32


class ChangedLimit(NamedTuple):
    """Both sides treat a load alike until it passes the lower of their two values."""

    lower: int
    name: str

    @property
    def telling_clients(self) -> int:
        return math.ceil(self.lower * _WELL_PAST)

    def is_passed_by(self, clients: int) -> bool:
        return clients > self.lower * _BARELY_PAST

    def __str__(self) -> str:
        return f"{self.name} {self.lower}"


def changed_limits(sides: Sequence[Side], *, dynamic: bool) -> list[ChangedLimit]:
    """Lowest first. Only a `dynamic` load meets those of PHP-FPM."""
    values: dict[tuple[str, str], set[int]] = {}
    for key, name, value in (found for side in sides for found in _limits(side, dynamic)):
        if value:
            values.setdefault((key, name), set()).add(value)
    return sorted({ChangedLimit(min(x), name) for (_, name), x in values.items() if len(x) > 1})


def _limits(side: Side, dynamic: bool) -> Iterator[tuple[str, str, int | None]]:
    name = "MaxRequestWorkers"
    yield "", name, known(side.facts.servers.main.setting(name).number)
    for use in side.pools if dynamic else ():
        yield use.key, "pm.max_children", known(use.pool.setting("pm.max_children").number)


def forking_s(side: Side, clients: int) -> int:
    """How long prefork takes to start a child for each client: 1, 2, 4 ... 32 more a second."""
    if side.facts.apache.config.mpm != "prefork":
        return 0
    main = side.facts.servers.main
    started, limit = (
        known(main.setting(x).number) or 1 for x in ("StartServers", "MaxRequestWorkers")
    )
    seconds = 0
    while started < min(clients, limit):
        started += min(2**seconds, _MOST_FORKS_A_SECOND)
        seconds += 1
    return seconds


def most_that_fit(wanted: int, fits: Callable[[int], bool]) -> int:
    """At least one. Not by halves: a large load may be held by a cgroup where a smaller is not."""
    clients = wanted
    while clients > 1 and not fits(clients):
        clients = int(clients * _STEP_DOWN)
    return clients
