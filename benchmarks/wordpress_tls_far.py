"""As `wordpress_tls`, over a round trip of 40 ms, which every new connection pays twice more."""

from __future__ import annotations

from dataclasses import replace

from benchmarks import distant, sites, wordpress_tls
from tests.support.sandbox import Sandbox

NEAR = wordpress_tls.SCENARIO


def site(box: Sandbox) -> None:
    NEAR.site(box)
    sites.long_path(box)


SCENARIO = replace(
    NEAR,
    title=f"{NEAR.title}, 40 ms away",
    site=site,
    load=lambda box, count, seconds: wordpress_tls.visits(box, count, seconds, distant.FAR),
)
