"""Runs the servers' own commands, and waits for their processes."""

from __future__ import annotations

import logging
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tuner.apply.model import ApplyError, Command
from tuner.host.base import SYSTEM_PATH, Process, decode
from tuner.host.live import LiveHost
from tuner.model.unknown import known

PATH = SYSTEM_PATH
COMMAND_TIMEOUT_S = 300  # Above systemd's 90 s for a stop and again for a start.
POLL_S = 0.03
_SHOWN_LINES = 6


class CommandResult(NamedTuple):
    status: int
    output: str


def run(
    command: Command,
    env: Mapping[str, str] | None = None,
    prepare: Callable[[], object] | None = None,
    meanwhile: Callable[[subprocess.Popen[bytes]], None] | None = None,
) -> CommandResult:
    """`prepare` runs in the new process, before the command; `meanwhile` runs in this one."""
    logging.getLogger("tuner").debug("running %s", shlex.join(command))
    # A file, since a daemon may keep a pipe open; a session, so that Ctrl-C stops only tuner.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command,
                env={"PATH": PATH, **(env or {})},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                umask=0o022,
                preexec_fn=prepare,
            )
        except OSError as error:
            raise ApplyError(f"cannot run {command[0]}: {error.strerror}") from None
        try:
            if meanwhile:
                meanwhile(process)
        finally:  # Also on Ctrl-C: what undoes this command must not overtake it.
            _wait(process, command)
        output.seek(0)
        return CommandResult(process.returncode, decode(output.read()))


def _wait(process: subprocess.Popen[bytes], command: Command) -> None:
    try:
        process.wait(COMMAND_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        raise ApplyError(f"`{shlex.join(command)}` ran for {COMMAND_TIMEOUT_S} s") from None


def require(command: Command, finished: CommandResult) -> None:
    if finished.status:
        raise ApplyError(f"`{shlex.join(command)}` failed: {gist(finished.output)}")


def gist(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return " ".join(lines[-_SHOWN_LINES:]) or "it gave no reason"


def wait_for(condition: Callable[[], object], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_S)
    return True


def processes() -> tuple[Process, ...]:
    """As they are now, without those that have ended and wait to be collected."""
    return known(LiveHost().processes()) or ()


def children(pid: int) -> set[int]:
    return {process.pid for process in processes() if process.parent_pid == pid}
