"""The kernel's state, beyond its sysctls."""

from __future__ import annotations

import re
from typing import Optional

from tuner.host.base import Host
from tuner.model.kernel import Kernel
from tuner.model.system import System
from tuner.model.unknown import Fact, known
from tuner.probe.textfiles import text_of, whole_number

_SOFTNET_ROW = re.compile(r"^([0-9a-f]{8}) ([0-9a-f]{8}) ", re.M)
_DEFAULT_ROUTE = re.compile(r"^(\w[\w.@-]*)\t0{8}\t", re.M | re.A)
# Larger orders fail from fragmentation, which a larger reserve does not mend.
_FAILED_ALLOCATION = r"page allocation failure[:.] order:[0-3],"


def read_kernel(host: Host, system: System) -> Fact[Kernel]:
    if system.os == "solaris":
        from tuner.probe.system.solaris import read_solaris

        return Kernel(solaris=read_solaris(host))
    if system.os != "linux":
        return Kernel()
    rows = _SOFTNET_ROW.findall(text_of(host, "/proc/net/softnet_stat"))
    return Kernel(
        packets=sum(int(row[0], 16) for row in rows) if rows else None,
        backlog_drops=sum(int(row[1], 16) for row in rows) if rows else None,
        orphans=_counter(text_of(host, "/proc/net/sockstat"), r"TCP:.* orphan"),
        allocation_failures=_allocation_failures(host),
        link_mbit_s=_link_mbit_s(host),
    )


def _counter(text: str, label: str) -> Optional[int]:
    match = re.search(rf"^{label} ([0-9]{{1,20}})\b", text, re.M)
    return int(match[1]) if match else None


def _allocation_failures(host: Host) -> Optional[int]:
    """Only the log counts them. It is not read while free memory has never run low."""
    wake_ups = _counter(text_of(host, "/proc/vmstat"), "pageoutrun")
    if not wake_ups:
        return wake_ups
    log = known(host.query(["dmesg"])) if host.live else None
    return len(re.findall(_FAILED_ALLOCATION, log.stdout)) if log and log.status == 0 else None


def _link_mbit_s(host: Host) -> Optional[int]:
    route = _DEFAULT_ROUTE.search(text_of(host, "/proc/net/route"))
    # A bridge or a container's veth reports a made-up speed, and virtio reports -1.
    if route is None or not host.is_dir(f"/sys/class/net/{route[1]}/device"):
        return None
    speed = whole_number(text_of(host, f"/sys/class/net/{route[1]}/speed"))
    return speed if speed and speed > 0 else None
