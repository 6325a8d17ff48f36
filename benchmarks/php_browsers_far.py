"""As `php_browsers`, over a round trip of 40 ms, which every new connection pays once more."""

from __future__ import annotations

from dataclasses import replace

from benchmarks import distant, php_browsers, sites
from benchmarks.load import browse
from tests.support.sandbox import Sandbox

NEAR = php_browsers.SCENARIO


def site(box: Sandbox) -> None:
    NEAR.site(box)
    sites.long_path(box)


SCENARIO = replace(
    NEAR,
    title=f"{NEAR.title}, 40 ms away",
    site=site,
    load=lambda box, count, seconds: browse(
        box, "readers", f"http://{distant.FAR}/small.png", count, seconds
    ),
    latencies=("p99_ms", "page_ms"),
)
