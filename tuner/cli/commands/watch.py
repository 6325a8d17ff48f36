from __future__ import annotations

import contextlib
import math
import os
import select
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from tuner.cli.options import Parsed, file_option, server_only_options
from tuner.cli.output import Exit, show, tell
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.model.text import printable, wrap
from tuner.model.units import parse_duration

if TYPE_CHECKING:
    from rich.live import Live

    from tuner.watch.watcher import Watcher, WatchFrame

SHORTEST_INTERVAL_S = 0.1  # CPU time is counted in hundredths of a second.
_STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def _seconds(text: str) -> float:
    seconds = parse_duration(text, "s")
    if seconds < SHORTEST_INTERVAL_S:
        raise ValueError(f"it must be at least {SHORTEST_INTERVAL_S} s")
    return seconds


@click.command("watch")
@file_option("--output", help="Save a recording here, for --recording.")
@click.option("--duration", type=Parsed("time", _seconds), help="Stop after this long, such as 2h.")
@click.option(
    "--interval",
    type=Parsed("time", _seconds),
    help="Between samples; 1s by default, and 2s for the recorder.",
)
@click.option("--no-status", is_flag=True, help="Make no request to a status page.")
@click.option(
    "--install-recorder",
    is_flag=True,
    help="Install a systemd unit that keeps 14 days for `recommend`. `rollback` removes it.",
)
@click.option("-y", "--yes", is_flag=True, help="Install it without asking.")
@click.option("--dry-run", is_flag=True, help="Show the unit, but install nothing.")
@click.option("--recorder", is_flag=True, help="Be the recorder, as that unit is.")
@server_only_options
def command(
    output: str | None,
    duration: float | None,
    interval: float | None,
    no_status: bool,
    install_recorder: bool,
    yes: bool,
    dry_run: bool,
    recorder: bool,
    selection: Selection,
) -> Exit:
    """Show the server live, and record it for advice. Ctrl-C stops it and keeps the recording.

    \b
    Examples:
      sudo tuner watch
      sudo tuner watch --duration 2h --output peak.json
      sudo tuner recommend --recording peak.json
      sudo tuner watch --install-recorder
    """
    if install_recorder:
        if output or duration or interval or recorder:
            raise InputError(
                "--install-recorder takes no --output, --duration, --interval or --recorder"
            )
        return _install(selection, yes=yes, dry_run=dry_run)
    if yes or dry_run:
        raise InputError("--yes and --dry-run go with --install-recorder")
    if recorder:
        if output:
            raise InputError("--recorder has its own store, and takes no --output")
        _record(selection, interval, duration or math.inf)
    else:
        _watch(selection, output, interval or 1, duration or math.inf, ask_status=not no_status)
    return Exit.DONE


def _install(selection: Selection, *, yes: bool, dry_run: bool) -> Exit:
    from tuner.cli.host_changes import carry_out
    from tuner.watch.install import install_recorder

    values = {"form": "text", "no_activate": False, "yes": yes, "dry_run": dry_run}
    return carry_out("apply", values, lambda *how: install_recorder(selection, *how))


def _record(selection: Selection, interval_s: float | None, duration_s: float) -> None:
    from tuner.model.evidence import RECORDER_STORE
    from tuner.watch.store import Store
    from tuner.watch.unattended import INTERVAL_S, Recorder

    store = Store(RECORDER_STORE)
    recorder = Recorder(selection, store, lambda text: tell(printable(text)))
    with store.locked():
        try:
            for _ in _ticks(lambda: recorder.pause_s(interval_s or INTERVAL_S), duration_s):
                recorder.step()
        finally:
            recorder.save()


def _watch(
    selection: Selection,
    output: str | None,
    interval_s: float,
    duration_s: float,
    *,
    ask_status: bool,
) -> None:
    from tuner.watch.views.sample_line import sample_line
    from tuner.watch.watcher import Watcher

    watch = Watcher(selection, output, ask_status=ask_status)
    on_screen = sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    try:
        with _screen() if on_screen else contextlib.nullcontext() as view:
            for _ in _ticks(lambda: interval_s, duration_s):
                frame = watch.frame()
                if view:
                    _draw(view, frame, output)
                else:
                    show(sample_line(frame.sample, frame.bottleneck) + "\n")
                    if not output and _reader_has_left():
                        break
    finally:
        watch.save()
    _conclude(watch, output and printable(shlex.quote(output)))


def _ticks(pause_s: Callable[[], float], duration_s: float) -> Iterator[None]:
    """Ends with the time or at a signal, which is never let into the middle of a sample."""
    stopped, stop = os.pipe()
    for number in _STOPS:
        if signal.getsignal(number) is not signal.SIG_IGN or number == signal.SIGINT:  # nohup
            signal.signal(number, lambda *_: os.write(stop, b"x"))
    due_s = time.monotonic()
    end_s = due_s + duration_s
    while due_s < end_s - SHORTEST_INTERVAL_S / 2:
        interval_s = pause_s()
        due_s = min(end_s, max(due_s + interval_s, time.monotonic() + interval_s / 2))
        if select.select([stopped], [], [], max(0, due_s - time.monotonic()))[0]:
            return
        yield


@contextlib.contextmanager
def _screen() -> Iterator[Live]:
    from rich.live import Live

    from tuner.cli.terminal import console_on

    view = Live(
        console=console_on(sys.stdout),
        screen=True,
        auto_refresh=False,
        redirect_stderr=False,
        redirect_stdout=False,
    )
    try:
        with _unless_hung_up():
            view.start()
        yield view
    finally:
        with _unless_hung_up():
            view.stop()


def _draw(view: Live, frame: WatchFrame, output: str | None) -> None:
    from tuner.watch.views.screen import screen

    apache, recording = frame.facts.apache, frame.recording
    title = f"Apache {apache.config.mpm}, {apache.config.main_file}"
    kept = f"Recorded {recording.seconds:.0f} s" if output else "Not recording"
    source = f" From {frame.source}." if frame.source else ""
    footer = f"{kept}. Ctrl-C stops.{source}"
    drawn = screen(title, recording, frame.sample, frame.bottleneck, footer, view.console.size)
    with _unless_hung_up():
        view.update(drawn, refresh=True)


def _unless_hung_up() -> contextlib.suppress:
    """The recording is saved even when the terminal has gone."""
    return contextlib.suppress(OSError)


def _reader_has_left() -> bool:
    """`show` then sends the output to the null device."""
    return os.path.samestat(os.fstat(sys.stdout.fileno()), os.stat(os.devnull))


def _conclude(watch: Watcher, output: str | None) -> None:
    tell(*wrap(watch.conclusion()))
    if output:
        program = os.environ.get("TUNER_COMMAND", "tuner")
        tell(f"Saved the recording. Next: {program} recommend --recording {output}")
