"""The kernel settings of tuned's active profile."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Optional

from tuner.host.base import Host
from tuner.model.setting import Origin, Shadowed
from tuner.model.unknown import Unknown, known
from tuner.probe.system.sysctl.keys import dotted, is_private, kept_value, takes_numbers
from tuner.probe.textfiles import read_config, split_lines, text_of, unquote

_DIRECTORIES = ("/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned")
_ENABLED_LINK = "/etc/systemd/system/multi-user.target.wants/tuned.service"
_MAX_PROFILES = 64  # Real chains hold three or four.
_TRUE = ("1", "true", "yes", "y", "t")
_SECTION_OPTIONS = ("type", "replace", "enabled", "priority", "devices", "drop")
_CONDITIONS = ("uname_regex", "cpuinfo_regex")
_NAME_FILES = ("/etc/tuned/active_profile", "/etc/tuned/post_loaded_profile")

_Sections = dict[str, list[tuple[str, Shadowed]]]


@dataclass
class TunedProfile:
    """The sysctls that tuned sets."""

    reapplies: bool  # Whether tuned then applies the administrator's sysctl files again.
    not_reapplied: tuple[str, ...] = ()  # Patterns of the keys that it then leaves out.
    files: list[str] = field(default_factory=list)
    # A value such as ">2048" is a bound on whatever is there.
    assignments: list[tuple[str, Shadowed]] = field(default_factory=list)


def read_profile(host: Host, unread: list[Unknown]) -> Optional[TunedProfile]:
    """None if tuned has no active profile, or neither runs nor starts at boot."""
    texts = (read_config(host, path, unread) or "" for path in _NAME_FILES)
    names = " ".join(line for text in texts for line in split_lines(text)).split()
    if not names or not _in_use(host):
        return None
    main = text_of(host, "/etc/tuned/tuned-main.conf")
    reapply = _listed(main, "reapply_sysctl")
    profile = TunedProfile(
        reapplies=not reapply or reapply[0].lower() in _TRUE,
        not_reapplied=_listed(main, "reapply_sysctl_exclude"),
    )
    directories = _listed(main, "profile_dirs")[::-1] or _DIRECTORIES
    sections: _Sections = {}
    for name in names:
        _load(host, directories, name, sections, profile, [], unread)
    sets_sysctls = False
    variables = {name: line.value for name, line in sections.get("variables", ())}
    for name, lines in sections.items():
        options = {key: line.value for key, line in lines}
        if (
            options.get("type", name) != "sysctl"
            or options.get("enabled", "1").lower() not in _TRUE
        ):
            continue
        sets_sysctls = True
        if not any(condition in options for condition in _CONDITIONS):
            profile.assignments += _assignments(lines, variables, unread)
        elif any(map(takes_numbers, options)):  # The stock ones only set the scheduler.
            unread.append(Unknown(f"{lines[0][1].origin}: tuned applies this on some CPUs only"))
    profile.reapplies &= sets_sysctls  # It is the sysctl plug-in that does so.
    return profile


def _listed(main: str, key: str) -> tuple[str, ...]:
    values = re.findall(rf"^{key}[ \t]*=([^#\n]*)", main, re.M)
    return tuple(re.findall(r"[^,;\s]+", "".join(values[-1:])))


def _in_use(host: Host) -> bool:
    processes = known(host.processes())
    if processes is None or host.stat(_ENABLED_LINK, follow=False) is not None:
        return True
    return any(process.name == "tuned" for process in processes)


def _load(
    host: Host,
    directories: tuple[str, ...],
    name: str,
    merged: _Sections,
    profile: TunedProfile,
    seen: list[str],
    unread: list[Unknown],
) -> None:
    # A profile that includes its own name gets the next one on the search path.
    candidates = (f"{directory}/{name.removeprefix('-')}/tuned.conf" for directory in directories)
    path = next((path for path in candidates if path not in seen and host.is_file(path)), None)
    if path is None or len(seen) >= _MAX_PROFILES:
        if not name.startswith("-") and not any(f"/{name}/" in path for path in seen):
            remedy = "" if host.live else "run tuner on the host"
            unread.append(Unknown(f"cannot find the tuned profile {name!r}", remedy))
        return
    seen.append(path)
    sections = _parse(read_config(host, path, unread) or "", path)
    for key, line in sections.pop("main", ()):
        if key == "include" and "${" in line.value:
            unread.append(Unknown(f"{line.origin}: tuned computes which profile to include"))
        elif key == "include":
            for included in filter(None, re.split(r"[,;\s]+", line.value)):
                _load(host, directories, included, merged, profile, seen, unread)
    profile.files.append(path)
    for section, lines in sections.items():
        options = {key: line.value for key, line in lines}
        dropped = re.split(r"[,;\s]+", options.get("drop", ""))
        inherited = [] if options.get("replace", "").lower() in _TRUE else merged.get(section, [])
        merged[section] = [*(line for line in inherited if line[0] not in dropped), *lines]


def _parse(text: str, path: str) -> _Sections:
    sections: _Sections = {}
    lines: list[tuple[str, Shadowed]] = []
    for number, line in enumerate(split_lines(text), 1):
        line = line.partition("#")[0].strip()
        name, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            lines = sections.setdefault(line[1:-1].strip(), [])
        elif equals and not line.startswith(";"):
            lines.append((name.strip(), Shadowed(unquote(value.strip()), Origin(path, number))))
    return sections


def _assignments(
    lines: list[tuple[str, Shadowed]], variables: dict[str, str], unread: list[Unknown]
) -> list[tuple[str, Shadowed]]:
    assignments: list[tuple[str, Shadowed]] = []
    for name, line in lines:
        key = dotted(name)
        if key is None or name in _SECTION_OPTIONS or is_private(key):
            continue
        text = re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], match[0]), line.value)
        bound = text[0] if text.startswith(("<", ">")) else ""
        if "${" in text:
            unread.append(Unknown(f"{line.origin}: tuned computes {key}"))
        elif (value := kept_value(key, text.removeprefix(bound))) is not None:
            if bound:  # It replaces what an included profile says, rather than bounding that.
                assignments = [each for each in assignments if each[0] != key]
            assignments.append((key, Shadowed(bound + value, line.origin)))
    return assignments
