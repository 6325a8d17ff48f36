"""The machine at the logged peak, from sysstat's files. Only sysstat's own `sadf` can read them."""

from __future__ import annotations

import mmap
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tuner.diagnosis.from_sysstat import peak_without_totals
from tuner.host.base import Host, Stat
from tuner.model.evidence import Evidence, MachineStretch
from tuner.model.facts import Facts
from tuner.model.units import KIB, MIB
from tuner.model.unknown import CannotCheckError, Unknown, known, need

DIRECTORIES = ("/var/log/sysstat", "/var/log/sa")  # Debian's, and everybody else's.
MOST_FILES = 2  # The stretch across midnight may be in either day's.
MOST_FILE_BYTES = 32 * MIB
TIMEOUT_S = 2

_DAY_FILE = re.compile(r"sa([0-9]{2}|[0-9]{8})")
# Each CPU's use, the run queue, memory and swapping, with times in seconds since the epoch.
_REPORTS = ("-u", "-P", "ALL", "-q", "-r", "-W")
_ALL_CPUS = "-1"


def with_sysstat(host: Host, facts: Facts) -> Evidence:
    """Nothing is run unless the kernel's totals are from after the peak."""
    evidence, at = facts.evidence, peak_without_totals(facts)
    try:
        return evidence if at is None else replace(evidence, sysstat=_stretch_at(host, at))
    except CannotCheckError as error:
        return replace(evidence, unread=(*evidence.unread, error.unknown))


def _stretch_at(host: Host, at: float) -> MachineStretch | None:
    for path, found in sorted(_files_since(host, at), key=lambda x: x[1].modified_at)[:MOST_FILES]:
        if found.uid != 0 or found.mode & 0o022:  # sadf has had overflows on made-up files.
            raise CannotCheckError(Unknown(f"did not read {path}: not only root can write to it"))
        if found.size_bytes > MOST_FILE_BYTES:
            raise CannotCheckError(Unknown(f"did not read {path}: it is too large"))
        sadf = ("sadf", "-d", "-U", path, "--", *_REPORTS)
        output = need(host.query(["timeout", str(TIMEOUT_S), *sadf]))
        for stretch in stretches_in(output.stdout):
            if stretch.at <= at < stretch.at + stretch.length_s:
                return stretch
        if output.status:
            cause = output.stderr.strip().partition("\n")[0] or f"no answer in {TIMEOUT_S} s"
            raise CannotCheckError(Unknown(f"sadf cannot read {path}: {cause}"))
    return None


def _files_since(host: Host, at: float) -> Iterator[tuple[str, Stat]]:
    for directory in DIRECTORIES:
        for entry in known(host.list_dir(directory)) or ():
            path = f"{directory}/{entry.name}"
            is_day = entry.kind == "file" and _DAY_FILE.fullmatch(entry.name)
            if is_day and (found := known(host.stat(path))) and found.modified_at >= at:
                yield path, found


def stretches_in(text: str) -> Iterator[MachineStretch]:
    """Of `sadf -d`: a table for each report. Its columns differ between versions."""
    readings: dict[str, dict[str, str]] = defaultdict(dict)
    cpus: dict[str, set[str]] = defaultdict(set)
    header: list[str] = []
    for line in text.splitlines():
        cells = line.removeprefix("# ").split(";")
        if line.startswith("# "):
            header = cells
        elif len(cells) == len(header):  # A line that tells of a reboot is shorter.
            row = dict(zip(header, cells))
            end = row.get("timestamp", "")
            if row.get("CPU", _ALL_CPUS) == _ALL_CPUS:
                readings[end].update(row)
            else:
                cpus[end].add(row["CPU"])
    for end, row in readings.items():
        try:
            yield _stretch(row, len(cpus[end]))
        except (KeyError, ValueError, ArithmeticError):  # The file was cut short here.
            continue


def _stretch(row: dict[str, str], cpus: int) -> MachineStretch:
    def share(name: str) -> float:
        return float(row[name]) / 100

    length_s = int(row["interval"])
    free = ("kbavail",) if "kbavail" in row else ("kbmemfree", "kbbuffers", "kbcached")
    return MachineStretch(
        at=int(row["timestamp"]) - length_s,
        length_s=length_s,
        cpus=cpus,
        busy_share=round(max(0.0, 1 - share("%idle") - share("%iowait")), 4),
        nice_share=share("%nice"),
        steal_share=share("%steal"),
        swapped_in_bytes=round(float(row["pswpin/s"]) * length_s) * mmap.PAGESIZE,
        run_queue=int(row["runq-sz"]),
        memory_bytes=round(int(row["kbmemused"]) / share("%memused")) * KIB,
        available_bytes=sum(int(row[name]) for name in free) * KIB,
    )
