"""The tests and requests that guard a change on this host."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence

from tuner.apply.checks.configtest import ConfigTest
from tuner.apply.checks.relocation import fpm_on_a_copy, httpd_on_a_copy
from tuner.apply.model import Command
from tuner.apply.services.commands import CommandResult
from tuner.apply.services.control import APACHE_ACTIONS, HostToChange
from tuner.host.base import Host
from tuner.host.overlay import OverlayHost
from tuner.httpd.syntax.invocation import ATTACHING
from tuner.model.budget import APACHE
from tuner.model.facts import Facts
from tuner.model.patch import Link
from tuner.model.php import Fpm
from tuner.model.plan import Action, Effect, Step
from tuner.model.unknown import known
from tuner.probe.arguments import option_value
from tuner.probe.gather import read_apache_config
from tuner.probe.system.systemd.launch import read_unit_launch
from tuner.subsystems.activation import testing_servers

MAX_LOGS = 20
SHOWN_EDITS = 5
_FPM_OPTIONS = (("-p", "--prefix"), ("-c", "--php-ini"))

Files = Mapping[str, bytes]


def config_tests(
    target: HostToChange,
    after: Facts,
    files: Files,
    effects: Sequence[Effect],
    steps: Sequence[Step],
) -> tuple[ConfigTest, ...]:
    """For each server that reads one of the files, or is to be reloaded."""
    if not target.is_here:
        return ()
    actions = {step.action for step in steps}
    servers = testing_servers(effects, after) | {step.subject for step in steps}
    if actions.intersection(APACHE_ACTIONS):
        servers.add(APACHE)
    tests = [
        test
        for test in _apache_tests(target, after, files, Action.RESTART in actions)
        if not test.paths.isdisjoint(files) or APACHE in servers
    ]
    for fpm in after.fpms:
        test = _fpm_test(target.host, fpm, files)
        if test and (not test.paths.isdisjoint(files) or fpm.name in servers):
            tests.append(test)
    return tuple(tests)


def _apache_tests(
    target: HostToChange, after: Facts, changed: Files, restart: bool
) -> Iterator[ConfigTest]:
    """A reload keeps the running server's flags and variables; a start takes its script's."""
    apache, found, host = target.facts.apache, target.found, target.host
    if not apache.trusted or found.binary is None:
        return
    given = found.invocation
    direct = (
        *(found.binary, "-d", given.server_root, "-f", given.main_file),
        *(f"-D{name}" for name in given.defines if name not in ATTACHING),
        *(word for line in given.before for word in ("-C", line)),
        *(word for line in given.after for word in ("-c", line)),
        "-t",
    )
    script = apache.layout.test_command
    by_script = script and script[0] != found.binary and not found.startup.direct
    commands: list[Command] = [script] if by_script and (restart or not found.running) else []
    if found.running or not commands or target.selection.defines:
        commands.append(direct)
    opened = (*apache.config.files, *after.apache.config.files, *found.startup.shell.files)
    views = (OverlayHost(host, {}), OverlayHost(host, changed))
    links = (x for x in changed if isinstance(changed[x], Link) and x.endswith((".load", ".conf")))
    paths = frozenset((*(view.real_path(x) for view in views for x in opened), *links))

    def on_a_copy(files: Files) -> CommandResult | None:
        overlay = OverlayHost(host, files)
        config = read_apache_config(overlay, target.selection)
        return httpd_on_a_copy(_texts(overlay, config.files), direct, given.env, config.server_root)

    for command in commands:
        yield ConfigTest("Apache", command, given.env, paths, on_a_copy)


def _fpm_test(host: Host, fpm: Fpm, changed: Files) -> ConfigTest | None:
    if fpm.binary is None or not _is_ours(host, fpm):
        return None
    launch = read_unit_launch(host, fpm.name) if fpm.unit else None
    words, env = (launch.exec_start, launch.environment) if launch else ((), {})
    flags = [
        word
        for short, long in _FPM_OPTIONS
        if (value := option_value(words, short, long))
        for word in (short, value)
    ]
    command = (fpm.binary, *flags, "--test", "--allow-to-run-as-root", "-y", fpm.main_file)
    inis = (x.origin.file for x in fpm.ini.values() if x.origin)
    paths = frozenset(map(OverlayHost(host, changed).real_path, (*fpm.files, *inis)))

    def on_a_copy(files: Files) -> CommandResult | None:
        overlay = OverlayHost(host, files)
        if files.keys() - set(map(overlay.real_path, fpm.files)):
            return None
        return fpm_on_a_copy(_texts(overlay, fpm.files), command, env, fpm.include_patterns)

    return ConfigTest(fpm.name, command, env, paths, on_a_copy)


def _is_ours(host: Host, fpm: Fpm) -> bool:
    """A tenant's master names files of the tenant's, which root must not have PHP load."""
    service = known(fpm.service)
    processes = known(host.processes()) or ()
    owners = {x.uid for x in processes if service and x.pid == service.parent.pid}
    return owners <= {0, os.geteuid()}


def _texts(host: Host, paths: Sequence[str]) -> dict[str, bytes]:
    return {path: data for path in paths if isinstance(data := host.read_bytes(path), bytes)}


def unloaded_edits(target: HostToChange, steps: Sequence[Step]) -> tuple[str, ...]:
    """Files that are newer than the running server, which these steps have it read."""
    facts, subjects = target.facts, {step.subject for step in steps}
    edits = [x for fpm in facts.fpms if fpm.name in subjects for x in fpm.changed_since_start]
    if any(step.action in APACHE_ACTIONS for step in steps):
        edits += facts.apache.changed_since_start
    return tuple(edits)


def unloaded_note(edits: Sequence[str]) -> str:
    if not edits:
        return ""
    names = ", ".join(edits[:SHOWN_EDITS]) + (", ..." if edits[SHOWN_EDITS:] else "")
    return (
        f"Earlier edits that are not active yet will take effect too: {names}. tuner has no copy"
        " from before them, so they stay in effect even if this fails and is undone."
    )


def error_logs(facts: Facts) -> tuple[str, ...]:
    servers = facts.servers
    lines = (*servers.main.own("errorlog")[-1:], *(x.directive for x in servers.find("errorlog")))
    own = [servers.path(line.args[0]) for line in lines[:MAX_LOGS] if line.args]
    pools = (
        known(x.settings["error_log"].effective) for x in facts.fpms if "error_log" in x.settings
    )
    return tuple(dict.fromkeys((*own, *filter(None, pools))))


def scratch_paths(
    target: HostToChange, files: Files, nearest: Callable[[str], str]
) -> dict[str, str]:
    """A temporary file for each: beside it, or further up where httpd reads the whole directory."""
    homes = {path: nearest(posixpath.dirname(path)) for path in files}
    while True:
        probes = {posixpath.join(home, ".tuner.tmp"): b"" for home in homes.values()}
        overlay = OverlayHost(target.host, {**files, **probes})
        read = set(map(overlay.real_path, read_apache_config(overlay, target.selection).files))
        taken = {posixpath.dirname(path) for path in read.intersection(probes)} - {"/"}
        if not taken:
            break
        homes = {x: posixpath.dirname(home) if home in taken else home for x, home in homes.items()}
    return {x: posixpath.join(home, f".tuner-{n}.tmp") for n, (x, home) in enumerate(homes.items())}
