"""The CPU time that a backend has spent on requests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.host.base import Host
from tuner.model.evidence import Effort
from tuner.probe.activity.tasks import Task, read_effort
from tuner.probe.backends.program import read_threads
from tuner.probe.textfiles import text_of, whole_number

# A JVM's first threads start the application and compile it: work that ends, whatever the traffic.
_STARTING_THREADS = ("java", "C1 CompilerThre", "C2 CompilerThre", "Catalina-utilit")
_FIRST_THREADS = 48


def request_effort(host: Host, parent: Task, children: Sequence[Task]) -> Effort:
    effort = read_effort(host, parent, children)
    threads = read_threads(host, parent.pid, _FIRST_THREADS) if parent.name == "java" else ()
    starting = (f"{x.directory}/schedstat" for x in threads if x.name in _STARTING_THREADS)
    starting_ns = sum(whole_number(text_of(host, x).partition(" ")[0]) or 0 for x in starting)
    return replace(effort, cpu_s=max(0.0, effort.cpu_s - starting_ns / 1e9))
