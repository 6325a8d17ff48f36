"""Event in 2 GiB ends TLS for 1,000 keep-alive clients; its backend takes 500 ms, and has room."""

from __future__ import annotations

from benchmarks import sites, slow_backend
from benchmarks.load import browse
from benchmarks.scenario import Scenario, prestarted, setting
from tests.support.sandbox import Sandbox

PORT = 8080
SITE = f"""<VirtualHost *:443>
    ServerName sandbox.test
    {sites.TLS}
    ProxyPass / http://127.0.0.1:{PORT}/
    ErrorLog ${{APACHE_LOG_DIR}}/error.log
    CustomLog ${{APACHE_LOG_DIR}}/access.log combined
</VirtualHost>
"""


def site(box: Sandbox) -> None:
    sites.in_background(box, slow_backend, PORT, 500)
    sites.certificate(box)
    box.enable("proxy", "proxy_http")
    box.write("/etc/apache2/sites-enabled/gateway.conf", SITE)
    box.wait_for(lambda: box.run("ss", "-Htln", f"sport = :{PORT}").stdout, "the backend")


SCENARIO = Scenario(
    title="A TLS gateway to a slow backend",
    server=lambda: Sandbox("event", memory_bytes=2 << 30),
    site=site,
    load=lambda box, count, seconds: browse(
        box, "callers", "https://127.0.0.1/api", count, seconds
    ),
    clients=1000,
    peak_s=8,
    load_s=3,
    by_hand=setting(prestarted(8, 256)),
    by_hand_means="2,048 workers, 256 threads a child",
    optimize=("https://127.0.0.1/api", "--allow-backends"),
)
