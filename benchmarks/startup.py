"""How long tuner takes to start, against importing the libraries that it stands on.

`recommend` reads Debian's stock Apache and PHP-FPM, both running.
"""

from __future__ import annotations

import sys

from benchmarks.many_hosts import Cost, measure
from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.sandbox import Sandbox

RUNS_PER_REPEAT = 4  # Each is short, and so at the mercy of the scheduler.
CLICK, HELP = "import click", "tuner --help"
LIBRARIES, RECOMMEND = "import all five libraries", "tuner recommend"
COMMANDS = {
    CLICK: ["-c", "import click"],
    HELP: ["-m", "tuner", "--help"],
    LIBRARIES: ["-c", "import click, jinja2, psutil, yaml; from pydantic import BaseModel"],
    RECOMMEND: ["-m", "tuner", "recommend"],
}


def run(repeats: int) -> Result:
    costs: dict[str, list[Cost]] = {name: [] for name in COMMANDS}
    with Sandbox("event", "fpm") as box:
        box.start()
        box.tuner("recommend")  # Warms the caches.
        for repeat in range(repeats):
            progress(f"round {repeat + 1} of {repeats}")
            for name, arguments in list(COMMANDS.items()) * RUNS_PER_REPEAT:
                costs[name].append(measure(box, [sys.executable, *arguments]))

    times = {name: [cost.wall_s * 1000 for cost in runs] for name, runs in costs.items()}
    peaks = {name: [cost.peak_mb for cost in runs] for name, runs in costs.items()}
    return Result(
        header=["Command", "Milliseconds", "Peak MB"],
        rows=[[name, spread(times[name]), spread(peaks[name])] for name in COMMANDS],
        targets=[
            Target("--help, over importing click", ratio(times[HELP], times[CLICK]), "<=", 1.5),
            Target(
                "recommend, over importing the libraries",
                ratio(times[RECOMMEND], times[LIBRARIES]),
                "<=",
                2,
            ),
            Target("peak MB of recommend", max(peaks[RECOMMEND]), "<", 80),
        ],
    )
