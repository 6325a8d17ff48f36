"""The kernel's limit on the memory of all TCP sockets together."""

from __future__ import annotations

import math
from dataclasses import replace

from tuner.model.change import Exactly
from tuner.model.facts import Facts
from tuner.model.finding import Finding
from tuner.model.unknown import Fact, Unknown, known
from tuner.rules.changes import sysctl, sysctl_change
from tuner.rules.kernel.values import PAGE_BYTES, number

KEY = "net.ipv4.tcp_mem"
DEFAULT_RAM_SHARE = 3 / 32
# Of the limit, as in the kernel's default: pressure ends, pressure starts, the limit.
MARKS = (1 / 2, 2 / 3, 1)


def limit_bytes(facts: Facts) -> Fact[int | None]:
    """After the next boot. None where the kernel has no such limit."""
    setting, ram_bytes = sysctl(facts, KEY), known(facts.system.memory_bytes)
    default = ram_bytes and int(ram_bytes * DEFAULT_RAM_SHARE)
    if facts.system.container and known(setting) is None:
        return default
    if setting is None or isinstance(setting, Unknown):
        return setting
    pages = number(KEY, setting.effective)
    if pages is None:
        return Unknown(f"{KEY} is not three numbers")
    if default and not setting.origin and pages * PAGE_BYTES < default / 3:
        return Unknown(f"{KEY} counts pages, and this kernel's may be larger than 4 KiB")
    return pages * PAGE_BYTES


def with_remedy(facts: Facts, finding: Finding, size_bytes: int) -> Finding:
    pages = math.ceil(size_bytes / PAGE_BYTES)
    marks = [int(pages * share) for share in MARKS]
    live = (known(facts.sysctls.running(KEY)) or "").split()
    if len(live) == len(marks) and all(map(str.isdecimal, live)):
        marks = [max(mark, int(now)) for mark, now in zip(marks, live)]
    value = " ".join(map(str, marks))
    if setting := known(sysctl(facts, KEY)):
        reason = "In pages. The last is the limit."
        return replace(finding, changes=(sysctl_change(facts, setting, Exactly(value), reason),))
    step = f"That assumes the default. On the container's host, {KEY} should be at least: {value}"
    return replace(finding, steps=(step,))
