"""Runs the `tuner` command on this machine, for trees given with --root."""

import os
import subprocess
import sys

from tests.support import warm


def tuner(*args, **env):
    if warm.is_wanted(env):
        return warm.run(args, {**os.environ, **env}, os.getcwd())
    command = [sys.executable, "-m", "tuner", *map(str, args)]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8"}
    return subprocess.run(command, env={**os.environ, **env}, check=False, **options)
