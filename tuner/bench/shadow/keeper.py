"""Makes one shadow, and removes it when standard input closes, as it does even if tuner is killed.

A program of its own, in its own session, that imports nothing of tuner. It reads the job as one
line of JSON, and answers with one line.
"""

from __future__ import annotations

import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

START_TIMEOUT_S = 120  # Thousands of certificates take a while to load.
STOP_TIMEOUT_S = 5
POLL_S = 0.005
FIRST_TO_BE_KILLED = "1000"
SESSION_STORES = ("/var/lib/php/sessions", "/var/lib/php/session")  # Debian's and Red Hat's.
OPTIONAL_CGROUP_FILES = ("memory.swap.max",)

_CLONE_NEWNS, _CLONE_NEWIPC = 0x20000, 0x8000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

libc = ctypes.CDLL(None, use_errno=True)
Job = dict[str, Any]


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    line = sys.stdin.readline()
    if not line.endswith("\n"):
        return
    job = json.loads(line)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Whatever the servers start stays in reach.
    with ExitStack() as cleanup:
        try:
            answer = {"pids": _start(job, cleanup)}
        except (OSError, subprocess.SubprocessError) as error:
            answer = {"error": str(error)}  # type: ignore[dict-item]
        try:
            with suppress(BrokenPipeError):
                os.write(1, json.dumps(answer).encode() + b"\n")
            sys.stdin.read()
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def _start(job: Job, cleanup: ExitStack) -> dict[str, int]:
    os.umask(0o022)
    directory = Path(job["directory"])
    directory.mkdir(0o711)
    cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
    _fill(job)
    _isolate(directory)
    for group, files in job["cgroups"].items():
        os.mkdir(group)
        cleanup.callback(_remove_cgroup, group)
        for name, value in files.items():
            if name not in OPTIONAL_CGROUP_FILES or Path(group, name).exists():
                Path(group, name).write_text(value)
    masters: dict[str, subprocess.Popen[bytes]] = {}
    cleanup.callback(_stop, masters)
    for program in job["programs"]:
        groups = [x for x in job["cgroups"] if os.path.basename(x) == program["name"]]
        with open(program["error_log"], "ab") as log:
            masters[program["name"]] = subprocess.Popen(
                program["argv"],
                env=program["env"],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # httpd signals its whole process group when it stops.
                preexec_fn=partial(_confine, program, groups),
            )
    for program in job["programs"]:
        _await(program, masters[program["name"]])
    return {name: process.pid for name, process in masters.items()}


def _fill(job: Job) -> None:
    for path, text in job["files"].items():
        Path(path).touch(0o600)
        Path(path).write_bytes(text.encode("utf-8", "surrogateescape"))
    for path, user in job["directories"].items():
        os.mkdir(path, 0o700)
        if user and not os.geteuid():
            with suppress(LookupError):  # The server itself says that there is no such user.
                shutil.chown(path, int(user) if user.isdecimal() else user)


def _isolate(directory: Path) -> None:
    """Where namespaces are allowed: own semaphores and shared memory, and own PHP sessions."""
    libc.unshare(_CLONE_NEWIPC)
    if libc.unshare(_CLONE_NEWNS) or libc.mount(b"", b"/", b"", _MS_REC | _MS_SLAVE, None):
        return
    sessions = directory / "sessions"
    sessions.mkdir()
    sessions.chmod(0o1733)
    for store in filter(os.path.isdir, SESSION_STORES):
        libc.mount(os.fsencode(sessions), os.fsencode(store), b"", _MS_BIND, None)


def _confine(program: Job, groups: list[str]) -> None:
    libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0)
    for group in groups:
        Path(group, "cgroup.procs").write_text("0")
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(FIRST_TO_BE_KILLED)
    if program["cpus_allowed"]:
        with suppress(OSError):
            os.sched_setaffinity(0, program["cpus_allowed"])
    if wanted := program["open_files"]:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, max(wanted, hard)))
        except (ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _await(program: Job, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not os.path.exists(program["pid_file"]):
        abandoned = select.select([sys.stdin], [], [], POLL_S)[0]
        if abandoned or process.poll() is not None or time.monotonic() > deadline:
            said = Path(program["error_log"]).read_text(errors="replace").strip().splitlines()
            raise OSError(f"{program['name']}: {' '.join(said[-3:]) or 'it gave no reason'}")


def _stop(masters: dict[str, subprocess.Popen[bytes]]) -> None:
    """The masters get the time to remove their semaphores; nothing else is waited for."""
    deadline = time.monotonic() + STOP_TIMEOUT_S
    for process in masters.values():
        process.terminate()
    while True:
        spared = {process.pid for process in masters.values() if process.poll() is None}
        descendants = _descendants()
        if not descendants:
            return
        for pid in descendants - (spared if time.monotonic() < deadline else set()):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        time.sleep(POLL_S)


def _descendants() -> set[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return set(found[1:])


def _remove_cgroup(group: str) -> None:
    deadline = time.monotonic() + STOP_TIMEOUT_S
    while os.path.isdir(group) and time.monotonic() < deadline:
        try:
            os.rmdir(group)
        except OSError:  # It stays busy for a moment after its last process.
            time.sleep(POLL_S)


if __name__ == "__main__":
    main()
