"""Error logs that go to systemd's journal, and the kernel's word on killed processes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Optional

from tuner.host.base import Host, encode
from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.unknown import Unknown
from tuner.probe.logs.rotation import written_path
from tuner.probe.logs.sources import STREAMS, fpm_log, main_error_log

_LINES = 5_000


class SystemdJournal(NamedTuple):
    name: str
    lines: list[bytes]
    fpm: Optional[Fpm]
    whole: bool


def read_journals(
    host: Host, facts: Facts, since: float, unread: list[Unknown]
) -> Iterator[SystemdJournal]:
    running = facts.system.systemd is True and host.live
    wanted: list[tuple[str, list[str], Fpm | None]] = []
    services = [("Apache", main_error_log(facts.servers), facts.apache.unit, None)]
    masters = [(fpm.name, fpm_log(fpm), fpm.unit, fpm) for fpm in facts.fpms]
    for name, target, unit, fpm in (*services, *masters):
        path = written_path(facts.servers, target)
        if not target or (path and not path.startswith(STREAMS)):
            continue
        if running and unit:
            wanted.append((f"the journal of {unit.name}", [f"--unit={unit.name}"], fpm))
        elif path is None and not (facts.apache.config.incomplete and "${" in target):
            reason = f"the error log of {name} goes to no file or journal that tuner can read"
            unread.append(Unknown(reason, "name the file: `tuner logs FILE`"))
    if running and not facts.system.container:
        wanted.append(("the kernel's journal", ["_TRANSPORT=kernel", "--priority=err"], None))
    for name, selection, fpm in wanted:
        options = ["--no-pager", "--output=short-unix", f"--lines={_LINES}", "--reverse"]
        output = host.query(["journalctl", *options, f"--since=@{int(since)}", *selection])
        # Without the right to read it, journalctl shows an empty journal and only hints at why.
        if isinstance(output, Unknown) or output.status or "not seeing messages" in output.stderr:
            if selection[0].startswith("--unit"):
                unread.append(Unknown(f"cannot read {name}", "run as root"))
            continue
        lines = [line for line in encode(output.stdout).split(b"\n") if line[:1].isdigit()]
        yield SystemdJournal(name, lines[::-1], fpm, len(lines) < _LINES)
