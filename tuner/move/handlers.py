"""Sends to PHP-FPM what mod_php ran, and nothing else; and retires mod_php's directives."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tuner.host.base import encode
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.httpd.syntax.quoting import quote
from tuner.model.config import Directive, flattened
from tuner.model.move import GUARD_NOTE, HANDLER_FILE
from tuner.model.php import VALUE_DIRECTIVES
from tuner.model.setting import Origin
from tuner.model.unknown import known
from tuner.move.draft import Draft, indent_of, within
from tuner.move.scopes import ENGINE, AccessLine, PhpScopes, may_override
from tuner.move.trees import is_under
from tuner.move.values import CarriedValues

USUAL_SUFFIXES = ("php", "phar", "phtml")

_OWN_DIRECTIVES = (*VALUE_DIRECTIVES, "phpinidir")
_HANDLER = re.compile(r"application/x-httpd-php|php\d?-script", re.I)
_NAMES_IT = re.compile(r"(?:^|[\s=])(?:application/x-httpd-php|php\d?-script)(?![\w.-])", re.I)
_SETTERS = {
    **dict.fromkeys(("sethandler", "forcetype"), "SetHandler"),
    **dict.fromkeys(("addhandler", "addtype"), "AddHandler"),
}
_SECTIONS = {
    name.lower(): name
    for base in ("Directory", "Files", "Location")
    for name in (base, f"{base}Match")
}
_USUAL_PATTERN = re.compile(r".*\\\.[()?:|phartml?]*\$")
_AS_A_FILE = "SetHandler default-handler"
_MOVED = "PHP-FPM runs the scripts now, and has this setting in a file of its own."


class HandlerMover:
    """`unloaded` is the configuration without mod_php, and with nothing else changed."""

    def __init__(self, draft: Draft, scopes: PhpScopes, unloaded: VirtualHosts, url: str) -> None:
        self._draft, self._scopes, self._servers = draft, scopes, draft.facts.servers
        self._handler = quote(f"proxy:{url}")
        self._unloaded = unloaded
        self._staying = {x.origin for x in flattened(unloaded.config.directives)}
        self._added: dict[VirtualHost, list[str]] = {}
        lines = [(x.directive, x.sections) for x in self._servers.find(*_SETTERS)]
        lines += [(x.directive, x.sections) for x in scopes.access_lines]
        setters = [(line, sections) for line, sections in lines if sets_the_handler(line)]
        added = {x.lstrip(".").lower() for line, _ in setters for x in line.args[1:]}
        self.suffixes = (*USUAL_SUFFIXES, *sorted(added - {*USUAL_SUFFIXES}))
        # AddHandler also takes "name.php.old", and SetHandler whatever its section does.
        self.runs_any_name = any(line.args[1:] or not _is_usual(x) for line, x in setters)

    def move(
        self, module_conf: str | None, carried: CarriedValues, variables: Sequence[str]
    ) -> None:
        """`module_conf` is mod_php's own file, which is no longer read."""
        engine = carried.engine
        self._retire_lines(module_conf)
        for line in self._scopes.access_lines:
            self._retire_access_line(line, engine)
        self._switch_narrowly(module_conf, any(not x for x in engine.values()))
        lines = [
            "# Written by tuner. PHP-FPM runs the scripts in place of mod_php.",
            *(self._copy_of(module_conf) if module_conf else ()),
            *self._added.pop(self._servers.main, ()),
            *self._like_mod_php(variables),
            "",
            *within([f"Files {carried.user_ini}"], ["Require all denied"]),
            *self._engine_sections(engine),
        ]
        directory = posixpath.dirname(self._draft.facts.apache.layout.drop_ins[0])
        self._draft.create(f"{directory}/{HANDLER_FILE}", lines)
        for server, added in self._added.items():
            assert server.section
            self._end_with(server.section, added)

    def _end_with(self, section: Directive, added: Sequence[str]) -> None:
        end = Origin(section.file, section.last_line, via=section.via)
        self._draft.rewrite(end, lambda old: [*(f"    {x}".rstrip() for x in added), *old])

    def _retire_lines(self, module_conf: str | None) -> None:
        for found in self._unloaded.find(*_OWN_DIRECTIVES):
            self._draft.comment_out(found.directive.origin, _MOVED)
        for line, server, sections in self._servers.find(*_SETTERS):
            if not sets_the_handler(line) or line.file == module_conf:
                continue
            if line.origin in self._staying:
                self._replace(line)
            else:
                self._add(server, line.origin, self._tags(line.origin, sections), [self._new(line)])
        for line in flattened(self._servers.config.directives):
            is_gone = line.origin not in self._staying and line.file != module_conf
            self._check(line, is_gone=is_gone and line.name != "loadmodule")

    def _replace(self, line: Directive) -> None:
        note = "# tuner: This named mod_php's handler."
        new = (note, self._new(line))
        self._draft.rewrite(line.origin, lambda old: [indent_of(old[0]) + x for x in new])

    def _check(self, line: Directive, *, is_gone: bool) -> None:
        if line.children is not None or line.name in _OWN_DIRECTIVES or sets_the_handler(line):
            return
        if _NAMES_IT.search(line.text):
            self._draft.refuse(line.origin, "this names mod_php's handler; use SetHandler for it")
        elif is_gone and "x-httpd-php-source" not in line.text:
            cause = "this applies only while mod_php is loaded; move it out of its <IfModule>"
            self._draft.refuse(line.origin, cause)

    def _retire_access_line(self, found: AccessLine, engine: Mapping[str, bool]) -> None:
        """The running server reads the file at once, so it must suit both."""
        line, directory = found.directive, found.directory
        self._check(line, is_gone=found.needs_mod_php)
        servers = self._scopes.servers_of(directory)
        if sets_the_handler(line) and found.needs_mod_php:
            tags = [f"Directory {quote(directory)}", *self._tags(line.origin, found.sections)]
            self._add(self._servers.main, line.origin, tags, [self._new(line)])
        elif sets_the_handler(line):
            self._guard(line, [self._new(line)])
        elif line.name in VALUE_DIRECTIVES[:2] and not found.needs_mod_php:
            if not any(may_override(x, directory, "Options", line.name) for x in servers):
                return  # httpd refuses the file already.
            # With its own copy of the rule, the directory is safe under any other name too.
            below = [is_on for path, is_on in engine.items() if is_under(path, directory)]
            is_off = line.args[:1] == (ENGINE,) and directory in engine and not any(below)
            may = all(may_override(x, directory, "FileInfo", "sethandler") for x in servers)
            self._guard(line, self._not_run() if is_off and may and not found.sections else [])

    def _guard(self, line: Directive, instead: Sequence[str]) -> None:
        module = next(x for x in self._servers.config.modules if re.fullmatch(r"php\d?_module", x))

        def guarded(old: list[str]) -> list[str]:
            indent = indent_of(old[0])
            otherwise = within([f"IfModule !{module}"], instead) if instead else []
            return [
                indent + GUARD_NOTE,
                *(f"{indent}<IfModule {module}>", *old, f"{indent}</IfModule>"),
                *(indent + x for x in otherwise),
            ]

        self._draft.rewrite(line.origin, guarded)

    def _switch_narrowly(self, module_conf: str | None, is_off_somewhere: bool) -> None:
        switches = [x for x in self._scopes.narrow if x.value.key == ENGINE]
        is_off_somewhere |= any(not x.value.is_on for x in switches)
        for value, server, sections, directory in switches:
            if value.is_on and is_off_somewhere:
                cause = "tuner can turn the engine on again only for a whole directory"
                self._draft.refuse(value.origin, f"{cause}; use a plain <Directory> section")
            elif not value.is_on and value.origin.file != module_conf:
                tags = [f"Directory {quote(directory)}"] if directory else []
                tags += self._tags(value.origin, sections)
                self._add(server, value.origin, tags, self._not_run())

    def _add(self, server: VirtualHost, origin: Origin, tags: list[str], lines: list[str]) -> None:
        note = f"# tuner: In place of {ascii(str(origin))[1:-1]}."
        self._added.setdefault(server, []).extend(("", note, *within(tags, lines)))

    def _tags(self, origin: Origin, sections: Iterable[Directive]) -> list[str]:
        tags = []
        for section in sections:
            if section.name in _SECTIONS:
                tags.append(" ".join((_SECTIONS[section.name], *map(quote, section.args))))
            else:
                self._draft.refuse(
                    origin, f"tuner cannot carry this out of <{section.name.title()}>"
                )
        return tags

    def _new(self, line: Directive) -> str:
        return " ".join((_SETTERS[line.name], self._handler, *map(quote, line.args[1:])))

    def _not_run(self, but: Iterable[str] = ()) -> list[str]:
        """With its engine off, mod_php leaves a script to be sent like any other file."""
        names = "|".join(map(_literal, self.suffixes))
        tests = [
            rf"%{{REQUEST_FILENAME}} =~ m#\.({names})(\.[^/]*)?$#i",
            *(f"%{{REQUEST_FILENAME}} !~ m#^{_literal(path)}/#" for path in but),
        ]
        return within([f'If "{" && ".join(tests)}"'], [_AS_A_FILE])

    def _engine_sections(self, engine: Mapping[str, bool]) -> Iterator[str]:
        for directory in (path for path, is_on in engine.items() if not is_on):
            but = (path for path, is_on in engine.items() if is_on and is_under(path, directory))
            yield from ("", "# mod_php's engine was off here, so no script runs.")
            yield from within([f"Directory {quote(_no_pattern(directory))}"], self._not_run(but))

    def _copy_of(self, path: str) -> Iterator[str]:
        """By its text, so that a section for a module that is enabled later stays too."""
        yield from ("", f"# From {ascii(path)[1:-1]}.")
        text = (known(self._draft.host.read_text(path)) or "").replace("\r\n", "\n")
        for line in text.replace("\\\n", "").split("\n"):
            name, *args = [word.strip("\"'") for word in line.split()] or ["#"]
            name, indent = name.lower(), indent_of(line)
            if name in _SETTERS and args and _HANDLER.fullmatch(args[0]):
                yield indent + " ".join((_SETTERS[name], self._handler, *args[1:]))
            elif name == "<ifmodule" and re.fullmatch(r"(mod_)?php\d?(\.c|_module)>", args[0]):
                yield f"{indent}<IfModule proxy_fcgi_module>"
            elif name in _OWN_DIRECTIVES:
                is_off = args[:1] == [ENGINE] and args[-1].lower() not in ("on", "1")
                is_narrow = self._is_in_a_narrow_section(path, line)
                yield from (indent + x for x in self._not_run() if is_off and is_narrow)
            elif not name.startswith("#") and "x-httpd-php-source" not in line:
                yield line

    def _is_in_a_narrow_section(self, path: str, line: str) -> bool:
        """False where the whole directory's rule covers it, which knows of the exceptions."""
        lines = (known(self._draft.host.read_text(path)) or "").splitlines()
        numbers = {number for number, each in enumerate(lines, 1) if each == line}
        active = {x.directive.origin for x in self._servers.find(*VALUE_DIRECTIVES)}
        whole = active - {x.value.origin for x in self._scopes.narrow}
        return bool(numbers - {x.line for x in whole if x.file == path})

    def _like_mod_php(self, variables: Sequence[str]) -> Iterator[str]:
        header = "%{req_novary:Authorization}"
        yield from ("", "# Apache keeps this header from FastCGI unless it is told otherwise.")
        yield f'ProxyFCGISetEnvIf "-n {header}" HTTP_AUTHORIZATION "{header}"'
        yield from ("", "# With these, an .htaccess file could undo the administrator's values.")
        yield from (f"ProxyFCGISetEnvIf true !{x}" for x in ("PHP_VALUE", "PHP_ADMIN_VALUE"))
        if variables:
            yield from ("", "# Scripts could read these from Apache's own environment.")
            yield from (f'ProxyFCGISetEnvIf true {x} "%{{osenv:{x}}}"' for x in variables)
        inner = [
            "# A missing script gets the site's own error page, and costs no PHP worker.",
            *within(['If "! -e %{REQUEST_FILENAME}"'], [_AS_A_FILE]),
            "# Content-Length passes in both directions, also for a chunked upload.",
            *within(
                ["IfModule env_module"], ["SetEnv ap_trust_cgilike_cl 1", "SetEnv proxy-sendcl 1"]
            ),
        ]
        yield ""
        yield from within([rf'FilesMatch "\.({"|".join(map(_literal, self.suffixes))})$"'], inner)


def sets_the_handler(line: Directive) -> bool:
    return line.name in _SETTERS and bool(line.args and _HANDLER.fullmatch(line.args[0]))


def _is_usual(sections: Sequence[Directive]) -> bool:
    return bool(sections and _USUAL_PATTERN.fullmatch(sections[-1].text))


def _literal(text: str) -> str:
    """As a pattern that neither the configuration's syntax nor an expression's reads into."""
    escaped = re.sub(rb"[^\w/-]", lambda found: rb"\x%02x" % found[0][0], encode(text))
    return escaped.decode()


def _no_pattern(directory: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", directory)
