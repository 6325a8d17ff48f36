"""What a plain `recommend` leaves unimported: imports are most of its time."""

import subprocess
import sys

LIBRARIES = ("jinja2", "pydantic", "rich", "crawleruseragents", "statistics", "mmap")
OWN = (
    "tuner.formats.documents",
    "tuner.host.container",
    "tuner.host.overlay",
    "tuner.patch",
    "tuner.probe.hidden_lines",
    "tuner.probe.history",
    "tuner.probe.logs.labelled",
    "tuner.probe.logs.masking",
    "tuner.probe.logs.recognise",
    "tuner.probe.logs.week.senders",
    "tuner.probe.logs.week.verdict",
    "tuner.probe.neighbours.nginx.syntax",
    "tuner.probe.system.solaris",
    "tuner.report.blocking",
    "tuner.subsystems.base",
)


def test_a_stock_tree_needs_no_heavy_module(server):
    command = [sys.executable, "-X", "importtime", "-m", "tuner", "recommend"]
    done = subprocess.run([*command, "--root", server().root], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert done.returncode == 0
    assert "tuner.probe.gather" in loaded
    assert not loaded & {*LIBRARIES, *OWN}
