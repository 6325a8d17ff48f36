"""Event in 256 MiB runs the core rule set; 260 clients post 6 KB of JSON to a backend of 11 s."""

from __future__ import annotations

import json
import sys

from benchmarks import modsecurity_site, posters, sites, slow_backend
from benchmarks.load import Load
from benchmarks.outcome import Outcome
from benchmarks.results import Target
from benchmarks.scenario import Scenario, prestarted, setting
from tests.support.sandbox import Sandbox

PORT = 8080
BACKEND_S = 11
LIMIT_BYTES = 256 << 20


def site(box: Sandbox) -> None:
    modsecurity_site.install(box)
    sites.in_background(box, slow_backend, PORT, BACKEND_S * 1000)
    box.enable("proxy", "proxy_http")
    box.write("/etc/apache2/conf-enabled/api.conf", f"ProxyPass / http://127.0.0.1:{PORT}/\n")
    box.wait_for(lambda: box.run("ss", "-Htln", f"sport = :{PORT}").stdout, "the backend")


def load(box: Sandbox, count: float, seconds: int) -> Load:
    done = box.run(sys.executable, "-I", posters.__file__, round(count), seconds, PORT)
    return Load(**json.loads(done.stdout))


def targets(outcome: Outcome) -> list[Target]:
    found = []
    for name, verdict in outcome.verdicts.items():
        found += [
            Target(f"{name}: OOM kills", sum(outcome.samples(name, "oom_kills")), "==", 0),
            Target(f"{name}: names the cost", "modsecurity-cost" in verdict.rules, "==", 1),
        ]
    return found


SCENARIO = Scenario(
    title="ModSecurity in 256 MiB",
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES),
    site=site,
    load=load,
    clients=260,
    peak_s=BACKEND_S + 4,
    load_s=posters.ARRIVAL_S + 1,
    by_hand=setting(prestarted(10, 25)),
    by_hand_means="250 workers",
    shares=(1.0,),
    own_targets=targets,
    rate_counts="Requests in progress",
)
