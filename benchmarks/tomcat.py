"""1,024 event workers pass 600 clients over AJP to Tomcat's 200 threads; a page waits 500 ms."""

from __future__ import annotations

from benchmarks import app_servers
from benchmarks.load import browse
from benchmarks.scenario import Scenario, prestarted
from benchmarks.targets import names_the_limit
from tests.support.sandbox import Sandbox


def site(box: Sandbox) -> None:
    app_servers.tomcat_page(box, wait_ms=500)
    app_servers.proxy(box, "ProxyPass / ajp://127.0.0.1:8009/", "proxy_ajp")
    lines = (f"{name} {value}\n" for name, value in prestarted(16, 64).items())
    box.write("/etc/apache2/mods-available/mpm_event.conf", "".join(lines))


SCENARIO = Scenario(
    title="Tomcat over AJP",
    server=lambda: Sandbox("event", memory_bytes=3 << 30),
    site=site,
    start_backend=app_servers.start_tomcat,
    backend_kind="tomcat",
    set_in_backend=app_servers.set_in_connector,
    load=lambda box, count, seconds: browse(
        box, "callers", "http://127.0.0.1/page", count, seconds
    ),
    clients=600,
    peak_s=5,
    load_s=3,
    shares=(1.0,),
    by_hand=lambda box: app_servers.set_in_connector(box, {"maxThreads": 800, "acceptCount": 800}),
    by_hand_means="maxThreads and acceptCount 800",
    own_targets=lambda outcome: names_the_limit(outcome, "backend"),
)
