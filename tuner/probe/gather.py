"""Assembles the facts about one host."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.host.base import Host
from tuner.host.container import ContainerHost
from tuner.host.live import LiveHost
from tuner.host.root import RootHost
from tuner.model.apache import Apache, State, is_secret
from tuner.model.config import Config
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.notes import remembered_sizes
from tuner.model.php import Fpm
from tuner.model.selection import Selection
from tuner.model.servers import Servers
from tuner.model.system import System
from tuner.model.unknown import Unknown, known
from tuner.probe.access_files import scan_access_files
from tuner.probe.cgroups import read_cgroup
from tuner.probe.choice import only_one
from tuner.probe.content import read_content
from tuner.probe.control import is_trusted, layout_of, pid_file_of
from tuner.probe.discovery import Found, discover, read_found
from tuner.probe.fpm import read_fpms
from tuner.probe.gateway import read_gateway
from tuner.probe.instances import find_instances, instance_of
from tuner.probe.kernel import read_kernel
from tuner.probe.managed import PACKAGE, HeaderNotingHost, find_managed
from tuner.probe.mounts import read_mounts
from tuner.probe.neighbours import read_neighbours
from tuner.probe.nginx import read_nginx
from tuner.probe.open_files import read_open_files
from tuner.probe.php_ini import read_mod_php_ini
from tuner.probe.running import (
    changed_since_start,
    front_proxy,
    read_workers,
    running_values,
    with_loaded_values,
)
from tuner.probe.sites import installed_sites
from tuner.probe.sysctl import read_sysctls
from tuner.probe.system import read_system
from tuner.probe.textfiles import text_of
from tuner.probe.units import read_unit


def open_host(selection: Selection) -> Host:
    if selection.root is not None:
        if selection.pid is not None:
            raise InputError("--pid cannot be used with --root: a copied tree has no processes")
        return RootHost(selection.root)
    host = LiveHost()
    if selection.pid is not None:
        chosen = instance_of(host, find_instances(host), selection.pid)
    elif selection.config or selection.server_root or installed_sites(host):
        return host
    else:  # A machine that has Apache only in containers.
        instances = find_instances(host)
        if not instances or not all(instance.in_container for instance in instances):
            return host
        chosen = only_one(instances)
    return ContainerHost(host, chosen.parent.pid) if chosen.in_container else host


def read_apache_config(host: Host, selection: Selection) -> Config:
    return read_found(host, discover(host, selection))


def gather(host: Host, selection: Selection) -> Facts:
    host = HeaderNotingHost(host)
    found = discover(host, selection)
    servers = Servers(read_found(host, found))
    system = read_system(host)
    if found.site.scheme.windows:
        system = replace(system, os="windows")
    nginx = read_nginx(host, servers)
    apache = _apache(host, found, servers, system)
    apache = replace(apache, front_proxy=front_proxy(host, servers, known(nginx)))
    if found.running and apache.service:
        read_log = not selection.no_logs
        apache = with_loaded_values(host, found.running, servers, apache, read_log=read_log)
    fpms = read_fpms(host)
    roots = dict.fromkeys(filter(None, (server.document_root for server in servers.all)))
    pid = apache.service.parent.pid if apache.service else None
    scans = (
        () if found.stock else scan_access_files(host, servers, roots, thorough=selection.thorough)
    )
    cgroup = known(apache.service.cgroup if apache.service else apache.starting_cgroup)
    limits = cgroup.memory_limits if cgroup else ()
    facts = Facts(
        system=system,
        apache=apache,
        sysctls=read_sysctls(host),
        mounts=read_mounts(host, roots, servers.log_files(), pid),
        fpms=fpms,
        neighbours=read_neighbours(host, set(_own_pids(found, fpms)), system.memory_bytes, limits),
        access_scans=scans,
        content=read_content(host, servers, known(scans) or ()),
        gateway=read_gateway(host, servers),
        nginx=nginx,
        kernel=read_kernel(host, system),
        remembered_bytes=_remembered_bytes(host, servers, fpms),
    )
    managed = find_managed(host, found.site, dict.fromkeys(_editable_files(found, facts)))
    managed.update({path: PACKAGE for path in found.stock if host.stat(path) is None})
    unread = tuple(dict.fromkeys(_unread(found, facts)))
    return replace(facts, managed=managed, unread=unread).sharing(servers)


def _apache(host: Host, found: Found, servers: Servers, system: System) -> Apache:
    running = found.running
    service = read_workers(host, running) if running else None
    pid = service.parent.pid if service else None
    # Without systemd running, a unit file decides nothing.
    name = found.service if system.systemd is not False else None
    unit = read_unit(host, name, pid) if name else None
    trusted = is_trusted(host, found)
    apache = Apache(
        state=State.STOPPED if running and not service else found.state,
        layout=layout_of(host, found, trusted=trusted),
        config=servers.config,
        binary=found.binary,
        version_assumed=found.version_assumed,
        service=service,
        unit=unit,
        open_files=read_open_files(host, found, unit, service),
        pid_file=pid_file_of(host, servers, pid),
        others=found.others,
        php_ini=read_mod_php_ini(host, servers),
        entered_through=host.entered_through,
        trusted=trusted,
        secrets=tuple(sorted(set(_secrets(found)))),
    )
    if running and service:
        return replace(
            apache,
            running=running_values(host, running, service, servers),
            changed_since_start=changed_since_start(
                host, running, servers, found.startup.shell.files
            ),
        )
    if host.live and (system.container or system.systemd is not True):
        return replace(apache, starting_cgroup=read_cgroup(host, host.entered_through or "self"))
    return apache


def _secrets(found: Found) -> Iterator[str]:
    """Also of variables that are not exported, since exported ones may be built from them."""
    for name, value in (*found.invocation.env.items(), *found.startup.shell.values.items()):
        if isinstance(value, str) and is_secret(name, value):
            yield value


def _own_pids(found: Found, fpms: tuple[Fpm, ...]) -> Iterator[int]:
    if found.running:
        yield from (process.pid for process in (found.running.parent, *found.running.children))
    for service in filter(None, (known(fpm.service) for fpm in fpms)):
        yield from (process.pid for process in (service.parent, *service.children))


def _remembered_bytes(host: Host, servers: Servers, fpms: tuple[Fpm, ...]) -> dict[str, int]:
    settings = [
        servers.main.setting("MaxRequestWorkers"),
        *(pool.setting("pm.max_children") for fpm in fpms for pool in known(fpm.pools) or ()),
    ]
    sizes: dict[str, int] = {}
    for path in dict.fromkeys(setting.origin.file for setting in settings if setting.origin):
        sizes.update(remembered_sizes(text_of(host, path)))
    return sizes


def _editable_files(found: Found, facts: Facts) -> Iterator[str]:
    yield from facts.apache.config.files
    yield from facts.apache.layout.drop_ins
    yield from found.startup.shell.files
    yield from facts.sysctls.files
    yield "/etc/fstab"
    for fpm in facts.fpms:
        yield from fpm.files
    if nginx := known(facts.nginx):
        yield from nginx.files
    for unit in filter(None, (facts.apache.unit, *(fpm.unit for fpm in facts.fpms))):
        yield from unit.files
    for ini in (facts.apache.php_ini, *(fpm.ini for fpm in facts.fpms)):
        yield from (setting.origin.file for setting in ini.values() if setting.origin)


def _unread(found: Found, facts: Facts) -> Iterator[Unknown]:
    yield from (Unknown(gap.reason) for gap in facts.apache.config.gaps)
    yield from found.startup.unread
    if found.running and found.running.env is None and facts.system.os == "linux":
        yield Unknown("cannot read the environment of the running Apache", "run as root")
    services = {"Apache": facts.apache.service, **{f.name: known(f.service) for f in facts.fpms}}
    for name, service in services.items():
        for child in service.children[:1] if service else ():
            if isinstance(child.private_bytes, Unknown):
                reason = f"cannot measure the private memory of {name}'s workers"
                yield Unknown(reason, child.private_bytes.remedy)
    yield from facts.sysctls.unread
    for fpm in facts.fpms:
        yield from fpm.unread
    for scan in known(facts.access_scans) or ():
        yield from (reason for reason in scan.incomplete if reason.reason.startswith("cannot"))
        yield from (file.directives for file in scan.files if isinstance(file.directives, Unknown))
