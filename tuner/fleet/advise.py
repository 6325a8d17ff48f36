"""One report on many hosts, from saved snapshots or from an inventory."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from tuner.advice.advise import check_options
from tuner.fleet.hosts import Say, open_fleet
from tuner.fleet.model import EVERY_HOST, FleetReport, HostSummary, Inventory, SkippedHost
from tuner.fleet.summary import SavedSnapshot, find_drift, summarise_all
from tuner.fleet.transport.survey import natural
from tuner.formats.documents import replace_file
from tuner.model.errors import InputError
from tuner.model.options import Options

SUFFIX = ".json"
MOST_NAME_CHARS = 200  # A file's name may have 255 bytes.


def report_on_snapshots(directory: str, options: Options) -> FleetReport:
    """DIR/HOST.json, or DIR/GROUP/HOST.json."""
    check_options(options)
    top, skipped = Path(directory), []
    try:
        found = _visible(top)
    except OSError as error:
        raise InputError(f"cannot read the directory: {error.strerror}", directory) from None
    for folder in [path for path in found if path.is_dir()]:
        try:
            found += _visible(folder)
        except OSError as error:
            skipped.append(SkippedHost(f"{folder.name}/", f"cannot read: {error.strerror}"))
    paths = [path for path in found if path.suffix.lower() == SUFFIX and not path.is_dir()]
    if not paths:
        raise InputError(f"no *{SUFFIX} here; make them with `tuner probe --output`", directory)
    ambiguous = len({unquote(path.stem) for path in paths}) < len(paths)
    saved = [
        SavedSnapshot(
            str(path.relative_to(top)) if ambiguous else unquote(path.stem),
            EVERY_HOST if path.parent == top else unquote(path.parent.name),
            str(path),
            options,
        )
        for path in paths
    ]
    return _report(saved, skipped)


def _visible(directory: Path) -> list[Path]:
    return [path for path in directory.iterdir() if not path.name.startswith(".")]


def report_on_inventory(
    inventory: Inventory, options: Options, keep_in: str | None, say: Say
) -> FleetReport:
    if keep_in:
        _make_directory(Path(keep_in))
    with open_fleet(inventory, options, say) as fleet:
        members = {member.name: member for member in fleet.members}
        saved, skipped = [], list(fleet.skipped)
        for name, answer in fleet.sender.deliver([x.job("probe") for x in fleet.members]):
            if isinstance(answer, SkippedHost):
                skipped.append(answer)
            elif not isinstance(answer.get("snapshot"), str):
                skipped.append(SkippedHost(name, str(answer.get("error")), bool(answer.get("bug"))))
            else:
                member = members[name]
                folder = Path(keep_in or fleet.scratch, file_name(member.group))
                _make_directory(folder)
                path = str(folder / (file_name(name) + SUFFIX))
                replace_file(path, answer["snapshot"], "snapshot")
                saved.append(SavedSnapshot(name, member.group, path, member.options))
        return _report(saved, skipped)


def file_name(name: str) -> str:
    """One visible file for each name, whatever is in it."""
    safe = quote(name, safe="", errors="surrogatepass")
    if safe[0] in ".-~":
        safe = f"%{ord(safe[0]):02X}{safe[1:]}"
    if len(safe) > MOST_NAME_CHARS:
        return f"{safe[:MOST_NAME_CHARS]}-{hashlib.sha256(safe.encode()).hexdigest()[:16]}"
    return safe


def _make_directory(path: Path) -> None:
    try:
        os.makedirs(path, 0o700, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the directory: {error.strerror}", str(path)) from None


def _report(saved: Sequence[SavedSnapshot], skipped: Sequence[SkippedHost]) -> FleetReport:
    everything = [*skipped, *summarise_all(sorted(saved, key=lambda x: natural(x.host)))]
    hosts = tuple(x for x in everything if isinstance(x, HostSummary))
    left = sorted(
        (x for x in everything if isinstance(x, SkippedHost)), key=lambda x: natural(x.host)
    )
    return FleetReport(hosts, tuple(find_drift(hosts)), tuple(left))
