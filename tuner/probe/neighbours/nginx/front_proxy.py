"""An nginx in front of Apache: one that runs, or in a copied tree one that is installed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Optional

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Version
from tuner.model.nginx import Nginx
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.arguments import option_value
from tuner.probe.neighbours.servers import NGINX_FILES
from tuner.probe.system.processes import executable, read_limits, shares_file, shares_root

if TYPE_CHECKING:
    from tuner.probe.neighbours.nginx.syntax import Statement

_BINARIES = ("/usr/sbin/nginx", "/usr/local/sbin/nginx", "/usr/bin/nginx")
_MASTER_TITLE = "nginx: master process"
_VERSION = rb"nginx version: \w+/(\d+)\.(\d+)\.(\d+)"
_BUILT_IN_FILE = re.compile(rb"--conf-path=(/[!-~]+)")


class _Build(NamedTuple):
    version: Optional[Version] = None
    has_http2: Optional[bool] = None
    main_file: str = ""


class _Instance(NamedTuple):
    main_file: str
    build: _Build
    open_files: Optional[int] = None


def read_nginx(host: Host, servers: VirtualHosts) -> Fact[Optional[Nginx]]:
    """None unless it passes requests to this Apache."""
    unread: Unknown | None = None
    for instance in _running(host) if host.live else _installed(host):
        from tuner.probe.neighbours.nginx.syntax import read_tree

        tree = read_tree(host, instance.main_file)
        if isinstance(tree, Unknown):
            unread = Unknown(f"cannot read nginx's files: {tree.reason}", tree.remedy)
        elif found := _in_front(tree, instance, servers):
            return found
    return unread


def _in_front(tree: Statement, instance: _Instance, servers: VirtualHosts) -> Nginx | None:
    from tuner.probe.neighbours.nginx.routes import HttpBlock, setting

    front = next((HttpBlock(http, servers) for http in tree.all("http")), None)
    if front is None or not front.sites:
        return None
    version, open_files = instance.build.version, instance.open_files
    events = next(iter(tree.all("events")), tree)
    return Nginx(
        instance.main_file,
        setting(tree, "worker_processes", "1"),
        setting(events, "worker_connections", "512"),
        setting(tree, "worker_rlimit_nofile", str(open_files) if open_files else None),
        tuple(dict.fromkeys(front.routes(version))),
        tuple(front.upstreams(version)),
        tuple(dict.fromkeys(front.without_http2())),
        version,
        instance.build.has_http2,
    )


def _installed(host: Host) -> Iterator[_Instance]:
    for path in filter(host.is_file, NGINX_FILES):
        yield _Instance(path, _build(host, None))


def _running(host: Host) -> Iterator[_Instance]:
    processes = [x for x in known(host.processes()) or () if x.name in ("nginx", "openresty")]
    for master in processes:
        title = " ".join(master.argv)
        if not title.startswith(_MASTER_TITLE) or not shares_root(host, master.pid):
            continue
        build = _build(host, executable(host, master.pid))
        words = title.split()
        path = posixpath.join(option_value(words, "-p"), option_value(words, "-c"))
        if not option_value(words, "-c"):
            path = next(filter(host.is_file, filter(None, (build.main_file, *NGINX_FILES))), "")
        worker = next((x for x in processes if x.parent_pid == master.pid), master)
        limits = known(read_limits(host, worker.pid))
        if path.startswith("/") and shares_file(host, master.pid, path):
            yield _Instance(path, build, limits.open_files if limits else None)


def _build(host: Host, binary: str | None) -> _Build:
    """What `nginx -V` would print. The binary is read and never run, so it need not be trusted."""
    path = binary or next(filter(host.is_file, _BINARIES), None)
    data = known(host.read_bytes(path)) if path else None
    version = re.search(_VERSION, data) if data else None
    if not data or not version:
        return _Build()
    main_file = _BUILT_IN_FILE.search(data)
    return _Build(
        tuple(map(int, version.groups())),
        b"http2_max_concurrent_streams" in data,
        main_file[1].decode() if main_file else "",
    )
