"""The layout of one instance: where a drop-in goes, and the commands that control it."""

from __future__ import annotations

import os
import posixpath
from dataclasses import replace

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.invocation import ATTACHING
from tuner.model.apache import State
from tuner.model.layout import Layout
from tuner.probe.apache.discovery.find import FoundApache
from tuner.probe.apache.discovery.layouts import DEBIAN, PLESK_MARKERS
from tuner.probe.textfiles import text_of

_STICKY = 0o1000
_PID_FILES = ("/run/httpd/httpd.pid", "logs/httpd.pid", "/run/httpd.pid", "/var/run/httpd.pid")
_DIRECT_VERBS = (("-t",), ("-k", "graceful"), ("-k", "stop"), ("-k", "start"))


def layout_of(host: Host, found: FoundApache, *, trusted: bool) -> Layout:
    installation, scheme = found.installation, found.installation.scheme
    plesk = installation.standard and installation.has_any(host, PLESK_MARKERS)
    layout = Layout(
        name=scheme.name,
        title=f"Plesk on {scheme.title}" if plesk else scheme.title,
        drop_ins=installation.paths(scheme.drop_ins),
        service=found.service,
        panel="Plesk" if plesk else scheme.panel or None,
    )
    commands = _commands(found) if trusted else []
    if not commands:
        return layout
    test, reload, stop, start = commands
    if why_it_must_not_stop(found, start):
        stop = ()
    return replace(
        layout, test_command=test, reload_command=reload, stop_command=stop, start_command=start
    )


def why_it_must_not_stop(found: FoundApache, start: tuple[str, ...]) -> str:
    """Why this start command would not bring back what a stop command ends, or nothing."""
    if found.running is None:
        return ""
    now, next_start = found.running.arguments, found.startup.arguments
    if set(ATTACHING) & set(now.defines):  # That program may be a container's process 1.
        return "Apache runs in the foreground, under a program that must restart it"
    flags = {*now.defines, *now.before, *now.after}
    flags -= {*next_start.defines, *next_start.before, *next_start.after}
    if flags and start[:1] != (found.binary,) and not found.startup.direct:
        return "Apache was started with flags that its control script would not give it"
    return ""


def pid_file_of(host: Host, servers: VirtualHosts, parent: int | None) -> str | None:
    """The one that names the running parent; without one, the one that the files name."""
    named = [servers.path(line.text) for line in servers.main.own("pidfile")[-1:]]
    if parent is None:
        return next((path for path in named if "${" not in path), None)
    places = (*named, *map(servers.path, _PID_FILES))
    return next((path for path in places if text_of(host, path) == str(parent)), None)


def is_trusted(host: Host, found: FoundApache) -> bool:
    """Whether running this httpd gives nobody a right that they do not have already."""
    owners = {0, os.geteuid()}
    if not host.live or found.state is State.ABSENT:
        return True
    if found.running:
        # Whatever the owner of its files, root has chosen to run them.
        return found.running.parent.uid in owners
    paths = filter(None, (found.binary, found.installation.main_file))
    return all(_only_writable_by(host, path, owners) for path in paths)


def _only_writable_by(host: Host, path: str, owners: set[int]) -> bool:
    for step in {path, host.real_path(path)}:
        while step != "/":
            found = host.stat(step)
            if not isinstance(found, Stat) or found.uid not in owners:
                return False
            shared = found.mode & 0o002 or (found.mode & 0o020 and found.gid not in owners)
            if shared and not (found.kind == "directory" and found.mode & _STICKY):
                return False
            step = posixpath.dirname(step)
    return True


def _commands(found: FoundApache) -> list[tuple[str, ...]]:
    installation, scheme = found.installation, found.installation.scheme
    if installation.standard and scheme.control and (scheme is DEBIAN or not installation.suffix):
        instance = (
            ("env", f"APACHE_CONFDIR={installation.fill('{conf}')}") if installation.suffix else ()
        )
        return [(*instance, scheme.control, verb) for verb in scheme.verbs]
    expected = installation.paths(scheme.binaries)[:1] if installation.standard else ()
    program = found.binary or next(iter(expected), None)
    if program is None:
        return []
    invocation = found.invocation
    words = [program]
    if found.running or not installation.standard or found.startup.arguments.main_file:
        words += ["-d", invocation.server_root, "-f", invocation.main_file]
    words += [f"-D{name}" for name in invocation.defines if name not in ATTACHING]
    for option, lines in (("-C", invocation.before), ("-c", invocation.after)):
        words += [word for line in lines for word in (option, line)]
    return [(*words, *verb) for verb in _DIRECT_VERBS]
