"""A systemd service's limits, and how it is launched."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Optional

from tuner.host.base import Host
from tuner.model.process import Unit
from tuner.model.setting import Setting, Shadowed
from tuner.model.unknown import Fact, Unknown
from tuner.probe.procfs import sizes_bytes
from tuner.probe.textfiles import drop_ins, last_wins, read_config, text_of, whole_number
from tuner.probe.unit_files import Assignments, load_unit, parse_section
from tuner.probe.unit_launch import Launch, read_unit_launch

__all__ = ["Launch", "read_unit", "read_unit_launch"]

_INFINITY = "infinity"
_MANAGER_DIRECTORIES = (
    "/etc/systemd",
    "/run/systemd",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
)
_DEFAULT_OPEN_FILES = "1024"  # The soft limit, in every version of systemd.
_COUNT = r"(?:[0-9]{1,20}|infinity)"
_PERCENT = r"[0-9]{1,6}(?:\.[0-9]{1,2})?%"
_SIZE_PART = r"([0-9]{1,20}(?:\.[0-9]{1,9})?) ?([KMGTPEB]?)"
_SIZE = (
    rf"(?:[0-9]{{1,20}}(?:\.[0-9]{{1,9}})? ?[KMGTPEB] ?){{0,6}}[0-9]{{0,20}}|infinity|{_PERCENT}"
)

_Reader = Callable[[Host, str], Fact[str]]


def read_unit(host: Host, name: str) -> Optional[Unit]:
    """None if there is no such service, or it is masked."""
    unit = load_unit(host, name)
    if unit is None:
        return None
    if unit.unread:
        doubt = unit.unread[0]
        return Unit(unit.name, unit.files, {key: Setting(key, doubt, doubt) for key in _KEYS})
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
    return Unit(unit.name, unit.files, settings)


def _accepted(assignments: Assignments, key: str, syntax: str) -> list[Shadowed]:
    """systemd ignores a line that it cannot parse, and an empty one restores the default."""
    resets = not key.startswith("Limit")
    return [
        line
        for name, line in assignments
        if name == key and (re.fullmatch(syntax, line.value) if line.value else resets)
    ]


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
    return text.partition(":")[0]


def _tasks(host: Host, text: str) -> Fact[str]:
    if not text.endswith("%"):
        return text
    paths = ("/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max", "/sys/fs/cgroup/pids.max")
    ceilings = filter(None, (whole_number(text_of(host, path)) for path in paths))
    return _share(text, min(ceilings, default=None), "the kernel's task limit")


def _memory(host: Host, text: str) -> Fact[str]:
    if text.endswith("%"):
        return _share(text, sizes_bytes(text_of(host, "/proc/meminfo")).get("MemTotal"), "memory")
    if text == _INFINITY:
        return text
    parts = re.findall(_SIZE_PART, text)
    return str(sum(int(Decimal(n) * 1024 ** "BKMGTPE".index(unit or "B")) for n, unit in parts))


def _share(percent: str, whole: Optional[int], of: str) -> Fact[str]:
    if whole is None:
        return Unknown(f"it is {percent} of {of}, which is not known", "run tuner on the host")
    return str(int(Decimal(percent[:-1]) * whole / 100))


_KEYS: dict[str, tuple[str, _Reader]] = {
    "LimitNOFILE": (rf"{_COUNT}(?::{_COUNT})?", _soft_limit),
    "LimitNPROC": (rf"{_COUNT}(?::{_COUNT})?", _soft_limit),
    "TasksMax": (rf"{_COUNT}|{_PERCENT}", _tasks),
    "MemoryMax": (_SIZE, _memory),
    "MemoryHigh": (_SIZE, _memory),
    "CPUQuota": (_PERCENT, lambda host, text: text),
}
