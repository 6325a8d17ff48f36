"""Apache's directives: each change goes where it wins."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.httpd.semantics.process_limits import PROCESS_LIMITS
from tuner.httpd.semantics.tunables import spelling
from tuner.httpd.syntax.quoting import quote
from tuner.model.budget import APACHE
from tuner.model.change import Activation, Added, NewDirective
from tuner.model.config import IncludePoint, at_least
from tuner.model.facts import Facts
from tuner.model.layout import DROP_IN
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import known
from tuner.subsystems.base import (
    CurrentFiles,
    RunningSystem,
    ServerSubsystem,
    SettingsByScope,
)
from tuner.subsystems.drop_in_notes import UNCHANGED, override_note
from tuner.subsystems.edits import (
    COMMENT_TAG,
    Append,
    Insert,
    Overwrite,
    Placed,
    Placements,
    Rewrite,
    Unplaced,
)
from tuner.subsystems.entries import (
    TemplateEntry,
    comment,
    header,
    not_editable,
    render,
)
from tuner.subsystems.wsgi_options import is_option, place_options, read_option

_NAME = r"[ \t]*[^\s\\]+[ \t]+"
_INDENT = "    "
_OF_A_PROXY = "mod_proxy"  # The scope of a parameter.
_AFTER_PARAMETER = r"""(?s)[\s>"'].*\Z|\Z"""
# These belong together: each one limits the next.
_THE_SET = ("ServerLimit", "ThreadLimit", "ThreadsPerChild", "MaxRequestWorkers")


class ApacheSubsystem(ServerSubsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        yield from place_options([x for x in decisions if is_option(x.target.scope)], facts)
        decisions = [x for x in decisions if not is_option(x.target.scope)]
        by_line: dict[int, list[Decision]] = {}
        for each in (x for x in decisions if x.target.scope == _OF_A_PROXY):
            by_line.setdefault(each.target.section, []).append(each)
        for parameters in by_line.values():
            yield from _place_parameters(parameters, facts)
        yield from _place([x for x in decisions if x.target.scope != _OF_A_PROXY], facts, files)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        if is_option(effect.scope):
            return read_option(effect, facts)
        if limit := next((x for x in PROCESS_LIMITS if x.name == effect.name), None):
            return limit.of(facts.servers.main)
        return facts.servers.main.setting(effect.name)

    def can_read_back(self, effect: Effect, facts: Facts) -> bool:
        is_tunable = not effect.scope and effect.name in facts.servers.tunables()
        is_tunable |= not effect.scope and any(x.name == effect.name for x in PROCESS_LIMITS)
        return is_tunable or is_option(effect.scope)

    def settings(self, facts: Facts) -> SettingsByScope:
        return {"": facts.servers.tunables()}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        """Every plan rests on them."""
        return facts.apache.config.files

    def faults(self, facts: Facts) -> Iterable[str]:
        return (problem.cause for problem in facts.apache.config.problems if problem.fatal)

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return (APACHE,)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        return {APACHE: effect.activate}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        apache, wanted = facts.apache, effect.value or ""
        if effect.scope or apache.service is None:
            return None
        if effect.name == "MaxRequestWorkers" and wanted.isdecimal():
            slots = system.scoreboard_slots()  # Children that are finishing add to them.
            # The error log says so too, where the ServerLimit of the last start cuts the workers.
            logged = int(apache.running.get(effect.name, 0))
            return next((str(x) for x in (slots, logged) if x and x < int(wanted)), None)
        # After a reload, old children with another number of threads are still about.
        return None if effect.name == "ThreadsPerChild" else apache.running.get(effect.name)


def _place_parameters(decisions: Sequence[Decision], facts: Facts) -> Placements:
    """Those of one mod_proxy line, so that its variables and secrets stay as written."""
    origin, line = decisions[0].change.current.origin, decisions[0].change.section
    assert origin is not None
    obstacle = not_editable(origin, facts)
    if not obstacle and origin.last_line > origin.line:
        obstacle = f"the directive at {origin} continues over several lines"
    if obstacle:
        yield from (Unplaced(decision, obstacle) for decision in decisions)
        return
    new = [x for x in decisions if x.change.current.value is None]
    old = [x for x in decisions if x.change.current.value is not None]
    yield from (Unplaced(x, "another parameter of that line changes first") for x in old[1:])
    placed = (*old[:1], *new)
    text = "".join(f" {x.target.name}={x.value}" for x in new)
    if old:  # The new ones follow it, and so its quotes must not close after them.
        quotes = "" if new else "\"'"
        keep, tail = rf"(?i).*[\s{quotes}]{old[0].target.name}=", _AFTER_PARAMETER
        text = f"{old[0].value}{text}"
    else:
        keep, tail = r".*(?=>)" if line and line.children is not None else r".*\S", r"(?s).*"
    notes = tuple(note for decision in placed for note in comment(decision))
    yield Placed(placed, Rewrite(origin, keep, text, "#", notes, tail))


def _place(decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
    names = MPM_DIRECTIVES.get(known(facts.apache.config.mpm) or "", ())
    sizing = [x for name in names for x in decisions if x.target.name == name]
    if sizing:
        yield from _place_mpm(sizing, names, facts)
    for decision in decisions:
        constraint = decision.change.constraint
        if isinstance(constraint, Added) and (missing := _missing(constraint, files)):
            yield Unplaced(decision, missing)
        elif isinstance(constraint, Added) and constraint.file:
            text = "".join(f"{line}\n" for line in directive_lines(constraint.directives))
            yield Placed((decision,), Overwrite(constraint.file, text))
        elif isinstance(constraint, Added) and constraint.replaces:
            yield from _replace(decision, constraint.replaces.origin, facts)
        elif decision.target.name not in names:
            yield _place_one(decision, facts)


def _missing(added: Added, files: CurrentFiles) -> str:
    """A copied tree may lack the whole directory, which shows nothing."""
    for path, remedy in added.needs:
        directory, name = posixpath.split(path)
        entries = known(files.list_dir(directory))
        if entries and not any(entry.name == name for entry in entries):
            return f"{path} is missing: {remedy}"
    return ""


def _replace(decision: Decision, old: Origin, facts: Facts) -> Placements:
    """The old section goes, with tuner's comment above it, and the new one takes its place."""
    if obstacle := not_editable(old, facts):
        yield Unplaced(decision, obstacle)
        return
    text = render("apache.conf.j2", entries=[_entry(decision, facts)], indent="")
    yield Placed((decision,), Insert(old.file, old.line, text))
    yield Placed((decision,), Rewrite(old, keep="", value="", mark="#", comment=(), tail=r"\Z"))


def _place_one(decision: Decision, facts: Facts) -> Placed | Unplaced:
    change = decision.change
    origin = None if isinstance(change.constraint, Added) else change.current.origin
    obstacle = not_editable(origin, facts) if origin else ""
    if origin and not obstacle:
        return _rewrite(decision, facts)
    if decision.value is None:
        return Unplaced(decision, obstacle or "no line sets it")
    text = render("apache.conf.j2", entries=[_entry(decision, facts)], indent="")
    if change.section is None:
        return _late([decision], text, facts)
    section = change.section.origin
    if obstacle := not_editable(section, facts):
        return Unplaced(decision, obstacle)
    return Placed((decision,), Insert(section.file, section.last_line, text, _INDENT))


def _place_mpm(decisions: Sequence[Decision], names: Sequence[str], facts: Facts) -> Placements:
    """In the lines that size the MPM now, if all can be edited; else as one block, late."""
    main, config = facts.servers.main, facts.apache.config
    anchor = main.setting("MaxRequestWorkers").origin
    origins = [x.change.current.origin or anchor for x in decisions]
    if all(x and not not_editable(x, facts) for x in origins) and _order_is_safe(facts):
        for decision in decisions:
            if decision.change.current.origin:
                if decision.change.current.value != decision.value:  # Else only its clamp moves.
                    yield _rewrite(decision, facts)
            elif anchor:
                text = render("apache.conf.j2", entries=[_entry(decision, facts)], indent="")
                yield Placed((decision,), Insert(anchor.file, anchor.line, text))
        return
    changed = {decision.target.name: _entry(decision, facts) for decision in decisions}
    entries = []
    for name in names:
        if name in changed:
            entries.append(changed[name])
        elif name in _THE_SET and changed.keys() & _THE_SET:
            setting = main.setting(name)
            line = f"{spelling(name, config.version)} {setting.effective}"
            notes = (UNCHANGED, override_note(setting, known(setting.effective)))
            kept = tuple(f"{COMMENT_TAG} {note}" for note in notes if note)
            entries.append(TemplateEntry(name, "", kept, (line,)))
    text = render(f"mpm_{config.mpm}.conf.j2", entries=entries)
    placed = _late(decisions, text, facts, after=[entry.name for entry in entries])
    if isinstance(placed, Placed):
        yield placed
    else:
        yield from (replace(placed, decision=decision) for decision in decisions)


def _order_is_safe(facts: Facts) -> bool:
    """2.2 clamps each line against those before it, so the worker limit must come last."""
    if at_least(facts.apache.config.version, (2, 4)):
        return True
    orders = [lines[-1].order for name in _THE_SET if (lines := facts.servers.main.own(name))]
    return orders == sorted(orders)


def _rewrite(decision: Decision, facts: Facts) -> Placed:
    origin = decision.change.current.origin
    assert origin is not None
    lead = spelling(decision.target.name, facts.apache.config.version) + " "
    edit = Rewrite(origin, _NAME, decision.value, "#", comment(decision), lead=lead)
    return Placed((decision,), edit)


def _late(
    decisions: Sequence[Decision], text: str, facts: Facts, after: Sequence[str] = ()
) -> Placed | Unplaced:
    """At the end of the first file that httpd reads after every line that it must beat."""
    names = after or [decision.target.name for decision in decisions]
    orders = [line.order for name in names for line in facts.servers.main.own(name)]
    for decision in decisions:
        if isinstance(decision.change.constraint, Added):
            orders.extend(_rivals(decision.change.constraint, facts))
    config = facts.apache.config
    latest = max(orders, default=-1)
    for path in _drop_ins(facts):
        if any(_end_order(point, path) > latest for point in config.includes):
            return Placed(tuple(decisions), Append(path, text, header("#")))
    if config.is_fragment and not any(map(facts.servers.main.own, _THE_SET)):
        return Unplaced(
            decisions[0], "it belongs in the server's main file, and this is a fragment"
        )
    if owner := facts.managed.get(config.main_file):
        reason = f"{config.main_file} is managed by {owner}, and includes no file late enough"
        return Unplaced(decisions[0], reason)
    return Placed(tuple(decisions), Append(config.main_file, text))


def _rivals(added: Added, facts: Facts) -> Iterator[int]:
    """The server-level lines that new ones are to follow: the same directive or section."""
    yield added.after
    for new in added.directives:
        for line in facts.servers.main.own(new.name):
            paths = [x.rstrip("/") for x in (*line.args[:1], *new.args[:1])]
            if new.children is None or len(set(paths)) == 1:
                yield line.order


def _drop_ins(facts: Facts) -> Iterator[str]:
    """The layout's own, then one in any directory of `*.conf` files that a person would add to."""
    yield from (path for path in facts.apache.layout.drop_ins if path not in facts.managed)
    for point in facts.apache.config.includes:
        directory, pattern = posixpath.split(point.pattern)
        generated = any(path in facts.managed for path, _ in point.files)
        if pattern == "*.conf" and not generated and not set(directory) & set("*?["):
            yield posixpath.join(directory, DROP_IN)


def _end_order(point: IncludePoint, path: str) -> int:
    """The `order` that a line at the end of this file would get from this Include, or -1."""
    parts, patterns = path.split("/"), point.pattern.split("/")
    if len(parts) != len(patterns) or not all(map(fnmatchcase, parts, patterns)):
        return -1
    return next((order for name, order in point.files if name > path), point.end_order)


def _entry(decision: Decision, facts: Facts) -> TemplateEntry:
    constraint = decision.change.constraint
    name = spelling(decision.target.name, facts.apache.config.version)
    if isinstance(constraint, Added):
        lines = tuple(directive_lines(constraint.directives))
    else:
        lines = (f"{name} {decision.value}",)
    return TemplateEntry(decision.target.name, "", comment(decision), lines)


def directive_lines(directives: Sequence[NewDirective]) -> Iterator[str]:
    for directive in directives:
        words = " ".join([directive.name, *map(quote, directive.args)])
        if directive.children is None:
            yield directive.verbatim or words
        else:
            yield directive.verbatim or f"<{words}>"
            yield from (_INDENT + line for line in directive_lines(directive.children))
            yield f"</{directive.name}>"


SUBSYSTEMS = (
    ApacheSubsystem(
        "apache",
        "Apache",
        in_an_image=True,
        not_in_a_shadow=None,
        drop_in=DROP_IN,
        is_per_apache=True,
        is_clamped=True,
        affects_descriptors=True,
    ),
)
