"""What a host offers. Every reader reaches the machine through this, and only reads.

Each method returns None for what does not exist and `Unknown` for what could not be read.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import BinaryIO, Literal, NamedTuple, Optional

from tuner.model.checkout import Checkout, Image
from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown

MAX_FILE_BYTES = 64 * MIB
# For the programs that tuner runs on a host, instead of the PATH of whoever called it.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

Kind = Literal["file", "directory", "link", "other"]


class DirectoryEntry(NamedTuple):
    name: str
    kind: Kind  # Of the entry itself: links are not followed.


class Stat(NamedTuple):
    kind: Kind
    size_bytes: int
    mode: int  # Permission bits.
    uid: int
    gid: int
    modified_at: float
    identity: tuple[int, int]  # Device and inode.
    links: int


class Listener(NamedTuple):
    """A listening TCP socket."""

    port: int
    backlog: int  # After the kernel capped it at somaxconn.
    waiting: int  # Connections in the accept queue now.
    inode: int
    dropped: int = 0  # Packets, for any reason, since it was opened.


class Connection(NamedTuple):
    """An accepted TCP connection. Who is at the other end is not read."""

    port: int
    unsent_bytes: int  # Written, and waiting for the client or the network to take more.
    idle_s: Optional[float]  # Since the last response; None if the client has spoken since.
    silent_s: float = 0.0  # Since the client last sent anything.


class Process(NamedTuple):
    """One running process."""

    pid: int
    parent_pid: int
    name: str
    argv: tuple[str, ...]
    uid: int
    started_at: float
    cpu_s: float
    rss_bytes: int

    @property
    def title(self) -> str:
        """As ps shows it. PHP-FPM overwrites its arguments with one, and pads it."""
        return " ".join(self.argv).strip()


class Hardware(NamedTuple):
    """For systems without Linux's /proc."""

    os: str
    kernel: str
    memory_bytes: int
    cpus: int
    swap_bytes: int
    swap_used_bytes: int


class Output(NamedTuple):
    """What a command printed, and how it ended."""

    status: int
    stdout: str
    stderr: str


def decode(data: bytes) -> str:
    """Bytes as text, losslessly: what is not UTF-8 comes back through `encode`."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Host(ABC):
    live: bool  # Whether it has processes and a kernel, rather than only files.
    entered_through: int | None = None  # For a container, the process whose files these are.
    checkout: Checkout | None = None
    image: Image | None = None  # The one that a checkout builds or runs.

    @abstractmethod
    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        """A regular file, or /dev/null. With `follow=False`, no part of the path may be a link."""

    @abstractmethod
    def open_log(self, path: str) -> Fact[Optional[BinaryIO]]:
        """A regular file of any size, to seek in and stream. The caller closes it.

        Logs lie in directories that tenants can write, so a link is followed only if root, the
        reader or the file's own owner made it.
        """

    @abstractmethod
    def list_dir(self, path: str) -> Fact[Optional[tuple[DirectoryEntry, ...]]]:
        """Entries in bytewise order of name."""

    @abstractmethod
    def stat(self, path: str, *, follow: bool = True) -> Fact[Optional[Stat]]: ...

    @abstractmethod
    def read_link(self, path: str) -> Fact[Optional[str]]:
        """A link's own text; None if the path is not a link."""

    @abstractmethod
    def real_path(self, path: str) -> str:
        """The path on this host with every link and `..` resolved, as far as it exists."""

    @abstractmethod
    def processes(self) -> Fact[tuple[Process, ...]]:
        """Every process but tuner's own."""

    @abstractmethod
    def hardware(self) -> Fact[Hardware]: ...

    @abstractmethod
    def query(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Fact[Output]:
        """Run an inspection command, such as `httpd -v`, without a shell."""

    def listeners(self) -> Fact[tuple[Listener, ...]]:
        return Unknown("this host does not show its sockets")

    def connections(self, ports: Collection[int]) -> Fact[tuple[Connection, ...]]:
        """Those that a process has accepted on these local ports."""
        return Unknown("this host does not show its sockets")

    def read_text(self, path: str, *, limit_bytes: int = MAX_FILE_BYTES) -> Fact[Optional[str]]:
        data = self.read_bytes(path, limit_bytes=limit_bytes)
        return decode(data) if isinstance(data, bytes) else data

    def is_file(self, path: str) -> bool:
        found = self.stat(path)
        return isinstance(found, Stat) and found.kind == "file"

    def is_dir(self, path: str) -> bool:
        found = self.stat(path)
        return isinstance(found, Stat) and found.kind == "directory"

    def is_foreign_link(self, path: str) -> bool:
        """A user's link to anything but their own. A tenant could lead root anywhere with one."""
        link = self.stat(path, follow=False)
        if not isinstance(link, Stat) or link.kind != "link" or link.uid == 0:
            return False
        target = self.stat(path)
        return not isinstance(target, Stat) or target.uid != link.uid
