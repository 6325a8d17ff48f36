"""A host, its load and its best configuration: what a contest needs to know."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from benchmarks.load import Load, drain
from benchmarks.outcome import SEEN, Outcome
from benchmarks.results import Target
from tests.support.sandbox import Sandbox

SETTLE_S = 0.5  # For the children that StartServers asks for to be forked.
DRAIN_S = 15

Settings = Mapping[str, object]  # Apache directives, and PHP-FPM keys, which start with "pm".
Configure = Callable[[Sandbox], object]


@dataclass(frozen=True)
class Scenario:
    title: str
    server: Callable[[], Sandbox]
    site: Configure  # Writes the pages and the stock host's own configuration.
    load: Callable[[Sandbox, float, int], Load]  # Given the clients and the seconds.
    clients: float  # In the peak that tuner sees.
    peak_s: int
    load_s: int  # Of each load that an entrant is judged on.
    by_hand: Configure
    by_hand_means: str
    warm_up_s: int = 0  # Of load that is not timed, for a server that is slow to start.
    latencies: Sequence[str] = ()  # The fields of `Load` that are judged beside the rate.
    shares: Sequence[float] = (0.7, SEEN, 1.3)  # Of `clients`.
    told: Sequence[str] = ()  # Options that tuner cannot do without. Every result names them.
    own_targets: Callable[[Outcome], Sequence[Target]] = lambda _: ()
    sweep: Mapping[str, Settings] = field(default_factory=dict)
    optimize: Sequence[str] = ()  # Its URL and options.
    rate_counts: str = ""  # What `Load.rate` counts, if not requests a second.
    extra_counts: str = ""  # What `Load.extra` counts.
    side_by_side: bool = False  # The load leaves the CPUs idle, so entrants can run at once.
    # A backend: what starts it, the `kind` of its settings, and how its administrator sets them.
    start_backend: Configure = lambda _: None
    backend_kind: str = ""
    set_in_backend: Callable[[Sandbox, Settings], object] = lambda _box, _settings: None


def stock(_: Sandbox) -> None:
    """Changes nothing."""


def setting(settings: Settings) -> Configure:
    def write(box: Sandbox) -> None:
        pool = {key: value for key, value in settings.items() if re.match(r"pm\b", key)}
        lines = (f"{key} {value}\n" for key, value in settings.items() if key not in pool)
        box.write("/etc/apache2/sites-enabled/zzz.conf", "".join(lines))
        if pool:
            text = "[www]\n" + "".join(f"{key} = {value}\n" for key, value in pool.items())
            box.write(f"/etc/php/{box.php_version}/fpm/pool.d/zzz.conf", text)

    return write


def prestarted(processes: int, threads: int = 0) -> dict[str, object]:
    """All at once, so that nothing is lost to ramping up."""
    workers = processes * (threads or 1)
    threaded = {
        **dict.fromkeys(("ThreadLimit", "ThreadsPerChild"), threads),
        "MaxSpareThreads": workers + 2 * threads,
    }
    return {
        **dict.fromkeys(("ServerLimit", "StartServers"), processes),
        "MaxRequestWorkers": workers,
        **(threaded if threads else {"MaxSpareServers": workers}),
    }


@contextmanager
def started(scenario: Scenario, configure: Configure = stock) -> Iterator[Sandbox]:
    with scenario.server() as box:
        scenario.site(box)
        configure(box)
        scenario.start_backend(box)
        box.start()
        time.sleep(SETTLE_S)
        yield box


def loads(box: Sandbox, scenario: Scenario, shares: Sequence[float], seconds: int) -> list[Load]:
    """On a newly started server. What goes wrong in the warm-up counts against the first load."""
    warm_up = (
        _load(box, scenario, SEEN, scenario.warm_up_s) if scenario.warm_up_s else Load(0, 0, 0)
    )
    first, *rest = (_load(box, scenario, share, seconds) for share in shares)
    failed, kills = first.failed + warm_up.failed, first.oom_kills + warm_up.oom_kills
    return [replace(first, failed=failed, oom_kills=kills), *rest]


def trial(scenario: Scenario, configure: Configure, shares: Sequence[float]) -> list[Load]:
    with started(scenario, configure) as box:
        return loads(box, scenario, shares, scenario.load_s)


def _load(box: Sandbox, scenario: Scenario, share: float, seconds: int) -> Load:
    """One load, until the server has worked off what it left behind."""
    kills = box.oom_kills()
    load = scenario.load(box, scenario.clients * share, seconds)
    drain(box, DRAIN_S)
    return replace(load, oom_kills=box.oom_kills() - kills)
