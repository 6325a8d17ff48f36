"""The screen of `tuner watch` on a terminal."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Group
from rich.table import Table
from rich.text import Text

from tuner.model.evidence import Recording, Sample, Workers
from tuner.model.text import printable
from tuner.model.units import counted, format_size
from tuner.watch.views.sample_line import clock

Row = tuple[str, Text]  # A label, and what stands beside it.

BAR_WIDTH = 20
HIGH_SHARE = 0.85

_ROWS_AROUND = 6  # The title, the verdict and the footer, each with an empty line.
_HISTORY = ("Workers", "CPU", "Limits so far")
_LEVELS = "▁▂▃▄▅▆▇█"
_STATES = {
    **{"R": "reading", "W": "working", "K": "keep-alive", "D": "DNS", "C": "closing"},
    **{"L": "logging", "G": "finishing", "S": "starting", "_": "idle"},
}
_LIMITS = {
    "accept-queue": "The accept queue is overflowing.",
    "workers": "Requests are waiting for an Apache worker.",
    "keep-alive": "Idle keep-alive connections hold the workers.",
    "wsgi": "Requests are waiting for a thread of mod_wsgi.",
    "fcgid": "Requests are waiting for a process of mod_fcgid.",
    "passenger": "Requests are waiting for a process of Passenger.",
    "php-fpm": "Requests are waiting for a PHP-FPM child.",
    "database": "The database has the CPU.",
    "cpu": "The CPU is the limit: more workers will not help.",
    "memory": "Memory has run out.",
    "descriptors": "File descriptors have run out.",
}


def screen(
    title: str,
    recording: Recording,
    sample: Sample | None,
    bottleneck: str | None,
    footer: str,
    size: tuple[int, int],
) -> Group:
    """`size` is in columns and rows."""
    head, foot = _line(f"{title}  {clock(time.time())}", "bold"), _line(footer, "dim")
    if sample is None:
        down = _line("The server is down. Waiting for it to come back.", "red")
        return Group(head, "", down, "", foot)
    columns, height = size
    room = height - _ROWS_AROUND
    verdict = (
        _line(_LIMITS[bottleneck], "bold yellow") if bottleneck else _line("No limit.", "green")
    )
    front, back = _apache(sample), [*_machine(sample), ("", Text())]
    rows = [*front, *_pools(sample, room - len(front) - len(back) - len(_HISTORY)), *back]
    label_width = max(cell_len(label) for label in (*_HISTORY, *(label for label, _ in rows)))
    rows += zip(_HISTORY, _history(recording, columns - label_width - 1))
    grid = Table.grid(padding=(0, 1), expand=True)
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True, overflow="crop", ratio=1)
    for label, text in rows[: max(0, room)]:
        grid.add_row(Text(label), text)
    return Group(head, "", verdict, "", grid, "", foot)


def _line(text: str, style: str) -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="crop")


def _apache(sample: Sample) -> list[Row]:
    apache = sample.apache
    working = apache.busy - apache.keep_alive
    states = [f"{n} {_STATES[x]}" for x in _STATES if (n := sample.scoreboard.get(x))] or [
        f"{working} working",
        *([f"{apache.keep_alive} keep-alive"] if apache.keep_alive else []),
        f"{max(0, apache.started - apache.busy)} idle",
    ]
    dropped = _alarm(sample.dropped, "dropped")
    cookies = f", {counted(sample.syn_cookies, 'SYN cookie')}" if sample.syn_cookies else ""
    queue = Text.assemble(f"{apache.queued} of {sample.backlog} waiting", dropped, cookies)
    return [
        _gauge("Accept queue", apache.queued, sample.backlog, queue),
        _gauge("Apache", apache.busy, apache.limit, _busy(apache)),
        _detail([*states, counted(sample.connections, "connection")]),
        *([_detail(held)] if (held := list(_long_lived(sample))) else []),
    ]


def _long_lived(sample: Sample) -> Iterator[str]:
    if sample.tunnels:
        yield counted(sample.tunnels, "WebSocket")
    if sample.streams:
        yield counted(sample.streams, "stream")
    if sample.unanswered:
        yield f"{sample.unanswered} in a long poll or stalled"


def _pools(sample: Sample, rows: int) -> Iterator[Row]:
    pools = sorted(sample.pools.items(), key=lambda item: -item[1].busy - item[1].queued)
    shown = pools if len(pools) <= rows else pools[: max(1, rows - 1)]
    for key, pool in shown:
        waiting = _alarm(pool.queued, "waiting")
        label = f"Pool {printable(key.rpartition('/')[2])}"
        yield _gauge(label, pool.busy, pool.limit, _busy(pool) + waiting)
    if more := len(pools) - len(shown):
        yield _detail([f"and {counted(more, 'quieter pool')}"])


def _machine(sample: Sample) -> list[Row]:
    shares = {
        "machine": sample.machine_busy_share,
        "throttled": sample.throttled_share,
        "stolen": sample.steal_share,
        "pressure": sample.pressure.get("cpu", 0),
    }
    parts = {"Apache": sample.apache_cpus, "PHP-FPM": sample.php_cpus}
    parts |= {"backends": sample.backend_cpus} if sample.backend_cpus else {}
    parts["database"] = sample.database_cpus
    used = f"{sample.server_cpus:.2f} of {counted(round(sample.cpus, 2), 'CPU')}"
    memory = Text(f"{format_size(sample.memory_bytes)} of {format_size(sample.memory_limit_bytes)}")
    memory += _alarm(sample.oom_kills, "killed")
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


def _history(recording: Recording, width: int) -> list[Text]:
    recent = recording.timeline[-max(1, width) :]
    held = [f"{each.bottleneck} {each.seconds:.0f} s" for each in recording.strains]
    return [
        _spark([x.apache.busy / max(1, x.apache.limit) for x in recent]),
        _spark([x.server_cpus / (x.cpus or 1) for x in recent]),
        Text(", ".join(sorted(held)) or "none"),
    ]


def _busy(workers: Workers) -> Text:
    rate = "" if workers.requests_per_s is None else f", {workers.requests_per_s:.0f} requests/s"
    return Text(f"{workers.busy} of {workers.limit} busy{rate}")


def _alarm(count: int, what: str) -> Text:
    return Text(f", {count} {what}" if count else "", "red")


def _gauge(label: str, used: float, limit: float, text: Text | str) -> Row:
    share = min(1.0, used / limit) if limit else 0.0
    filled = max(round(share * BAR_WIDTH), 1 if share >= 0.01 else 0)
    bar = ("█" * filled, "red" if share >= HIGH_SHARE else "cyan")
    return label, Text.assemble(bar, ("·" * (BAR_WIDTH - filled), "dim"), " ", text)


def _detail(parts: Sequence[str]) -> Row:
    return "", Text(", ".join(parts), "dim")


def _spark(shares: Sequence[float]) -> Text:
    top = len(_LEVELS) - 1
    return Text("".join(_LEVELS[min(top, round(x * top))] for x in shares), "cyan")
