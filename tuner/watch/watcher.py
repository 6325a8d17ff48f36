"""Follows a server through restarts, and records it."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tuner.diagnosis.bottleneck import bottleneck_of
from tuner.diagnosis.from_samples import is_full, is_short_of_memory, recorded_peaks
from tuner.diagnosis.recorder import limit_in, limits_of, record, under_limits
from tuner.diagnosis.sentences import sentence_of
from tuner.formats.recording import RECORDING
from tuner.host.base import Host, Stat
from tuner.model.budget import APACHE, Basis
from tuner.model.errors import InputError
from tuner.model.evidence import Recording, Sample
from tuner.model.facts import Facts
from tuner.model.process import ProcessMemory
from tuner.model.selection import Selection
from tuner.model.units import duration_text
from tuner.model.unknown import CannotCheckError, known
from tuner.pools.fpm_routes import pool_uses
from tuner.pools.modules import module_pools
from tuner.probe.activity.sampler import Sampler, host_identity
from tuner.probe.evidence import start_sampler
from tuner.probe.subject import open_subject
from tuner.probe.system.processes import read_memory
from tuner.sizing.workers import after_reclaim, code_worker_bytes, proven_bytes
from tuner.watch.status_pages import StatusPages

SAVE_EVERY_S = 10
MOST_WEIGHED = 32
REST_PER_PROBE = 4  # While it waits for a server, probing takes at most a fifth of the time.
LOOK_FOR_PHP_EVERY_S = 10
SETTLED_S = 300  # A probe this long after the last one is not another try at the same thing.


@dataclass(frozen=True)
class Pace:
    """How often to do what costs much more than a sample."""

    weigh_every_s: float = 2  # Reading smaps walks a process's page tables.
    most_rest_per_probe: float = REST_PER_PROBE  # The rest doubles with each try, up to this.
    probe_every_s: float = math.inf  # For the changes that no watched file shows.


@dataclass(frozen=True)
class WatchFrame:
    """What the view shows."""

    facts: Facts
    recording: Recording
    sample: Sample | None  # None while the server is down.
    bottleneck: str | None = None
    source: str = ""


def require_live(selection: Selection) -> None:
    if selection.root or selection.snapshot:
        raise InputError("only a running server can be watched, not --root or --snapshot")


class Watcher:
    def __init__(
        self,
        selection: Selection,
        output: str | None,
        *,
        ask_status: bool,
        pace: Pace | None = None,
    ) -> None:
        require_live(selection)
        self._selection, self._output, self._ask_status = selection, output, ask_status
        self._pace, self._rest_per_probe = pace or Pace(), float(REST_PER_PROBE)
        self._sampler: Sampler | None = None
        self.probing_cpu_s = self._last_probe_cpu_s = 0.0
        self._weighed_s = self._saved_s = self._probed_s = self._rest_s = -float("inf")
        try:
            self._adopt(*self._probe())
        except CannotCheckError as error:
            raise InputError(f"nothing to watch: {error.unknown}") from None
        if selection.pid is not None and not self._host.entered_through:
            # After a restart it has another id, and the same main file.
            self._selection = replace(
                selection, pid=None, config=self._facts.apache.config.main_file
            )
        elif selection.pid is not None:
            self._selection = replace(selection, pid=None)
        self.recording = Recording(host_identity(self._host, self._facts), limits_of(self._facts))
        self.save()  # A path that cannot be written is reported now, and not after an hour.

    def frame(self) -> WatchFrame:
        """Takes one sample."""
        try:
            sample = self._sampler.sample() if self._sampler else None
        except CannotCheckError:
            sample, self._sampler = None, None
            self.recording = replace(self.recording, restarts=self.recording.restarts + 1)
        frame = WatchFrame(self._facts, self.recording, None)
        if sample is not None:
            sample = self._status.added_to(sample)
            self.recording = record(self.recording, sample, dict(self._sizes_bytes(sample)))
            source = self._status.source
            frame = WatchFrame(self._facts, self.recording, sample, limit_in(sample), source)
        self._follow_changes()
        if time.monotonic() - self._saved_s >= SAVE_EVERY_S:
            self.save()
        return frame

    def save(self) -> None:
        self._saved_s = time.monotonic()
        if self._output:
            RECORDING.save(self.recording, self._output)

    def conclusion(self) -> str:
        for peak in recorded_peaks(self.recording)[:1]:
            if found := bottleneck_of(peak):
                return sentence_of(peak, found)
        return f"No limit lasted during the {duration_text(self.recording.seconds)}."

    def _probe(self) -> tuple[Host, Facts]:
        started_s, cpu_s = time.monotonic(), time.process_time()
        doubled = min(self._rest_per_probe * 2, self._pace.most_rest_per_probe)
        self._rest_per_probe = doubled if started_s - self._probed_s < SETTLED_S else REST_PER_PROBE
        try:
            subject = open_subject(self._selection, with_evidence=False)
        finally:
            self._probed_s, self._last_probe_cpu_s = time.monotonic(), time.process_time() - cpu_s
            self.probing_cpu_s += self._last_probe_cpu_s
            self._rest_s = (self._probed_s - started_s) * self._rest_per_probe
        assert subject.host is not None
        return subject.host, subject.facts

    def _adopt(self, host: Host, facts: Facts) -> None:
        self._sampler = start_sampler(host, facts)
        self._host, self._facts = host, facts
        self._status = StatusPages(facts, enabled=self._ask_status and not host.entered_through)
        self._edited_at = self._last_edit()

    def _follow_changes(self) -> None:
        since_s = time.monotonic() - self._probed_s
        stopped_php = any(x.referenced and not known(x.fpm.service) for x in pool_uses(self._facts))
        stale = self._last_edit() != self._edited_at
        stale |= stopped_php and since_s > LOOK_FOR_PHP_EVERY_S
        affordable_s = self._last_probe_cpu_s * self._pace.most_rest_per_probe
        stale |= since_s > max(self._pace.probe_every_s, affordable_s)
        if since_s < self._rest_s or (self._sampler and not stale):
            return
        try:
            host, facts = self._probe()
            unloaded = facts.apache.changed_since_start or any(
                fpm.changed_since_start for fpm in facts.fpms
            )
            if self._sampler and unloaded:  # The old limits are still in force.
                return
            if host_identity(host, facts) == self.recording.host:
                self._adopt(host, facts)
                self.recording = under_limits(self.recording, limits_of(facts), time.time())
        except (CannotCheckError, InputError):  # It is not back yet, or is being edited.
            return

    def _last_edit(self) -> float:
        """Of the files that set a limit."""
        settings = [
            *self._facts.servers.tunables().values(),
            *(use.pool.setting("pm.max_children") for use in pool_uses(self._facts)),
        ]
        files = {setting.origin.file for setting in settings if setting.origin}
        files.update(x for pool in module_pools(self._facts) for x in pool.limit_files)
        # A new drop-in changes only its directory.
        paths = files | {
            file.rpartition("/")[0] for file in (*files, *self._facts.apache.layout.drop_ins)
        }
        stats = map(self._host.stat, paths)
        return max((each.modified_at for each in stats if isinstance(each, Stat)), default=0.0)

    def _sizes_bytes(self, sample: Sample) -> Iterator[tuple[str, int]]:
        if self._sampler is None or time.monotonic() - self._weighed_s < self._pace.weigh_every_s:
            return
        for key, workers in {APACHE: sample.apache, **sample.pools}.items():
            if not workers.busy or key not in self._sampler.pids:
                continue
            self._weighed_s = time.monotonic()
            pids = self._sampler.pids[key][:MOST_WEIGHED]  # The oldest have seen the most pages.
            children = [found for pid in pids if (found := read_memory(self._host, pid))]
            parent = self._parent(key)
            if parent and any(map(is_short_of_memory, (sample, *self.recording.timeline))):
                now = read_memory(self._host, parent.pid)
                children = [after_reclaim(each, now) for each in children]
            size = code_worker_bytes(children, parent, None)
            if size.basis is Basis.MEASURED:
                yield key, size.value
            elif key != APACHE and children and is_full(workers):
                yield key, proven_bytes(children)

    def _parent(self, key: str) -> ProcessMemory | None:
        services = {APACHE: self._facts.apache.service}
        services.update({fpm.name: known(fpm.service) for fpm in self._facts.fpms})
        service = services.get(key.partition("/")[0])
        return service.parent if service else None
