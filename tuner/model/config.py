"""Apache's configuration once httpd has read it: includes, conditionals and macros are gone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Optional

from tuner.model.setting import Origin
from tuner.model.unknown import Fact

Version = tuple[int, ...]  # (2, 4, 62), or (2, 4) where the patch level is not known.


def at_least(version: Version, wanted: Version) -> bool:
    """Compare versions, taking an unknown patch level for the newest."""
    return version[: len(wanted)] >= wanted[: len(version)]


class Directive(NamedTuple):
    """A directive or a section. A tuple, because a large server has a million of them."""

    name: str  # Lower case, without `<`, under its 2.4 name: `MaxClients` is "maxrequestworkers".
    args: tuple[str, ...]  # Variables expanded, split and unquoted as httpd does.
    file: str
    line: int  # The line that httpd reports: the last of a continued directive.
    first_line: int
    last_line: int  # For a section, the line of its closing tag.
    order: int  # Position in httpd's reading order, over the whole configuration.
    children: Optional[tuple[Directive, ...]] = None  # None unless this is a section.
    via: tuple[Origin, ...] = ()  # See `Origin.via`.
    doubt: Optional[str] = None  # Why its arguments, or its presence, cannot be known.

    @property
    def origin(self) -> Origin:
        return Origin(self.file, self.first_line, self.last_line, self.via)

    @property
    def text(self) -> str:
        return " ".join(self.args)


def flattened(lines: Iterable[Directive]) -> Iterator[Directive]:
    """Each line, and after a section the lines in it, at any depth."""
    for line in lines:
        yield line
        yield from flattened(line.children or ())


@dataclass(frozen=True)
class IncludePoint:
    """An Include at server level that is not inside a macro: a place for a drop-in."""

    pattern: str  # Absolute. A directory is written `/path/*`.
    origin: Origin
    files: tuple[tuple[str, int], ...]  # Each file read, with the next `order` as it was opened.
    end_order: int  # The next `order` once all of them were read.


@dataclass(frozen=True)
class Gap:
    """Configuration that httpd reads and tuner could not, such as an unreadable include."""

    reason: str
    origin: Origin
    order: int
    section: Optional[int] = None  # The `order` of the section around it; None at server level.
    is_absent: bool = False  # A copy lacks it. The lines that the copy has are taken to stand.
    lacks: str = ""  # The Include's own words.
    hides_settings: bool = True  # False where it can only load modules.


@dataclass(frozen=True)
class Problem:
    """Something that httpd would refuse or warn about, past which tuner could read on."""

    cause: str
    origin: Origin
    fatal: bool  # Whether httpd would refuse to start.
    is_likely: bool = False  # It would, unless a module that tuner cannot see makes it right.


@dataclass(frozen=True)
class Config:
    """Apache's configuration, as httpd would read it."""

    main_file: str
    server_root: str
    version: Version
    mpm: Fact[str]  # "prefork", "worker", "event", "winnt", or another module's short name.
    modules: tuple[str, ...]  # Identifiers, static and loaded, such as "ssl_module".
    directives: tuple[Directive, ...]
    files: tuple[str, ...]  # Every file read, once each, in reading order.
    includes: tuple[IncludePoint, ...] = ()
    gaps: tuple[Gap, ...] = ()
    problems: tuple[Problem, ...] = ()
    mpm_assumed: bool = False  # No file, option or binary named the MPM; the layout did.
    windows: bool = False  # Paths take backslashes and ignore case.
    # Links that a copy turned into files holding their target: each path, and the file read for it.
    flattened_links: tuple[tuple[str, str], ...] = ()
    is_fragment: bool = False  # `main_file` is one that the server's own main file would include.
    incomplete: str = ""  # What a copy lacks, in one sentence.
    may_lack_modules: bool = False  # Lines that load modules are missing from a copy.
    names_unchecked: str = ""  # Why some directives may be misspelt, or lack their module.
    may_load_more: bool = False  # A copy does not show every module that the server has.

    def has_module(self, *names: str) -> bool:
        """Whether any of these modules, named like "ssl" or "proxy_fcgi", is present."""
        return any(f"{name}_module" in self.modules for name in names)

    @property
    def has_mod_php(self) -> bool:
        return self.has_module("php", "php4", "php5", "php7", "php8")
