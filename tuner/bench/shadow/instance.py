"""A running shadow."""

from __future__ import annotations

import json
import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from tuner.bench.shadow.cgroups import ShadowCgroups
from tuner.bench.shadow.model import Blueprint, ShadowError

LOG_WAIT_S = 2
POLL_S = 0.005


@dataclass(frozen=True)
class Shadow:
    blueprint: Blueprint
    cgroups: ShadowCgroups
    pids: dict[str, int]  # Of each program's master.

    def oom_kills(self) -> int | None:
        return self.cgroups.oom_kills(os.path.basename(self.blueprint.directory))

    def lines(self, log: str, at_least: int = 0) -> list[str]:
        """httpd logs a request only after it has answered, so this can wait for the line."""
        path, deadline = Path(self.blueprint.directory, log), time.monotonic() + LOG_WAIT_S
        while True:
            lines = path.read_text(errors="replace").splitlines()
            if len(lines) >= at_least or time.monotonic() > deadline:
                return lines
            time.sleep(POLL_S)


@contextmanager
def running(blueprint: Blueprint, cgroups: ShadowCgroups) -> Iterator[Shadow]:
    groups = cgroups.settings(os.path.basename(blueprint.directory), blueprint.limits)
    # Leaving the block closes the keeper's input and waits for it to clean up.
    with subprocess.Popen(
        [sys.executable, "-IS", str(Path(__file__).with_name("keeper.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd="/",
        start_new_session=True,
    ) as keeper:
        assert keeper.stdin
        assert keeper.stdout
        for program in blueprint.programs:  # The keeper starts them, out of the sight of -v.
            logging.getLogger("tuner").debug("running %s", shlex.join(program.argv))
        keeper.stdin.write(json.dumps({**asdict(blueprint), "cgroups": groups}).encode() + b"\n")
        keeper.stdin.flush()
        answer = json.loads(keeper.stdout.readline() or '{"error": "its keeper ended"}')
        if "error" in answer:
            raise ShadowError(answer["error"])
        yield Shadow(blueprint, cgroups, answer["pids"])
