"""A server that tuner starts inherits from tuner. This gives it what it had before instead."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from tuner.apply.model import Traits
from tuner.apply.services.detached import detached

_LIMIT = re.compile(r"^Max ([a-z ]+?) +(\d+|unlimited) +(\d+|unlimited)", re.M)
_IO_CLASSES_WITH_LEVELS = (1, 2)  # Real time and best effort.


def traits_of(pid: int) -> Traits | None:
    """None off Linux, or if the process has gone."""
    with suppress(OSError, psutil.Error):
        limits, status, oom_score_adj = (
            Path(f"/proc/{pid}/{name}").read_text(errors="replace")
            for name in ("limits", "status", "oom_score_adj")
        )
        umask = re.search(r"^Umask:\s*(\d+)", status, re.M)
        io_class, io_level = psutil.Process(pid).ionice()
        return Traits(
            nice=os.getpriority(os.PRIO_PROCESS, pid),
            scheduler=(os.sched_getscheduler(pid), os.sched_getparam(pid).sched_priority),
            io_priority=(int(io_class), io_level),
            cpus=tuple(sorted(os.sched_getaffinity(pid))),
            oom_score_adj=int(oom_score_adj),
            umask=int(umask[1], 8) if umask else None,
            limits=tuple(
                (name, _number(soft), _number(hard)) for name, soft, hard in _LIMIT.findall(limits)
            ),
        )
    return None


def take_on(traits: Traits | None, cgroups: tuple[str, ...] = ()) -> list[str]:
    """Changes the calling process. Returns the names of what it had no right to change."""
    for path in cgroups:  # First, since a cpuset resets the CPUs.
        with suppress(OSError):
            Path(path).write_text("0")
    refused = []
    for name, change in _changes(traits) if traits else ():
        try:
            change()
        except (OSError, ValueError, psutil.Error):
            refused.append(name)
    return refused


def out_of_reach(traits: Traits | None, cgroups: tuple[str, ...]) -> list[str]:
    """What `take_on` would fail to restore."""
    joinable = all(os.access(path, os.W_OK) for path in cgroups)
    return [*detached(partial(take_on, traits)), *([] if joinable else ["cgroup"])]


def _changes(traits: Traits) -> Iterator[tuple[str, Callable[[], object]]]:
    for number, (name, soft, hard) in enumerate(traits.limits):
        yield f"limit on {name}", partial(_set_limit, number, soft, hard)
    yield "nice value", partial(os.setpriority, os.PRIO_PROCESS, 0, traits.nice)
    policy, priority = traits.scheduler
    yield "scheduling policy", partial(os.sched_setscheduler, 0, policy, os.sched_param(priority))
    io_class, io_level = traits.io_priority
    level = io_level if io_class in _IO_CLASSES_WITH_LEVELS else None
    yield "I/O priority", partial(psutil.Process().ionice, io_class, level)
    yield "CPU affinity", partial(os.sched_setaffinity, 0, traits.cpus)
    score = Path("/proc/self/oom_score_adj")
    yield "oom_score_adj", partial(score.write_text, str(traits.oom_score_adj))
    if traits.umask is not None:
        yield "umask", partial(os.umask, traits.umask)


def _set_limit(number: int, soft: int, hard: int) -> None:
    own_hard = resource.getrlimit(number)[1]
    if number == resource.RLIMIT_NOFILE:  # The start script may have a higher one to set now.
        hard = max(hard, own_hard)
    try:
        resource.setrlimit(number, (soft, hard))
    except ValueError:  # Only the hard limit is out of reach, and the soft one is what binds.
        resource.setrlimit(number, (soft, own_hard))


def _number(text: str) -> int:
    return resource.RLIM_INFINITY if text == "unlimited" else int(text)
