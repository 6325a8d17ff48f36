"""Runs the `tuner` command on this machine, for trees given with --root."""

import os
import subprocess
import sys


def tuner(*args, **env):
    command = [sys.executable, "-m", "tuner", *map(str, args)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", env={**os.environ, **env}, check=False
    )
