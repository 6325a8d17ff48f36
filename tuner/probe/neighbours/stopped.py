"""Whether a service that is not running will be back, and under which memory limits."""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.process import CgroupLimit, Unit
from tuner.model.unknown import known
from tuner.probe.system.systemd.files import load_unit
from tuner.probe.system.systemd.units import read_unit
from tuner.probe.textfiles import glob

RECENT_S = 7 * 86400
_PROGRAM_HOMES = ("/usr/*bin", "/usr/libexec", "/usr/local/*bin", "/opt/*/*bin", "/opt/*/*/*bin")
_SYSTEMD = "/run/systemd/system"
_OTHER_INITS = ("/run/initctl", "/dev/initctl", "/run/openrc")
_START_LINKS = ("/etc/rc[2-5].d/S[0-9][0-9]", "/etc/runlevels/default/")


class Traces(NamedTuple):
    """What a service leaves on a host. Each is a list of patterns."""

    services: tuple[str, ...] = ()  # The names of its units and init scripts.
    left_behind: tuple[str, ...] = ()  # A clean stop removes these.
    data: tuple[str, ...] = ()  # Files and directories that change as it starts, works or stops.
    programs: tuple[str, ...] = ()  # Where it installs them, besides the usual places.


_POSTGRESQL_DATA = ("/var/lib/p*sql/data", "/var/lib/p*sql/*/*", "/var/db/postgres/data*")
TRACES = {  # By the neighbour's kind.
    "mysql": Traces(
        ("mysql", "mysqld", "mariadb"),
        (
            "/run/mysql*/*.pid",
            "/run/mariadb/*.pid",
            "/run/mysql*/*.sock",
            "/var/lib/mysql/*.pid",
        ),
        ("/var/lib/mysql", "/var/lib/mysql/ib*"),
    ),
    "postgresql": Traces(
        ("postgresql*",),
        ("/run/postgresql/*.pid", *(f"{home}/postmaster.pid" for home in _POSTGRESQL_DATA)),
        tuple(f"{home}/global/pg_control" for home in _POSTGRESQL_DATA),
        ("/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres"),
    ),
    "mongodb": Traces(
        ("mongod", "mongodb"), ("/run/mongodb/*.pid",), ("/var/lib/mongo*/WiredTiger.turtle",)
    ),
    "iris": Traces(
        ("iris*",),
        data=("/usr/iris*/mgr/IRIS.WIJ", "/opt/*/mgr/IRIS.WIJ", "/iris*/mgr/IRIS.WIJ"),
        programs=("/usr/iris*/bin/irisdb", "/iris*/bin/irisdb"),
    ),
    "redis": Traces(
        ("redis", "redis-server*", "redis_*", "valkey", "valkey-server*"),
        ("/run/redis/*.pid", "/run/redis*.pid", "/run/valkey/*.pid"),
        ("/var/lib/redis/*.rdb", "/var/lib/valkey/*.rdb"),
    ),
    "memcached": Traces(("memcached*",), ("/run/memcached/*.pid", "/run/memcached.pid")),
    "varnish": Traces(("varnish", "varnishd"), ("/run/varnish*.pid",)),
    "nginx": Traces(("nginx",), ("/run/nginx.pid", "/run/nginx/nginx.pid")),
}


def will_return(host: Host, traces: Traces, programs: Iterable[str]) -> bool:
    """It is enabled or was killed; or nothing here starts services, and it ran lately."""
    if any(_found(host, traces.left_behind)):
        expected = True
    elif starts_services(host):
        expected = bool(_enabled_unit(host, traces)) or _has_start_link(host, traces)
    else:
        stats = (known(host.stat(path)) for path in (*traces.data, *_found(host, traces.data)))
        expected = any(stat and time.time() - stat.modified_at < RECENT_S for stat in stats)
    # A removed package leaves its configuration, its data and its links.
    usual = (f"{home}/{name}" for name in programs for home in _PROGRAM_HOMES)
    return expected and any(_found(host, (*usual, *traces.programs)))


def enabled_services(host: Host, patterns: Collection[str]) -> list[str]:
    """By the names of links alone: in a copied tree they often lead nowhere."""

    def is_wanted(name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    units = map(posixpath.basename, _found(host, ["/etc/systemd/system/*.wants/*.service"]))
    names = set(filter(is_wanted, (unit.removesuffix(".service") for unit in units)))
    for link in _found(host, (f"{start}*" for start in _START_LINKS)):
        name = re.sub(r"^S\d\d", "", posixpath.basename(link))
        # systemd ignores a script that has a unit.
        if is_wanted(name) and load_unit(host, name) is None:
            names.add(name)
    masks = (host.read_link(f"/etc/systemd/system/{name}.service") for name in sorted(names))
    return [name for name, mask in zip(sorted(names), masks) if mask != "/dev/null"]


def starts_services(host: Host) -> bool:
    """Packages enable their services even in a container, where that means nothing."""
    return host.is_dir(_SYSTEMD) or any(known(host.stat(path)) for path in _OTHER_INITS)


def limits_on_return(
    host: Host, traces: Traces, of_apache: tuple[CgroupLimit, ...]
) -> tuple[CgroupLimit, ...]:
    """Those of Apache, unless systemd gives each service a cgroup of its own."""
    if not host.is_dir(_SYSTEMD):
        return of_apache
    shared = tuple(limit for limit in of_apache if not limit.path.endswith(".service"))
    if unit := _enabled_unit(host, traces):
        settings = filter(None, map(unit.settings.get, ("MemoryMax", "MemoryHigh")))
        if sizes := list(filter(None, (known(setting.number) for setting in settings))):
            return (CgroupLimit(f"/system.slice/{unit.name}", min(sizes)), *shared)
    return shared


def _enabled_unit(host: Host, traces: Traces) -> Unit | None:
    links = (f"/etc/systemd/system/*.wants/{name}.service" for name in traces.services)
    units = (read_unit(host, posixpath.basename(link)) for link in _found(host, links))
    return next(filter(None, units), None) if host.is_dir(_SYSTEMD) else None


def _has_start_link(host: Host, traces: Traces) -> bool:
    links = _found(host, (start + name for start in _START_LINKS for name in traces.services))
    scripts = (posixpath.basename(link).lstrip("S0123456789") for link in links)
    # systemd ignores a script that has a unit.
    return any(not (host.is_dir(_SYSTEMD) and read_unit(host, name)) for name in scripts)


def _found(host: Host, patterns: Iterable[str]) -> Iterator[str]:
    return (path for pattern in patterns for path in glob(host, pattern, []))
