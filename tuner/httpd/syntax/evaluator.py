"""httpd's first pass: follow includes, decide conditionals and expand macros, in text order."""

from __future__ import annotations

import posixpath
import re

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.httpd.semantics.tunables import RENAMED
from tuner.httpd.syntax import limits
from tuner.httpd.syntax.copies import (
    TEMPLATE,
    TEMPLATE_STATEMENT,
    available_mpm_file,
    available_sites,
    linked_module,
    lists_modules,
    places_beside,
)
from tuner.httpd.syntax.files import ConfigFiles
from tuner.httpd.syntax.globs import MissingInclude, Result
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.limits import LimitError, ReadingQuota, RefusedError
from tuner.httpd.syntax.lines import ConfigLine, LineStream, split_lines
from tuner.httpd.syntax.macros import Macros
from tuner.httpd.syntax.state import CONDITIONALS, FirstReadingResult, ReadingState
from tuner.httpd.syntax.statements import (
    CLOSING,
    DIRECTIVE,
    OPENING,
    SPECIAL,
    StatementParser,
    opening_tag,
)
from tuner.httpd.syntax.tree import TreeBuilder, skip_section
from tuner.httpd.syntax.words import first_word
from tuner.model.config import Gap, IncludePoint, Problem, at_least
from tuner.model.errors import InputError
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown

COMMAND_LINE = "-c/-C directives"  # The file name that httpd gives those lines.

# The directives that act while reading: their spelling, and the least and most arguments.
_READ_TIME = {
    "include": ("Include", 1, 1),
    "includeoptional": ("IncludeOptional", 1, 1),
    "loadmodule": ("LoadModule", 2, 2),
    "serverroot": ("ServerRoot", 1, 1),
    "define": ("Define", 1, 2),
    "undefine": ("UnDefine", 1, 1),
    "undefmacro": ("UndefMacro", 1, 1),
}
_PLACEHOLDER_START = re.compile(r"[{%$@_]")
_NEW_IN_2_4 = {"includeoptional", *RENAMED.values()}
_SPECIAL = {*_READ_TIME, *_NEW_IN_2_4, *RENAMED, "use"}
_SPECIAL_SECTIONS = {*CONDITIONALS, "macro"}


