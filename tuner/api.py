"""tuner from Python. Nothing here changes the host or prints. See docs/api.md."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from tuner.formats.report import Report
from tuner.formats.report import ReportedChange as Change
from tuner.formats.report import ReportedFinding as Finding
from tuner.model.errors import InputError
from tuner.model.finding import RuleInfo
from tuner.model.options import Options
from tuner.model.patch import FileChange
from tuner.model.selection import Selection
from tuner.model.units import parse_size

__all__ = [
    "Change",
    "Diff",
    "FileChange",
    "Finding",
    "InputError",
    "Options",
    "Report",
    "RuleInfo",
    "Selection",
    "diff",
    "json_schema",
    "parse_size",
    "recommend",
    "rules",
    "save_snapshot",
]

_Given = TypeVar("_Given", Selection, Options)
_COUNTS = ("pid", "memory_bytes", "concurrency")
_MPMS = (None, "prefork", "worker", "event", "winnt")


@dataclass(frozen=True)
class Diff:
    report: Report  # The advice that it carries out, from the same reading of the host.
    files: tuple[FileChange, ...]
    patch: bytes  # For `patch -p1` at the root.
    notes: str  # How to activate it, and what the files leave out.


def recommend(selection: Selection | None = None, options: Options | None = None) -> Report:
    """As `tuner recommend --format json`."""
    from tuner.advice.pipeline import probe_and_advise
    from tuner.apply.history import read_applied, with_unfinished_notice
    from tuner.report.json_report import build_report

    subject, advice = probe_and_advise(
        _checked(selection, Selection), _checked(options, Options), read_applied
    )
    return build_report(with_unfinished_notice(advice, subject.host))


def diff(selection: Selection | None = None, options: Options | None = None) -> Diff:
    """As `tuner diff --patch`."""
    from tuner.apply.history import with_unfinished_notice
    from tuner.patch.proposal import propose
    from tuner.patch.unified import unified_diff
    from tuner.report.changes import follow_up
    from tuner.report.json_report import build_report

    proposal = propose(_checked(selection, Selection), _checked(options, Options))
    advice = with_unfinished_notice(proposal.advice, proposal.subject.host)
    files = proposal.patch.files
    notes = "".join(f"{x}\n" for x in follow_up(advice.plan, proposal.patch, proposal.steps))
    return Diff(
        build_report(advice), files, unified_diff(files, checkout=advice.facts.checkout), notes
    )


def save_snapshot(path: str | os.PathLike[str], selection: Selection | None = None) -> None:
    """As `tuner probe --output`."""
    from tuner.formats.snapshot.store import write_snapshot
    from tuner.probe.subject import open_subject

    write_snapshot(open_subject(_checked(selection, Selection)).facts, os.fspath(path))


def rules() -> list[RuleInfo]:
    """As `tuner explain`."""
    from tuner.rules.catalogue import all_rules

    return all_rules()


def json_schema(name: str) -> dict[str, Any]:
    """As `tuner schema`: that of a "report", a "snapshot" or a "profile"."""
    from tuner.formats import schemas

    return schemas.json_schema(name)


def _checked(given: _Given | None, kind: type[_Given]) -> _Given:
    """Refuses what the command line would, since a wrong value here becomes wrong advice."""
    if given is None:
        return kind()
    if not isinstance(given, kind):
        raise TypeError(f"expected {kind.__name__}, not {type(given).__name__}")
    tidied: dict[str, Any] = {}
    for field in fields(given):
        name, value = field.name, getattr(given, field.name)
        if expected := _expected(name, value, field.default):
            raise InputError(f"{name} must be {expected}, not {value!r}")
        if isinstance(value, os.PathLike):
            tidied[name] = os.fspath(value)
        elif isinstance(value, list):
            tidied[name] = tuple(value)
    return replace(given, **tidied)


def _expected(name: str, value: Any, default: object) -> str:
    """What the value should have been, or nothing if it will do."""
    if value is default:
        return ""
    if name in _COUNTS:
        return "" if type(value) is int and value > 0 else "a whole number above 0"
    if name == "cpus":
        return "" if type(value) in (int, float) and 0 < value < math.inf else "a number above 0"
    if name == "mpm":
        return "" if value in _MPMS else "prefork, worker, event or winnt"
    if name == "version":
        is_version = isinstance(value, tuple) and value[1:] and {*map(type, value)} == {int}
        return "" if is_version and value[0] == 2 else "a tuple such as (2, 4, 62)"
    if isinstance(default, tuple):
        is_words = isinstance(value, (tuple, list)) and all(isinstance(x, str) for x in value)
        return "" if is_words else "a tuple of strings"
    if isinstance(default, bool):
        return "" if isinstance(value, bool) else "True or False"
    return ""
