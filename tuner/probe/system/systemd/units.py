"""A systemd service's limits, and how it is launched."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Optional

from tuner.host.base import Host
from tuner.model.process import Unit
from tuner.model.setting import Setting, Shadowed
from tuner.model.unknown import Fact, Unknown
from tuner.probe.system.processes import unit_of
from tuner.probe.system.procfs import sizes_bytes
from tuner.probe.system.systemd.files import Assignments, UnitFiles, load_unit, parse_section
from tuner.probe.textfiles import drop_ins, glob, last_wins, read_config, text_of, whole_number

_INFINITY = "infinity"
_MANAGER_DIRECTORIES = (
    "/etc/systemd",
    "/run/systemd",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
)
_DEFAULT_OPEN_FILES = "1024"  # The soft limit, in every version of systemd.
_OOM_POLICY, _OOM_POLICY_SINCE = "continue|stop|kill", 243
_SHARED_LIBRARIES = tuple(
    f"{home}/systemd/libsystemd-shared-*" for home in ("/lib", "/usr/lib*", "/usr/lib/*-linux-*")
)
_COUNT = r"(?:\+?(?:0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,22}|[1-9][0-9]{0,19})|infinity)"
_PERCENT = r"(?:[0-9]{1,6}(?:\.[0-9]{1,2})?%|[0-9]{1,7}(?:\.[0-9])?‰)"
_SHARES = {"%": 100, "‰": 1000}
_UNITS = "BKMGTPE"
_SIZE_PART = r"([0-9]{1,20}(?:\.[0-9]{1,9})?) ?([KMGTPEB]?)"
_SIZE = (
    rf"(?:[0-9]{{1,20}}(?:\.[0-9]{{1,9}})? ?[KMGTPEB] ?){{0,6}}[0-9]{{0,20}}|infinity|{_PERCENT}"
)

_Reader = Callable[[Host, str], Fact[str]]


def read_unit(host: Host, name: str, server_pid: int | None = None) -> Optional[Unit]:
    """None if there is no such service, or it is masked. `server_pid` is its running server."""
    files = load_unit(host, name)
    if files is None:
        return None
    signals = [line.value for key, line in files.assignments if key == "KillSignal"]
    return Unit(
        files.name,
        files.files,
        _limits(host, files),
        bypassed=server_pid is not None and not _runs_in(host, server_pid, name, files.name),
        stops_gracefully=any(x in ("SIGWINCH", "WINCH", "28") for x in signals[-1:]),
        stops_on_oom=_stops_on_oom(host, files),
    )


def _stops_on_oom(host: Host, unit: UnitFiles) -> bool:
    delegated = [line.value for key, line in unit.assignments if key == "Delegate"][-1:]
    if unit.unread or _accepted(unit.assignments, "OOMPolicy", _OOM_POLICY):
        return False
    if delegated and delegated[0].lower() not in ("no", "false", "off", "0"):
        return False
    if _accepted(_manager_defaults(host), "DefaultOOMPolicy", _OOM_POLICY):
        return False
    libraries = (path for pattern in _SHARED_LIBRARIES for path in glob(host, pattern, []))
    versions = [int(found[1]) for x in libraries if (found := re.search(r"shared-(\d{3})", x))]
    if versions:
        return max(versions) >= _OOM_POLICY_SINCE
    # With the program and no such library, it is too old. A copy with neither shows no version.
    is_running = host.live or host.is_file("/proc/meminfo")
    return is_running and not host.is_file("/usr/lib/systemd/systemd")


def _runs_in(host: Host, pid: int, *names: str) -> bool:
    return unit_of(host, pid) in {name.removesuffix(".service") for name in names}


def _limits(host: Host, unit: UnitFiles) -> dict[str, Setting]:
    if unit.unread:
        doubt = unit.unread[0]
        return {key: Setting(key, doubt, doubt) for key in _KEYS}
    defaults = _manager_defaults(host)
    settings = {}
    for key, (syntax, effective) in _KEYS.items():
        lines = _accepted(unit.assignments, key, syntax)
        if key == "MemoryMax" and not lines:  # Its name under cgroup v1.
            lines = _accepted(unit.assignments, "MemoryLimit", syntax)
        inherited = [line.value for line in _accepted(defaults, f"Default{key}", syntax)]
        default = inherited[-1] if inherited else ""
        default = default or (_DEFAULT_OPEN_FILES if key == "LimitNOFILE" else "")
        if lines and lines[-1].value:
            settings[key] = last_wins(key, lines, effective(host, lines[-1].value))
        elif lines or default:
            outcome = effective(host, default) if default else _INFINITY
            settings[key] = last_wins(key, lines, outcome)
    if lines := _accepted(unit.assignments, "OOMPolicy", _OOM_POLICY):
        settings["OOMPolicy"] = last_wins("OOMPolicy", lines, lines[-1].value)
    return settings


def _accepted(assignments: Assignments, key: str, syntax: str) -> list[Shadowed]:
    """systemd ignores a line that it cannot parse, and an empty one restores the default."""
    resets = not key.startswith("Limit")
    return [
        line
        for name, line in assignments
        if name == key and (_is_valid(key, syntax, line.value) if line.value else resets)
    ]


def _is_valid(key: str, syntax: str, text: str) -> bool:
    if not re.fullmatch(syntax, text):
        return False
    key = key.removeprefix("Default")
    if key == "OOMPolicy":
        return True
    if key.startswith("Limit"):
        soft, _, hard = text.partition(":")
        return not hard or _count(soft) <= _count(hard)
    if text[-1] in _SHARES:
        return key == "CPUQuota" or 0 < Decimal(text[:-1]) <= _SHARES[text[-1]]
    if key == "TasksMax" or text == _INFINITY:
        return _count(text) > 0
    sizes = re.findall(_SIZE_PART, text)
    steps = [_UNITS.index(unit or "B") for _, unit in sizes]
    return steps == sorted(set(steps), reverse=True) and any(Decimal(n) for n, _ in sizes)


def _count(text: str) -> float:
    """A leading 0x or 0 gives the base, as in C."""
    digits = text.lower().removeprefix("+")
    if digits == _INFINITY:
        return math.inf
    return int(digits, 16 if digits.startswith("0x") else 8 if digits.startswith("0") else 10)


def _decimal(text: str) -> str:
    return text if text == _INFINITY else str(_count(text))


def _manager_defaults(host: Host) -> Assignments:
    unread: list[Unknown] = []
    mains = [f"{directory}/system.conf" for directory in _MANAGER_DIRECTORIES]
    main = next(filter(host.is_file, mains), mains[0])
    text = read_config(host, main, unread) or ""
    # DefaultTasksMax differs between builds, and the shipped file shows it in a comment.
    built_in = "".join(re.findall(r"(?m)^#(DefaultTasksMax=.*\n)", text))
    defaults = parse_section(f"[Manager]\n{built_in}", main, "Manager")
    for path in (main, *drop_ins(host, (f"{path}.d" for path in mains), unread)):
        defaults += parse_section(read_config(host, path, unread) or "", path, "Manager")
    return defaults


def _soft_limit(host: Host, text: str) -> Fact[str]:
    return _decimal(text.partition(":")[0])


def _tasks(host: Host, text: str) -> Fact[str]:
    if text[-1] not in _SHARES:
        return _decimal(text)
    paths = ("/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max", "/sys/fs/cgroup/pids.max")
    ceilings = filter(None, (whole_number(text_of(host, path)) for path in paths))
    return _share(text, min(ceilings, default=None), "the kernel's task limit")


def _memory(host: Host, text: str) -> Fact[str]:
    if text[-1] in _SHARES:
        return _share(text, sizes_bytes(text_of(host, "/proc/meminfo")).get("MemTotal"), "memory")
    if text == _INFINITY:
        return text
    parts = re.findall(_SIZE_PART, text)
    return str(sum(int(Decimal(n) * 1024 ** _UNITS.index(unit or "B")) for n, unit in parts))


def _share(percent: str, whole: Optional[int], of: str) -> Fact[str]:
    if whole is None:
        return Unknown(f"it is {percent} of {of}, which is not known", "run tuner on the host")
    return str(int(Decimal(percent[:-1]) * whole / _SHARES[percent[-1]]))


_KEYS: dict[str, tuple[str, _Reader]] = {
    "LimitNOFILE": (rf"{_COUNT}(?::{_COUNT})?", _soft_limit),
    "LimitNPROC": (rf"{_COUNT}(?::{_COUNT})?", _soft_limit),
    "TasksMax": (rf"{_COUNT}|{_PERCENT}", _tasks),
    "MemoryMax": (_SIZE, _memory),
    "MemoryHigh": (_SIZE, _memory),
    "CPUQuota": (_PERCENT, lambda host, text: text),
}
