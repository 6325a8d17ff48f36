"""`tuner recommend` against `apache2ctl -t` on 1,000 and 10,000 virtual hosts.

Each has its own file and link, document root, Directory section and two logs.
"""

from __future__ import annotations

import contextlib
import json
import sys
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.sandbox import Sandbox

FEW, MANY = 1_000, 10_000
APACHE, TUNER = "apache2ctl -t", "tuner recommend"
COMMANDS = {APACHE: ["apache2ctl", "-t"], TUNER: [sys.executable, "-m", "tuner", "recommend"]}

SITE = """\
<VirtualHost *:80>
    ServerName {name}
    ServerAlias www.{name}
    DocumentRoot /var/www/{name}
    <Directory /var/www/{name}>
        Options -Indexes +FollowSymLinks
        AllowOverride All
        Require all granted
    </Directory>
    ErrorLog ${{APACHE_LOG_DIR}}/{name}-error.log
    CustomLog ${{APACHE_LOG_DIR}}/{name}-access.log combined
</VirtualHost>
"""

# Runs inside, so that entering the sandbox is not timed.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    peak_mb: float


def add_sites(box: Sandbox, count: int) -> None:
    apache, www = box.path("/etc/apache2"), box.path("/var/www")
    (apache / "sites-enabled/000-default.conf").unlink()
    for number in range(count):
        name = f"site{number:05}.example"
        (www / name).mkdir()
        (www / name / "index.html").write_text(name)
        (apache / f"sites-available/{name}.conf").write_text(SITE.format(name=name))
        (apache / f"sites-enabled/{name}.conf").symlink_to(f"../sites-available/{name}.conf")


def measure(box: Sandbox, command: list[str]) -> Cost:
    wall_s, peak_kib = box.run(sys.executable, "-Ic", STOPWATCH, *command).stdout.split()
    return Cost(float(wall_s), int(peak_kib) * 1024 / 1e6)


def hosts_seen(box: Sandbox) -> int:
    return int(json.loads(box.tuner("recommend", "--format", "json").stdout)["apache"]["vhosts"])


def run(repeats: int) -> Result:
    costs: dict[tuple[int, str], list[Cost]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        boxes = {count: stack.enter_context(Sandbox("event", "fpm")) for count in (FEW, MANY)}
        for count, box in boxes.items():
            add_sites(box, count)
        seen = hosts_seen(boxes[MANY])  # Also warms the caches.
        for repeat in range(repeats):
            progress(f"round {repeat + 1} of {repeats}")
            for count, box in boxes.items():
                for name, command in COMMANDS.items():
                    costs[count, name].append(measure(box, command))

    times = {key: [cost.wall_s for cost in runs] for key, runs in costs.items()}
    peaks = {key: [cost.peak_mb for cost in runs] for key, runs in costs.items()}
    ours = times[MANY, TUNER]
    return Result(
        header=["Hosts", "Command", "Seconds", "Peak MB"],
        rows=[[f"{key[0]:,}", key[1], spread(times[key], 2), spread(peaks[key])] for key in costs],
        targets=[
            Target("virtual hosts that tuner read", seen, "==", MANY),
            Target(f"time on {MANY:,}, over {APACHE}", ratio(ours, times[MANY, APACHE]), "<=", 4),
            Target(f"time on {MANY:,}, over {FEW:,}", ratio(ours, times[FEW, TUNER]), "<=", 12),
            Target(f"peak MB on {MANY:,}", max(peaks[MANY, TUNER]), "<", 500),
        ],
    )