class Evaluator:
    def __init__(
        self, host: Host, invocation: Invocation, first_reading: FirstReadingResult
    ) -> None:
        self._host = host
        self._invocation = invocation
        self._hindsight = first_reading
        self._modern = at_least(invocation.version, (2, 4))
        self.state = ReadingState(host, invocation, first_reading)
        self.main_file = self.state.finder.spelled(self.state.path(invocation.main_file))
        self.tree = TreeBuilder()
        self.files = ConfigFiles(host, invocation.windows, self.state.text)
        self.includes: list[IncludePoint] = []
        self.gaps: list[Gap] = []
        self.optional_gaps: list[Gap] = []  # They count only if the copy proves incomplete.
        self.templates: dict[
            str, Origin
        ] = {}  # Files with statements of their own, and the first of each.
        self.problems: list[Problem] = []
        self.presumed: dict[str, Origin] = {}  # Modules used before any line loaded them.
        self._macros = Macros(self.state.text)
        self._chain: list[str] = []  # The open includes.
        self._macro_includes = 0  # How many of them a macro wrote.
        self._parser = StatementParser(_SPECIAL)
        self._reads = ReadingQuota(limits.MAX_FILES, "files read")

    def run(self) -> None:
        self._read_lines(split_lines("\n".join(self._invocation.before), COMMAND_LINE))
        try:
            lines = self.files.load(self.main_file)
        except LimitError as error:
            raise InputError(str(error), self.main_file) from None
        if isinstance(lines, MissingInclude):
            raise InputError("no such file", self.main_file)
        if isinstance(lines, Unknown):
            raise InputError(str(lines))
        if cause := self.files.bad_encoding.get(self.main_file):
            if self.main_file in self.files.binary:
                raise InputError(cause, self.main_file)
            self._refuse(cause, ConfigLine("", self.main_file, 1, 1))
        self._read_lines(lines)
        self._read_lines(split_lines("\n".join(self._invocation.after), COMMAND_LINE))
        cause = "its lines end in a carriage return alone, so httpd reads them as one line"
        for path in dict.fromkeys(self.files.one_line):
            self.problems.append(Problem(cause, Origin(path, 1), fatal=False))

    def _read_lines(self, lines: list[ConfigLine]) -> None:
        if self._invocation.may_be_partial:
            lines = self._without_placeholders(lines)
        tree, stream = self.tree, LineStream(lines)
        floor, parsed, parse = len(tree.frames), self._parser.parsed.get, self._parser.parse
        for line in stream.lines:
            try:
                if "${" in line.text:
                    line = self.state.variables.expand(line)
                kind, name, args = parsed(line.text) or parse(line)
                if kind == DIRECTIVE:
                    tree.add(name, args, line)
                elif kind == SPECIAL:
                    self._special(name, args, line, stream)
                elif name in _SPECIAL_SECTIONS and kind == OPENING:
                    self._open_special(name, args, line, stream)
                elif name in _SPECIAL_SECTIONS:
                    self._close_special(name, line, floor)
                elif kind == OPENING:
                    tree.open(name, args, line, stream.lines)
                elif kind == CLOSING:
                    tree.close(name, line, floor)
            except RefusedError as error:
                self._refuse(str(error), line)
            except LimitError as error:
                raise line.error(str(error)) from None
        if len(tree.frames) > floor:
            self._end_unclosed(floor)

    def _without_placeholders(self, lines: list[ConfigLine]) -> list[ConfigLine]:
        """A template's own statements go, and the values that it fills in are not known."""
        kept = []
        for line in lines:
            if not _PLACEHOLDER_START.search(line.text) or not re.search(TEMPLATE, line.text):
                kept.append(line)
            elif re.match(TEMPLATE_STATEMENT, line.text):
                self.templates.setdefault(line.file, line.origin)
            else:
                kept.append(line._replace(doubt="a template fills it in"))
        return kept

    def _end_unclosed(self, floor: int) -> None:
        """httpd lets the end of a file close a true conditional, and all that is open in it."""
        unclosed = self.tree.frames[floor:]
        tag = opening_tag(unclosed[0].line)
        if unclosed[0].order is not None:
            raise tag.unclosed()
        cause = f"<{tag.name}> is not closed; httpd accepts that only while the condition holds"
        self.problems.append(Problem(cause, tag.line.origin, fatal=False))
        for frame in reversed(unclosed):
            self.tree.close(frame.name, frame.line)

    def _close_special(self, name: str, line: ConfigLine, floor: int) -> None:
        if self.tree.close(name, line, floor).order is not None:
            self.tree.children.pop()  # Read before its module was loaded, so never acted on.
        elif line.text.lower() != f"</{name}>":
            word = first_word(line.text)[0]
            raise RefusedError(f"nothing may follow {word}, not even a comment")

    def _open_special(
        self, name: str, args: tuple[str, ...], line: ConfigLine, stream: LineStream
    ) -> None:
        module = {"macro": "macro_module", "ifversion": "version_module"}.get(name)
        if module and not self._has_module(module, line):
            self.tree.open(name, args, line, stream.lines)
        elif name == "macro":
            self._macros.define(opening_tag(line), stream.lines, self.tree.doubt or line.doubt)
        else:
            self._conditional(name, line, stream)

    def _conditional(self, name: str, line: ConfigLine, stream: LineStream) -> None:
        tag = opening_tag(line)
        holds: bool | None = None
        try:
            if not self._is_unsure(line):
                holds = self.state.holds(tag)
        except RefusedError as error:
            self._refuse(str(error), line)
        if holds is False:
            skip_section(line, stream.lines)
        elif holds:
            self.tree.open_conditional(name, line, None)
        else:
            why = f": {line.doubt}" if line.doubt else ""
            doubt = f"cannot decide <{tag.name}> at {line.origin}{why}"
            self.tree.open_conditional(name, line, doubt)

    def _special(
        self, name: str, args: tuple[str, ...], line: ConfigLine, stream: LineStream
    ) -> None:
        if name in _NEW_IN_2_4 and not self._modern:
            self._refuse(f"Apache 2.2 has no {first_word(line.text)[0]}", line)
        if name in ("use", "undefmacro") and not self._has_module("macro_module", line):
            return
        if name == "use":
            self._use(args, line, stream)
        elif name in _READ_TIME:
            self._act(name, self._counted(name, args, line), line)
        else:
            self.tree.add(RENAMED.get(name, name), args, line)

    def _use(self, args: tuple[str, ...], line: ConfigLine, stream: LineStream) -> None:
        if (self.gaps or self._invocation.is_fragment) and args and args[0] not in self._macros:
            if not all(gap.is_absent for gap in self.gaps):
                self._gap(f"macro {args[0]} may be defined in what could not be read", line)
            else:
                self.gaps.append(self._absent(f"the macro {args[0]}", line))
            return
        self._macros.use(args, line, stream)
        # mod_macro fetches the line after a Use itself, and drops one that has no line end.
        last, kept = self.files.unended.get(line.file, (None, []))
        if last and last.first == line.last + 1 and not line.via:
            stream.replace_rest(kept)
            cause = "httpd loses this line, because it follows a Use and has no final newline"
            # Of a continued line it keeps the start, which may be only part of a name.
            fatal = any(first_word(part.text)[0] != first_word(last.text)[0] for part in kept)
            self.problems.append(Problem(cause, last.origin, fatal))

    def _counted(self, name: str, args: tuple[str, ...], line: ConfigLine) -> tuple[str, ...]:
        spelled, least, most = _READ_TIME[name]
        cause = f"{spelled} takes {least if least == most else f'{least} or {most}'} argument"
        cause += "s" * (most > 1)
        if len(args) < least or not all(args[:least]):
            raise RefusedError(cause)
        if any(args[most : most + 1]):
            self._refuse(f"{cause}; quote spaces, and give a comment a line of its own", line)
        return args[:most]

    def _act(self, name: str, args: tuple[str, ...], line: ConfigLine) -> None:
        maybe = self.tree.doubt
        if name.startswith("include"):
            self._include(args[0], name == "includeoptional", line)
            return
        if name == "undefmacro":
            self._macros.forget(args[0], maybe)
            return
        self.tree.add(name, args, line)
        if name == "loadmodule":
            self.state.load_module(args[0], args[1], certain=not maybe)
        elif name == "define":
            self.state.variables.define(args[0], "".join(args[1:]), maybe, line.doubt)
        elif name == "undefine":
            self.state.variables.undefine(args[0], maybe)
        elif not self._is_unsure(line):
            self.state.set_server_root(args[0])

    def _include(self, text: str, optional: bool, line: ConfigLine) -> None:
        tree, pattern = self.tree, self.state.path(text)
        if self._is_unsure(line):
            if self._invocation.may_be_partial:
                self.gaps.append(self._absent(text, line))
            else:
                self._gap(f"cannot tell what {text} names: {line.doubt}", line)
            return
        if len(self._chain) >= limits.MAX_INCLUDE_DEPTH:
            raise LimitError(f"includes nest deeper than the limit of {limits.MAX_INCLUDE_DEPTH}")
        if self._invocation.may_be_partial and not self._is_there(pattern):
            nearby = places_beside(pattern, self.main_file)
            pattern = next((x for x in nearby if self._is_there(x, is_new=True)), pattern)
            available = available_mpm_file(pattern, self.state.mpm or self.state.default_mpm)
            if available and self._is_there(available, is_new=True):
                self._include(available, optional, line)
        position = len(self.includes)
        files = []
        self._macro_includes += bool(line.via)
        for found in self.state.finder.expand(pattern):
            lines = self._open_included(found) if isinstance(found, str) else found
            if isinstance(lines, Unknown):
                self._gap(str(lines), line)
            elif isinstance(lines, MissingInclude):
                if self._invocation.may_be_partial:
                    self._note_missing(pattern, text, line, found, optional=optional)
                elif not optional and (self._modern or not lines.no_match):
                    self._refuse(lines.cause, line)
            elif isinstance(found, str):
                files.append((found, tree.order))
                self._chain.append(found)
                self._read_lines(lines)
                self._chain.pop()
        in_macro = self._macro_includes
        self._macro_includes -= bool(line.via)
        if tree.section is None and not (in_macro or tree.doubt or line.doubt):
            pattern = self.state.finder.as_wildcard(pattern)
            point = IncludePoint(pattern, line.origin, tuple(files), tree.order)
            self.includes.insert(position, point)

    def _is_there(self, pattern: str, *, is_new: bool = False) -> bool:
        """With `is_new`, none of its files may have been read: it could be a namesake."""
        found = [x for x in self.state.finder.expand(pattern) if not isinstance(x, MissingInclude)]
        paths = [x for x in found if isinstance(x, str)]
        if is_new and any(path in self.files.read for path in paths):
            return False
        return len(paths) < len(found) or any(self._host.stat(x) is not None for x in paths)

    def _note_missing(
        self, pattern: str, text: str, line: ConfigLine, found: Result, *, optional: bool
    ) -> None:
        """`found` is a path for one file, or for a link whose target was not copied."""
        has_modules = any(x.name == "loadmodule" for x in self.tree.children)
        is_link = isinstance(found, str) and has_wildcard(pattern)
        if is_link and (module := linked_module(str(found))):
            self.state.load_module(module, "", certain=not self.tree.doubt)
        sites = available_sites(pattern)
        has_no_links = isinstance(found, MissingInclude) and not found.no_match
        if sites and has_no_links and self._is_there(sites, is_new=True):
            text, optional = f"{text} (so sites-available is not read)", False
        if lists_modules(pattern) and (is_link or not optional or not has_modules):
            self.state.modules.may_have_more, optional = True, False
        elif is_link and not lists_modules(pattern) and self._is_there(pattern):
            text = posixpath.join(posixpath.dirname(text), posixpath.basename(str(found)))
        gaps = self.optional_gaps if optional and not is_link else self.gaps
        gaps.append(self._absent(text, line))

    def _absent(self, text: str, line: ConfigLine) -> Gap:
        return Gap("", line.origin, self.tree.order, self.tree.section, is_absent=True, lacks=text)

    def _open_included(self, path: str) -> list[ConfigLine] | MissingInclude | Unknown:
        self._reads.spend(1)
        if self._chain.count(path) >= limits.MAX_SELF_INCLUDES:
            raise LimitError(f"include loop: {path} includes itself")
        lines = self.files.load(path)
        if (cause := self.files.bad_encoding.get(path)) and not self._is_ignored():
            self._refuse(cause, ConfigLine("", path, 1, 1))
        return lines

    def _has_module(self, identifier: str, line: ConfigLine) -> bool:
        """Take a module that no line has loaded for compiled in, unless one loads it later."""
        if identifier in self.state.modules.certain:
            return True
        self.presumed.setdefault(identifier, line.origin)
        return identifier not in self._hindsight.late_modules

    def _is_ignored(self) -> bool:
        """Whether this is inside a section that was read before its module was loaded."""
        return any(f.order is not None and f.name in _SPECIAL_SECTIONS for f in self.tree.frames)

    def _is_unsure(self, line: ConfigLine) -> bool:
        """Whether httpd may see other text. With its whole environment, it sees the same."""
        return bool(line.doubt) and not (self._invocation.env_complete and "${" in line.text)

    def _refuse(self, cause: str, line: ConfigLine) -> None:
        if not self.tree.doubt and not self._is_unsure(line):
            self.problems.append(Problem(cause, line.origin, fatal=True))

    def _gap(self, reason: str, line: ConfigLine) -> None:
        self.gaps.append(Gap(reason, line.origin, self.tree.order, self.tree.section))
