"""What sysstat's means prove of the logged peak, once a restart has taken the kernel's totals.

A mean over ten minutes dilutes a short peak. So it can show that the machine was full, but that it
had room only where the peak would have fitted even with all of that CPU time as its own.
"""

from __future__ import annotations

import math

from tuner.diagnosis.bottleneck import CPU_FULL_SHARE
from tuner.diagnosis.from_samples import (
    MACHINE_FULL_SHARE,
    SWAPPING_BYTES_PER_S,
    TIGHT_MEMORY_SHARE,
)
from tuner.diagnosis.hits import CLOCK_SLACK_S
from tuner.diagnosis.peak import Cpu
from tuner.diagnosis.traffic import FEW_SHARE, RecentTraffic, recent_traffic
from tuner.model.evidence import MachineStretch
from tuner.model.facts import Facts
from tuner.model.units import duration_text, format_size
from tuner.model.unknown import known

LASTED_SHARE = 0.1  # Of the stretch. For a shorter peak the log's rate is too rough.
PEAK_LEVEL = 0.5  # Traffic at this share of the peak's rate is taken to be of its kind.
SAME_MEMORY_SHARE = 0.1  # sysstat gives the total only through a rounded percentage.
LEAST_CPUS = 0.01  # What rounds to nothing in sysstat's figures.


def peak_without_totals(facts: Facts) -> float | None:
    """The middle of the logged peak, if Apache or PHP-FPM has stopped or started since."""
    traffic, apache = recent_traffic(facts), facts.apache.service
    if traffic is None or not traffic.rate_per_s:
        return None
    services = filter(None, (apache, *(known(fpm.service) for fpm in facts.fpms)))
    if apache and all(x.started_at <= traffic.end_at - CLOCK_SLACK_S for x in services):
        return None
    counts = traffic.minute.requests
    return traffic.minute.at + sum(n * count for n, count in enumerate(counts)) / sum(counts)


def cpu_at_the_peak(facts: Facts, allowed: float | None) -> Cpu | None:
    """None where the means prove neither that the CPUs were full nor that they had room."""
    stretch, traffic = facts.evidence.sysstat, recent_traffic(facts)
    if not (stretch and traffic and allowed) or stretch.cpus != known(facts.system.cpus):
        return None
    if stretch.busy_share - stretch.nice_share >= MACHINE_FULL_SHARE:  # Nice work gives way.
        return Cpu(allowed, allowed, allowed, machine=stretch.cpus, machine_wide=stretch)
    lasted_s = _seconds_at_peak_rate(traffic, stretch)
    if lasted_s < stretch.length_s * LASTED_SHARE:
        return None
    most = max(LEAST_CPUS, stretch.busy_share * stretch.cpus * stretch.length_s / lasted_s)
    if most >= allowed * CPU_FULL_SHARE:
        return None
    return Cpu(allowed, most, most, machine=stretch.cpus, machine_wide=stretch)


def swapping_at_the_peak(facts: Facts) -> str | None:
    """The evidence in words, unless the machine has been given other memory since."""
    stretch, memory_bytes = facts.evidence.sysstat, known(facts.system.memory_bytes)
    if not (stretch and memory_bytes):
        return None
    rate = stretch.swapped_in_bytes / stretch.length_s
    is_same = math.isclose(stretch.memory_bytes, memory_bytes, rel_tol=SAME_MEMORY_SHARE)
    is_tight = stretch.available_bytes <= memory_bytes * (1 - TIGHT_MEMORY_SHARE)
    if not (is_same and is_tight and rate > SWAPPING_BYTES_PER_S):
        return None
    return (
        f"at the peak sysstat shows {format_size(rate)} a second swapped in over"
        f" {duration_text(stretch.length_s)}, with {format_size(stretch.available_bytes)} left"
    )


def _seconds_at_peak_rate(traffic: RecentTraffic, stretch: MachineStretch) -> float:
    """How long the stretch's heavy traffic would have taken at the peak's rate: at least this."""
    start, end, minute = stretch.at, stretch.at + stretch.length_s, traffic.minute
    inside = [n for n in range(len(minute.requests)) if start <= minute.at + n < end]
    in_minute_s = sum(minute.requests[n] for n in inside) / traffic.rate_per_s
    if traffic.dynamic_per_s:
        pages = sum(minute.dynamic[n] for n in inside)
        in_minute_s = min(in_minute_s, pages / traffic.dynamic_per_s)
    # Outside that minute the log has only totals, of the usual mix of pages and files.
    around = traffic.at_the_peak
    usual_share = max(FEW_SHARE, around.dynamic_requests / max(1, around.requests))
    rate_per_s = max(traffic.rate_per_s, traffic.dynamic_per_s / usual_share)
    requests = sum(
        x.requests / x.length_s * max(0, min(end, x.at + x.length_s) - max(start, x.at))
        for x in traffic.peak_points
        if x.requests / x.length_s >= traffic.rate_per_s * PEAK_LEVEL
    )
    return min(stretch.length_s, max(in_minute_s, requests / rate_per_s))
