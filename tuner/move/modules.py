"""Loads and unloads Apache's modules: by Debian's links, or else by their LoadModule lines."""

from __future__ import annotations

import posixpath
import re

from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.quoting import quote
from tuner.model.config import Directive
from tuner.model.unknown import known
from tuner.move.draft import Draft, indent_of
from tuner.rules.remedies.mpm_obstacles import loading

_ENABLED, _AVAILABLE = "mods-enabled", "mods-available"
_UNLOADED = "PHP-FPM runs the scripts now."


def unload_mod_php(draft: Draft) -> str | None:
    """Returns the file of its settings, if that goes with it."""
    files = [_unload(draft, line, _UNLOADED) for line in loading(draft.facts, r"php\d?")]
    return next(filter(None, files), None)


def load_event(draft: Draft, *others: str) -> None:
    """In place of today's MPM. `others` are further modules, each loaded unless it is already."""
    config = draft.facts.apache.config
    loads = loading(draft.facts, f"mpm_{config.mpm}")
    if not loads:
        draft.obstacles.append(f"this httpd has {config.mpm} built in; install one with event")
        return
    line, is_event = loads[0], config.mpm == "event"
    names = [*([] if is_event else ["mpm_event"]), *(x for x in others if not config.has_module(x))]
    directory = posixpath.dirname(line.file)
    if _is_linked(draft, line):
        if not is_event:
            _unload(draft, line, "")
        for name in names:
            _enable(draft, directory, name)
        return
    home = posixpath.dirname(line.args[1])
    new = [f"LoadModule {x}_module {quote(f'{home}/mod_{x}.so')}" for x in names]
    if draft.host.is_file(draft.facts.servers.path(line.args[1])):  # A copy of /etc has none.
        for path in (draft.facts.servers.path(f"{home}/mod_{x}.so") for x in names):
            if not draft.host.is_file(path):
                draft.refuse(path, "this module is not installed")

    def replaced(old: list[str]) -> list[str]:
        kept = old if is_event else [f"#{x}" for x in old]
        return [*kept, *(indent_of(old[0]) + x for x in ("# tuner: For the event MPM.", *new))]

    if new:
        draft.rewrite(line.origin, replaced)
    if not is_event:
        draft.switch(line.origin, new[0])


def retire_leftovers(draft: Draft, switched: VirtualHosts) -> None:
    """Lines that event would read too: the old MPM's sizes, and a mod_php built for threads."""
    for line in switched.main.own("LoadModule"):
        if line.args and re.fullmatch(r"php\d?_module", line.args[0]):
            draft.comment_out(line.origin, _UNLOADED)
    mpm, main = known(draft.facts.apache.config.mpm), draft.facts.servers.main
    if mpm == "prefork":
        old = {line.origin for name in MPM_DIRECTIVES[mpm] for line in main.own(name)}
        for line in (x for name in MPM_DIRECTIVES[mpm] for x in switched.main.own(name)):
            if line.origin in old:
                draft.comment_out(line.origin, "This counted prefork's processes.")


def _is_linked(draft: Draft, line: Directive) -> bool:
    is_there = posixpath.basename(posixpath.dirname(line.file)) == _ENABLED
    return is_there and bool(known(draft.host.read_link(line.file)))


def _unload(draft: Draft, line: Directive, why: str) -> str | None:
    if line.file in dict(draft.facts.apache.config.flattened_links):
        draft.refuse(line.file, "this copy has lost its links; make the move on the host")
    if not _is_linked(draft, line):
        draft.comment_out(line.origin, why)
        draft.switch(line.origin, "")
        return None
    draft.link(line.file, "")
    settings = line.file.removesuffix(".load") + ".conf"
    if not known(draft.host.read_link(settings)):
        return None
    draft.link(settings, "")
    return settings


def _enable(draft: Draft, directory: str, module: str) -> None:
    for name in (f"{module}.load", f"{module}.conf"):
        path, target = f"{directory}/{name}", f"../{_AVAILABLE}/{name}"
        if draft.host.is_file(f"{directory}/{target}"):
            if draft.host.stat(path, follow=False) is None:
                draft.link(path, target)
        elif name.endswith(".load"):
            draft.refuse(posixpath.normpath(f"{directory}/{target}"), "this file is missing")
