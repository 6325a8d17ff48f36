"""Event balances 80 keep-alive clients over two members, which take 0.5 s and 5 s to answer."""

from __future__ import annotations

from benchmarks import sites, slow_backend
from benchmarks.load import browse
from benchmarks.scenario import Scenario
from benchmarks.targets import names_the_limit
from tests.support.sandbox import Sandbox

MEMBERS_MS = {8081: 500, 8082: 5000}  # By port.
FILE = "/etc/apache2/sites-enabled/000-default.conf"


def virtual_host(settings: str = "") -> str:
    members = "".join(f"        BalancerMember http://127.0.0.1:{port}\n" for port in MEMBERS_MS)
    return f"""<VirtualHost *:80>
    <Proxy balancer://app>
{members}{settings}    </Proxy>
    ProxyPass / balancer://app/
    ErrorLog ${{APACHE_LOG_DIR}}/error.log
    CustomLog ${{APACHE_LOG_DIR}}/access.log combined
</VirtualHost>
"""


def site(box: Sandbox, members_ms: dict[int, int] = MEMBERS_MS) -> None:
    for port, delay_ms in members_ms.items():
        sites.in_background(box, slow_backend, port, delay_ms)
    box.enable("proxy", "proxy_http", "proxy_balancer", "slotmem_shm", "lbmethod_byrequests")
    box.write(FILE, virtual_host())
    listening = ("ss", "-Htln")
    box.wait_for(lambda: all(f":{x} " in box.run(*listening).stdout for x in members_ms), "members")


def by_hand(box: Sandbox) -> None:
    box.enable("lbmethod_bybusyness")
    box.write(FILE, virtual_host("        ProxySet lbmethod=bybusyness\n"))


SCENARIO = Scenario(
    title="A balancer with one slow member",
    server=lambda: Sandbox("event", memory_bytes=1 << 30),
    site=site,
    load=lambda box, count, seconds: browse(box, "callers", "http://127.0.0.1/api", count, seconds),
    clients=80,
    peak_s=8,
    load_s=5,
    by_hand=by_hand,
    by_hand_means="`lbmethod=bybusyness`",
    own_targets=lambda outcome: names_the_limit(outcome, "backend"),
    # A stock log shows how much slower one member is, but not how quick the other: no prediction.
    rate_counts="Answers/s",
    side_by_side=True,
)
