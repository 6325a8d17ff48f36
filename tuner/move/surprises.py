"""Lines whose meaning would change with the move, although none of them is edited."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Directive, flattened
from tuner.model.unknown import known
from tuner.move.draft import Draft
from tuner.move.handlers import sets_the_handler
from tuner.move.scopes import ENGINE, PHP_MODULE, PhpScopes
from tuner.move.trees import Trees, is_under

_TYPE_LINES = ("addtype", "forcetype", "removetype", "removehandler")


def refuse_hidden_switches(draft: Draft, scopes: PhpScopes) -> None:
    """An `engine off` for a pattern is carried as it stands, so nothing may have overruled it."""
    narrow = [x for x in scopes.narrow if x.value.key == ENGINE and not x.value.is_on]
    for directory in scopes.directories if narrow else ():
        for server in scopes.servers_of(directory):
            engine = scopes.values(server, directory).get(ENGINE)
            if engine is None or not engine.is_on:
                continue
            above = directory_config(server, directory).sections
            for off in narrow:
                is_outranked = engine.is_admin and not off.value.is_admin
                is_outranked &= _may_meet(off.sections[0], directory, scopes)
                is_deeper = off.directory is None and off.sections[0] in above
                if is_outranked or (is_deeper and directory in scopes.with_lines):
                    cause = f"this may overrule {off.value.origin}, which tuner cannot carry"
                    draft.refuse(engine.origin, f"{cause}; use plain <Directory> sections for both")


def _may_meet(section: Directive, directory: str, scopes: PhpScopes) -> bool:
    trees = scopes.trees_of(directory)
    if section.name != "location" or section.args[1:] or has_wildcard(section.text) or not trees:
        return True
    urls = (tree.url_of(directory) for tree in trees)
    return any(is_under(section.text, url) or is_under(url, section.text) for url in urls)


def refuse_switches_by_type(draft: Draft, scopes: PhpScopes) -> None:
    """mod_php also runs a file for its type, so another type stops it. PHP-FPM needs a handler."""
    lines = [found.directive for found in draft.facts.servers.find(*_TYPE_LINES)]
    lines += (x.directive for x in scopes.access_lines if x.directive.name in _TYPE_LINES)
    for typed in filter(sets_the_handler, lines):
        for other in (x for x in lines if not sets_the_handler(x) and x.name != "removehandler"):
            shared = _suffixes(typed) & _suffixes(other)
            beside = (x for x in lines if x.name == "removehandler" and x.file == other.file)
            if shared.difference(*map(_suffixes, beside)) or "forcetype" in (
                typed.name,
                other.name,
            ):
                cause = f"{other.origin} may undo this type, and would not undo a handler"
                draft.refuse(typed.origin, f"{cause}; use AddHandler or SetHandler")
                break


def note_fallbacks(draft: Draft, trees: Trees, unloaded: VirtualHosts) -> None:
    """What an <IfModule> holds for a server without mod_php."""
    today = {line.origin for line in flattened(draft.facts.servers.config.directives)}
    lines = [x for x in flattened(unloaded.config.directives) if x.origin not in today]
    for file in trees.access_files:
        lines += _without_mod_php(known(file.directives) or ())
    for line in lines:
        is_for_fpm = "fcgi:" in line.text or "HTTP_AUTHORIZATION" in line.text
        if line.children is None and not is_for_fpm:
            draft.notes.append(f"{line.file} has lines that apply once mod_php is gone.")


def _without_mod_php(lines: Sequence[Directive]) -> Iterator[Directive]:
    for line in flattened(lines):
        if line.name == "ifmodule" and line.text[:1] == "!" and PHP_MODULE.fullmatch(line.text[1:]):
            yield from flattened(line.children or ())


def _suffixes(line: Directive) -> set[str]:
    return {word.lstrip(".").lower() for word in line.args[line.name == "addtype" :]}
