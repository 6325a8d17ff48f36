"""Finds the Apache to advise on, and works out how httpd is invoked for it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import resolve_path
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.reader import read_config
from tuner.model.apache import Instance, State
from tuner.model.config import Config, Version
from tuner.model.selection import Selection
from tuner.probe.apache.command_line import Arguments
from tuner.probe.apache.discovery.binary import HttpdBuild, read_build
from tuner.probe.apache.discovery.choice import choose, given_path
from tuner.probe.apache.discovery.fresh_install import stock_files
from tuner.probe.apache.discovery.installations import (
    Installation,
    find_installations,
    fresh_installation,
    is_fragment,
)
from tuner.probe.apache.discovery.instances import RunningApache, find_instances
from tuner.probe.apache.discovery.layouts import CORE_MODULES, CUSTOM
from tuner.probe.apache.discovery.pieces import including_file, installation_of_pieces
from tuner.probe.apache.discovery.versions import guessed_version, packaged_version
from tuner.probe.apache.startup.environment import Startup, read_startup
from tuner.probe.system.processes import unit_of
from tuner.probe.system.systemd.launch import read_unit_launch
from tuner.probe.textfiles import text_of

_MPM_IN_NAME = re.compile(r"[-.](prefork|worker|event|itk)$")


@dataclass(frozen=True)
class FoundApache:
    """The chosen Apache, before its configuration is read."""

    state: State
    installation: Installation
    invocation: Invocation = field(repr=False)  # Its environment can hold secrets.
    startup: Startup = field(repr=False)
    binary: str | None
    service: str | None
    running: RunningApache | None = field(repr=False)
    others: tuple[Instance, ...]
    version_assumed: bool
    assumed_modules: tuple[str, ...]  # Taken for static without the word of its own binary.
    stock: dict[str, bytes]  # The made-up files of a fresh install, or a copy's main file.


def discover(host: Host, selection: Selection) -> FoundApache:
    instances = find_instances(host)
    chosen, running = choose(host, selection, instances)
    pieces = None if chosen else installation_of_pieces(host)
    chosen = chosen or pieces
    installation = chosen or fresh_installation(host)
    service = (_unit_of(host, running) if running else None) or installation.service
    if image := host.image:
        given = {**image.env, **selection.env}
        selection = replace(
            selection,
            env=given,
            version=selection.version or image.version,
            mpm=selection.mpm or image.mpm,
            before=(*image.before, *selection.before),
            after=(*image.after, *selection.after),
        )
    startup = read_startup(host, installation, service, selection.env)
    arguments = running.arguments if running else startup.arguments
    if not running and not selection.config and arguments.main_file:
        named = resolve_path(arguments.server_root or installation.server_root, arguments.main_file)
        installation = (
            installation if host.stat(named) is None else installation._replace(main_file=named)
        )

    binary, build, own_binary = _binary(host, installation, startup, running)
    version, version_assumed = _version(host, selection, installation, build, own_binary)
    if not own_binary and (build.version or version)[:2] != version[:2]:
        binary, build = None, HttpdBuild()
    built_in = build.modules if own_binary else ()
    assumed = () if built_in else installation.scheme.built_ins
    named_mpm = _MPM_IN_NAME.search(startup.binary or host.real_path(binary or "/"))
    if named_mpm and not built_in:
        assumed += (f"mpm_{named_mpm[1]}_module",)
    env = running.env if running and running.env is not None else startup.shell.environment
    invocation = Invocation(
        main_file=installation.main_file,
        server_root=_server_root(
            host, selection, installation, arguments, build if own_binary else None
        ),
        version=version,
        static_modules=built_in or (*CORE_MODULES, *assumed),
        defines=(*arguments.defines, *selection.defines),
        env={**env, **selection.env},
        before=(*arguments.before, *selection.before),
        after=(*arguments.after, *selection.after),
        mpm=selection.mpm,
        default_mpm=installation.scheme.default_mpm
        if version >= (2, 4) or installation.scheme.windows
        else "prefork",
        windows=installation.scheme.windows,
        env_complete=running is not None and running.env is not None,
        static_complete=bool(built_in),
        # A copy that has the program is a whole system.
        may_be_partial=not (host.live or own_binary) and chosen is not None,
    )
    if invocation.may_be_partial:
        main_file = installation.main_file
        is_unknown_build = bool(host.checkout) and installation.scheme is CUSTOM
        invocation = replace(
            invocation,
            is_fragment=bool(pieces) or is_fragment(main_file, text_of(host, main_file)),
            is_overlay=bool(image and image.is_built and not image.base_files),
            # Nothing says how a server of no known layout was built.
            default_mpm=None if is_unknown_build else invocation.default_mpm,
            loads_modules=tuple(image.loads_modules) if image else (),
        )
    stopped = State.STOPPED if host.live else State.COPIED
    return FoundApache(
        state=State.RUNNING if running else stopped if chosen else State.ABSENT,
        installation=installation,
        invocation=invocation,
        startup=startup,
        binary=binary,
        service=service,
        running=running,
        others=tuple(instance.listed for instance in instances if instance is not running),
        version_assumed=version_assumed,
        assumed_modules=assumed,
        stock=including_file(pieces) if pieces else {} if chosen else stock_files(installation),
    )


def read_found(host: Host, found: FoundApache) -> Config:
    if found.stock:
        missing = {path: data for path, data in found.stock.items() if host.stat(path) is None}
        from tuner.host.overlay import OverlayHost

        host = OverlayHost(host, missing)
    config = read_config(host, found.invocation)
    # httpd refuses to load a module that is built in, so a line that loads one corrects the guess.
    loaded = {line.args[0] for line in config.directives if line.name == "loadmodule" and line.args}
    if loaded.isdisjoint(found.assumed_modules):
        return config
    static = tuple(name for name in found.invocation.static_modules if name not in loaded)
    return read_config(host, replace(found.invocation, static_modules=static))


def _unit_of(host: Host, running: RunningApache) -> str | None:
    """Its cgroup names a service, which is its own unless it merely holds somebody's shell."""
    if name := unit_of(host, running.parent.pid):
        launch = read_unit_launch(host, name)
        program = launch.exec_start[0] if launch and launch.exec_start else ""
        if program == running.binary or re.search(r"(apache|httpd)[^/]*$", program):
            return name
    return None


