"""One per-directory file as a Directory section, or what forbids that."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from tuner.httpd.semantics.patterns import escaped, has_wildcard, resolve_path
from tuner.model.change import NewDirective
from tuner.model.config import Config, Directive, at_least, flattened
from tuner.model.htaccess import CONDITIONALS, AccessFile, copy_note
from tuner.model.unknown import Unknown
from tuner.rules.htaccess.allowlist import ALLOWED
from tuner.rules.htaccess.arguments import DirectiveToCheck
from tuner.rules.htaccess.permits import key_of, read_permit

NEEDS_THE_HOST = "a snapshot lacks the text of .htaccess files, so run tuner on the host"

# httpd would expand a variable, join the next line, or cut the line short.
_UNSAFE_TEXT = r"\$\{|\\$|[\x00-\x08\x0a-\x1f\x7f]"
# In a Directory section these are escapes, or end the name.
_UNSAFE_PATH = re.compile(r"""\$\{|[\\<>"\x00-\x1f\x7f]""")
_NAME_AND_ARGUMENTS = re.compile(r"<?(\w+)(?:[ \t]+(.*))?", re.A | re.S)
_MOST_LINE_BYTES = 8000  # 2.2 reads 8 KiB of a line, and the copy is indented.

_GROUPS = ("<requireall", "<requireany", "<requirenone")
_BRANCHES = ("<if", "<elseif", "<else")
_LIMITS = ("<limit", "<limitexcept")
_FILES = ("<files", "<filesmatch")


class BlockedError(Exception):
    """Why something cannot be moved, as a clause for the report."""


def directory_block(
    path: str, children: Sequence[NewDirective], *, may_escape: bool = False
) -> NewDirective:
    if _UNSAFE_PATH.search(path) or (has_wildcard(path) and not may_escape):
        raise BlockedError(f"a Directory section cannot name {path}")
    return NewDirective(
        "Directory", (escaped(path) if has_wildcard(path) else path,), tuple(children)
    )


class Copier:
    def __init__(self, config: Config, named_directories: Sequence[str]) -> None:
        self._version = config.version
        self._modules = frozenset({"core", *map(_short_name, config.modules)})
        absolute = (path for path in named_directories if path.startswith("/"))
        self._named = [resolve_path("/", path).rstrip("/") + "/" for path in absolute]
        # Many sites run one application, and so hold the same file.
        self._copies: dict[tuple[tuple[str, ...], str], tuple[NewDirective, ...]] = {}

    def block(self, file: AccessFile, permit: str) -> NewDirective | None:
        """None for a snapshot's file, which passes as far as it can be checked without its text."""
        if isinstance(file.directives, Unknown):
            raise BlockedError(file.directives.reason)
        if file.private:
            raise BlockedError(
                f"not everybody may read {file.path} or enter the directories above it, so its"
                " text is not copied"
            )
        from_snapshot = bool(file.directives) and not file.written
        note = _comment("" if from_snapshot else copy_note(file, permit))
        key = (file.written, note.verbatim)
        if key not in self._copies or from_snapshot:
            lines = _Copy(file, permit, self._version).lines(file.directives, (), self._modules)
            self._copies[key] = (*lines,)
        if file.writable_by_app and not file.path.startswith(tuple(self._named)):
            raise BlockedError(
                f"the application can write {file.path}; review it, then give its"
                " directory's full path to --move-htaccess"
            )
        directory = posixpath.dirname(file.path)
        # mod_rewrite cuts the section's own text from a path, so it needs a name without escapes.
        rewrites = any(x.name.startswith("rewrite") for x in flattened(file.directives))
        block = directory_block(directory, (note, *self._copies[key]), may_escape=not rewrites)
        return None if from_snapshot else block


class _Copy:
    def __init__(self, file: AccessFile, permit: str, version: tuple[int, ...]) -> None:
        self._file, self._version = file, version
        self._permit = read_permit(permit)

    def lines(
        self, lines: Sequence[Directive], around: tuple[str, ...], modules: frozenset[str]
    ) -> Iterator[NewDirective]:
        previous = ""
        for line in lines:
            key = key_of(line)
            self._check_name(line, modules)
            if not _belongs(line, previous, around):
                raise _blocked(
                    line, "is in a section where tuner cannot be sure that a copy would work"
                )
            name, text = self._text(line, modules)
            previous = key
            if line.children is None:
                yield NewDirective(name, verbatim=text)
            elif line.order in self._file.inactive:
                yield self._dormant(line, NewDirective(name, verbatim=text), around, modules)
            else:
                inside = around if line.name in CONDITIONALS else (*around, key)
                children = tuple(self.lines(line.children, inside, modules))
                yield NewDirective(name, children=children, verbatim=text)

    def _dormant(
        self, line: Directive, tag: NewDirective, around: tuple[str, ...], modules: frozenset[str]
    ) -> NewDirective:
        """A section that httpd skips today stays, if it would be safe once its module is loaded."""
        try:
            awaited = {_short_name(line.text)}
            children = tuple(self.lines(line.children or (), around, modules | awaited))
        except BlockedError:
            return _comment(f"Left out, and not in effect when this was copied: {tag.verbatim}")
        return NewDirective(tag.name, children=children, verbatim=tag.verbatim)

    def _check_name(self, line: Directive, modules: frozenset[str]) -> None:
        allowed = ALLOWED.get(key_of(line))
        if allowed is None:
            raise _blocked(line, "is not among the directives that tuner copies")
        module = allowed.module if at_least(self._version, (2, 4)) else allowed.module_in_2_2
        if module not in modules:
            needed = f"mod_{module}, which is not loaded" if module else "Apache 2.4"
            raise _blocked(line, f"needs {needed}")
        if not self._permit.allows(line):
            raise _blocked(line, "is a directive that AllowOverride does not allow in that file")

    def _text(self, line: Directive, modules: frozenset[str]) -> tuple[str, str]:
        """Its name and its whole line, both as written."""
        if not self._file.written:
            return line.name, ""
        text = self._file.written[line.order]
        if re.search(_UNSAFE_TEXT, text):
            raise _blocked(line, "holds a variable, a control character or a final backslash")
        is_section = line.children is not None
        parts = _NAME_AND_ARGUMENTS.fullmatch(text.removesuffix(">") if is_section else text)
        if (
            not parts
            or (is_section and not text.endswith(">"))
            or len(text.encode("utf-8", "surrogateescape")) > _MOST_LINE_BYTES
            or not ALLOWED[key_of(line)].check(
                DirectiveToCheck(line.args, parts[2] or "", self._version, modules)
            )
        ):
            raise _blocked(line, "has arguments that tuner cannot check, so it is not safe to copy")
        return parts[1], text


def _belongs(line: Directive, previous: str, around: tuple[str, ...]) -> bool:
    """httpd refuses some nestings, and a negative Require that could never matter."""
    key, parent = key_of(line), "".join(around[-1:])
    if _is_negative(line) and parent != "<requireall":
        return False
    if key in _GROUPS and all(map(_is_negative, line.children or ())):
        return False
    if parent in _GROUPS:
        return key == "require" or key in _GROUPS
    if key in ("<elseif", "<else") and previous not in ("<if", "<elseif"):
        return False
    if key in _FILES:
        return not around
    if key in _BRANCHES or key in _LIMITS:
        return set(around) <= set(_FILES)
    return parent not in _LIMITS or line.name in CONDITIONALS or _is_about_access(key)


def _is_about_access(key: str) -> bool:
    return ALLOWED[key].classes <= {"limit", "authconfig"}


def _is_negative(line: Directive) -> bool:
    negated = line.name == "require" and line.text.lower().startswith("not ")
    return negated or line.name == "requirenone"


def _short_name(module: str) -> str:
    """The one name, php, for both `php7_module` and `mod_php.c`."""
    return re.sub(r"^mod_|(?:(?<=php)\d)?(?:_module|\.c)$", "", module)


def _comment(text: str) -> NewDirective:
    return NewDirective("#", verbatim=f"# {text}")


def _blocked(line: Directive, problem: str) -> BlockedError:
    name = line.name if re.fullmatch(r"\w{1,40}", line.name, re.A) else "the line"
    return BlockedError(f"{name} at {line.origin} {problem}")
