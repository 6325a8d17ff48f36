"""Whether a server is MySQL or MariaDB, and so which groups of my.cnf it reads."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tuner.probe.neighbours.growth import NeighbourInstance
from tuner.probe.programs import text_in_program
from tuner.probe.system.systemd.files import load_unit
from tuner.probe.textfiles import glob, text_of

VERSIONED_GROUP = r"(mysqld|mariadbd?)-(\d{1,3}\.\d{1,3})"
_PROGRAMS = ("/usr/sbin", "/usr/bin", "/usr/libexec", "/usr/local/libexec")
_DATA = "/var/lib/mysql"
_ONLY_OF_MYSQL = r"5\.[67]|[89]\.\d+"  # MariaDB went from 5.5 to 10.0.
_PACKAGE = (
    r"(?m)^Package: (mariadb|mysql)-(?:community-)?server\S*\nStatus: install ok installed\n"
    r"(?:.+\n){0,20}?Version: (?:\d+:)?(\d+\.\d+)"
)


class MysqlBuild(NamedTuple):
    is_mariadb: bool
    version: str  # "10.11". Empty where it decides nothing.
    is_guess: bool = False  # The version is the newest that a group names.

    def reads(self, group: str) -> bool:
        kinds = ("mysqld", "mariadb", "mariadbd") if self.is_mariadb else ("mysqld",)
        more = ("client-server", "galera") if self.is_mariadb else ()
        return group in (*kinds, *(f"{kind}-{self.version}" for kind in kinds), "server", *more)


def mysql_build(
    instance: NeighbourInstance, files: Sequence[str], groups: Collection[str], needs_version: bool
) -> MysqlBuild:
    """By its program if that can be read, and else by what it has left on the host."""
    host = instance.host
    given = instance.binary or "".join(x for x in instance.argv[:1] if x.startswith("/"))
    program = host.real_path(path) if (path := given or _installed_program(instance)) else ""
    if "maria" in f"{program} {''.join(instance.argv[:1])}" and not needs_version:
        return MysqlBuild(True, "")
    # Each has the names of the groups that it reads in it.
    if version := text_in_program(host, program, rb"mysqld-(\d{1,3}\.\d{1,3})\0"):
        own_group = rb"(mariadb)-%b\0" % re.escape(version).encode()
        return MysqlBuild(bool(text_in_program(host, program, own_group)), version)
    if package := re.search(_PACKAGE, text_of(host, "/var/lib/dpkg/status")):
        return MysqlBuild(package[1] == "mariadb", package[2])
    upgraded = "".join(text_of(host, f"{_DATA}/{x}_upgrade_info") for x in ("mariadb", "mysql"))
    if release := re.match(r"\d{1,3}\.\d{1,3}", upgraded):
        return MysqlBuild("MariaDB" in upgraded, release[0])
    is_mariadb = _looks_like_mariadb(instance, program, files, groups)
    named = (found[2] for group in groups if (found := re.fullmatch(VERSIONED_GROUP, group)))
    possible = [
        x for x in named if x == "5.5" or bool(re.fullmatch(_ONLY_OF_MYSQL, x)) != is_mariadb
    ]
    newest = max(possible, key=lambda x: tuple(map(int, x.split("."))), default="")
    return MysqlBuild(is_mariadb, newest, is_guess=needs_version and bool(newest))


def _installed_program(instance: NeighbourInstance) -> str:
    paths = (f"{home}/{name}" for name in ("mariadbd", "mysqld") for home in _PROGRAMS)
    return next(filter(instance.host.is_file, paths), "")


def _looks_like_mariadb(
    instance: NeighbourInstance, program: str, files: Sequence[str], groups: Collection[str]
) -> bool:
    if "maria" in " ".join([program, *instance.argv[:1], instance.unit or ""]):
        return True
    if any(path.endswith(("/mysql-server.cnf", "/mysqld.cnf")) for path in files):
        return False  # MySQL's package. MariaDB's files may be there for its client library.
    host = instance.host
    return (
        any("maria" in name for name in (*files, *groups))
        or host.is_file(f"{_DATA}/aria_log_control")
        or load_unit(host, "mariadb") is not None
        or bool(glob(host, "/etc/systemd/system/*.wants/mariadb.service", []))
    )
