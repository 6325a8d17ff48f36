"""The application processes that a module of Apache starts: mod_wsgi, mod_fcgid and Passenger."""

from __future__ import annotations

from dataclasses import dataclass, field

from tuner.model.evidence import Effort
from tuner.model.process import ProcessMemory

WSGI, FCGID, PASSENGER = MODULES = ("wsgi", "fcgid", "passenger")
# By module: its name for people, and what its pools' workers are called.
NAMES = {
    WSGI: ("mod_wsgi", "threads"),
    FCGID: ("mod_fcgid", "processes"),
    PASSENGER: ("Passenger", "processes"),
}


@dataclass(frozen=True)
class Application:
    """The processes of one pool. It holds no name of a program or a directory."""

    key: str  # "wsgi/shop" for a daemon group; "fcgid" and "passenger" have one pool each.
    processes: tuple[ProcessMemory, ...] = ()  # Each with the memory of its own children.
    helpers: tuple[ProcessMemory, ...] = ()  # Those that start them, and serve no request.
    effort: Effort = field(default_factory=Effort)  # Of those that are still running.
    # For each process, the CPU time of each thread that takes requests.
    thread_cpu_s: tuple[tuple[float, ...], ...] = ()
    programs: int = 0  # How many different ones there are.
    # For each process: its program's number, and its site's place among the servers or -1.
    owners: tuple[tuple[int, int], ...] = ()
    wake_ups: tuple[int, ...] = ()  # Of each process that takes one request at a time.
    is_asynchronous: bool = False  # One of them takes any number of requests in a process.
