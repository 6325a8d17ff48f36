"""The view of `tuner watch`: a screen for a terminal, or one line a sample for a pipe."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from tuner.model.evidence import Recording, Sample, Workers
from tuner.model.finding import Severity
from tuner.model.units import counted, format_size
from tuner.render.plain import printable
from tuner.render.style import BOLD, CYAN, DIM, GREEN, RED, SEVERITY, paint

ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l"  # The alternate screen, without a cursor or wrapping.
LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l"

LABEL_WIDTH = 13
BAR_WIDTH = 20
HIGH_SHARE = 0.85

_LEVELS = "▁▂▃▄▅▆▇█"
_STATES = {
    **{"R": "reading", "W": "working", "K": "keep-alive", "D": "DNS", "C": "closing"},
    **{"L": "logging", "G": "finishing", "S": "starting", "_": "idle"},
}
_LIMITS = {
    "accept-queue": "The accept queue is overflowing.",
    "workers": "Requests are waiting for an Apache worker.",
    "keep-alive": "Idle keep-alive connections hold the workers.",
    "php-fpm": "Requests are waiting for a PHP-FPM child.",
    "database": "The database has the CPU.",
    "cpu": "The CPU is the limit: more workers will not help.",
    "memory": "Memory has run out.",
    "descriptors": "File descriptors have run out.",
}


def sample_line(sample: Sample | None, bottleneck: str | None) -> str:
    if sample is None:
        return f"{_clock(time.time())} down"
    apache = sample.apache
    pools = (
        f"{printable(key)}={pool.busy}/{pool.limit}+{pool.queued}"
        for key, pool in sample.pools.items()
    )
    return " ".join(
        (
            _clock(sample.at + sample.length_s),
            f"workers={apache.busy}/{apache.limit}",
            f"keep-alive={apache.keep_alive}",
            f"queue={apache.queued}/{sample.backlog}",
            f"dropped={sample.dropped}",
            *pools,
            f"cpu={sample.server_cpus:.2f}/{sample.cpus:g}",
            f"memory={sample.memory_share:.0%}",
            f"limit={bottleneck or 'none'}",
        )
    )


def screen(
    title: str,
    recording: Recording,
    sample: Sample | None,
    bottleneck: str | None,
    footer: str,
    size: tuple[int, int],
) -> str:
    """Draws over the last screen. `size` is in columns and rows."""
    columns, rows = size
    lines = [paint(f"{printable(title)}  {_clock(time.time())}", BOLD), ""]
    if sample is None:
        lines.append(paint("The server is down. Waiting for it to come back.", RED))
    else:
        history, front, back = _history(recording, columns), _apache(sample), _machine(sample)
        room = rows - len(history) - len(front) - len(back) - 7
        warning = SEVERITY[Severity.WARNING]
        verdict = paint(_LIMITS[bottleneck], warning) if bottleneck else paint("No limit.", GREEN)
        lines += [verdict, "", *front, *_pools(sample, room), *back, "", *history]
    lines = [*lines[: max(1, rows - 2)], "", paint(printable(footer), DIM)][:rows]
    return "\x1b[H" + "\x1b[K\n".join(lines) + "\x1b[K\x1b[J"


def _apache(sample: Sample) -> list[str]:
    apache = sample.apache
    working = apache.busy - apache.keep_alive
    states = [f"{n} {_STATES[x]}" for x in _STATES if (n := sample.scoreboard.get(x))] or [
        f"{working} working",
        *([f"{apache.keep_alive} keep-alive"] if apache.keep_alive else []),
        f"{max(0, apache.started - apache.busy)} idle",
    ]
    dropped = paint(f", {sample.dropped} dropped", RED) if sample.dropped else ""
    cookies = f", {counted(sample.syn_cookies, 'SYN cookie')}" if sample.syn_cookies else ""
    queue = f"{apache.queued} of {sample.backlog} waiting{dropped}{cookies}"
    return [
        _gauge("Accept queue", apache.queued, sample.backlog, queue),
        _gauge("Apache", apache.busy, apache.limit, _busy(apache)),
        _detail([*states, counted(sample.connections, "connection")]),
    ]


def _pools(sample: Sample, rows: int) -> Iterator[str]:
    pools = sorted(sample.pools.items(), key=lambda item: -item[1].busy - item[1].queued)
    shown = pools if len(pools) <= rows else pools[: max(1, rows - 1)]
    for key, pool in shown:
        waiting = paint(f", {pool.queued} waiting", RED) if pool.queued else ""
        label = f"Pool {printable(key.rpartition('/')[2])}"
        yield _gauge(label, pool.busy, pool.limit, _busy(pool) + waiting)
    if more := len(pools) - len(shown):
        yield _detail([f"and {counted(more, 'quieter pool')}"])


def _machine(sample: Sample) -> list[str]:
    shares = {
        "machine": sample.machine_busy_share,
        "throttled": sample.throttled_share,
        "stolen": sample.steal_share,
        "pressure": sample.pressure.get("cpu", 0),
    }
    parts = {"Apache": sample.apache_cpus, "PHP-FPM": sample.php_cpus}
    parts["database"] = sample.database_cpus
    used = f"{sample.server_cpus:.2f} of {counted(round(sample.cpus, 2), 'CPU')}"
    memory = f"{format_size(sample.memory_bytes)} of {format_size(sample.memory_limit_bytes)}"
    if sample.oom_kills:
        memory += paint(f", {sample.oom_kills} killed", RED)
    if (stalled := sample.pressure.get("memory", 0)) >= 0.01:
        memory += f", pressure {stalled:.0%}"
    if sample.swapped_in_bytes:
        memory += f", {format_size(sample.swapped_in_bytes)} swapped in"
    return [
        _gauge("CPU", sample.server_cpus, sample.cpus, used),
        _detail(
            [f"{name} {cpus:.2f}" for name, cpus in parts.items() if cpus]
            + [f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.01]
        ),
        _gauge("Memory", sample.memory_bytes, sample.memory_limit_bytes, memory),
        _gauge("Descriptors", sample.descriptor_share, 1, f"{sample.descriptor_share:.0%}"),
    ]


def _history(recording: Recording, columns: int) -> list[str]:
    recent = recording.timeline[-max(1, columns - LABEL_WIDTH - 1) :]
    held = [f"{each.bottleneck} {each.seconds:.0f} s" for each in recording.strains]
    rows = {
        "Workers": _spark([x.apache.busy / max(1, x.apache.limit) for x in recent]),
        "CPU": _spark([x.server_cpus / (x.cpus or 1) for x in recent]),
        "Limits so far": ", ".join(sorted(held)) or "none",
    }
    return [f"{label:<{LABEL_WIDTH}} {text}" for label, text in rows.items()]


def _busy(workers: Workers) -> str:
    rate = "" if workers.requests_per_s is None else f", {workers.requests_per_s:.0f} requests/s"
    return f"{workers.busy} of {workers.limit} busy{rate}"


def _gauge(label: str, used: float, limit: float, text: str) -> str:
    share = min(1.0, used / limit) if limit else 0.0
    filled = max(round(share * BAR_WIDTH), 1 if share >= 0.01 else 0)
    bar = paint("█" * filled, RED if share >= HIGH_SHARE else CYAN)
    rest = paint("·" * (BAR_WIDTH - filled), DIM)
    return f"{label[:LABEL_WIDTH]:<{LABEL_WIDTH}} {bar}{rest} {text}"


def _detail(parts: Sequence[str]) -> str:
    return " " * (LABEL_WIDTH + 1) + paint(", ".join(parts), DIM)


def _spark(shares: Sequence[float]) -> str:
    top = len(_LEVELS) - 1
    return paint("".join(_LEVELS[min(top, round(x * top))] for x in shares), CYAN)


def _clock(at: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(at))
