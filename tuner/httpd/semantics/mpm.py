"""What each MPM makes of the numbers written for it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Optional

from tuner.model.config import Version, at_least

_THREADED = {
    "StartServers": 3,
    "MinSpareThreads": 75,
    "MaxSpareThreads": 250,
    "ServerLimit": 16,
    "ThreadLimit": 64,
    "ThreadsPerChild": 25,
    "MaxRequestWorkers": 400,
}
# Each limit comes before what it limits, which is the order that 2.2 needs them written in.
MPM_DEFAULTS: Mapping[str, Mapping[str, int]] = {
    "prefork": {
        "StartServers": 5,
        "MinSpareServers": 5,
        "MaxSpareServers": 10,
        "ServerLimit": 256,
        "MaxRequestWorkers": 256,
    },
    "worker": _THREADED,
    "event": _THREADED,
    "winnt": {"ThreadLimit": 1920, "ThreadsPerChild": 64},
}
MPM_DIRECTIVES: Mapping[str, tuple[str, ...]] = {
    mpm: tuple(defaults) for mpm, defaults in MPM_DEFAULTS.items()
}
_WORKERS_DEPEND_ON = ("ServerLimit", "ThreadLimit", "ThreadsPerChild")
# The other directives that can change each one's effective value.
DEPENDS_ON: Mapping[str, tuple[str, ...]] = {
    "ThreadsPerChild": ("ThreadLimit",),
    "MaxRequestWorkers": _WORKERS_DEPEND_ON,
    "StartServers": (*_WORKERS_DEPEND_ON, "MaxRequestWorkers"),
    "MaxSpareServers": ("MinSpareServers",),
    "MaxSpareThreads": ("MinSpareThreads", "ThreadLimit", "ThreadsPerChild"),
}

SPARE_SLOTS_SINCE = (2, 4, 24)  # Before it, event uses no slot past MaxRequestWorkers' children.

_MAX_SERVERS = {"prefork": 200_000, "worker": 20_000, "event": 20_000, "winnt": 1}
_MAX_THREADS = {"prefork": 1, "worker": 20_000, "event": 100_000, "winnt": 15_000}

# The numbers that `httpd -t` prints. The error log has each of them plus one.
_CODES = {
    ("ServerLimit", "high"): {"prefork": 175, "worker": 300, "event": 497},
    ("ServerLimit", "low"): {"prefork": 177, "worker": 302, "event": 499},
    ("ThreadLimit", "high"): {"worker": 305, "event": 502, "winnt": 439},
    ("ThreadLimit", "low"): {"worker": 307, "event": 504, "winnt": 441},
    ("ThreadsPerChild", "high"): {"worker": 310, "event": 507, "winnt": 444},
    ("ThreadsPerChild", "low"): {"worker": 312, "event": 509, "winnt": 446},
    ("MaxRequestWorkers", "low"): {"prefork": 182, "worker": 314, "event": 511},
    ("MaxRequestWorkers", "uneven"): {"worker": 316, "event": 513},
    ("MaxRequestWorkers", "high"): {"prefork": 180, "worker": 318, "event": 515},
    ("StartServers", "low"): {"prefork": 184, "worker": 320, "event": 517},
    ("MinSpareServers", "low"): {"prefork": 186},
    ("MinSpareThreads", "low"): {"worker": 322, "event": 519},
}


class Clamp(NamedTuple):
    """One correction. A value corrected twice has two, with the same two numbers."""

    name: str
    written: int  # The default, where no line sets it.
    effective: int
    code: Optional[str]  # None where httpd prints no code: a silent correction, or 2.2.
    cause: str


def hard_limit(mpm: str, name: str) -> int:
    """The most that this directive can mean, whatever the others say."""
    if name in ("ThreadLimit", "ThreadsPerChild"):
        return _MAX_THREADS[mpm]
    if name in ("MaxRequestWorkers", "MinSpareThreads", "MaxSpareThreads"):
        return _MAX_SERVERS[mpm] * _MAX_THREADS[mpm]
    return _MAX_SERVERS[mpm]


def clamp(
    mpm: str, written: Mapping[str, int], version: Version
) -> tuple[dict[str, int], tuple[Clamp, ...]]:
    """Every effective value, and the corrections. For 2.2, the order of `written` counts."""
    return clamp_lines(mpm, written.items(), version)


def clamp_lines(
    mpm: str, lines: Iterable[tuple[str, int]], version: Version
) -> tuple[dict[str, int], tuple[Clamp, ...]]:
    """As `clamp`, for every line in reading order, repeats included."""
    sizing = _Sizing(mpm, version)
    own = [line for line in lines if line[0] in sizing.values]
    asked = {**sizing.values, **dict(own)}
    if at_least(version, (2, 4)):
        sizing.values.update(own)
        sizing.check_all()
    else:
        sizing.check_each(own)
    sizing.correct_at_start()
    values = sizing.values
    return values, tuple(
        Clamp(name, asked[name], values[name], code, cause) for name, code, cause in sizing.made
    )


class _Sizing:
    """The MPM's variables, as its checks change them."""

    def __init__(self, mpm: str, version: Version) -> None:
        self.mpm = mpm
        self.version = version
        self.values = dict(MPM_DEFAULTS[mpm])
        self.made: list[tuple[str, Optional[str], str]] = []

    @property
    def threads(self) -> int:
        return self.values.get("ThreadsPerChild", 1)

    def check_all(self) -> None:
        """2.4 checks once everything is read."""
        spares = ("StartServers", "MinSpareServers", "MinSpareThreads")
        for name in (*_WORKERS_DEPEND_ON, "MaxRequestWorkers", *spares):
            if name in self.values:
                self._check(name)

    def check_each(self, lines: list[tuple[str, int]]) -> None:
        """2.2 checks each line against those before it, and remembers a number of children."""
        names = [name for name, _ in lines]
        if "MaxRequestWorkers" in names and "ThreadsPerChild" in names:
            # It swaps the first of each if need be, so that the threads are known first.
            a, b = names.index("MaxRequestWorkers"), names.index("ThreadsPerChild")
            if a < b:
                lines[a], lines[b] = lines[b], lines[a]
        children = self.values.get("ServerLimit", 1)
        for name, value in lines:
            self.values[name] = value
            self.made = [made for made in self.made if made[0] != name]
            self._check(name)
            if name == "MaxRequestWorkers":
                children = self.values[name] // self.threads
        if "MaxRequestWorkers" in self.values:
            self.values["MaxRequestWorkers"] = children * self.threads
            self._check("MaxRequestWorkers")

    def correct_at_start(self) -> None:
        """The corrections that httpd makes without a word."""
        values = self.values
        if "StartServers" in values:
            children = values["MaxRequestWorkers"] // self.threads
            self._at_most("StartServers", children, f"the worker limit allows {children} children")
        if "MaxSpareServers" in values:
            least = values["MinSpareServers"]
            self._at_least("MaxSpareServers", least + 1, f"MinSpareServers is {least}")
        if "MaxSpareThreads" in values:
            least = values["MinSpareThreads"]
            margin = self.threads + at_least(self.version, (2, 4, 17))
            cause = f"MinSpareThreads is {least} and ThreadsPerChild is {self.threads}"
            self._at_least("MaxSpareThreads", least + margin, cause)

    def _check(self, name: str) -> None:
        if name in ("ServerLimit", "ThreadLimit"):
            most = hard_limit(self.mpm, name)
            self._at_most(name, most, f"the compiled-in limit is {most}")
        elif name == "ThreadsPerChild":
            most = self.values["ThreadLimit"]
            self._at_most(name, most, f"ThreadLimit is {most}")
        elif name == "MaxRequestWorkers":
            self._check_workers()
        if not name.startswith("MaxSpare"):
            self._at_least(name, 1, "the least is 1")

    def _check_workers(self) -> None:
        name, threads, children = "MaxRequestWorkers", self.threads, self.values["ServerLimit"]
        cause = f"ServerLimit is {children}"
        if self.mpm != "prefork":
            cause += f" and ThreadsPerChild is {threads}"
            self._at_least(name, threads, f"ThreadsPerChild is {threads}")
            even = self.values[name] // threads * threads
            if even != self.values[name]:
                self._set(name, even, "uneven", f"not a multiple of ThreadsPerChild {threads}")
        self._at_most(name, children * threads, cause)

    def _at_most(self, name: str, most: int, cause: str) -> None:
        if self.values[name] > most:
            self._set(name, most, "high", cause)

    def _at_least(self, name: str, least: int, cause: str) -> None:
        if self.values[name] < least:
            self._set(name, least, "low", cause)

    def _set(self, name: str, value: int, kind: str, cause: str) -> None:
        number = _CODES.get((name, kind), {}).get(self.mpm)
        coded = number and at_least(self.version, (2, 4))
        self.values[name] = value
        self.made.append((name, f"AH{number:05}" if coded else None, cause))
