"""What a live server shows of itself without being sent a request."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.tunables import SIZING
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.apache import Apache
from tuner.model.nginx import Nginx
from tuner.model.process import Service
from tuner.model.unknown import known
from tuner.probe.apache.discovery.instances import RunningApache
from tuner.probe.apache.logged_limits import CLOCK_SLACK_S, LoggedLimits, logged_limits
from tuner.probe.system.processes import read_service
from tuner.probe.system.procfs import held_listeners
from tuner.probe.textfiles import text_of, whole_number

_FIXED_AT_START = ("ServerLimit", "ThreadLimit")
_OWN_THREADS = 2  # A threaded child's main thread and its listener.
# Modules that start threads of their own, which makes a count say nothing certain.
_THREADED_MODULES = (
    *("http2", "md", "proxy_hcheck", "heartbeat", "heartmonitor", "wsgi", "jk", "pagespeed"),
    *("passenger", "perl", "shib", "qos", "dispatcher", "weblogic"),
)
_VARNISH = (
    *("/etc/default/varnish", "/etc/sysconfig/varnish", "/etc/varnish/varnish.params"),
    "/etc/systemd/system/varnish.service",
    "/etc/systemd/system/varnish.service.d/override.conf",
)
_ON_PORT_80 = re.compile(r"""(?m)^[^#\n]*(?:-a ?[\w.=]*:|VARNISH_LISTEN_PORT=["']?)80\b""")
_PUBLIC_PORTS = {80, 443}
_LOOPBACK = re.compile(r"127\.|\[::1\]|localhost")
_PROXIES = {
    "nginx": "nginx",
    "openresty": "nginx",
    "varnishd": "varnish",
    "cache-main": "varnish",
    "haproxy": "haproxy",
}


def read_workers(host: Host, running: RunningApache) -> Service | None:
    """The service, without the forks that serve no requests, such as the CGI daemon."""
    same_title = [child for child in running.children if child.argv == running.parent.argv]
    service = read_service(host, running.parent, same_title or running.children)
    if service is None:
        return None
    threaded = tuple(child for child in service.children if child.threads > 1)
    if threaded and _mpm(host, running) in ("worker", "event", None):
        return replace(service, children=threaded)
    return service


def running_values(
    host: Host, running: RunningApache, service: Service, servers: VirtualHosts
) -> dict[str, str]:
    mpm = _mpm(host, running)
    values = {
        "MPM": mpm,
        "ThreadsPerChild": _threads(host, running, service) if mpm in ("worker", "event") else None,
        "ListenBacklog": _backlog(host, running, servers),
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def changed_since_start(
    host: Host, running: RunningApache, servers: VirtualHosts, env_files: Iterable[str]
) -> tuple[str, ...]:
    """Environment files count from the start, since a reload does not read them."""
    started_at = running.parent.started_at + CLOCK_SLACK_S
    loaded_at = _pid_file_written_at(host, running, servers)
    if loaded_at is None:
        # Children are replaced on a reload, but also in the course of time: this can miss a change.
        oldest = min((child.started_at for child in running.children), default=0.0)
        loaded_at = max(started_at, oldest + CLOCK_SLACK_S)
    times = {
        **dict.fromkeys(env_files, started_at),
        **dict.fromkeys(servers.config.files, loaded_at),
    }
    return tuple(path for path, read_at in times.items() if _changed_at(host, path) > read_at)


def with_loaded_values(
    host: Host, running: RunningApache, servers: VirtualHosts, apache: Apache, *, read_log: bool
) -> Apache:
    """Adds what the error log shows, and what follows from files that have not changed."""
    parent = running.parent
    logged = LoggedLimits({})
    if read_log:
        logged = logged_limits(host, servers, _pids(host, running), parent.started_at)
    started_at = parent.started_at + CLOCK_SLACK_S
    origins = (servers.main.setting(x).origin for x in _FIXED_AT_START if x not in logged.values)
    files = () if logged.complete else dict.fromkeys(x.file for x in origins if x)
    loaded_at = _pid_file_written_at(host, running, servers)
    inferred = {}
    if loaded_at and not apache.changed_since_start and not _lost_files(host, servers, loaded_at):
        refused = not logged.values.keys().isdisjoint(_FIXED_AT_START)
        sized = (logged.complete or loaded_at <= started_at) and not refused
        inferred = {
            name: value
            for name, setting in servers.tunables().items()
            # A reload keeps the listening sockets. A value that httpd corrects is left to the log.
            if name != "ListenBacklog" and (sized or name not in SIZING)
            if (value := known(setting.effective)) and setting.value in (None, value)
        }
    return replace(
        apache,
        running={**inferred, **apache.running, **logged.values},
        limits_in_doubt=tuple(path for path in files if _changed_at(host, path) > started_at),
    )


def _lost_files(host: Host, servers: VirtualHosts, loaded_at: float) -> bool:
    """Disabling a file changes only its directory."""
    patterns = (point.pattern for point in servers.config.includes if "*" in point.pattern)
    directories = {pattern.partition("*")[0].rpartition("/")[0] for pattern in patterns}
    return any(_changed_at(host, directory) > loaded_at for directory in directories)


def front_proxy(host: Host, servers: VirtualHosts, nginx: Nginx | None) -> str | None:
    """A proxy that runs, or whose files lead here, where Apache leaves the public ports to it."""
    if any(port == 80 and not _LOOPBACK.match(address) for address, port in _listens(servers)):
        return None
    listeners = known(host.listeners())
    if listeners and _PUBLIC_PORTS.isdisjoint(listener.port for listener in listeners):
        return None
    names = {process.name for process in known(host.processes()) or ()}
    routed = "nginx" if nginx and nginx.routes else None
    if not (routed or host.live) and any(_ON_PORT_80.search(text_of(host, x)) for x in _VARNISH):
        routed = "varnish"
    return next((proxy for name, proxy in _PROXIES.items() if name in names), routed)


def _listens(servers: VirtualHosts) -> list[tuple[str, int | None]]:
    places = (line.args[0].rpartition(":") for line in servers.main.own("listen") if line.args)
    return [(address, whole_number(port)) for address, _, port in places]


def _mapped_modules(host: Host, running: RunningApache) -> set[str]:
    maps = text_of(host, f"/proc/{running.parent.pid}/maps")
    return set(re.findall(r"/mod_(\w+)\.so\b", maps))


def _mpm(host: Host, running: RunningApache) -> str | None:
    static = (name.removesuffix("_module") for name in running.build.modules)
    names = {*static, *_mapped_modules(host, running)}
    return next((mpm for mpm in ("event", "worker", "prefork") if f"mpm_{mpm}" in names), None)


def _threads(host: Host, running: RunningApache, service: Service) -> int | None:
    counts = {child.threads for child in service.children}
    modules = _mapped_modules(host, running)
    static = {name.removesuffix("_module") for name in running.build.modules}
    if not modules or not (modules | static).isdisjoint(_THREADED_MODULES) or len(counts) != 1:
        return None
    # A child that is still starting has another number, so one alone proves nothing.
    count = counts.pop() - _OWN_THREADS
    return count if count > 0 and len(service.children) > 1 else None


def _backlog(host: Host, running: RunningApache, servers: VirtualHosts) -> int | None:
    listeners = known(host.listeners()) or ()
    if known(host.read_link(f"/proc/{running.parent.pid}/fd/2")):
        own = held_listeners(host, running.parent.pid, listeners)
    else:
        ports = {port for _, port in _listens(servers)}
        own = [each for each in listeners if each.port in ports]
    backlogs = {listener.backlog for listener in own}
    # At the kernel's cap, the socket does not tell what httpd asked for.
    cap = whole_number(text_of(host, "/proc/sys/net/core/somaxconn"))
    return backlogs.pop() if len(backlogs) == 1 and cap not in backlogs else None


def _pid_file_written_at(host: Host, running: RunningApache, servers: VirtualHosts) -> float | None:
    """httpd writes its PID file again each time that it has read the configuration."""
    named = [servers.path(line.text) for line in servers.main.own("pidfile")[-1:]]
    usual = ("/run/httpd/httpd.pid", servers.path("logs/httpd.pid"), "/run/httpd.pid")
    ids = _pids(host, running)
    for path in named or usual:
        found = host.stat(path)
        if isinstance(found, Stat) and text_of(host, path) in ids:
            return found.modified_at
    return None


def _pids(host: Host, running: RunningApache) -> set[str]:
    """The parent's, in each namespace."""
    status = text_of(host, f"/proc/{running.parent.pid}/status")
    return {str(running.parent.pid), *" ".join(re.findall(r"^NSpid:(.*)", status, re.M)).split()}


def _changed_at(host: Host, path: str) -> float:
    """Enabling a site changes only its link."""
    own = host.stat(path, follow=False)
    stats = (own, host.stat(path)) if isinstance(own, Stat) and own.kind == "link" else (own,)
    return max((each.modified_at for each in stats if isinstance(each, Stat)), default=0.0)
