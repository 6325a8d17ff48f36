"""A container, seen from the machine that runs it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Optional, TypeVar

from tuner.host.base import MAX_FILE_BYTES, Connection, Hardware, Listener, Output, Process
from tuner.host.live import LiveHost
from tuner.host.root import RootHost
from tuner.model.errors import InputError
from tuner.model.unknown import Fact, Unknown

T = TypeVar("T")

_CLONE_NEWNET = 0x40000000
_KERNEL_PATH = re.compile(r"/(proc|sys)(/|$)")
_PROCESS_LINK = re.compile(r"/proc/\d+/(exe|cwd)")


class ContainerHost(RootHost):
    """The files that one process sees, with this machine's /proc and /sys. Nothing is run.

    Process ids are those of this machine, not those that the container shows.
    """

    live = True

    def __init__(self, outside: LiveHost, pid: int) -> None:
        if not outside.is_dir(f"/proc/{pid}/root/"):
            raise InputError(f"process {pid} is in a container; run as root to read its files")
        super().__init__(f"/proc/{pid}/root")
        self.entered_through = pid
        self._outside = outside
        self._processes: Fact[tuple[Process, ...]] | None = None

    def locate(self, path: str, *, follow: bool = True) -> str:
        if path == "/proc/net" or path.startswith("/proc/net/"):
            return f"/proc/{self.entered_through}{path.removeprefix('/proc')}"
        return path if _is_the_kernels(path) else super().locate(path, follow=follow)

    def real_path(self, path: str) -> str:
        return path if _is_the_kernels(path) else super().real_path(path)

    def _open(self, path: str, local: str) -> int:
        if _is_the_kernels(path):
            return super()._open(path, local)
        # A link swapped in since the path was resolved would lead to this machine's files.
        return self._open_plainly(self.real_path(path))

    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        read = partial(super().read_bytes, path, limit_bytes=limit_bytes, follow=follow)
        return self._in_its_network(read) if path.startswith("/proc/sys/net/") else read()

    def read_link(self, path: str) -> Fact[Optional[str]]:
        target = super().read_link(path)
        if isinstance(target, str) and _PROCESS_LINK.fullmatch(path):
            top = self._outside.read_link(self.directory)  # Not "/" where it is a chroot.
            if isinstance(top, str) and f"{target}/".startswith(f"{top}/"):
                return target.removeprefix(top) or "/"
        return target

    def processes(self) -> Fact[tuple[Process, ...]]:
        if self._processes is None:
            self._processes = self._own_processes()
        return self._processes

    def _own_processes(self) -> Fact[tuple[Process, ...]]:
        everyone = self._outside.processes()
        if isinstance(everyone, Unknown):
            return everyone
        # Its services may have mount namespaces of their own, but they share its process ids.
        links = [link for link in ("ns/pid", "ns/mnt") if self._differs(link)] or ["root"]
        wanted = {link: self._link(self.entered_through, link) for link in links}
        return tuple(
            process
            for process in everyone
            if any(self._link(process.pid, link) == wanted[link] for link in links)
        )

    def listeners(self) -> Fact[tuple[Listener, ...]]:
        return self._in_its_network(self._outside.listeners)

    def connections(self, ports: Collection[int]) -> Fact[tuple[Connection, ...]]:
        return self._in_its_network(partial(self._outside.connections, ports))

    def hardware(self) -> Fact[Hardware]:
        return self._outside.hardware()

    def query(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Fact[Output]:
        return Unknown("nothing in a container is run from outside", "run tuner inside it")

    def _link(self, pid: int | str | None, name: str) -> Fact[Optional[str]]:
        return self._outside.read_link(f"/proc/{pid}/{name}")

    def _differs(self, link: str) -> bool:
        return self._link(self.entered_through, link) != self._link("self", link)

    def _in_its_network(self, read: Callable[[], Fact[T]]) -> Fact[T]:
        """Network settings are those of the reader's namespace: read in a thread that joins it."""
        if not self._differs("ns/net"):
            return read()
        import ctypes
        from concurrent.futures import ThreadPoolExecutor

        def join_and_read() -> Fact[T]:
            try:
                with open(f"/proc/{self.entered_through}/ns/net", "rb") as namespace:
                    if ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) != 0:
                        raise PermissionError
            except OSError:
                return Unknown("cannot read the container's network settings", "run tuner in it")
            return read()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(join_and_read).result()


def _is_the_kernels(path: str) -> bool:
    # /proc/PID/root and /proc/PID/cwd lead on to this machine's files, as `..` does: a path in
    # the container's configuration must not reach those.
    return bool(_KERNEL_PATH.match(path)) and not re.search(
        r"/\.\.(/|$)|/(root|cwd|fd/+\d+)/", path
    )
