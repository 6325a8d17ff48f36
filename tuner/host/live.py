"""The machine that tuner runs on."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
from collections.abc import Collection, Mapping, Sequence

from tuner.host.base import SYSTEM_PATH, Connection, Hardware, Listener, Output, Process, decode
from tuner.host.files import FileHost, log
from tuner.host.sockets import list_connections, list_listeners
from tuner.model.unknown import Fact, Unknown

QUERY_TIMEOUT_S = 20


class LiveHost(FileHost):
    live = True

    def __init__(self) -> None:
        self._processes: tuple[Process, ...] | None = None

    def locate(self, path: str, *, follow: bool = True) -> str:
        return path

    def real_path(self, path: str) -> str:
        try:
            return os.path.realpath(path)
        except (OSError, ValueError):
            return path

    def processes(self) -> Fact[tuple[Process, ...]]:
        """Listed once, so that every reader sees the same moment."""
        if self._processes is None:
            self._processes = _list_processes()
        return self._processes

    def listeners(self) -> Fact[tuple[Listener, ...]]:
        return list_listeners()

    def connections(self, ports: Collection[int]) -> Fact[tuple[Connection, ...]]:
        return list_connections(ports)

    def hardware(self) -> Fact[Hardware]:
        import psutil

        swap = psutil.swap_memory()
        system = platform.system().lower()
        return Hardware(
            os="solaris" if system == "sunos" else system,
            kernel=platform.release(),
            memory_bytes=psutil.virtual_memory().total,
            cpus=psutil.cpu_count() or 1,
            swap_bytes=swap.total,
            swap_used_bytes=swap.used,
        )

    def query(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Fact[Output]:
        log.debug("running %s", shlex.join(argv))
        try:
            done = subprocess.run(
                argv,
                env={"PATH": SYSTEM_PATH, **(env or {}), "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=QUERY_TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Unknown(f"{argv[0]} did not answer within {QUERY_TIMEOUT_S} s")
        except (OSError, ValueError) as error:
            return Unknown(f"cannot run {argv[0]}: {error}")
        return Output(done.returncode, decode(done.stdout), decode(done.stderr))


def _list_processes() -> tuple[Process, ...]:
    import psutil

    found = []
    for process in psutil.process_iter():
        try:
            with process.oneshot():
                rss_bytes = process.memory_info().rss
                if process.pid == os.getpid() or not rss_bytes:  # Kernel threads and zombies.
                    continue
                times = process.cpu_times()
                found.append(
                    Process(
                        pid=process.pid,
                        parent_pid=process.ppid(),
                        name=process.name(),
                        argv=tuple(process.cmdline()),
                        uid=process.uids().effective,
                        started_at=process.create_time(),
                        cpu_s=times.user + times.system,
                        rss_bytes=rss_bytes,
                    )
                )
        except psutil.Error:  # It ended meanwhile, or hidepid hides it.
            continue
    return tuple(found)
