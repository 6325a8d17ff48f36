"""What Redis, memcached, Varnish, Java, ClamAV and nginx are configured to grow to."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from tuner.host.base import Host
from tuner.model.setting import Origin
from tuner.model.units import KIB, MIB
from tuner.model.unknown import Unknown, known
from tuner.probe.arguments import option_value, option_values
from tuner.probe.neighbours.growth import (
    Growth,
    NeighbourInstance,
    NeighbourSettings,
    per_connection,
    size_bytes,
    total,
)
from tuner.probe.system.procfs import online_cpus
from tuner.probe.system.systemd.launch import read_unit_launch
from tuner.probe.textfiles import glob, text_of, unquote

_REDIS_FILES = (
    "/etc/redis/redis.conf",
    "/etc/redis.conf",
    "/etc/redis/[0-9]*.conf",
    "/etc/valkey/valkey.conf",
    "/usr/local/etc/redis.conf",
)
NGINX_FILES = ("/etc/nginx/nginx.conf", "/usr/local/etc/nginx/nginx.conf")
# Estimates. A JVM's classes, compiled code, stacks and collector lie outside its heap.
_JAVA_OVERHEAD_SHARE = 0.1
_JAVA_LEAST_OVERHEAD_BYTES = 128 * MIB
_NGINX_CONNECTION_BYTES = 16 * KIB  # One TLS buffer; an idle connection takes far less.
_NGINX_SLOT_BYTES = 512  # For each of worker_connections, allocated at the start.
_NGINX_LIKELY_CONNECTIONS = 2048  # The limit is often set far beyond any traffic.
_CLAMD_FILES = ("/etc/clamav/clamd.conf", "/etc/clamd.d/scan.conf", "/etc/clamd.conf")


def find_redis(host: Host) -> list[str]:
    paths = (path for pattern in _REDIS_FILES for path in glob(host, pattern, []))
    return list({host.real_path(path): path for path in paths}.values())


def redis(instance: NeighbourInstance) -> Growth:
    # Redis replaces its arguments with its address, so its unit has to tell them.
    launch = read_unit_launch(instance.host, instance.unit) if instance.unit else None
    argv = [*(launch.exec_start if launch else ()), *" ".join(instance.argv).split()]
    named = [instance.config] if instance.config else [w for w in argv if w.endswith(".conf")]
    addresses = {word.rpartition(":")[2] for word in argv if ":" in word}
    for path in named[:1] or find_redis(instance.host):
        values = _redis_values(instance.host, posixpath.join(instance.directory, path))
        configured = {
            values.text("port", "6379"),
            values.text("tls-port"),
            values.text("unixsocket"),
        }
        if named or values.unread or addresses & configured:
            break
    else:
        values = NeighbourSettings(instance.host)
    if given := option_value(argv, "--maxmemory"):
        values.add("maxmemory", given)
    elif not values.files and not values.unread:
        return Growth(Unknown("cannot tell which configuration file it read"))
    limit_bytes = values.size("maxmemory", 0)
    if decimal := re.fullmatch(r"([0-9]{1,20})([kmg])", values.text("maxmemory").lower()):
        limit_bytes = int(decimal[1]) * 1000 ** ("kmg".index(decimal[2]) + 1)
    if values.unread:
        return Growth(values.unread[0])
    return total([("maxmemory", limit_bytes)]) if limit_bytes else Growth(None, "no maxmemory")


def _redis_values(host: Host, path: str) -> NeighbourSettings:
    values = NeighbourSettings(host)

    def handle(line: str, origin: Origin) -> None:
        key, *rest = line.split(None, 1)
        if key.lower() == "include":
            values.include(unquote("".join(rest)), origin.file, handle)
        else:
            values.add(key.lower(), unquote("".join(rest)), origin)

    values.read(path, handle)
    return values


def memcached(instance: NeighbourInstance) -> Growth:
    values, argv = NeighbourSettings(instance.host), list(instance.argv)

    def handle(line: str, origin: Origin) -> None:
        """Debian's file holds options; the others hold shell variables."""
        name, _, value = line.partition("=")
        argv.extend(["-m", unquote(value)] if name in ("CACHESIZE", "MEMUSAGE") else line.split())

    if instance.config:
        values.read(instance.config, handle)
    if given := option_value(argv, "-m", "--memory-limit"):
        values.add("-m", re.sub(r"(?<=[0-9])[A-Za-z]+$", "", given))  # Always megabytes.
    limit_bytes = values.size("-m", 64 * MIB, MIB)
    return Growth(values.unread[0]) if values.unread else total([("-m", limit_bytes)])


