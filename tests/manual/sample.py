"""The reports that the manual shows. `python -m tests.manual.sample` writes them there afresh.

Each is the first `text` block of its page. hosts/ holds snapshots of real Debian servers, taken
after the load of a benchmark. Their cgroups and kernel have plainer names.

| Snapshot | Benchmark |
|---|---|
| memory_limit, stock_pool, shared_hosting | The one of that name |
| wordpress | wordpress_tls |
| outage | The crawler of morning_after |
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.manual.pages import CHECKOUT, blocks, text

HOSTS = Path(__file__).parent / "hosts"
HOST_LINE, STEPS = r"^Apache \d", r"^What to do first"

# For each page: its hosts, and a pattern for each paragraph to show. Without any, all are shown.
SAMPLES = {
    "README.md": (["memory_limit"], [HOST_LINE, STEPS, r"^CRITICAL"]),
    "docs/first-run.md": (["stock_pool"], []),
    "docs/incidents.md": (["outage"], ["is not running", "^A flood", HOST_LINE, STEPS, '<If "']),
    "docs/slow-site.md": (["wordpress"], [HOST_LINE, STEPS, r"\[keepalive"]),
    "docs/shared-hosting.md": (["shared_hosting"], [HOST_LINE, r"\[fpm-sizing", "^Memory: "]),
    "docs/fleet.md": (
        ["stock_pool", "memory_limit", "wordpress"],
        ["^Advice on", "^CRITICAL", "^WARNING keepalive", "^Hosts that differ"],
    ),
}


def shown(page):
    return blocks(CHECKOUT / page, "text")[0]


def printed(page):
    hosts, patterns = SAMPLES[page]
    report = _of_a_fleet(hosts) if hosts[1:] else _of_a_host(*hosts)
    return _excerpt(report, patterns) if patterns else report


def _of_a_host(host):
    """As on the host itself, where the next command needs no snapshot."""
    report = _tuner("recommend", "--snapshot", (HOSTS / f"{host}.json").relative_to(CHECKOUT))
    return re.sub(r"[\s\\]+--snapshot[\s\\]+\S+", "", report)


def _of_a_fleet(hosts):
    with tempfile.TemporaryDirectory() as saved:
        group = Path(saved, "web")
        group.mkdir()
        for number, host in enumerate(hosts, 1):
            shutil.copy(HOSTS / f"{host}.json", group / f"web{number}.json")
        return _tuner("fleet", "recommend", "--snapshots", saved)


def _tuner(*args):
    command = [sys.executable, "-m", "tuner", *args]
    return subprocess.check_output(command, cwd=CHECKOUT, encoding="utf-8")


def _excerpt(report, patterns):
    """The first paragraph that each pattern finds, with dots for those that are left out."""
    paragraphs, chosen = report.rstrip("\n").split("\n\n"), []
    for pattern in patterns:
        found = [each for each in paragraphs if re.search(pattern, each)]
        assert found, f"no paragraph has {pattern!r}; mend SAMPLES for:\n{report}"
        chosen.append(found[0])
    excerpt = "\n\n".join(each if each in chosen else "..." for each in paragraphs)
    return re.sub(r"(\n\n\.\.\.)+", r"\1", excerpt) + "\n"


if __name__ == "__main__":
    for name in SAMPLES:
        renewed = text(CHECKOUT / name).replace(shown(name), printed(name), 1)
        (CHECKOUT / name).write_text(renewed, "utf-8")
