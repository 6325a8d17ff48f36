"""Debian's WordPress and MariaDB in 1 GiB, on prefork and mod_php; 200 clients for 24 s on a post.

After an overload of the stock server: recommend, diff, verify, apply, the same load, and rollback.
Requests in progress at the end are not counted, which slightly favours fewer workers.
Debian's packages are downloaded and unpacked, not installed.
"""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from benchmarks import wordpress_site as site
from benchmarks.load import Load, ab, drain
from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 1 << 30
CLIENTS = 200
LOAD_S = 24  # Prefork takes 10 s to fork its 150 children, and a client's turn takes several.
DRAIN_S = 120
POLL_S = 0.2
VERIFY = ("verify", "--allow-backends", "--trials", "3", "--concurrency", "16", "--warm-up", "1s")
VERIFY_TIMEOUT_S = 400
STOCK, APPLIED = "stock", "applied"
CONFIGURATION = ("/etc/apache2", "/etc/php", "/etc/mysql", "/etc/wordpress")


@dataclass(frozen=True)
class Trial:
    load: Load
    oom_kills: int
    peak_bytes: int


def run(repeats: int) -> Result:
    trials: dict[str, list[Trial]] = {STOCK: [], APPLIED: []}
    with Sandbox("prefork", "mod_php", memory_bytes=LIMIT_BYTES) as box:
        site.install(box)
        box.start()
        before = configuration(box)
        left_to_change = unrestored = 0
        for repeat in range(repeats):
            progress(f"round {repeat + 1} of {repeats}")
            trials[STOCK].append(_trial(box))
            if not repeat:
                report, verified = _review(box)
            box.tuner("apply", "--yes")
            trials[APPLIED].append(_trial(box))
            left_to_change += len(_planned(_report(box)))
            box.tuner("rollback", "--yes")
            unrestored += len(before ^ configuration(box))
    targets = [
        Target("changes planned for stock", len(_planned(report)), ">=", 1),
        Target("rules that could not check", len(report["unchecked"]), "==", 0),
        Target("verify: exit status", verified, "==", 0),
        *_load_targets(trials),
        Target("changes planned after apply and load", left_to_change, "==", 0),
        Target("differences in /etc after rollback", unrestored, "==", 0),
    ]
    header = ["Configuration", "Requests/s", "p99 ms", "Failed", "OOM kills", "Peak MiB"]
    return Result(header, [_row(name, each) for name, each in trials.items()], targets)


def _review(box: Sandbox) -> tuple[dict[str, Any], int]:
    """What a user reads before applying. Gives the report, and verify's exit status."""
    report = _report(box)
    for command in ("recommend", "diff"):
        progress(box.tuner(command).stdout)
    done = box.tuner(*VERIFY, check=False, timeout=VERIFY_TIMEOUT_S)
    progress(done.stdout or done.stderr)
    return report, done.returncode


def _report(box: Sandbox) -> dict[str, Any]:
    return dict(json.loads(box.tuner("recommend", "--format", "json").stdout))


def _planned(report: Mapping[str, Any]) -> list[str]:
    return [x["name"] for found in report["findings"] if found["planned"] for x in found["changes"]]


def _trial(box: Sandbox) -> Trial:
    """On a newly started Apache, so that neither side inherits the other's children."""
    box.restart()
    page = box.get(site.POST, {"Host": "127.0.0.1"})
    if page.status != 200:
        raise AssertionError(f"WordPress answers {page.status}: {page.body[-500:]!r}")
    assert box.cgroup is not None
    kills = box.oom_kills()
    peak_bytes = 0  # Sampled, since the kernel's own peak cannot be reset everywhere.
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(
            ab, box, site.POST, body_bytes=len(page.body), count=CLIENTS, seconds=LOAD_S
        )
        while not load.done():
            peak_bytes = max(peak_bytes, box.cgroup.used_bytes())
            time.sleep(POLL_S)
    drain(box, DRAIN_S)
    return Trial(load.result(), box.oom_kills() - kills, peak_bytes)


def configuration(box: Sandbox) -> set[str]:
    """Each path's kind, mode, owner and link, and each file's digest."""
    described = ("-printf", r"%p %y %m %u:%g %l\n", "-type", "f", "-exec", "sha256sum", "{}", "+")
    return set(box.run("find", *CONFIGURATION, *described).stdout.splitlines())


def _load_targets(trials: Mapping[str, Sequence[Trial]]) -> list[Target]:
    """The page is bound by the CPUs, so the advice can only save memory, and must cost nothing."""
    stock, applied = trials[STOCK], trials[APPLIED]
    rates = ([x.load.rate for x in side] for side in (applied, stock))
    p99s = ([x.load.p99_ms for x in side] for side in (applied, stock))
    peaks = ([x.peak_bytes for x in side] for side in (applied, stock))
    turns = min(x.load.rate for x in (*stock, *applied)) * LOAD_S / CLIENTS
    share = max(x.peak_bytes for x in applied) / LIMIT_BYTES
    return [
        # With fewer, the machine is too slow or too busy for the figures to mean anything.
        Target("answers for each client, at the least", turns, ">=", 1),
        Target("applied: failed requests", sum(x.load.failed for x in applied), "==", 0),
        Target("applied: OOM kills", sum(x.oom_kills for x in applied), "==", 0),
        Target("applied: peak memory over the limit", share, "<=", 0.9),
        Target("peak memory over stock", ratio(*peaks), "<=", 0.9),
        Target("requests/s over stock", ratio(*rates), ">=", 0.9),
        Target("p99 over stock", ratio(*p99s), "<=", 1.1),
    ]


def _row(name: str, trials: Sequence[Trial]) -> list[str]:
    return [
        name,
        spread((x.load.rate for x in trials), 1),
        spread(x.load.p99_ms for x in trials),
        str(sum(x.load.failed for x in trials)),
        str(sum(x.oom_kills for x in trials)),
        spread(x.peak_bytes / 2**20 for x in trials),
    ]
