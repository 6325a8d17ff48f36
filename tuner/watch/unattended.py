"""The recorder: watches a server for as long as it is left running, on a small share of a CPU."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from tuner.model.errors import InputError
from tuner.model.evidence import Recording
from tuner.model.selection import Selection
from tuner.watch.store import Store
from tuner.watch.watcher import Pace, Watcher, require_live

INTERVAL_S = 2.0
SAVE_EVERY_S = 60
PART_S = 6 * 3600
CPU_SHARE = 0.007  # On a server so large that samples cost more, they are taken less often.
SAVED_UP_CPU_S = 2.0  # What a quiet time may leave for a peak to spend.
PACE = Pace(weigh_every_s=10, most_rest_per_probe=400, probe_every_s=600)
MOST_WAIT_S = 60  # Between two looks for a server that has not started yet.


class Recorder:
    def __init__(self, selection: Selection, store: Store, say: Callable[[str], None]) -> None:
        require_live(selection)
        self._selection, self._store, self._say = selection, store, say
        self._watcher: Watcher | None = None
        self._said = ""
        self._saved_s = self._clock_s = time.monotonic()
        self._cpu_s, self._credit_s = time.process_time(), SAVED_UP_CPU_S
        self._wait_s = 0.0

    def step(self) -> None:
        """Takes one sample, or looks for the server."""
        if self._watcher is None:
            self._attach()
            return
        part = self._watcher.frame().recording
        limits = self._watcher.recording.limits
        is_over = bool(part.timeline) and abs(time.time() - part.timeline[0].at) >= PART_S
        if is_over or limits != part.limits:
            self._save(part)
            self._watcher.recording = Recording(part.host, limits, unattended=True)
        elif time.monotonic() - self._saved_s >= SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        if self._watcher:
            self._save(self._watcher.recording)

    def pause_s(self, interval_s: float) -> float:
        """Until the next step: long enough to pay for the samples.

        Probing has its own pace. Paying for it here would leave a gap after every restart.
        """
        if self._watcher is None:
            return max(interval_s, self._wait_s)
        clock_s, cpu_s = time.monotonic(), time.process_time() - self._watcher.probing_cpu_s
        earned_s = (clock_s - self._clock_s) * CPU_SHARE
        self._credit_s = min(SAVED_UP_CPU_S, self._credit_s + earned_s) - (cpu_s - self._cpu_s)
        self._clock_s, self._cpu_s = clock_s, cpu_s
        return max(interval_s, -self._credit_s / CPU_SHARE)

    def _attach(self) -> None:
        cpu_s = time.process_time()
        try:
            self._watcher = Watcher(self._selection, None, ask_status=False, pace=PACE)
        except InputError as error:
            most_s = max(MOST_WAIT_S, (time.process_time() - cpu_s) * PACE.most_rest_per_probe)
            self._wait_s = min(most_s, max(1, self._wait_s * 2))
            self._say_once(f"Waiting for Apache: {error}")
            return
        self._cpu_s = time.process_time() - self._watcher.probing_cpu_s
        self._watcher.recording = replace(self._watcher.recording, unattended=True)
        self._say_once("Recording.")

    def _save(self, part: Recording) -> None:
        self._saved_s = time.monotonic()
        try:
            self._store.save(part, time.time())
        except InputError as error:
            self._say_once(f"Keeping the samples in memory for now: {error}")
        else:
            self._say_once("Recording.")

    def _say_once(self, text: str) -> None:
        if text != self._said:
            self._said = text
            self._say(text)
