"""Finds what an apply did that no longer holds.

A value is read back through its subsystem. Any other line is looked for in the files.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.apply.model import JournalEntry, JournalStatus
from tuner.apply.storage.journal import Journal
from tuner.host.base import Stat, decode
from tuner.httpd.semantics.tunables import SIZING, canonical
from tuner.model.applied import DriftCause, LostChange
from tuner.model.change import Activation, Target
from tuner.model.facts import Facts
from tuner.model.plan import Effect
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.subject import Subject
from tuner.subsystems.base import RunningSystem
from tuner.subsystems.drop_in_notes import is_drop_in
from tuner.subsystems.named_settings import same_value
from tuner.subsystems.registry import subsystem, subsystems

_NAME = re.compile(r"(?:php_admin_value\[)?([^\s=\]]*)")


def drifts(
    entries: Sequence[JournalEntry], own: Sequence[JournalEntry], journal: Journal, subject: Subject
) -> Iterator[tuple[int, Fact[LostChange]]]:
    """With each entry's number. `own` are the entries that are about this server."""
    if any(entry.unfinished for entry in entries):
        return  # The files are half changed, which has a notice of its own.
    standing = [entry for entry in entries if entry.status is JournalStatus.APPLIED]
    numbers = {entry.number for entry in own}
    per_apache = {kind for kind, owner in subsystems().items() if owner.is_per_apache}
    taken_over: set[Target] = set()
    rewritten: set[tuple[str, str]] = set()
    for entry in reversed(standing):
        files = (x for x in journal.changes(entry) if not x.is_link)
        written = {x.path: (_lines(x.before), _lines(x.after)) for x in files}
        if entry.number in numbers:
            added = {
                path: [line for line in after - before if (path, line) not in rewritten]
                for path, (before, after) in written.items()
            }
            effects = [x for x in entry.effects if _target(x) not in taken_over]
            for found in _of_entry(entry, effects, added, journal, subject):
                yield entry.number, found
        shared = (x for x in entry.effects if entry.number in numbers or x.kind not in per_apache)
        taken_over.update(map(_target, shared))
        if entry.number in numbers and _switches_the_mpm(entry):
            taken_over.update(Target("apache", name) for name in SIZING)
        rewritten.update((path, x) for path, (old, new) in written.items() for x in old - new)


def _of_entry(
    entry: JournalEntry,
    effects: Sequence[Effect],
    added: dict[str, list[str]],
    journal: Journal,
    subject: Subject,
) -> Iterator[Fact[LostChange]]:
    assert subject.host
    facts = subject.facts
    places = {x: _lines_of(x, added) for x in entry.effects if _can_read_back(x, facts)}
    read_back = {line for lines in places.values() for _, line in lines}
    copies = {
        record.path: journal.shown(journal.path(entry.number, f"{index}.after"))
        for index, record in enumerate(entry.files)
    }
    lost: list[LostChange] = []
    for effect in effects:
        if effect in places and subsystem(effect.kind).has_scope(effect, facts):
            home = next((path for path, _ in places[effect]), facts.apache.config.main_file)
            found = _of_value(entry, effect, home, subject)
            if isinstance(found, Unknown):
                yield found
            elif found:
                lost.append(replace(found, copy=copies.get(home, "")))
    for record in (x for x in entry.files if not x.is_link):
        path, data = record.path, subject.host.read_bytes(record.path)
        if isinstance(data, Unknown):
            yield data
            continue
        others = {x for x in added[path] if x not in read_back and _name(x) not in SIZING}
        missing = others - set(_lines(data))
        missing -= _lines_written_since(entry, subject) if missing else set()
        gone = LostChange(entry.number, DriftCause.LINE_GONE, path, None, copy=copies[path])
        if data is not None:
            yield from [replace(gone, directive=min(map(_name, missing)))] if missing else ()
        # A site or a pool that was removed takes tuner's lines with it.
        elif record.attributes is None or is_drop_in(path):
            held = [x for x in lost if x.copy == copies[path]]
            lost = [x for x in lost if x not in held]
            if held or missing:
                values = tuple(effect for x in held for effect in x.effects)
                yield replace(gone, cause=DriftCause.FILE_GONE, effects=values)
    yield from lost


def _of_value(
    entry: JournalEntry, effect: Effect, home: str, subject: Subject
) -> Fact[LostChange] | None:
    """`home` is the file that the apply put it in."""
    assert subject.host
    owner, value = subsystem(effect.kind), effect.value or ""
    setting = owner.read_back(effect, subject.facts, subject.host)
    if isinstance(setting.value, Unknown):
        return setting.value
    origin, now = setting.origin, setting.value or known(setting.effective)
    found = LostChange(entry.number, DriftCause.LINE_GONE, home, None, (effect,), now)
    if origin:
        found = replace(found, file=origin.file, line=origin.line)
    if same_value(value, setting.value) or same_value(value, known(setting.effective)):
        live = _in_the_kernel(entry, effect, subject.facts)
        if live is None or same_value(value, live):
            return None
        commands = tuple(line for step in owner.steps([effect]) for line in step.shell_lines)
        return replace(found, cause=DriftCause.KERNEL, now=live, commands=commands)
    if any(same_value(value, lost.value) for lost in setting.shadows):
        return replace(found, cause=DriftCause.OVERRIDDEN)
    is_in_place = origin and subject.host.real_path(origin.file) == home
    return replace(found, cause=DriftCause.EDITED) if is_in_place else found


def _in_the_kernel(entry: JournalEntry, effect: Effect, facts: Facts) -> str | None:
    """The live value, if the apply set it by a command. `restart-pending` covers the servers."""
    if effect.activate is Activation.NONE or not entry.applied(effect.kind).before:
        return None
    system = RunningSystem(sysctl=lambda key: known(facts.sysctls.running(key)))
    return subsystem(effect.kind).confirm(effect, facts, system)


def _can_read_back(effect: Effect, facts: Facts) -> bool:
    is_plain = effect.value is not None and "${" not in effect.value
    return is_plain and subsystem(effect.kind).can_read_back(effect, facts)


def _lines_of(effect: Effect, added: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Each file and line that may be its own. A line of fstab does not start with a name."""
    value = " ".join((effect.value or "").split())
    holding = [(path, line) for path, lines in added.items() for line in lines if value in line]
    return [x for x in holding if _name(x[1]) == effect.name] or holding


def _lines_written_since(entry: JournalEntry, subject: Subject) -> set[str]:
    """Somebody may have moved tuner's lines into a file of their own."""
    assert subject.host
    lines: set[str] = set()
    for path in subject.facts.apache.config.files:
        found = subject.host.stat(path)
        if isinstance(found, Stat) and found.modified_at > entry.changed_at:
            lines.update(_lines(known(subject.host.read_bytes(path))))
    return lines


def _switches_the_mpm(entry: JournalEntry) -> bool:
    expectation = entry.expectation
    return bool(
        expectation and expectation.limits_before.get("MPM") != expectation.limits_after.get("MPM")
    )


def _lines(data: bytes | None) -> Counter[str]:
    """Those that set something, with plain white space."""
    lines = (" ".join(line.split()) for line in decode(data or b"").split("\n"))
    return Counter(line for line in lines if line and line[0] not in "#;<[")


def _name(line: str) -> str:
    found = _NAME.match(line)
    return canonical(found[1]) if found else ""


def _target(effect: Effect) -> Target:
    return Target(effect.kind, effect.name, effect.scope)
