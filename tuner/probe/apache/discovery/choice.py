"""Which of a host's Apaches the options ask for."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import resolve_path
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.probe.apache.discovery.installations import (
    MAIN_FILE_NAMES,
    Installation,
    find_installations,
    installed_as,
    search_tree,
)
from tuner.probe.apache.discovery.instances import RunningApache, describe, instance_of


class Choice(NamedTuple):
    installation: Installation | None  # None where there is no Apache at all.
    running: RunningApache | None = None


def choose(host: Host, selection: Selection, instances: Sequence[RunningApache]) -> Choice:
    named = named_file(host, selection)
    local = [instance for instance in instances if not instance.in_container]
    if selection.pid is not None:
        running = instance_of(host, instances, selection.pid)
        return Choice(installed_as(host, named) if named else _site_of(host, running), running)
    if named:
        users = [instance for instance in local if reads(host, instance, named)]
        return Choice(installed_as(host, named), only_one(users) if users else None)
    installed = find_installations(host)
    if not local:
        return Choice(installed[0] if installed else None if host.live else search_tree(host))
    # The system's own is the one that reads an installed main file; root's beats a tenant's.
    own = (
        [instance for instance in local if reads(host, instance, installation.main_file)]
        for installation in installed
    )
    candidates = next(filter(None, own), local)
    running = only_one([each for each in candidates if each.parent.uid == 0] or candidates, local)
    return Choice(_site_of(host, running), running)


def only_one(
    candidates: Sequence[RunningApache], listed: Sequence[RunningApache] = ()
) -> RunningApache:
    if len(candidates) > 1:
        running = describe(listed or candidates)
        raise InputError(f"several Apaches are running: {running}; choose one with --pid")
    return candidates[0]


def given_path(host: Host, text: str) -> str:
    """A path from the command line: relative to the current directory, or to the other root."""
    is_here = host.checkout or (host.live and not host.entered_through)
    here = posixpath.abspath(".") if is_here else "/"
    return resolve_path(here, text)


def named_file(host: Host, selection: Selection) -> str | None:
    if host.checkout:
        return host.checkout.main_file
    root = selection.server_root and given_path(host, selection.server_root)
    if root and host.stat(root) is None:
        raise InputError("no such directory", root)
    if selection.config is None:
        places = [f"{root}/{sub}{name}" for sub in ("", "conf/") for name in MAIN_FILE_NAMES]
        return next(filter(host.is_file, places), None) if root and not selection.pid else None
    places = [given_path(host, selection.config)]
    if root:
        places.append(resolve_path(root, selection.config))
    for path in places:
        if host.stat(path) is not None:
            return path
    inside = "" if host.live else " inside the root"
    raise InputError(f"no such file{inside}", places[0])


def reads(host: Host, instance: RunningApache, main_file: str) -> bool:
    own = instance.arguments.main_file
    return own is not None and host.real_path(own) == host.real_path(main_file)


def _site_of(host: Host, running: RunningApache) -> Installation:
    if running.arguments.main_file:
        return installed_as(host, running.arguments.main_file)
    if not any(word[:2] in ("-f", "-d") for word in running.parent.argv):
        for installation in find_installations(
            host
        ):  # Its binary is unreadable, but may be a known one.
            if running.binary in installation.paths(installation.scheme.binaries):
                return installation
    raise InputError(
        f"cannot tell which file process {running.parent.pid} ({running.binary}) reads;"
        " run as root, or give --pid with --config"
    )
