"""Gathers the evidence for advice: logs, counters, a short sample and history. No request."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from tuner.diagnosis.from_samples import USED_UP_SHARE
from tuner.diagnosis.recorder import limits_of, record
from tuner.host.base import Host
from tuner.model.errors import InputError
from tuner.model.evidence import Evidence, Recording, Sample
from tuner.model.facts import Facts
from tuner.model.selection import Selection
from tuner.model.unknown import CannotCheckError, known
from tuner.pools.fpm_routes import pool_uses

if TYPE_CHECKING:
    from tuner.probe.activity.sampler import Sampler

MOMENT_SAMPLES = 3
MOMENT_INTERVAL_S = 0.2  # Two periods of a CPU quota.
BUSY_SHARE = 0.5  # Of a limit.


def gather_evidence(host: Host | None, facts: Facts, selection: Selection) -> Evidence:
    """`host` is None for a snapshot, which brings its own."""
    recording = None
    if selection.recording:
        from tuner.formats.recording import load_recording

        recording = load_recording(selection.recording)
    evidence, since = facts.evidence, 0.0
    if host is not None:
        evidence = _from_the_kernel(host, facts) if host.live else Evidence()
    if selection.no_logs or (host is not None and host.checkout and not selection.logs):
        evidence = replace(evidence, logs=None)
    elif host is not None:
        from tuner.probe.logs.clock import local_zone, start_of_period
        from tuner.probe.logs.read import read_logs

        since = start_of_period(selection.since, local_zone(host)) if selection.since else 0
        if selection.logs:
            from tuner.probe.logs.named_files import read_given_logs

            logs = read_given_logs(host, facts, selection, since)
        else:
            logs = read_logs(host, facts, since=since)
        evidence = replace(evidence, logs=logs)
    if host is not None and host.live and not host.entered_through:
        from tuner.probe.history.sysstat import with_sysstat

        evidence = with_sysstat(host, replace(facts, evidence=evidence).sharing(facts.servers))
        if recording is None:
            from tuner.probe.history.recorded_days import with_recorded_days

            return with_recorded_days(host, facts, evidence, since)
    if recording is None:
        return evidence
    if evidence.counters and evidence.counters.host != recording.host:
        raise InputError("the recording was made on another server", selection.recording)
    return replace(evidence, recording=recording)


def start_sampler(host: Host, facts: Facts) -> Sampler:
    """Raises CannotCheckError unless Apache is running and can be seen."""
    from tuner.probe.activity.sampler import Sampler

    uses = pool_uses(facts)
    services = [facts.apache.service, *(known(use.fpm.service) for use in uses if use.referenced)]
    machine = known(facts.system.cpus) or 1
    cpus = max(
        (
            min(machine, service.cpus_allowed or machine, (cgroup and cgroup.cpus) or machine)
            for service in filter(None, services)
            for cgroup in (known(service.cgroup),)
        ),
        default=machine,
    )
    return Sampler(host, facts, {use.key: use.pool for use in uses}, cpus)


def _from_the_kernel(host: Host, facts: Facts) -> Evidence:
    evidence = Evidence(now=time.time())
    if facts.apache.service is None:
        return evidence
    try:
        sampler = start_sampler(host, facts)
        evidence = replace(evidence, counters=sampler.counters())
        if evidence.counters and _is_busy(sampler.moment):
            moment = Recording(evidence.counters.host, limits_of(facts))
            for _ in range(MOMENT_SAMPLES):
                time.sleep(MOMENT_INTERVAL_S)
                moment = record(moment, sampler.sample(), {})
            evidence = replace(evidence, moment=moment)
    except CannotCheckError as error:
        evidence = replace(evidence, unread=(error.unknown,))
    return evidence


def _is_busy(moment: Sample) -> bool:
    """Whether any limit could be in the way just now."""
    everyone = (moment.apache, *moment.pools.values())
    near = any(x.queued or x.busy >= max(1, x.limit * BUSY_SHARE) for x in everyone)
    near |= moment.descriptor_share >= USED_UP_SHARE
    return near or sum(workers.runnable for workers in everyone) > moment.cpus
