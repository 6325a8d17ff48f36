"""What to add to a Dockerfile, to `docker run`, to Compose and to a pod."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

import yaml

from tuner.export.container.model import ContainerSettings
from tuner.model.errors import InputError
from tuner.model.patch import Patch
from tuner.model.units import MIB
from tuner.subsystems.entries import render

SERVICE = "web"
# Quotes, variables and wildcards. No escape for them works in every builder.
_READ_BY_BUILDERS = re.compile(r"""[\\$'"*?[]""")
# The version of Kubernetes from which a pod may set each key without the kubelet's leave.
_SAFE_IN_A_POD = {
    "": ("ip_local_port_range", "tcp_syncookies", "ping_group_range", "ip_unprivileged_port_start"),
    "1.27": ("ip_local_reserved_ports",),
    "1.29": ("tcp_fin_timeout", *(f"tcp_keepalive_{x}" for x in ("time", "intvl", "probes"))),
    "1.32": ("tcp_rmem", "tcp_wmem"),
    "1.37": ("tcp_slow_start_after_idle", "tcp_notsent_lowat"),
}
_SAFE_SINCE = {
    "kernel.shm_rmid_forced": "",
    **{f"net.ipv4.{name}": since for since, names in _SAFE_IN_A_POD.items() for name in names},
}


def container_snippets(patch: Patch, runtime: ContainerSettings) -> dict[str, str]:
    unsafe = [key for key in runtime.sysctls if key not in _SAFE_SINCE]
    newer = {key: since for key in runtime.sysctls if (since := _SAFE_SINCE.get(key))}
    shared = {"runtime": runtime, "service": SERVICE}
    return {
        "Dockerfile.snippet": render("container/Dockerfile.j2", copies=list(_copies(patch))),
        "docker-run.sh": render(
            "container/docker-run.sh.j2", flags=list(_flags(runtime)), **shared
        ),
        "compose.override.yaml": render(
            "container/compose.yaml.j2", body=_compose(runtime), **shared
        ),
        "pod.patch.yaml": render(
            "container/pod.yaml.j2", body=_pod(runtime), unsafe=unsafe, newer=newer, **shared
        ),
    }


def _copies(patch: Patch) -> Iterator[str]:
    """In the JSON form, which takes spaces. Any odder name goes with its directory."""
    paths = []
    for file in patch.files:
        plain = _READ_BY_BUILDERS.split(file.path)[0]
        path = plain if plain == file.path else plain[: plain.rindex("/") + 1]
        if path == "/":
            raise InputError("a Dockerfile cannot name this file", file.path)
        paths.append(path)
    return (json.dumps([path[1:], path]) for path in dict.fromkeys(paths))


def _flags(runtime: ContainerSettings) -> Iterator[str]:
    if runtime.memory_bytes:
        yield f"--memory {runtime.memory_bytes // MIB}m"
    if runtime.cpus:
        yield f"--cpus {runtime.cpus:g}"
    if runtime.tasks:
        yield f"--pids-limit {runtime.tasks}"
    if runtime.open_files:
        yield f"--ulimit nofile={runtime.open_files}:{runtime.open_files}"
    yield from (f"--sysctl {shlex.quote(f'{k}={value}')}" for k, value in runtime.sysctls.items())


def _compose(runtime: ContainerSettings) -> str:
    files = runtime.open_files
    service = {
        "mem_limit": runtime.memory_bytes and f"{runtime.memory_bytes // MIB}m",
        "cpus": runtime.cpus,
        "pids_limit": runtime.tasks,
        "ulimits": files and {"nofile": {"soft": files, "hard": files}},
        "sysctls": runtime.sysctls,
    }
    return _yaml({"services": {SERVICE: _given(service)}})


def _pod(runtime: ContainerSettings) -> str:
    limits = {
        "memory": runtime.memory_bytes and f"{runtime.memory_bytes // MIB}Mi",
        "cpu": runtime.cpus and f"{round(runtime.cpus * 1000)}m",
    }
    sysctls = [{"name": key, "value": value} for key, value in runtime.sysctls.items()]
    spec = {
        "securityContext": sysctls and {"sysctls": sysctls},
        "containers": [{"name": SERVICE, "resources": {"limits": _given(limits)}}],
    }
    return _yaml({"spec": _given(spec)})


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _yaml(document: object) -> str:
    return yaml.safe_dump(document, sort_keys=False)
