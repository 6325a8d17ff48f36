"""A running shadow."""

from __future__ import annotations

import json
import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tuner.apply.checks.staging import staged
from tuner.bench.shadow.cgroups import ShadowCgroups
from tuner.bench.shadow.model import Blueprint, ShadowError
from tuner.model.errors import InputError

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
    with _keeper(blueprint.laid_over) as keeper:
        assert keeper.stdin
        assert keeper.stdout
        for program in blueprint.programs:  # The keeper starts them, out of the sight of -v.
            logging.getLogger("tuner").debug("running %s", shlex.join(program.argv))
        job = {**asdict(replace(blueprint, laid_over={})), "cgroups": groups}
        keeper.stdin.write(json.dumps(job).encode() + b"\n")
        keeper.stdin.flush()
        answer = json.loads(keeper.stdout.readline() or '{"error": "its keeper ended"}')
        if "error" in answer:
            raise ShadowError(answer["error"])
        yield Shadow(blueprint, cgroups, answer["pids"])


def _keeper(laid_over: Mapping[str, bytes]) -> subprocess.Popen[bytes]:
    with staged(laid_over) if laid_over else nullcontext() as prepare:
        try:
            return subprocess.Popen(
                [sys.executable, "-IS", str(Path(__file__).with_name("keeper.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd="/",
                start_new_session=True,
                preexec_fn=prepare,
            )
        except subprocess.SubprocessError:
            cause = "a shadow sees this file's change only in a mount namespace; run as root"
            raise InputError(cause, next(iter(laid_over))) from None
