"""The running Apaches, recognised by their executables rather than by name."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tuner.host.base import MAX_FILE_BYTES, Host, Process, Stat
from tuner.model.apache import Instance
from tuner.model.errors import InputError
from tuner.model.units import MIB
from tuner.model.unknown import Unknown, known
from tuner.probe.apache.command_line import Arguments, parse_arguments, serves
from tuner.probe.apache.discovery.binary import HttpdBuild, read_build
from tuner.probe.system.processes import executable, leads_session
from tuner.probe.system.procfs import parse_mountinfo
from tuner.probe.textfiles import text_of

# httpd is about 1 MiB. Reading every database and browser on the machine would be slow, so a
# larger executable is only read when the process is also called something like httpd.
_UNNAMED_LIMIT_BYTES = 12 * MIB
_USUAL_NAME = re.compile(r"(httpd|apache)(2|24)?([-.]\w+)?")
_SEARCH_PATH = (
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/usr/local/apache2/bin",
)


class RunningApache(NamedTuple):
    """A parent process, with its children."""

    parent: Process
    children: tuple[Process, ...]  # Its forks, without the programs that it started.
    binary: str
    build: HttpdBuild
    arguments: Arguments  # With the server root and the main file made absolute, where known.
    env: dict[str, str] | None  # None without the right to read it.
    in_container: bool

    @property
    def listed(self) -> Instance:
        return Instance(self.parent.pid, self.binary, self.arguments.main_file, self.in_container)


def find_instances(host: Host) -> tuple[RunningApache, ...]:
    processes = known(host.processes()) or ()
    by_pid = {process.pid: process for process in processes}
    forks: dict[int, list[Process]] = defaultdict(list)
    tops = []
    for process in processes:
        parent = by_pid.get(process.parent_pid)
        if parent and parent.name == process.name and parent.pid != process.pid:
            forks[parent.pid].append(process)
        else:
            tops.append(process)
    found = (
        _inspect(host, top, tuple(forks[top.pid]))
        for top in tops
        if forks[top.pid] or _serves_alone(host, top)
    )
    return tuple(instance for instance in found if instance)


def _serves_alone(host: Host, process: Process) -> bool:
    """It is being debugged, or is between two generations of children during a reload.

    Any other lone httpd is a syntax check, a signal being sent, or a child whose parent died.
    """
    if {"-X", "-DONE_PROCESS", "ONE_PROCESS"}.intersection(process.argv):
        return True
    named = _USUAL_NAME.fullmatch(process.name) and serves(process.argv[1:])
    return bool(named) and leads_session(host, process.pid)


def instance_of(host: Host, instances: Sequence[RunningApache], pid: int) -> RunningApache:
    """The instance that has this process as its parent or as a worker."""
    for instance in instances:
        if pid in (process.pid for process in (instance.parent, *instance.children)):
            return instance
    processes = host.processes()
    if isinstance(processes, Unknown):
        raise InputError(f"--pid cannot be used here: {processes.reason}")
    names = [process.name for process in processes if process.pid == pid]
    cause = f"process {pid} is {names[0]!r}, not Apache" if names else f"there is no process {pid}"
    raise InputError(f"{cause}; running: {describe(instances)}" if instances else cause)


def describe(instances: Sequence[RunningApache]) -> str:
    return ", ".join(
        f"{each.parent.pid} ({each.arguments.main_file or each.binary}"
        f"{', in a container' if each.in_container else ''})"
        for each in instances
    )


def _inspect(host: Host, parent: Process, children: tuple[Process, ...]) -> RunningApache | None:
    proc = f"/proc/{parent.pid}"
    named = bool(_USUAL_NAME.fullmatch(parent.name))
    link = executable(host, parent.pid)
    binary = link or _binary_by_name(host, parent)
    limit_bytes = MAX_FILE_BYTES if named else _UNNAMED_LIMIT_BYTES
    build = read_build(host, f"{proc}/exe" if link else binary, limit_bytes)
    if not isinstance(build, HttpdBuild):
        is_another_program = build is None and (link or host.is_file(binary))
        if is_another_program or not named:
            return None
        build = HttpdBuild()
    env = _environment(host, proc)
    arguments = parse_arguments(parent.argv[1:])
    # A daemon has left the directory that it was started in, but the shell noted it.
    directories = [known(host.read_link(f"{proc}/cwd")), (env or {}).get("PWD")]
    arguments = _absolute(host, arguments, build, [path for path in directories if path])
    elsewhere = _sees_other_files(host, parent.pid, arguments.main_file)
    return RunningApache(parent, children, binary, build, arguments, env, elsewhere)


def _binary_by_name(host: Host, process: Process) -> str:
    """Where another user's process hides its executable, its command line may still name it."""
    called = process.argv[0] if process.argv else process.name
    if called.startswith("/"):
        return called
    choices = (f"{directory}/{posixpath.basename(called)}" for directory in _SEARCH_PATH)
    return next(filter(host.is_file, choices), f"/usr/sbin/{process.name}")


def _environment(host: Host, proc: str) -> dict[str, str] | None:
    text = known(host.read_text(f"{proc}/environ"))
    if text is None:
        return None
    return dict(entry.split("=", 1) for entry in text.split("\0") if "=" in entry)


def _absolute(host: Host, given: Arguments, build: HttpdBuild, directories: list[str]) -> Arguments:
    root = given.server_root or build.server_root
    main_file = given.main_file or build.main_file
    if root and not root.startswith("/"):
        roots = [posixpath.normpath(f"{directory}/{root}") for directory in directories]
        fitting = (each for each in roots if host.is_file(posixpath.join(each, main_file or "")))
        root = next((each.replace("//", "/") for each in fitting), None)
    if main_file and (root or main_file.startswith("/")):
        main_file = posixpath.normpath(posixpath.join(root or "", main_file))
    else:
        main_file = None
    return given._replace(server_root=root, main_file=main_file)


def _sees_other_files(host: Host, pid: int, main_file: str | None) -> bool:
    """A mount namespace alone is no container: systemd's PrivateTmp gives Apache one too."""
    if host.entered_through:
        return False
    directory = host.real_path(posixpath.dirname(main_file or "/"))
    paths = ("/", "/etc", directory)
    if not host.is_dir(f"/proc/{pid}/root/"):
        theirs, ours = (_mounts(host, who, paths) for who in (pid, "self"))
        return bool(theirs and ours) and theirs != ours
    return any(
        _identity(host, f"/proc/{pid}/root{path}") != _identity(host, path) for path in paths
    )


def _identity(host: Host, path: str) -> tuple[int, int] | None:
    found = host.stat(path)
    # A directory that only an overlay adds is on device 0.
    return found.identity if isinstance(found, Stat) and found.identity[0] else None


def _mounts(host: Host, who: int | str, paths: Sequence[str]) -> list[tuple[str, str]]:
    """The device and the directory on it that each path leads to. Any user may read this."""
    lines = parse_mountinfo(text_of(host, f"/proc/{who}/mountinfo"))
    mounts = {line.target.rstrip("/"): (line.device, line.root.rstrip("/")) for line in lines}
    places = []
    for path in paths:
        above = [target for target in mounts if f"{path}/".startswith(f"{target}/")]
        if above:
            target = max(above, key=len)
            device, top = mounts[target]
            places.append((device, top + path.removeprefix(target).rstrip("/")))
    return places
