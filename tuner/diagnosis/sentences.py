"""A bottleneck and the evidence for it, as the sentence that opens the report."""

from __future__ import annotations

from tuner.diagnosis.bottleneck import Bottleneck, uses_all_its_cpu
from tuner.diagnosis.peak import (
    ACCEPT_QUEUE,
    APPLICATION,
    BACKEND,
    CPU,
    DATABASE,
    DESCRIPTORS,
    KEEP_ALIVE,
    MEMORY,
    TASKS,
    Cpu,
    Peak,
    PoolLoad,
)
from tuner.model.units import counted, duration_text

NOTABLE_STEAL_SHARE = 0.1
NEARLY_ALL_SHARE = 0.9
MOST_NAMED = 3

_OPENINGS = {
    MEMORY: "Memory is the limit",
    DESCRIPTORS: "File descriptors are the limit",
    TASKS: "Apache cannot start more workers",
    DATABASE: "The database's connections are the limit",
}


def sentence_of(peak: Peak, found: Bottleneck) -> str:
    kind, load = found
    when = "at the peak" if peak.seconds is None else f"for {duration_text(peak.seconds)}"
    if kind in peak.ran_out:
        return f"{_OPENINGS[kind]}: {peak.ran_out[kind]}."
    if peak.cpu and kind == CPU:
        evidence = _cpu_evidence(peak.cpu, is_estimate=peak.seconds is None)
        return f"The CPU is the limit: {when} {evidence}, so more workers will not help."
    if peak.cpu and kind == DATABASE:
        return (
            f"The database is the limit: {when} it used about {peak.cpu.database:.1f} CPUs of a"
            " full machine while pages waited, so more workers will not help."
        )
    if kind == ACCEPT_QUEUE:
        return (
            f"The accept queue is the limit: it holds {peak.backlog}, and the kernel dropped"
            f" {counted(peak.dropped, 'connection attempt')}. Each of those clients waited a"
            " second or more to try again."
        )
    if kind == APPLICATION or load is None:
        return f"The application is the limit: there were workers to spare, yet {peak.slow_pages}."
    return _out_of_workers(peak, kind, load, when)


def _out_of_workers(peak: Peak, kind: str, load: PoolLoad, when: str) -> str:
    is_front = load is peak.front
    whose = "" if is_front else _full_pools(peak, load)
    busy = f"{when} {_all_of(load)}{f' of {whose}' * (whose not in ('', load.runtime))} were"
    if kind == BACKEND and is_front and load.key not in peak.failing:
        return f"The limit is probably a backend: {busy} busy. They waited for {peak.waited_for}."
    if kind == BACKEND and load.key in peak.failing:
        return (
            f"What lies behind {load.runtime} is failing: {busy} busy, but"
            f" {peak.failing[load.key]}. More workers would only wait for it too."
        )
    if kind == KEEP_ALIVE:
        idle = f"{load.idle:.0f}"
        if peak.seconds is None:
            idle = "nearly all" if load.idle >= load.busy * NEARLY_ALL_SHARE else f"about {idle}"
        return (
            f"Idle keep-alive connections are the limit: {busy} in use, but {idle} were only"
            " waiting for an idle client."
        )
    opening = "Apache's workers are the limit" if is_front else f"{load.runtime} is the limit"
    doing = ", most of them sending large files" if is_front and peak.downloads else ""
    doing = f", {_long_lived(load, peak)}" if load.is_mostly_long_lived else doing
    waiting = load.present.least * (1 if is_front else peak.growth.least) - load.busy
    queue = f", and at least {counted(round(waiting), 'request')} waited" if waiting >= 1 else ""
    if load.is_mostly_long_lived:
        rest = "Each of those keeps its worker for as long as it is open, on event too."
    elif load.workers_per_cpu is None and peak.seconds is None:
        rest = "Could not check whether the CPUs had room for more, so tuner raises no limit."
    elif is_front:
        rest = "The CPUs had room for more."
    else:
        rest = "The CPUs had room for more, and more Apache workers alone will not help."
    return f"{opening}: {busy} busy{doing}{queue}. {rest}"


def _long_lived(load: PoolLoad, peak: Peak) -> str:
    bound = "up to " if load.tunnels_are_a_guess else "at least " * (peak.seconds is None)
    stream = "a long request such as an event stream or a long poll"
    counts = {"a WebSocket": load.tunnels, stream: load.streams}
    held = " and ".join(f"{count:.0f} holding {what}" for what, count in counts.items() if count)
    return bound + held


def _all_of(load: PoolLoad) -> str:
    if load.started >= load.limit:
        return f"all {load.limit} {load.noun}"
    return f"the {load.started} {load.noun} (of {load.limit}, started too slowly)"


def _full_pools(peak: Peak, first: PoolLoad) -> str:
    others = [load.label for load in peak.behind if load.is_full and load is not first]
    if len(others) >= MOST_NAMED:
        return f"{first.label}, and those of {len(others)} other pools,"
    return f"{first.label}, and those of {' and '.join(others)}," if others else first.label


def _cpu_evidence(cpu: Cpu, *, is_estimate: bool) -> str:
    if whole := cpu.machine_wide:
        return (
            f"sysstat shows the machine's {counted(whole.cpus, 'CPU')} {whole.busy_share:.0%} busy"
            f" over {duration_text(whole.length_s)}, with a run queue of {whole.run_queue}"
        )
    allowed, about = counted(round(cpu.allowed, 2), "CPU"), "about " * is_estimate
    share = f"{about}{min(1, cpu.server / cpu.allowed):.0%} of its {allowed}"
    if uses_all_its_cpu(cpu):
        return f"the server used {share}{' and its quota throttled it' * cpu.is_throttled}"
    rest = "other work had the rest"
    if cpu.stolen_share >= NOTABLE_STEAL_SHARE:
        rest = f"the hypervisor took {cpu.stolen_share:.0%}"
    elif cpu.database * 2 >= cpu.allowed - cpu.server:
        rest = "the database had most of the rest"
    return f"workers waited for a CPU while the server got {share} and {rest}"
