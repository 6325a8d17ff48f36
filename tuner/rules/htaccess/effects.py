"""What a per-directory file asks for that the configuration does not do already."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.patterns import regex, wildcard
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import Directive
from tuner.model.htaccess import CONDITIONALS, AccessFile
from tuner.rules.htaccess.refusals import STATUSES, refuses, turns_away

_FILES = ("files", "filesmatch")
_GROUPS = ("requireall", "requireany", "requirenone")
_ACCESS = ("require", "allow", "deny", "order", "sslrequiressl", "sslrequire")
_DENY_ALL = ("require", "all denied")

_Sections = tuple[tuple[str, str], ...]


class _Effect(NamedTuple):
    within: _Sections  # The Files, Limit and If sections around it.
    meaning: tuple[str, str]  # Its name and arguments. Every way to deny everybody reads alike.
    line: Directive
    restricts: bool


class MissingRules(NamedTuple):
    access: Sequence[Directive] = ()  # Rules that keep somebody out.
    other: Sequence[Directive] = ()
    undecided: Sequence[Directive] = ()  # Access rules that a redirect or rewrite may stand in for.


def missing_rules(
    file: AccessFile, lines: Sequence[Directive], server: VirtualHost, url: str
) -> MissingRules:
    """Of these lines of the file. `url` is the directory's."""
    config = directory_config(server, file.path.rpartition("/")[0] or "/")
    owners = dict.fromkeys((server.servers.main, server))
    scopes = [[x for owner in owners for name in _FILES for x in owner.own(name)]]
    scopes += [list(section.children or ()) for section in config.sections]
    scopes += [
        list(section.children or ())
        for owner in owners
        for section in (*owner.own("location"), *owner.own("locationmatch"))
        if _covers(section, url)
    ]
    held = _merged(scopes)
    refusing = {((), ("redirect", status)) for status in STATUSES}
    if ((), _DENY_ALL) in held or held & refusing or refuses(server, url):
        return MissingRules()
    denied = [within[0] for within, meaning in held if meaning == _DENY_ALL and len(within) == 1]
    access, other, undecided = [], [], []
    for effect in _effects(list(_in_effect(lines, file)), (), file.refusing):
        line = effect.line
        if effect[:2] in held or _is_denied(effect.within, denied):
            continue
        if effect.restricts:
            refused = refuses(server, url, _file_name(effect))
            if refused is None:
                undecided.append(line)
            elif not refused:
                access.append(line)
        elif line.name not in _ACCESS and not _is_set(line, config.options, owners):
            other.append(line)
    return MissingRules(access, other, undecided)


def lifts_a_rule(section: Directive, earlier: Sequence[Directive]) -> bool:
    """Whether this section replaces a rule of those merged before it that keeps somebody out."""
    scopes, own = [list(x.children or ()) for x in earlier], list(section.children or ())
    held = _merged([*scopes, own])
    if ((), _DENY_ALL) in held and any(x.meaning == _DENY_ALL for x in _effects(own, (), ())):
        return False
    lost = _merged(scopes) - held
    if any(x.restricts and x[:2] in lost for scope in scopes for x in _effects(scope, (), ())):
        return True
    rewriting = [x for x in (*scopes, own) if any(y.name.startswith("rewrite") for y in x)]
    return len(rewriting) > 1 and rewriting[-1] is own and any(map(turns_away, rewriting[-2]))


def _file_name(effect: _Effect) -> str | None:
    """The file that it guards: empty for all of them, and None for some."""
    sections = [section for section in effect.within if section[0] in _FILES]
    if not sections:
        return "" if effect.line.name in _ACCESS else None
    kind, name = sections[0]
    return name if kind == "files" and not set(name) & set("*?[") else None


def _merged(scopes: Iterable[list[Directive]]) -> set[tuple[_Sections, tuple[str, str]]]:
    """A scope's access rules replace those before it, for Require and for Order apart."""
    held: dict[tuple[_Sections, str], list[tuple[str, str]]] = {}
    for scope in scopes:
        own: dict[tuple[_Sections, str], list[tuple[str, str]]] = {}
        for within, meaning, line, _ in _effects(scope, (), ()):
            family = "order" if line.name in ("allow", "deny", "order") else line.name
            key = (within, family if family in ("require", "order") else " ".join(meaning))
            own.setdefault(key, []).append(meaning)
        held.update(own)
    return {(within, meaning) for (within, _), meanings in held.items() for meaning in meanings}


def _in_effect(lines: Sequence[Directive], file: AccessFile) -> Iterator[Directive]:
    for line in lines:
        if line.children is None:
            yield line
        elif line.name not in CONDITIONALS:
            yield line._replace(children=tuple(_in_effect(line.children, file)))
        elif line.order not in file.inactive:
            yield from _in_effect(line.children, file)


def _effects(
    lines: Sequence[Directive], within: _Sections, refusing: Sequence[int]
) -> Iterator[_Effect]:
    lines = list(_ungrouped(lines))
    said = {(line.name, line.text.lower()) for line in lines}
    allows = any(name == "allow" for name, _ in said)
    strict = ("order", "allow,deny") in said
    requires = sum(name == "require" for name, _ in said)
    for line in lines:
        if line.children is not None:
            yield from _effects(line.children, (*within, _section(line)), refusing)
            continue
        meaning = name, text = line.name, line.text.lower()
        restricts = line.order in refusing or name in ("deny", "sslrequiressl", "sslrequire")
        if name == "require":
            restricts = text != "all granted"
            if text == "all denied" and requires > 1:
                meaning = (name, "all denied, among others")
        elif name == "allow":
            restricts = strict and ("allow", "from all") not in said
        if not allows and meaning in (("deny", "from all"), ("order", "allow,deny")):
            meaning, restricts = _DENY_ALL, True
        yield _Effect(within, meaning, line, restricts)


def _ungrouped(lines: Sequence[Directive]) -> Iterator[Directive]:
    for line in lines:
        yield from _ungrouped(line.children or ()) if line.name in _GROUPS else (line,)


def _section(line: Directive) -> tuple[str, str]:
    if line.name == "files" and line.args[:1] == ("~",):
        return "filesmatch", line.args[-1]
    return line.name, line.text


def _is_denied(within: _Sections, denied: list[tuple[str, str]]) -> bool:
    """Whether the configuration denies every file that these sections are about."""
    if not within or within[0] in denied:
        return bool(within)
    kind, name = within[0]
    if name.lstrip("^\\").lower() in (".ht", ".ht*", ".htaccess$", ".ht.*"):
        name = ".htaccess"
    elif kind != "files" or set(name) & set("*?["):
        return False
    return any(_matches(how, pattern, name) for how, pattern in denied if how in _FILES)


def _matches(section_name: str, pattern: str, name: str) -> bool:
    if not section_name.endswith("match"):
        return bool(wildcard(pattern)(name))
    compiled = regex(pattern)
    return bool(compiled and compiled.search(name))


def _covers(location: Directive, url: str) -> bool:
    pattern = "".join(location.args[-1:])
    if location.name == "locationmatch" or location.args[:1] == ("~",):
        return "$" not in pattern and _matches("locationmatch", pattern, url)
    return url.startswith(pattern.rstrip("/") + "/")


def _is_set(line: Directive, options: frozenset[str], owners: Iterable[VirtualHost]) -> bool:
    if line.name == "options":
        words = [word.lower() for word in line.args]
        return all((word.lstrip("+-") in options) != word.startswith("-") for word in words)
    return any(other.args == line.args for owner in owners for other in owner.own(line.name))
