"""Debian's packages, unpacked and not installed, since installing a server would start it."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import require, unavailable

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tuner-packages")


def unpacked(name: str, *packages: str) -> Path:
    """The joint root of the packages and of what they need that is not installed. It is cached."""
    digest = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:8]
    root = CACHE / f"{name}-{digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.is_dir():
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                _unpack(packages, Path(work)).rename(root)
    return root


def recommended(package: str) -> list[str]:
    """What this release's package recommends."""
    lines = _output("env", "LC_ALL=C", require("apt-cache"), "depends", package)
    return re.findall(r"Recommends: (\S+)", lines)


def _unpack(packages: tuple[str, ...], work: Path) -> Path:
    apt = require("apt-get")
    plan = _output(apt, "install", "--simulate", "--no-install-recommends", *packages)
    # An upgrade names the old version in brackets; the installed one serves.
    installs = (line.split() for line in plan.splitlines() if line.startswith("Inst "))
    missing = [words[1] for words in installs if not words[2].startswith("[")]
    _output(apt, "download", *sorted({*missing, *packages}), cwd=work)
    root = work / "root"
    (root / "usr/lib").mkdir(parents=True)
    for package in work.glob("*.deb"):
        _output("dpkg-deb", "--extract", str(package), str(root))
    if (root / "lib").is_dir():  # On the machine, /lib is a link to /usr/lib.
        shutil.copytree(root / "lib", root / "usr/lib", symlinks=True, dirs_exist_ok=True)
    return root


def _output(*argv: str, cwd: Path | None = None) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, cwd=cwd, check=False)
    if done.returncode:
        unavailable(f"`{' '.join(argv[:2])}` failed; try `apt-get update`: {done.stderr.strip()}")
    return done.stdout
