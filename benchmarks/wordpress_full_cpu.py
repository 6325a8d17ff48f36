"""WordPress and MariaDB in 1 GiB, on event and PHP-FPM; 24 clients on a post fill the CPUs."""

from __future__ import annotations

from benchmarks import wordpress_site
from benchmarks.load import Load, ab
from benchmarks.scenario import Scenario, stock
from benchmarks.targets import names_the_cpu
from tests.support.sandbox import Sandbox


def load(box: Sandbox, count: float, seconds: int) -> Load:
    page = box.get(wordpress_site.POST, {"Host": "127.0.0.1"})
    return ab(box, wordpress_site.POST, body_bytes=len(page.body), count=count, seconds=seconds)


SCENARIO = Scenario(
    title="WordPress on PHP-FPM, CPUs full",
    server=lambda: Sandbox("event", "fpm", memory_bytes=1 << 30),
    site=wordpress_site.install,
    load=load,
    clients=24,
    peak_s=8,
    load_s=4,
    by_hand=stock,
    by_hand_means="no change, since more children gain nothing",
    own_targets=names_the_cpu,
    sweep={f"{n} children": {"pm": "static", "pm.max_children": n} for n in (2, 3, 5, 12, 24)},
    optimize=(wordpress_site.POST, "--allow-backends"),
)
