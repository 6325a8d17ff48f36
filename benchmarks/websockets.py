"""Event in 2 GiB proxies 200 quiet WebSockets, and an API of 50 ms that ten clients call."""

from __future__ import annotations

import json
import sys

from benchmarks import sites, streams
from benchmarks.load import Load
from benchmarks.results import Target
from benchmarks.scenario import Scenario, prestarted, setting
from tests.support.sandbox import Sandbox

PORT = 8080
SITE = f"""ProxyPass /ws ws://127.0.0.1:{PORT}/ws
ProxyPass / http://127.0.0.1:{PORT}/
"""


def site(box: Sandbox, config: str = SITE) -> None:
    sites.in_background(box, streams, "serve", PORT)
    box.enable("proxy", "proxy_http", "proxy_wstunnel")
    box.write("/etc/apache2/conf-enabled/chat.conf", config)
    box.wait_for(lambda: box.run("ss", "-Htln", f"sport = :{PORT}").stdout, "the backend")


def load(box: Sandbox, count: float, seconds: int) -> Load:
    done = box.run(sys.executable, "-I", streams.__file__, "hold", round(count), seconds, "/ws")
    return Load(**json.loads(done.stdout))


SCENARIO = Scenario(
    title="WebSockets beside an API",
    server=lambda: Sandbox("event", memory_bytes=2 << 30),
    site=site,
    load=load,
    clients=200,
    peak_s=8,
    load_s=4,
    by_hand=setting(prestarted(16, 64)),
    by_hand_means="1,024 workers",
    rate_counts="API calls/s",
    extra_counts="WebSockets connected",
    side_by_side=True,
    own_targets=lambda outcome: [
        Target(f"{name}: names the workers as the limit", x.bottleneck == "workers", "==", 1)
        for name, x in outcome.verdicts.items()
    ],
)