def _binary(
    host: Host, installation: Installation, startup: Startup, running: RunningApache | None
) -> tuple[str | None, HttpdBuild, bool]:
    """The binary, and whether it is this site's own rather than one that could run it."""
    if running:
        return running.binary, running.build, True
    own = [*filter(None, [startup.binary]), *installation.paths(installation.scheme.binaries)]
    spare = [] if installation.standard else find_installations(host)
    for path in (*own, *(path for each in spare for path in each.paths(each.scheme.binaries))):
        build = read_build(host, path)
        if build is not None:
            return path, build if isinstance(build, HttpdBuild) else HttpdBuild(), path in own
    return None, HttpdBuild(), False


def _version(
    host: Host,
    selection: Selection,
    installation: Installation,
    build: HttpdBuild,
    own_binary: bool,
) -> tuple[Version, bool]:
    version = selection.version or (build.version if own_binary else None)
    version = version or packaged_version(host, installation)
    if version:
        return version, False
    guess = guessed_version(host, installation)
    return build.version if build.version and build.version[:2] == guess else guess, True


def _server_root(
    host: Host,
    selection: Selection,
    installation: Installation,
    arguments: Arguments,
    build: HttpdBuild | None,
) -> str:
    if selection.server_root:
        return given_path(host, selection.server_root)
    if arguments.server_root:
        return resolve_path("/", arguments.server_root)
    root = build.server_root if build else None
    # A tree that was moved since it was built, or a second instance, is started with -d.
    if build and root and resolve_path(root, build.main_file or "") == installation.main_file:
        return root
    return installation.server_root
