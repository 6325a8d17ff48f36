"""Directives that httpd would not know: misspelt ones, and those whose module is not loaded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tuner.httpd.semantics.arguments import spelled, spellings
from tuner.httpd.semantics.modules import MPMS, are_all_known, providers
from tuner.httpd.semantics.signatures import OF_OTHER_BUILDS, VERSION
from tuner.httpd.semantics.tunables import SYNTAX, canonical
from tuner.model.config import Config, Directive, Problem, at_least

_NAME = r"(?a)[\w.:-]+"
_REMOVED_IN_2_4 = {
    "acceptmutex": "AcceptMutex; use Mutex",
    "lockfile": "LockFile; use Mutex",
    "sslmutex": "SSLMutex; use Mutex",
    "rewritelock": "RewriteLock; use Mutex",
    "rewritelog": "RewriteLog; use LogLevel rewrite:trace3",
    "rewriteloglevel": "RewriteLogLevel; use LogLevel rewrite:trace3",
}
# Red Hat patches the first two in; the rest depend on how OpenSSL was built.
_OF_VENDORS = ("listenfree", "defaultstatedir", "sslfips", "sslcryptodevice", "sslechkeydir")
# Without the binary, any of these may be compiled in.
_OFTEN_STATIC = ("unixd", "log_config", "logio", "version", "watchdog")
_WITHOUT_DIRECTIVES = ("systemd_module",)
_SHORTEST_SLIP = 7  # Shorter names are one letter apart by chance: Alias and Allow, User and Use.
_MOST_COMPARED = 200  # Names, so that a file of junk is read in bounded time.
_MOST_NAMED = 3


class NameCheck(NamedTuple):
    problems: list[Problem]
    unchecked: str  # Which names could not be judged, and why.


def check_names(config: Config, modules_complete: bool, *, is_built: bool) -> NameCheck:
    """Each at its first use. With `is_built`, the binary itself has listed its static modules."""
    present = {*config.modules, *(() if is_built else (f"{x}_module" for x in _OFTEN_STATIC))}
    if not isinstance(config.mpm, str):
        present.update(f"mpm_{mpm}_module" for mpm in MPMS)
    others = [x for x in config.modules if not are_all_known([x]) and x not in _WITHOUT_DIRECTIVES]
    is_certain = modules_complete and not others
    problems, open_names, compared = [], [], 0
    for name, line in _first_uses(config).items():
        needs = providers().get(name) or providers().get(f"<{name}")
        is_sure = is_certain and not line.doubt
        cause, is_likely = "", False
        if not re.fullmatch(_NAME, name):
            cause = "" if line.doubt else f"{name[:60]!a} is not the name of a directive"
        elif not at_least(config.version, (2, 4)) or canonical(name) in SYNTAX:
            continue
        elif name in _REMOVED_IN_2_4:
            cause = "" if line.doubt else f"Apache 2.4 has no {_REMOVED_IN_2_4[name]}"
        elif needs and not present.isdisjoint(needs):
            continue
        elif needs and is_sure:
            cause = f"{spelled(name)} needs {needs[0]}, which is not loaded"
        elif needs:
            open_names.append(spelled(name))
        elif name not in _OF_VENDORS and name not in OF_OTHER_BUILDS.split():
            compared += 1
            meant = _meant(name) if compared <= _MOST_COMPARED else None
            is_likely = not (is_sure and config.version <= VERSION)
            if meant or not is_likely:
                hint = f"; did you mean {meant}?" if meant else ""
                whose = "none of httpd's own modules" if is_likely else "no module that is loaded"
                cause = f"{whose} has a directive {name[:60]!a}{hint}"
            elif not others:
                open_names.append(name)
            else:
                open_names.append("")
        if cause:
            problems.append(Problem(cause, line.origin, fatal=not is_likely, is_likely=is_likely))
    if not open_names or config.gaps:  # A gap is reported already.
        return NameCheck(problems, "")
    why = "every module that the server has" if not others else f"the directives of {_some(others)}"
    names = _some(list(filter(None, open_names)))
    what = f"whether a module provides {names}" if names else "their spelling"
    return NameCheck(problems, f"tuner does not know {why}, so it did not check {what}")


def _some(names: list[str]) -> str:
    more = len(names[_MOST_NAMED:])
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * bool(more)


def _first_uses(config: Config) -> dict[str, Directive]:
    """A line that httpd surely reads is preferred."""
    found: dict[str, Directive] = {}

    def walk(lines: tuple[Directive, ...]) -> None:
        for line in lines:
            if line.name not in found or (found[line.name].doubt and not line.doubt):
                found[line.name] = line
            if line.children and line.name in _STANDARD_SECTIONS:
                walk(line.children)

    walk(config.directives)
    return found


# Another module's section, such as <Perl>, may hold any text.
_STANDARD_SECTIONS = {
    *("virtualhost", "directory", "directorymatch", "location", "locationmatch", "files"),
    *("filesmatch", "if", "elseif", "else", "proxy", "proxymatch", "limit", "limitexcept"),
    *("requireall", "requireany", "requirenone"),
}


def _meant(name: str) -> str | None:
    """The directive that one letter more, less, changed or swapped would make of it."""
    near = (x for x in _slips(name) if len(x) >= _SHORTEST_SLIP and x in spellings())
    return next(map(spelled, near), None) if len(name) <= 64 else None


def _slips(name: str) -> Iterator[str]:
    for at in range(len(name) + 1):
        head, tail = name[:at], name[at:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in "abcdefghijklmnopqrstuvwxyz":
            yield head + letter + tail
            yield head + letter + tail[1:]
