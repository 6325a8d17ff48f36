"""What httpd has learnt so far, and the directives and tests that use it while reading."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.httpd.semantics.modules import MPMS, Modules, mpm_of
from tuner.httpd.semantics.patterns import resolve_path
from tuner.httpd.syntax.globs import IncludeFinder
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.limits import MAX_TEXT_BYTES, ReadingQuota, RefusedError
from tuner.httpd.syntax.statements import Tag
from tuner.httpd.syntax.variables import Variables
from tuner.httpd.syntax.versions import version_matches
from tuner.httpd.syntax.words import first_word
from tuner.model.unknown import Unknown

CONDITIONALS = ("ifmodule", "ifdefine", "iffile", "ifdirective", "ifsection", "ifversion")


class FirstReadingResult(NamedTuple):
    """What only the end of a first reading shows, and a second must know from its start."""

    mpm_unnamed: bool = False
    # Modules loaded after their own directives were used: httpd ignores those uses.
    late_modules: frozenset[str] = frozenset()


class ReadingState:
    def __init__(
        self, host: Host, invocation: Invocation, first_reading: FirstReadingResult
    ) -> None:
        self._host = host
        self._invocation = invocation
        self.finder = IncludeFinder(host, invocation.windows)
        self.text = ReadingQuota(MAX_TEXT_BYTES, "bytes of text")
        self.variables = Variables(invocation, self.text)
        self.modules = Modules(invocation.static_modules, invocation.version)
        self.modules.may_have_more = invocation.is_fragment or bool(invocation.loads_modules)
        self.server_root = resolve_path("", invocation.server_root, invocation.windows)
        static_mpms = filter(None, map(mpm_of, invocation.static_modules))
        self.mpm: Optional[str] = invocation.mpm or next(static_mpms, None)
        self.mpm_overruled = False
        if invocation.windows:
            self.modules.load("win32_module")
        if self.mpm:
            self.modules.load(f"mpm_{self.mpm}_module")
        elif first_reading.mpm_unnamed:
            for mpm in self.possible_mpms:
                self.modules.load(f"mpm_{mpm}_module", certain=bool(self.default_mpm))

    @property
    def default_mpm(self) -> str | None:
        return self._invocation.default_mpm or ("winnt" if self._invocation.windows else None)

    @property
    def possible_mpms(self) -> Sequence[str]:
        """What the MPM may be if nothing names it."""
        return (self.default_mpm,) if self.default_mpm else MPMS[:3]

    def path(self, text: str) -> str:
        return resolve_path(self.server_root, text, self._invocation.windows)

    def set_server_root(self, text: str) -> None:
        self.server_root = self.finder.spelled(self.path(text))
        # A copy often holds only the configuration.
        if self._host.live and self._host.stat(self.server_root) is None:
            raise RefusedError(f"ServerRoot {self.server_root} does not exist")

    def load_module(self, identifier: str, file: str, certain: bool) -> None:
        mpm = mpm_of(identifier)
        if mpm and self.mpm and mpm != self.mpm:
            if self._invocation.mpm:
                self.mpm_overruled = True
                return
            raise RefusedError(f"the {self.mpm} MPM is already loaded, and httpd takes only one")
        self.modules.load(identifier, file, certain)
        if mpm and certain:
            self.mpm = mpm
        elif self._invocation.static_complete and identifier in self._invocation.static_modules:
            raise RefusedError(f"{identifier} is compiled in and cannot be loaded")

    def holds(self, tag: Tag) -> bool | None:
        """Decide a conditional; None if that cannot be done."""
        kind, inside = tag.name.lower(), tag.inside
        if kind == "ifversion":
            return version_matches(inside, self._invocation.version)
        name = first_word(inside.removeprefix("!"))[0]
        if not name:
            raise RefusedError(f"<{tag.name}> needs an argument")
        if kind == "ifmodule":
            answer = self.modules.has(name)
        elif kind == "ifdefine":
            answer = self.variables.is_defined(name)
        elif kind == "iffile":
            found = self._host.stat(self.finder.spelled(self.path(name)))
            is_unsure = found is None and self._host.checkout is not None
            answer = None if isinstance(found, Unknown) or is_unsure else found is not None
        else:
            answer = self.modules.has_directive(f"<{name}" if kind == "ifsection" else name)
        return None if answer is None else answer != inside.startswith("!")
