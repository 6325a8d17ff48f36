"""sysstat's programs, unpacked and not installed, since installing the package enables timers."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import require, unavailable

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tuner-sysstat")
PROGRAMS = ("usr/bin/sadf", "usr/lib/sysstat/sadc")


def add_sysstat(box):
    """Puts sadf and sadc on the sandbox's PATH."""
    unpacked = _unpacked()
    box.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/usr/local/sbin")
    for program in PROGRAMS:
        inside = f"/usr/local/sbin/{Path(program).name}"
        box.write(inside, (unpacked / program).read_bytes())
        box.run("chmod", "755", inside)


def _unpacked():
    if not (CACHE / "root").is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            download = (require("apt-get"), "-qq", "download", "sysstat")
            if subprocess.run(download, cwd=work, capture_output=True, check=False).returncode:
                unavailable("apt cannot download sysstat")
            subprocess.run(["dpkg", "-x", *Path(work).glob("*.deb"), f"{work}/root"], check=True)
            if not (CACHE / "root").is_dir():
                Path(work, "root").rename(CACHE / "root")
    return CACHE / "root"
