"""What to add to a Dockerfile, to `docker run`, to Compose and to a pod."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from typing import Any

import yaml

from tuner.model.patch import Patch
from tuner.model.runtime import Runtime
from tuner.model.units import MIB
from tuner.render.files.entries import render

SERVICE = "web"
# Kubernetes lets a pod set these without the kubelet's --allowed-unsafe-sysctls (as of 1.29).
_SAFE_IN_A_POD = (
    *("net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_fin_timeout"),
    *("net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_keepalive_intvl"),
    "net.ipv4.tcp_keepalive_probes",
)


def container_snippets(patch: Patch, runtime: Runtime) -> dict[str, str]:
    unsafe = [key for key in runtime.sysctls if key not in _SAFE_IN_A_POD]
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
            "container/pod.yaml.j2", body=_pod(runtime), unsafe=unsafe, **shared
        ),
    }


def _copies(patch: Patch) -> Iterator[str]:
    """In the JSON form, which takes spaces. The builder still expands `$` and wildcards."""
    for file in patch.files:
        source = "".join(f"[{char}]" if char in "*?[" else char for char in file.path[1:])
        yield json.dumps([path.replace("$", "\\$") for path in (source, file.path)])


def _flags(runtime: Runtime) -> Iterator[str]:
    if runtime.memory_bytes:
        yield f"--memory {runtime.memory_bytes // MIB}m"
    if runtime.cpus:
        yield f"--cpus {runtime.cpus:g}"
    if runtime.tasks:
        yield f"--pids-limit {runtime.tasks}"
    if runtime.open_files:
        yield f"--ulimit nofile={runtime.open_files}:{runtime.open_files}"
    yield from (f"--sysctl {shlex.quote(f'{k}={value}')}" for k, value in runtime.sysctls.items())


def _compose(runtime: Runtime) -> str:
    files = runtime.open_files
    service = {
        "mem_limit": runtime.memory_bytes and f"{runtime.memory_bytes // MIB}m",
        "cpus": runtime.cpus,
        "pids_limit": runtime.tasks,
        "ulimits": files and {"nofile": {"soft": files, "hard": files}},
        "sysctls": runtime.sysctls,
    }
    return _yaml({"services": {SERVICE: _given(service)}})


def _pod(runtime: Runtime) -> str:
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
