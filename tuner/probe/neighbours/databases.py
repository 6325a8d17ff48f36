"""What MySQL, MariaDB, PostgreSQL, MongoDB and IRIS are configured to grow to.

A connection is counted with one of each of its buffers. A query can take several, but not on
every connection at once.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable

from tuner.host.base import Host
from tuner.model.setting import Origin, Setting
from tuner.model.units import GIB, KIB, MIB
from tuner.model.unknown import Unknown
from tuner.probe.arguments import option_value, option_values
from tuner.probe.neighbours.growth import Growth, NeighbourInstance, NeighbourSettings, total
from tuner.probe.neighbours.stopped import TRACES, enabled_services
from tuner.probe.textfiles import glob, text_of, unquote, whole_number

_MYSQL_FILES = (
    "/etc/my.cnf",
    "/etc/mysql/my.cnf",
    "/usr/etc/my.cnf",
    "/usr/local/etc/my.cnf",
    "/usr/local/etc/mysql/my.cnf",
    "/opt/bitnami/mariadb/conf/my.cnf",
    "/opt/bitnami/mysql/conf/my.cnf",
    "/opt/lampp/etc/my.cnf",
)
# Client libraries bring my.cnf too; only a server's package brings these.
_MYSQL_SERVER_FILES = (
    "/etc/mysql/mariadb.conf.d/50-server.cnf",
    "/etc/mysql/mysql.conf.d/mysqld.cnf",
    "/etc/my.cnf.d/mariadb-server.cnf",
    "/etc/my.cnf.d/mysql-server.cnf",
    "/etc/my.cnf.d/server.cnf",
)
_MYSQL_GROUP = r"(?:mysqld|mariadbd?)(?:-[0-9.]+)?|server|client-server|galera"  # Of any.
_MYSQL_ON = ("", "1", "on", "true")
_MYSQL_SESSION_BYTES = {
    "read_buffer_size": 128 * KIB,
    "read_rnd_buffer_size": 256 * KIB,
    "join_buffer_size": 256 * KIB,
    "thread_stack": 288 * KIB,
}
# What an idle server holds beyond its buffers: measured on MariaDB 10.11 and MySQL 8.0.
_MARIADB_OWN_BYTES = 48 * MIB
_MYSQL_OWN_BYTES = 80 * MIB
_MYSQL_PERFORMANCE_SCHEMA_BYTES = 230 * MIB
_POSTGRESQL_LINE = r"([\w.]+)\s*=?\s*('[^']*'|[^\s#]*)"
_POSTGRESQL_PAGE_BYTES = 8 * KIB


def find_mysql(host: Host) -> list[str]:
    """The file that shows a server in a copied tree, if any does."""
    found = list(filter(host.is_file, _MYSQL_SERVER_FILES))
    if not found:
        values = _mysql_values(NeighbourInstance(host, 0), _is_of_a_server, {})
        sized = {"innodb_buffer_pool_size", "max_connections"} & set(values.lines)
        if (
            sized
            or host.is_dir("/var/lib/mysql/mysql")
            or enabled_services(host, TRACES["mysql"].services)
        ):
            found = values.files or [_MYSQL_FILES[0]]  # It runs without any file too.
    return found[:1]


def mysql(instance: NeighbourInstance) -> Growth:
    from tuner.probe.neighbours.mysql_build import VERSIONED_GROUP, mysql_build

    groups: dict[str, bool] = {}
    files = _mysql_values(instance, _is_of_a_server, groups).files
    is_versioned = any(used and re.fullmatch(VERSIONED_GROUP, x) for x, used in groups.items())
    build = mysql_build(instance, files, groups, is_versioned)
    values, maria = _mysql_values(instance, build.reads, {}), build.is_mariadb
    pool_bytes = 128 * MIB
    dedicated = values.text("innodb_dedicated_server", "off").lower() in _MYSQL_ON
    if dedicated and "innodb_buffer_pool_size" not in values.lines:
        memory = instance.memory_bytes
        if isinstance(memory, Unknown):
            return Growth(memory)
        pool_bytes = (
            memory * 3 // 4 if memory > 4 * GIB else memory // 2 if memory >= GIB else pool_bytes
        )
    pool_bytes = values.size("innodb_buffer_pool_size", pool_bytes)
    # MariaDB's large defaults for MyISAM and Aria stay untouched unless those engines are used.
    other_bytes = (
        values.size("key_buffer_size", 8 * MIB)
        + values.size("innodb_log_buffer_size", 16 * MIB)
        + values.size("aria_pagecache_buffer_size", 0)
        + values.size("query_cache_size", 0)
    )
    session = {**_MYSQL_SESSION_BYTES, "sort_buffer_size": 2 * MIB if maria else 256 * KIB}
    buffers = {key: values.size(key, default) for key, default in session.items()}
    connections = values.count("max_connections", 151)
    parts = [
        ("innodb_buffer_pool_size", pool_bytes),
        ("other buffers", other_bytes),
        ("the server itself", _MARIADB_OWN_BYTES if maria else _MYSQL_OWN_BYTES),
    ]
    watches_itself = values.text("performance_schema", "on").lower() in _MYSQL_ON
    if not maria and watches_itself and "skip_performance_schema" not in values.lines:
        parts.append(("performance_schema", _MYSQL_PERFORMANCE_SCHEMA_BYTES))
    growth = _with_connections(values, parts, connections, buffers)
    doubt = f"its version is not known, and was taken for {build.version}, which my.cnf names"
    return growth._replace(name="MariaDB" if maria else "MySQL", doubt=doubt * build.is_guess)


def _with_connections(
    values: NeighbourSettings,
    parts: list[tuple[str, int]],
    connections: Setting,
    buffers: dict[str, int],
) -> Growth:
    """`buffers` are those of each connection, by setting."""
    if values.unread:
        return Growth(values.unread[0])
    each_bytes, key = sum(buffers.values()), max(buffers, key=buffers.__getitem__)
    growth = total(parts, connections, each_bytes)
    if key not in values.lines or buffers[key] * 2 < each_bytes:
        return growth
    size = str(buffers[key])
    setting = Setting(key, size, size, values.lines[key][-1][1])
    return growth._replace(arithmetic=f"{growth.arithmetic}, for {key}", largest_buffer=setting)


def _is_of_a_server(group: str) -> bool:
    return bool(re.fullmatch(_MYSQL_GROUP, group))


def _mysql_values(
    instance: NeighbourInstance, reads: Callable[[str], bool], groups: dict[str, bool]
) -> NeighbourSettings:
    """Fills `groups` with all that the files have, and whether each sets anything."""
    values, argv = NeighbourSettings(instance.host), instance.argv
    group_in: dict[str, str] = {}

    def assign(text: str, origin: Origin | None) -> None:
        name, _, value = text.partition("=")
        key = name.strip().lower().replace("-", "_").removeprefix("loose_")
        key = f"{key}_size" if key in ("key_buffer", "sort_buffer") else key
        values.add(key, unquote(value.strip()), origin)

    def handle(line: str, origin: Origin) -> None:
        if include := re.fullmatch(r"!include(dir)?\s+(.+)", line):
            values.include(include[2] + ("/*.cnf" if include[1] else ""), origin.file, handle)
        elif group := re.match(r"\[(.*?)\]", line):
            group_in[origin.file] = group[1].strip().lower()
            groups.setdefault(group_in[origin.file], False)
        elif (name := group_in.get(origin.file)) and line[0] != ";":
            groups[name] = True
            if reads(name):
                assign(line.partition("#")[0], origin)

    only, extra = option_value(argv, "--defaults-file"), option_value(argv, "--defaults-extra-file")
    if "--no-defaults" not in argv:
        for path in filter(None, [only] if only else [*_MYSQL_FILES, extra]):
            values.read(posixpath.join(instance.directory, path), handle)
    if instance.config and instance.config not in values.files:  # my.cnf's link was not copied.
        values.include("*.cnf", instance.config, handle)
    for word in argv:
        if word.startswith("--"):
            assign(word[2:], None)
    # SET PERSIST beats even the command line.
    persisted = text_of(
        instance.host, f"{values.text('datadir', '/var/lib/mysql')}/mysqld-auto.cnf"
    )
    for key, value in re.findall(r'"(\w+)"\s*:\s*\{\s*"Value"\s*:\s*"(\w*)"', persisted):
        values.add(key, value)
    return values


def find_postgresql(host: Host) -> list[str]:
    patterns = ("/etc/postgresql/*/*", "/var/lib/p*sql/data", "/var/lib/pgsql/*/data")
    homes = (*patterns, "/var/lib/postgres*/data", "/var/db/postgres/data*")
    found = (path for home in homes for path in glob(host, f"{home}/postgresql.conf", []))
    return [path for path in dict.fromkeys(found) if _starts_at_boot(host, path)]


def _starts_at_boot(host: Host, config: str) -> bool:
    """On Debian an upgrade leaves the old cluster in place, to be started by hand."""
    choice = text_of(host, f"{posixpath.dirname(config)}/start.conf")
    return not re.search(r"^[ \t]*(manual|disabled)\b", choice, re.M)


def postgresql(instance: NeighbourInstance) -> Growth:
    values, argv = NeighbourSettings(instance.host), instance.argv
    long_options = [word[2:] for word in argv if word.startswith("--")]
    given = {
        name.lower().replace("-", "_"): value
        for name, _, value in (
            o.partition("=") for o in [*option_values(argv, "-c"), *long_options]
        )
    }
    for flag, key in (("-B", "shared_buffers"), ("-N", "max_connections")):
        if value := option_value(argv, flag):
            given[key] = value

    def handle(line: str, origin: Origin) -> None:
        if match := re.match(_POSTGRESQL_LINE, line):
            key, value = match[1].lower(), unquote(match[2])
            if key in ("include", "include_if_exists", "include_dir"):
                values.include(
                    value + ("/*.conf" if key == "include_dir" else ""), origin.file, handle
                )
            else:
                values.add(key, value, origin)

    # The server works in its data directory, which -D may name relatively or not at all.
    named = option_value(argv, "-D")
    home = named if named.startswith("/") else instance.directory
    main = instance.config or given.get("config_file") or f"{home}/postgresql.conf"
    values.read(main, handle)
    if not values.files and not values.unread:
        return Growth(Unknown("cannot find its postgresql.conf", "run as root"))
    data = values.text("data_directory", posixpath.dirname(main) if instance.config else home)
    values.read(f"{data}/postgresql.auto.conf", handle)
    for key, value in given.items():
        values.add(key, value)
    connections = values.count("max_connections", 100)
    parts = [
        ("shared_buffers", values.size("shared_buffers", 128 * MIB, _POSTGRESQL_PAGE_BYTES)),
        ("maintenance_work_mem", values.size("maintenance_work_mem", 64 * MIB, KIB)),
    ]
    buffers = {"work_mem": values.size("work_mem", 4 * MIB, KIB)}
    return _with_connections(values, parts, connections, buffers)


def mongodb(instance: NeighbourInstance) -> Growth:
    values = NeighbourSettings(instance.host)

    def handle(line: str, origin: Origin) -> None:
        pattern = r"""(?:cacheSizeGB["']?\s*:|wiredTigerCacheSizeGB\s*=)\s*["']?([^\s,}"']+)"""
        if match := re.search(pattern, line.partition("#")[0]):
            values.add("cacheSizeGB", match[1], origin)

    if path := instance.config or option_value(instance.argv, "-f", "--config"):
        values.read(posixpath.join(instance.directory, path), handle)
    if given := option_value(instance.argv, "--wiredTigerCacheSizeGB"):
        values.add("cacheSizeGB", given)
    cache_bytes = values.size("cacheSizeGB", 0, GIB)
    if values.unread:
        return Growth(values.unread[0])
    if cache_bytes:
        return total([("cacheSizeGB", cache_bytes)])
    if isinstance(instance.memory_bytes, Unknown):
        return Growth(instance.memory_bytes)
    return total([("default WiredTiger cache", max((instance.memory_bytes - GIB) // 2, 256 * MIB))])


def iris(instance: NeighbourInstance) -> Growth:
    values = NeighbourSettings(instance.host)
    sections = [""]

    def handle(line: str, origin: Origin) -> None:
        name, _, value = line.partition("=")
        if line.startswith("["):
            sections.append(line.lower())
        elif sections[-1] == "[config]":
            values.add(name.strip().lower(), value, origin)

    # The manager's directory is `mgr`, beside `bin` and the parameter file.
    inner = (
        *option_values(instance.argv, "-s"),
        posixpath.dirname(instance.binary),
        instance.directory,
    )
    beside = (f"{posixpath.dirname(path.rstrip('/'))}/iris.cpf" for path in inner)
    path = instance.config or next(filter(instance.host.is_file, beside), "")
    if not path:
        return Growth(Unknown("cannot find its iris.cpf", "run as root"))
    values.read(path, handle)
    globals_bytes, routines_bytes = (
        sum(max(0, whole_number(size.strip()) or 0) for size in values.text(key).split(",")) * MIB
        for key in ("globals", "routines")
    )
    if not globals_bytes:  # Zero asks IRIS to size the buffers itself.
        if isinstance(instance.memory_bytes, Unknown):
            return Growth(instance.memory_bytes)
        globals_bytes = instance.memory_bytes // 4
    automatic_heap_bytes = min(max(globals_bytes * 3 // 100, 300 * MIB), 2 * GIB)
    heap_bytes = values.size("gmheap", 0, KIB) or automatic_heap_bytes
    parts = [("globals", globals_bytes), ("routines", routines_bytes), ("gmheap", heap_bytes)]
    return Growth(values.unread[0]) if values.unread else total(parts)
