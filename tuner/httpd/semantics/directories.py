"""What the Directory sections add up to for one directory, before any .htaccess file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tuner.httpd.semantics.sections import Match
from tuner.httpd.semantics.tunables import canonical, default_of, key_of, last_wins
from tuner.httpd.semantics.virtual_hosts import VirtualHost, obscured
from tuner.model.config import Directive, at_least
from tuner.model.setting import Origin, Setting

# httpd keeps Includes as two bits: the parsing, and the permission to run commands.
_PARSE, _RUN = "includesnoexec", "includes"
_OPTION_BITS = {
    "none": frozenset[str](),
    "all": frozenset({"indexes", _PARSE, _RUN, "followsymlinks", "execcgi"}),
    "includes": frozenset({_PARSE, _RUN}),
    "runscripts": frozenset({"multiviews", "execcgi"}),
}
# These are decided while walking the path, before any regular expression is tried.
_PLAIN_ONLY = ("allowoverride", "allowoverridelist")


class _Options(NamedTuple):
    chosen: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    replaces: bool = False


def directory_config(server: VirtualHost, path: str) -> DirectoryConfig:
    """Merge the sections of the main server and of this one that apply to an absolute path."""
    servers = server.servers
    path = servers.path(path)
    owners = (servers.main, server) if server.section else (server,)
    ranked = [
        (match.is_regex, match.depth, rank, match.section.order, match)
        for rank, owner in enumerate(owners)
        for match in owner.directories.matching(path)
    ]
    return DirectoryConfig(owners, [entry[-1] for entry in sorted(ranked)])


class DirectoryConfig:
    def __init__(self, owners: tuple[VirtualHost, ...], matches: list[Match]) -> None:
        self._owners = owners
        self._servers = owners[0].servers
        self._matches = matches
        self.sections = tuple(match.section for match in matches)

    @cached_property
    def allow_override(self) -> Setting:
        """On 2.4, `effective` is None when no line sets it, and "None" when one says so."""
        return _none_normalised(self.setting("AllowOverride"))

    @cached_property
    def allow_override_list(self) -> Setting:
        return _none_normalised(self.setting("AllowOverrideList"))

    @property
    def reads_htaccess(self) -> bool:
        """Only an explicit None stops the look-up. True, too, where that cannot be known."""
        if self.allow_override.effective != "None":
            return True
        return self.allow_override_list.effective not in (None, "", "None")

    @cached_property
    def options(self) -> frozenset[str]:
        """Lower case, with All spelled out. `setting("Options")` says if they are in doubt."""
        modern = at_least(self._servers.config.version, (2, 4))
        merged = _Options(frozenset({"followsymlinks"}) if modern else _OPTION_BITS["all"])
        for lines in self._lines_by_scope("options"):
            merged = _merge(merged, _read_options(lines))
        if _PARSE not in merged.chosen:
            return merged.chosen - {_RUN}
        return merged.chosen - {_PARSE} if _RUN in merged.chosen else merged.chosen

    @property
    def options_origin(self) -> Origin | None:
        """The last Options line merged."""
        return self.setting("Options").origin

    def setting(self, name: str) -> Setting:
        """A directive of which the last one merged wins, wherever that line is."""
        name = canonical(name)
        lines = [line for scope in self._lines_by_scope(key_of(name)) for line in scope]
        if lines:
            setting = last_wins(lines, name)
        else:
            setting = Setting(name, effective=default_of(name, self._servers.config))
        if self._servers.config.gaps:
            # Wherever it comes, what was not read may hold a deeper section.
            for scope in (*(owner.section for owner in self._owners), *self.sections):
                gap = self._servers.last_gap(scope)
                if gap and not (gap.is_absent and lines):
                    return obscured(setting, gap)
        return setting

    def _lines_by_scope(self, key: str) -> list[Iterable[Directive]]:
        scopes: list[Iterable[Directive]] = [owner.own(key) for owner in self._owners]
        for is_regex, _, section, doubt in self._matches:
            if not (is_regex and key in _PLAIN_ONLY):
                lines = [line for line in section.children or () if line.name == key]
                scopes.append([line._replace(doubt=doubt) for line in lines] if doubt else lines)
        return scopes


def _none_normalised(setting: Setting) -> Setting:
    value = setting.effective
    if isinstance(value, str) and value != "None" and value.lower().split()[-1:] == ["none"]:
        return replace(setting, effective="None")
    return setting


def _read_options(lines: Iterable[Directive]) -> _Options:
    chosen, added, removed, replaces = _Options()
    for line in lines:
        for position, word in enumerate(line.args):
            name = word.lower().lstrip("+-")
            bits = _OPTION_BITS.get(name, frozenset({name}))
            if word.startswith("-"):
                chosen, added, removed = chosen - bits, added - bits, removed | bits
            elif word.startswith("+"):
                chosen, added, removed = chosen | bits, added | bits, removed - bits
            elif position == 0:
                chosen, replaces = bits, True
            else:
                chosen |= bits
    return _Options(chosen, added, removed, replaces)


def _merge(base: _Options, new: _Options) -> _Options:
    if new.replaces:
        return new
    added = (base.added - new.removed) | new.added
    removed = (base.removed - new.added) | new.removed
    chosen = (base.chosen - removed) | added
    if _PARSE in new.chosen and _RUN not in new.chosen and {_PARSE, _RUN} <= base.chosen:
        chosen -= {_RUN}
    return _Options(chosen, added, removed)
