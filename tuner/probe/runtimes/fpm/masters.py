"""Every PHP-FPM on the host: the running masters, then those that are only installed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from tuner.host.base import Host, Output, Process, Stat
from tuner.model.php import Fpm, Pool
from tuner.model.process import Service
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.arguments import option_value
from tuner.probe.runtimes.fpm.config import read_fpm_config
from tuner.probe.runtimes.fpm.pools import FpmBuild, build_pools, effective_text, global_settings
from tuner.probe.runtimes.php.ini import Ini, read_ini
from tuner.probe.runtimes.php.layouts import FpmLayout, dotted_version, installed_fpms, pool_files
from tuner.probe.system.machine import runs_systemd
from tuner.probe.system.processes import (
    executable,
    read_service,
    shares_file,
    shares_root,
    unit_of,
    working_directory,
)
from tuner.probe.system.systemd.launch import Launch, read_unit_launch
from tuner.probe.system.systemd.units import read_unit
from tuner.probe.textfiles import text_of

_MASTER_TITLE = re.compile(r"php[\w.-]*: master process \((.*?)(\).*)?")
_WORKER_TITLE = re.compile(r"php[\w.-]*: pool (.*?)(?: \(php[\w.-]*\))?")
_CLOCK_SLACK_S = 1.0  # Start times come from the boot time, which is kept in whole seconds.


class _Master(NamedTuple):
    process: Process
    workers: tuple[Process, ...]


def read_fpms(host: Host, given: Mapping[str, str] | None = None) -> tuple[Fpm, ...]:
    """`given` are variables that the files do not set."""
    installed = list(installed_fpms(host))
    processes = host.processes()
    found = _running(host, known(processes) or (), installed)
    running = {host.real_path(layout.main_file) for layout, _ in found}
    # A removed package leaves its configuration behind; a copy of /etc has no programs at all.
    has_programs = host.live or host.is_file("/bin/sh")
    found += [
        (layout, None)
        for layout in installed
        if host.real_path(layout.main_file) not in running
        and (not has_programs or host.is_file(layout.binary))
    ]
    fpms: dict[str, Fpm] = {}
    for layout, master in found:
        fpm = _read_fpm(host, layout, master, given or {})
        if isinstance(processes, Unknown):
            fpm = replace(fpm, service=processes)
        name = f"{fpm.name}-{len(fpms) + 1}" if fpm.name in fpms else fpm.name
        fpms[name] = replace(fpm, name=name)
    return tuple(fpms.values())


def _running(
    host: Host, processes: Sequence[Process], installed: list[FpmLayout]
) -> list[tuple[FpmLayout, Optional[_Master]]]:
    found: list[tuple[FpmLayout, Optional[_Master]]] = []
    titled = [process for process in processes if process.argv and "php" in process.argv[0]]
    for process in titled:
        title = _MASTER_TITLE.fullmatch(process.title)
        if title and shares_root(host, process.pid):
            workers = tuple(
                child
                for child in titled
                if child.parent_pid == process.pid and _WORKER_TITLE.fullmatch(child.title)
            )
            main_file = _main_file(host, process, installed)
            if shares_file(host, process.pid, main_file):
                layout = _layout_of(host, process, main_file, installed)
                found.append((layout, _Master(process, workers)))
    return sorted(found, key=lambda pair: pair[0].main_file)


def _main_file(host: Host, process: Process, installed: list[FpmLayout]) -> str:
    path = process.title.partition("(")[2]
    if not path.endswith(")"):  # The title overwrites the arguments, and may not have fitted.
        return next((i.main_file for i in installed if i.main_file.startswith(path)), path)
    path = re.sub(r"\) \(php[\w.-]*$", "", path[:-1])  # FreeBSD adds the program's name.
    return posixpath.join(working_directory(host, process.pid), path)


def _layout_of(
    host: Host, process: Process, main_file: str, installed: list[FpmLayout]
) -> FpmLayout:
    binary = executable(host, process.pid) or ""
    same_binary = [i for i in installed if binary and host.real_path(i.binary) == binary]
    for layout in installed:
        if host.real_path(layout.main_file) == host.real_path(main_file):
            return layout._replace(main_file=main_file, binary=binary or layout.binary)
    unit = unit_of(host, process.pid) or ""
    service = unit if "php" in unit or "fpm" in unit else "php-fpm-custom"
    if same_binary:
        return same_binary[0]._replace(main_file=main_file, service=service)
    # A build from source keeps everything under its prefix.
    prefix = posixpath.dirname(posixpath.dirname(binary or main_file))
    version = "".join(re.findall(r"php-fpm([0-9.]+)$", binary))
    return FpmLayout(main_file, service, binary, prefix, f"{prefix}/lib", "", version=version)


def _read_fpm(
    host: Host, layout: FpmLayout, master: Optional[_Master], given: Mapping[str, str]
) -> Fpm:
    pid = master.process.pid if master else None
    # Without systemd running, a unit file decides nothing.
    unit = None if runs_systemd(host) is False else read_unit(host, layout.service, pid)
    launch = (unit and read_unit_launch(host, layout.service)) or Launch({}, ())
    launch = replace(launch, environment={**launch.environment, **given})
    binary = _trusted(host, layout.binary)
    build = FpmBuild(
        version=dotted_version(layout.version) or _asked_version(host, binary),
        prefix=option_value(launch.exec_start, "-p", "--prefix") or layout.prefix,
        needs_user=_needs_user(layout, launch, master),
    )
    config = read_fpm_config(
        host,
        layout.main_file,
        build.prefix,
        launch.environment,
        pool_files(host, layout),
        build.version,
    )
    if master is not None and not launch.exec_start and not config.pools:
        config.problems.clear()  # Its title hides a -p, so relative includes may start elsewhere.
    ini, scanned = _read_ini(host, layout, launch)
    ini.learn_version(host, layout.binary, build.version)
    pools: Fact[tuple[Pool, ...]]
    pools, refusals = build_pools(config, ini, build)
    service = None if master is None else read_service(host, master.process, master.workers)
    if master is not None and service is not None:
        pools = _with_workers(pools, master, service)
    if config.unread:
        pools, refusals = config.unread[0], []
    elif master is not None and not pools:
        pools, refusals = Unknown(f"PHP-FPM runs, but {layout.main_file} leads to no pool"), []
    fpm = Fpm(
        name=layout.service,
        main_file=layout.main_file,
        pools=pools,
        version=build.version,
        binary=binary,
        files=tuple(dict.fromkeys(config.files)),
        include_patterns=tuple(config.include_patterns),
        settings=global_settings(config, build),
        ini=ini.settings(),
        service=service,
        unit=unit,
        problems=tuple(dict.fromkeys([*config.problems, *refusals, *ini.problems])),
        unread=tuple(dict.fromkeys([*config.unread, *ini.unread])),
        ini_directory=scanned.rpartition(":")[2] or None,
    )
    if master is None:
        return fpm
    return replace(fpm, changed_since_start=_changed(host, fpm, master, ini.files))


def read_fpm_ini(host: Host, fpm: Fpm) -> Ini:
    """All the ini files of one that a package has installed."""
    launch = (fpm.unit and read_unit_launch(host, fpm.name)) or Launch({}, ())
    layouts = (x for x in installed_fpms(host) if x.service == fpm.name)
    return next((_read_ini(host, layout, launch)[0] for layout in layouts), Ini())


def _read_ini(host: Host, layout: FpmLayout, launch: Launch) -> tuple[Ini, str]:
    if {"-n", "--no-php-ini"} & set(launch.exec_start):
        return Ini(), ""
    chosen = option_value(launch.exec_start, "-c", "--php-ini")
    places = [chosen] if chosen else [launch.environment.get("PHPRC", ""), layout.ini_home]
    scanned = launch.environment.get("PHP_INI_SCAN_DIR", layout.ini_directory)
    if ":" in scanned:  # An empty element stands for the built-in directory.
        scanned = ":".join(part or layout.ini_directory for part in scanned.split(":"))
    return read_ini(host, places, "fpm-fcgi", scanned, launch.environment), scanned


def _needs_user(layout: FpmLayout, launch: Launch, master: Optional[_Master]) -> bool:
    if master is not None:
        return master.process.uid == 0 and any(worker.uid != 0 for worker in master.workers)
    # Images, which have no unit, often start PHP-FPM as an ordinary user.
    as_root = layout.prefix.endswith("/usr") and not launch.user
    return as_root and not {"-R", "--allow-to-run-as-root"} & set(launch.exec_start)


def _trusted(host: Host, binary: str) -> Optional[str]:
    """Anyone can give a process PHP-FPM's title, so only root's own PHP-FPM may be run."""
    path = host.real_path(binary) if binary else ""
    if "fpm" not in posixpath.basename(path) or not host.is_file(path):
        return None
    while host.live and path != "/":
        found = host.stat(path)
        if not isinstance(found, Stat) or found.uid != 0 or found.mode & 0o002:
            return None
        path = posixpath.dirname(path)
    return binary


def _asked_version(host: Host, binary: Optional[str]) -> Optional[str]:
    output = host.query([binary, "-n", "-v"]) if binary and host.live else None
    match = re.match(r"PHP (\d+\.\d+)", output.stdout) if isinstance(output, Output) else None
    return match[1] if match else None


def _with_workers(pools: tuple[Pool, ...], master: _Master, service: Service) -> tuple[Pool, ...]:
    memory = {child.pid: child for child in service.children}
    pids: dict[str, list[int]] = {}
    for worker in master.workers:
        if (title := _WORKER_TITLE.fullmatch(worker.title)) and worker.pid in memory:
            pids.setdefault(title[1], []).append(worker.pid)
    return tuple(
        replace(pool, workers=tuple(memory[pid] for pid in pids.get(pool.name, ())))
        for pool in pools
    )


def _changed(host: Host, fpm: Fpm, master: _Master, ini_files: list[str]) -> tuple[str, ...]:
    loaded_at = _loaded_at(host, fpm, master)
    if loaded_at is None:
        return ()
    times = ((path, _modified_at(host, path)) for path in (*fpm.files, *ini_files))
    return tuple(path for path, time in times if time is not None and time > loaded_at)


def _loaded_at(host: Host, fpm: Fpm, master: _Master) -> Optional[float]:
    """The latest that the master can have read its files.

    A reload executes the master again and keeps its start time. But it also rewrites the PID
    file, replaces every worker and writes to the log.
    """
    pid_file, log = (effective_text(fpm.settings[key]) for key in ("pid", "error_log"))
    if pid_file and text_of(host, pid_file) == str(master.process.pid):
        return _modified_at(host, pid_file)
    if master.workers:
        return min(worker.started_at for worker in master.workers) + _CLOCK_SLACK_S
    logged_at = _modified_at(host, log) if host.is_file(log) else None
    return logged_at and max(logged_at, master.process.started_at + _CLOCK_SLACK_S)


def _modified_at(host: Host, path: str) -> Optional[float]:
    found = host.stat(path)
    return found.modified_at if isinstance(found, Stat) else None
