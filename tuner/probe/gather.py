"""Assembles the facts about one host."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.apache import Apache, State, is_secret
from tuner.model.applications import MODULES, Application
from tuner.model.checkout import Checkout, mounted
from tuner.model.config import Config
from tuner.model.facts import PACKAGE, Facts
from tuner.model.modsecurity import ModSecurityFiles
from tuner.model.php import Fpm
from tuner.model.selection import Selection
from tuner.model.size_notes import remembered_sizes
from tuner.model.system import System
from tuner.model.unknown import Unknown, known
from tuner.pools.destinations import destinations
from tuner.pools.fpm_routes import pool_uses, uses_fastcgi
from tuner.probe.apache.content.scan import read_content
from tuner.probe.apache.control import is_trusted, layout_of, pid_file_of
from tuner.probe.apache.discovery.find import FoundApache, discover, read_found
from tuner.probe.apache.htaccess.scan import scan_access_files
from tuner.probe.apache.logrotate import read_rotation_reloads
from tuner.probe.apache.open_files import read_open_files
from tuner.probe.apache.running import (
    changed_since_start,
    front_proxy,
    read_workers,
    running_values,
    with_loaded_values,
)
from tuner.probe.managed import HeaderNotingHost, find_managed
from tuner.probe.neighbours.enabled import read_enabled
from tuner.probe.neighbours.nginx.front_proxy import read_nginx
from tuner.probe.neighbours.scan import read_neighbours
from tuner.probe.runtimes.fpm.masters import read_fpms
from tuner.probe.runtimes.php.ini import OPCACHE_LOADED, read_mod_php_ini
from tuner.probe.runtimes.web_gateway import read_gateway
from tuner.probe.system.cgroups import read_cgroup
from tuner.probe.system.kernel import read_kernel
from tuner.probe.system.machine import read_system
from tuner.probe.system.mounts import read_mounts
from tuner.probe.system.sysctl.settings import read_sysctls
from tuner.probe.system.systemd.units import read_unit
from tuner.probe.textfiles import text_of
from tuner.probe.variables import find_variables


def read_apache_config(host: Host, selection: Selection) -> Config:
    return read_found(host, discover(host, selection))


def gather(host: Host, selection: Selection) -> Facts:
    host = HeaderNotingHost(host)
    found = discover(host, selection)
    servers = VirtualHosts(read_found(host, found))
    system = read_system(host)
    if found.installation.scheme.windows:
        system = replace(system, os="windows")
    nginx = read_nginx(host, servers)
    applications, their_pids = _applications(host, servers, found)
    apache = _apache(host, found, servers, system, their_pids)
    apache = replace(apache, front_proxy=front_proxy(host, servers, known(nginx)))
    if found.running and apache.service:
        read_log = not selection.no_logs
        apache = with_loaded_values(host, found.running, servers, apache, read_log=read_log)
    fpms = read_fpms(host, {**(host.image.env if host.image else {}), **selection.env})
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
        applications=applications,
        neighbours=read_neighbours(
            host, {*_own_pids(found, fpms), *their_pids}, system.memory_bytes, limits
        ),
        access_scans=scans,
        content=read_content(host, servers, known(scans) or ()),
        gateway=read_gateway(host, servers),
        nginx=nginx,
        modsecurity=_modsecurity(host, servers),
        kernel=read_kernel(host, system),
        checkout=_checkout(host, fpms),
        enabled_services=tuple(read_enabled(host)),
        rotation_reloads=() if found.stock else tuple(read_rotation_reloads(host)),
        remembered_bytes=_remembered_bytes(host, servers, fpms),
    )
    if servers.config.has_module("proxy") and destinations(facts.sharing(servers)):
        from tuner.probe.backends.find import read_backends

        facts = replace(facts, backends=read_backends(host, facts, set(_own_pids(found, fpms))))
    if servers.config.has_module(*MODULES):
        facts = _with_module_sizes(host, facts.sharing(servers))
    if found.invocation.may_be_partial:
        facts = _with_loose_php(host, facts.sharing(servers))
    editable = dict.fromkeys(_editable_files(found, facts))
    managed = find_managed(host, found.installation, editable)
    variables = find_variables(host, servers, [x for x in editable if x in host.with_variables])
    managed.update({path: PACKAGE for path in found.stock if host.stat(path) is None})
    managed.update(dict.fromkeys(host.image.base_files if host.image else (), PACKAGE))
    unread = tuple(dict.fromkeys(_unread(found, facts)))
    if host.met_own_comment:
        from tuner.probe.hidden_lines import hiding_lines

        facts = replace(facts, hiding_lines=tuple(hiding_lines(host, facts.sharing(servers))))
    return replace(facts, managed=managed, unread=unread, variables=variables).sharing(servers)


def _checkout(host: Host, fpms: tuple[Fpm, ...]) -> Checkout | None:
    """Without its container's size, where some pools are another container's."""
    checkout, own = host.checkout, host.image.mounts if host.image else {}
    is_shared = any(not mounted(path, own) for fpm in fpms for path in fpm.files)
    return replace(checkout, size=None) if checkout and is_shared else checkout


def _with_loose_php(host: Host, facts: Facts) -> Facts:
    """Only where Apache may run PHP, and its own files were not found."""
    config = facts.apache.config
    if not (config.has_mod_php or config.incomplete or uses_fastcgi(facts)):
        return facts
    inis = (facts.apache.php_ini, *(use.fpm.ini for use in pool_uses(facts) if use.referenced))
    has_inis = any(OPCACHE_LOADED in ini for ini in inis)
    if has_inis and facts.fpms:
        return facts
    from tuner.probe.runtimes.loose_files import find_php_files, read_loose_inis, read_loose_pools

    files = find_php_files(host)
    if not has_inis:
        facts = replace(facts, loose_inis=tuple(read_loose_inis(host, facts, files)))
    if facts.fpms:
        return facts
    return replace(facts, loose_pool_problems=tuple(read_loose_pools(host, files)))


def _applications(
    host: Host, servers: VirtualHosts, found: FoundApache
) -> tuple[tuple[Application, ...], frozenset[int]]:
    if not servers.config.has_module(*MODULES):
        return (), frozenset()
    from tuner.probe.runtimes.modules.applications import read_applications

    return read_applications(host, servers, found.running.parent.pid if found.running else None)


def _with_module_sizes(host: Host, facts: Facts) -> Facts:
    from tuner.pools.modules import module_pools

    sizes = dict(facts.remembered_bytes)
    for path in dict.fromkeys(x for pool in module_pools(facts) for x in pool.limit_files):
        sizes.update(remembered_sizes(text_of(host, path)))
    return replace(facts, remembered_bytes=sizes)


def _apache(
    host: Host, found: FoundApache, servers: VirtualHosts, system: System, others: frozenset[int]
) -> Apache:
    """`others` are the processes that its modules have started, some of which are its forks."""
    running = found.running
    if running and others:
        running = running._replace(
            children=tuple(x for x in running.children if x.pid not in others)
        )
    service = read_workers(host, running) if running else None
    pid = service.parent.pid if service else None
    # Without systemd running, a unit file decides nothing.
    name = found.service if system.systemd is not False else None
    unit = read_unit(host, name, pid) if name else None
    trusted = not host.checkout and is_trusted(host, found)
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


def _modsecurity(host: Host, servers: VirtualHosts) -> ModSecurityFiles | None:
    if not servers.config.has_module("security2"):
        return None
    from tuner.probe.apache.modsecurity import read_modsecurity

    return read_modsecurity(host, servers)


def _secrets(found: FoundApache) -> Iterator[str]:
    """Also of variables that are not exported, since exported ones may be built from them."""
    for name, value in (*found.invocation.env.items(), *found.startup.shell.values.items()):
        if isinstance(value, str) and is_secret(name, value):
            yield value


def _own_pids(found: FoundApache, fpms: tuple[Fpm, ...]) -> Iterator[int]:
    if found.running:
        yield from (process.pid for process in (found.running.parent, *found.running.children))
    for service in filter(None, (known(fpm.service) for fpm in fpms)):
        yield from (process.pid for process in (service.parent, *service.children))


def _remembered_bytes(host: Host, servers: VirtualHosts, fpms: tuple[Fpm, ...]) -> dict[str, int]:
    settings = [
        servers.main.setting("MaxRequestWorkers"),
        *(pool.setting("pm.max_children") for fpm in fpms for pool in known(fpm.pools) or ()),
    ]
    sizes: dict[str, int] = {}
    for path in dict.fromkeys(setting.origin.file for setting in settings if setting.origin):
        sizes.update(remembered_sizes(text_of(host, path)))
    return sizes


def _editable_files(found: FoundApache, facts: Facts) -> Iterator[str]:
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


def _unread(found: FoundApache, facts: Facts) -> Iterator[Unknown]:
    config = facts.apache.config
    yield from map(Unknown, filter(None, (config.incomplete, *(x.reason for x in config.gaps))))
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