def varnish(instance: NeighbourInstance) -> Growth:
    argv = instance.argv
    if not argv:
        launch = read_unit_launch(instance.host, "varnish")
        if launch is None:
            return Growth(
                Unknown("its storage is set on its command line", "run tuner on the host")
            )
        argv = launch.exec_start
    parts = []
    for storage in option_values(argv, "-s") or ["default,100m"]:
        kind, *sizes = storage.rpartition("=")[2].split(",")
        if kind not in ("malloc", "default", "umem"):
            continue  # File storage is page cache, which the kernel can take back.
        if not sizes:
            return Growth(None, "malloc storage without a size")
        if (size := size_bytes(sizes[0])) is None:
            return Growth(Unknown("the size of its storage is not a number"))
        parts.append(("malloc storage", size))
    return total(parts)


def java(instance: NeighbourInstance) -> Growth:
    before, launcher, after = (
        instance.environment.get(name, "").split()
        for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
    )
    options = [*before, *launcher, *_jvm_options(instance), *after]
    heap = ("-Xmx", size_bytes(option_value(options, "-Xmx", "-XX:MaxHeapSize=")) or 0)
    if not heap[1]:
        if isinstance(instance.memory_bytes, Unknown):
            return Growth(instance.memory_bytes)
        given = option_value(options, "-XX:MaxRAMPercentage=")
        percent = float(given) if re.fullmatch(r"[0-9]{1,3}(?:\.[0-9]*)?", given) else 25.0
        heap = (f"heap of {percent:g}% of memory,", int(instance.memory_bytes * percent / 100))
    overhead_bytes = max(int(heap[1] * _JAVA_OVERHEAD_SHARE), _JAVA_LEAST_OVERHEAD_BYTES)
    return total([heap, ("outside the heap about", overhead_bytes)])


def _jvm_options(instance: NeighbourInstance) -> Sequence[str]:
    """The arguments, with `@file` expanded, up to `-jar`: the rest are the application's."""
    options: list[str] = []
    for word in instance.argv[1:]:
        if word == "-jar":
            break
        if word.startswith("@"):
            path = posixpath.join(instance.directory, word[1:])
            NeighbourSettings(instance.host).read(
                path, lambda line, _: options.extend(line.split())
            )
        else:
            options.append(word)
    return options


def clamav(instance: NeighbourInstance) -> Growth:
    """After an update it loads the new signatures beside the old, unless it is told not to."""
    named = option_value(instance.argv, "-c", "--config-file")
    text = "\n".join(text_of(instance.host, path) for path in ([named] if named else _CLAMD_FILES))
    parts = [("its signatures", instance.used_bytes)]
    if not re.search(r"(?im)^\s*ConcurrentDatabaseReload\s+(?:no|false|0)\b", text):
        parts.append(("a second copy while it reloads them,", instance.used_bytes))
    return total(parts)


def nginx(instance: NeighbourInstance) -> Growth:
    values = NeighbourSettings(instance.host)
    named = instance.config or option_value(" ".join(instance.argv).split(), "-c")
    main = named or next(filter(instance.host.is_file, NGINX_FILES), "")
    zones: dict[str, int] = {}

    def handle(line: str, origin: Origin) -> None:
        for statement in re.split("[;{}]", line.partition("#")[0]):
            key, *rest = [unquote(word) for word in statement.split()] or [""]
            if key == "include" and rest:
                values.include(rest[0], main, handle)
            elif key in ("worker_processes", "worker_connections") and rest:
                values.add(key, rest[0], origin)
            for name, size in re.findall(r"(?:zone=|shared:)(\w+):(\w+)", statement):
                zones[name] = size_bytes(size) or 0

    if main:
        values.read(main, handle)
    if not values.files and not values.unread:
        return Growth(Unknown("cannot find its nginx.conf"))
    automatic = values.text("worker_processes") == "auto"
    workers = online_cpus(instance.host) if automatic else values.size("worker_processes", 1)
    connections = values.count("worker_connections", 512)
    count = (workers or 1) * (known(connections.number) or 0)
    slots_bytes = count * _NGINX_SLOT_BYTES
    in_use = (instance.used_bytes - slots_bytes) // _NGINX_CONNECTION_BYTES
    likely = min(count, max(_NGINX_LIKELY_CONNECTIONS, 2 * in_use))
    name, size = per_connection(likely, _NGINX_CONNECTION_BYTES)
    parts = [
        ("shared zones", sum(zones.values())),
        (f"about {name}", size),
        (f"{count - likely} unused ones", (count - likely) * _NGINX_SLOT_BYTES),
    ]
    return Growth(values.unread[0]) if values.unread else total(parts)
