"""WordPress and MariaDB in 1 GiB, on prefork with mod_php and TLS; 8 visitors a second.

Each fetches a post, then 10 files over six connections that it leaves open, or gives up after 5 s.
Each entrant is warmed up for 2 s first.
"""

from __future__ import annotations

from benchmarks import sites, wordpress_site
from benchmarks.load import Load, browse
from benchmarks.scenario import Scenario, prestarted, setting
from tests.support.sandbox import Sandbox

FILES = [f"/wp-content/uploads/{number}.jpg" for number in range(10)]
FILE_BYTES = 8 << 10


def site(box: Sandbox) -> None:
    wordpress_site.install(box)
    sites.certificate(box)
    secure = wordpress_site.SITE.replace("*:80>", f"*:443>\n    {sites.TLS}")
    box.write("/etc/apache2/sites-available/blog.conf", secure, append=True)
    for file in FILES:
        box.write(f"/var/lib/wordpress{file}", "x" * FILE_BYTES)


def visits(box: Sandbox, a_second: float, seconds: int, address: str = "127.0.0.1") -> Load:
    post = f"https://{address}{wordpress_site.POST}"
    return browse(box, "visitors", post, a_second, seconds, *FILES)


SCENARIO = Scenario(
    title="WordPress with TLS on prefork, an ordinary peak",
    server=lambda: Sandbox("prefork", "mod_php", memory_bytes=1 << 30),
    site=site,
    load=visits,
    clients=8,
    peak_s=10,
    load_s=5,
    warm_up_s=2,
    by_hand=setting({"KeepAlive": "Off", **prestarted(30)}),
    by_hand_means="`KeepAlive Off` and 30 workers: the best that keeps prefork",
    latencies=("page_ms",),
    sweep={
        f"keep-alive {keep_alive}, {workers} workers": {
            "KeepAlive": keep_alive,
            "KeepAliveTimeout": 1,
            **prestarted(workers),
        }
        for keep_alive, workers in (("Off", 16), ("Off", 30), ("On", 60), ("On", 90))
    },
    optimize=(f"https://127.0.0.1{wordpress_site.POST}", "--allow-backends"),
)
