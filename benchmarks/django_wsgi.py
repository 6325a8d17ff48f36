"""Django in mod_wsgi's default daemon group, in 1 GiB; 100 clients on a page that waits 100 ms."""

from __future__ import annotations

from benchmarks.load import ab
from benchmarks.results import Target
from benchmarks.scenario import Scenario
from tests.support import modules
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 1 << 30
BY_HAND = "processes=4 threads=35"

SCENARIO = Scenario(
    title="Django on mod_wsgi, a page that waits",
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES),
    site=modules.django,
    load=lambda box, count, seconds: ab(box, "/waits", body_bytes=4, count=count, seconds=seconds),
    clients=100,
    peak_s=7,
    load_s=3,
    warm_up_s=2,
    by_hand=lambda box: modules.django_group(box, BY_HAND),
    by_hand_means=f"`{BY_HAND}`",
    own_targets=lambda outcome: [
        Target(f"{name}: names mod_wsgi as the limit", verdict.bottleneck == "wsgi", "==", 1)
        for name, verdict in outcome.verdicts.items()
    ],
)
