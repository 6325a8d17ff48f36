"""The changes that put a Directory section into the configuration."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.change import Activation, Added, Change, NewDirective, Target
from tuner.model.config import Directive
from tuner.model.htaccess import AccessFile, Copy
from tuner.model.setting import Origin, Setting
from tuner.rules.changes import apache_change
from tuner.rules.htaccess.copying import NEEDS_THE_HOST, BlockedError

NEW_COPY = "a new copy"


def block_change(
    server: VirtualHost, path: str, current: Setting, added: Added, reason: str
) -> Change:
    """Last among the server's sections for this path, as a per-directory file is merged."""
    if server.section is None:
        sections = directory_config(server, path).sections
        rivals = [x.order for x in sections if x.name == "directory" and x.args[0] != "~"]
        added = replace(added, after=max([_last_module(server), *rivals]))
    change = apache_change(server, current, added, reason)
    scope = f"{change.target.scope} <Directory {path}>".lstrip()
    return replace(change, target=replace(change.target, scope=scope))


def copy_change(
    server: VirtualHost, file: AccessFile, block: NewDirective | None, old: Directive | None = None
) -> Change:
    """Adds a file's copy, or replaces the `old` one."""
    directory, name = posixpath.split(file.path)
    was = "changed" if old else "in use"
    current = Setting(name, was, was, Origin(file.path, 1))
    added = Added(NEW_COPY if old else "Directory block", (block,) if block else ())
    reason = f"A copy of {file.path}, which Apache no longer reads."
    if old:
        target = Target("apache", name, f"<Directory {directory}>", old.order)
        change = Change(target, replace(added, replaces=old), current, reason, Activation.RELOAD)
    elif server.section and _last_module(server) > server.section.order:
        raise BlockedError("a module is loaded after the virtual host, where IfModule misses it")
    else:
        change = block_change(server, directory, current, added, reason)
    return change if block else replace(change, by_hand=NEEDS_THE_HOST)


def copy_in_effect(server: VirtualHost, file: AccessFile) -> tuple[Copy, Directive] | None:
    """The copy that an earlier run made, and its section, if this server uses one."""
    if not file.copies:
        return None
    sections = directory_config(server, posixpath.dirname(file.path)).sections
    pairs = [(x, section) for section in sections for x in file.copies if x.order == section.order]
    return pairs[-1] if pairs else None


def _last_module(server: VirtualHost) -> int:
    return max((line.order for line in server.servers.main.own("loadmodule")[-1:]), default=-1)
