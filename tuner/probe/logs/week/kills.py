"""The kernel's word on killed processes, where the journal does not have it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tuner.host.base import Host, encode
from tuner.model.facts import Facts
from tuner.model.units import MIB
from tuner.model.unknown import Unknown, known
from tuner.probe.logs.journal import SystemdJournal
from tuner.probe.logs.rotation import LogFinder, everything
from tuner.probe.logs.week.messages import lines_with

_BUDGET_BYTES = 32 * MIB
_KERNEL_LOGS = ("/var/log/kern.log", "/var/log/messages", "/var/log/syslog")
_KILLED = b"Killed process"
_VICTIM = re.compile(_KILLED + rb" \d+")
# The line before a kill says which cgroup ran out, unless the whole machine did.
_KILL_IN_THE_BUFFER = re.compile(
    rb"oom-kill:.*?(?:oom_memcg=([^,\n]*)|global_oom).*\n(\S+?),\d+(\S+) (.*Killed process.*)"
)


def kernel_kills(
    host: Host, facts: Facts, journals: Sequence[SystemdJournal], since: float
) -> list[SystemdJournal]:
    """Each kill once. syslog's files outlive a reboot, where the journal may not."""
    told = {x for journal in journals for x in _VICTIM.findall(b"\n".join(journal.lines))}
    found = []
    for name, lines in (*_from_syslog(host, since), ("dmesg", _from_the_buffer(host, facts))):
        if kills := [x for x in lines if told.isdisjoint(_VICTIM.findall(x))]:
            told.update(_VICTIM.findall(b"\n".join(kills)))
            found.append(SystemdJournal(name, kills, None, True))
    return found


def _from_syslog(host: Host, since: float) -> Iterator[tuple[str, list[bytes]]]:
    log = next(filter(None, map(LogFinder(host, []).files, _KERNEL_LOGS)), ())
    left_bytes = _BUDGET_BYTES
    for part in reversed(everything(host, log, since)):
        if left_bytes <= 0:
            return
        start = 0 if part.name.endswith(".gz") else max(0, part.size_bytes - left_bytes)
        lines, size_bytes = lines_with((_KILLED,), part._replace(offset=start), left_bytes)
        left_bytes -= size_bytes
        yield part.name, [x for x in lines if b" kernel: " in x[:120]]


def _from_the_buffer(host: Host, facts: Facts) -> list[bytes]:
    """It has every container's kills, so only those under a limit of Apache's own count."""
    service = facts.apache.service
    cgroup = known(service.cgroup) if service and host.live else None
    if cgroup is None or (facts.system.systemd is True and not facts.system.container):
        return []
    output = host.query(["dmesg", "--time-format=iso"])
    if isinstance(output, Unknown) or output.status:
        return []
    limits = {encode(x.path) for x in cgroup.memory_limits}
    return [
        b"%b%b kernel: %b" % (moment, offset, message)
        for path, moment, offset, message in _KILL_IN_THE_BUFFER.findall(encode(output.stdout))
        if (path in limits if path else not facts.system.container)
    ]
