"""The machine: memory, CPUs, swap, the operating system and any container around it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Optional

from tuner.host.base import Hardware, Host
from tuner.model.system import Swap, System
from tuner.model.unknown import Fact, Unknown
from tuner.probe.system.procfs import online_cpus, sizes_bytes
from tuner.probe.textfiles import split_lines, text_of, unquote

# What gives a copied tree away, where it is not Linux.
_OS_MARKERS = (
    ("/bin/freebsd-version", "freebsd"),
    ("/usr/local/etc/apache24", "freebsd"),
    ("/etc/svc", "solaris"),
    ("/Windows/System32", "windows"),
)
_OS_IDS = {
    "freebsd": "freebsd",
    "solaris": "solaris",
    **dict.fromkeys(("omnios", "openindiana"), "solaris"),
}
_CONTAINER_MARKERS = (
    ("/run/secrets/kubernetes.io", "kubernetes"),
    ("/var/run/secrets/kubernetes.io", "kubernetes"),
    ("/run/.containerenv", "podman"),
    ("/.dockerenv", "docker"),
)
_CONTAINER_CGROUPS = (("kubepods", "kubernetes"), ("/docker", "docker"), ("/lxc", "lxc"))


def read_system(host: Host) -> System:
    release = _os_release(host)
    memory = sizes_bytes(text_of(host, "/proc/meminfo"))
    system = System(
        os=operating_system(host),
        distribution=release.get("PRETTY_NAME") or release.get("NAME"),
        kernel=_word(host, "/proc/sys/kernel/osrelease"),
        memory_bytes=memory.get("MemTotal") or _missing(host, "its memory", "give --memory"),
        cpus=online_cpus(host) or _missing(host, "its CPUs", "give --cpus"),
        swap=_swap(host, memory),
        container=_container(host),
        systemd=runs_systemd(host),
        smt=_word(host, "/sys/devices/system/cpu/smt/control"),
        transparent_hugepages=_word(host, "/sys/kernel/mm/transparent_hugepage/enabled"),
    )
    if isinstance(system.memory_bytes, Unknown) or isinstance(system.cpus, Unknown):
        hardware = host.hardware()
        if isinstance(hardware, Hardware):
            return replace(
                system,
                os=hardware.os,
                kernel=hardware.kernel,
                memory_bytes=hardware.memory_bytes,
                cpus=hardware.cpus,
                swap=Swap(hardware.swap_bytes, hardware.swap_used_bytes, compressed=False),
            )
    return system


def operating_system(host: Host) -> str:
    """As far as the files show it."""
    return _OS_IDS.get(_os_release(host).get("ID", "")) or _marked(host, _OS_MARKERS) or "linux"


def runs_systemd(host: Host) -> Fact[bool]:
    if host.is_dir("/run/systemd/system"):
        return True
    if host.live:
        return False
    if host.real_path("/sbin/init").endswith("/systemd"):
        return True
    return _missing(host, "its init system", "run tuner on the host")


def _missing(host: Host, what: str, remedy: str) -> Unknown:
    if host.live:
        return Unknown(f"this system does not show {what}")
    return Unknown(f"a copied tree does not show {what}", remedy)


def _word(host: Host, path: str) -> Fact[str]:
    """The file's one word, or the chosen one of `always [madvise] never`."""
    text = text_of(host, path)
    match = re.search(r"\[(\w+)\]", text) or re.match(r"(\S+)", text)
    return match[1] if match else _missing(host, path, "run tuner on the host")


def _marked(host: Host, markers: tuple[tuple[str, str], ...]) -> Optional[str]:
    return next((name for path, name in markers if host.is_file(path) or host.is_dir(path)), None)


def _os_release(host: Host) -> dict[str, str]:
    text = text_of(host, "/etc/os-release") or text_of(host, "/usr/lib/os-release")
    if not text and (redhat := text_of(host, "/etc/redhat-release")):
        return {"PRETTY_NAME": split_lines(redhat)[0]}
    pairs = (line.strip().partition("=") for line in split_lines(text))
    return {name: re.sub(r"\\(.)", r"\1", unquote(value)) for name, _, value in pairs}


def _swap(host: Host, memory: dict[str, int]) -> Fact[Swap]:
    if "SwapTotal" not in memory or "SwapFree" not in memory:
        return _missing(host, "its swap", "run tuner on the host")
    total_bytes = memory["SwapTotal"]
    zram = "\n/dev/zram" in text_of(host, "/proc/swaps")
    zswap = text_of(host, "/sys/module/zswap/parameters/enabled") in ("Y", "1")
    used_bytes = max(0, total_bytes - memory["SwapFree"])
    return Swap(total_bytes, used_bytes, compressed=total_bytes > 0 and (zram or zswap))


def _container(host: Host) -> Optional[str]:
    if marked := _marked(host, _CONTAINER_MARKERS):
        return marked
    declared = text_of(host, "/run/systemd/container")
    if re.fullmatch(r"[a-z-]{1,20}", declared):
        return declared
    if match := re.search(r"(?:^|\0)container=([a-z-]{1,20})\0", text_of(host, "/proc/1/environ")):
        return match[1]
    if host.is_dir("/proc/vz") and not host.is_dir("/proc/bc"):
        return "openvz"
    cgroups = text_of(host, "/proc/1/cgroup")
    return next((name for mark, name in _CONTAINER_CGROUPS if mark in cgroups), None)
