"""Kernel settings: as they are now, and as the next boot would set them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Optional

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.model.config import Problem
from tuner.model.setting import Origin, Setting, Shadowed
from tuner.model.sysctl import Sysctls, is_freebsd_key
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.system.machine import operating_system, runs_systemd
from tuner.probe.system.sysctl import tuned
from tuner.probe.system.sysctl.keys import (
    dotted,
    is_active,
    is_private,
    kept_value,
    proc_path,
    takes_numbers,
)
from tuner.probe.textfiles import (
    BOM,
    drop_ins,
    last_wins,
    read_config,
    split_lines,
    unquote,
    whole_number,
)

_DIRECTORIES = tuple(
    f"{prefix}/sysctl.d" for prefix in ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
)
_MAIN_FILE = "/etc/sysctl.conf"
_FREEBSD_LOCAL_FILE = "/etc/sysctl.conf.local"
_GROUPS = ("vm", "fs", "fs.epoll", "fs.inotify", "net.core", "net.ipv4")
_CONNTRACK_WORDS = ("_max", "_buckets", "_count", "_timeout")
_SINGLE_KEYS = ("kernel.pid_max", "kernel.threads-max")
_FREEBSD_KEYS = (
    *("kern.maxfiles", "kern.openfiles", "kern.ipc.soacceptqueue", "kern.ipc.maxsockbuf"),
    *(f"net.inet.tcp.{name}" for name in ("syncookies", "keepidle", "fast_finwait2_recycle")),
    *(f"net.inet.tcp.{way}buf_{name}" for way in ("send", "recv") for name in ("auto", "max")),
)


@dataclass
class _Boot:
    """What the files assign, in the order that a boot applies them."""

    freebsd: bool = False
    assignments: list[tuple[str, Shadowed]] = field(default_factory=list)
    not_globbed: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)
    unbooted: list[tuple[str, Shadowed]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    unread: list[Unknown] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def read_sysctls(host: Host) -> Sysctls:
    boot = _read_boot(host)
    named = [key for key, _ in (*boot.assignments, *boot.unbooted) if not has_wildcard(key)]
    live = _ask_freebsd(host, named) if boot.freebsd and host.live else _read_live(host, named)
    return Sysctls(
        live=live,
        persisted=_persisted(boot, known(live) or {}),
        files=tuple(dict.fromkeys(reversed(boot.files)))[::-1],
        unread=tuple(dict.fromkeys(boot.unread)),
        problems=tuple(dict.fromkeys(boot.problems)),
        unbooted=_persisted(_Boot(assignments=boot.unbooted), known(live) or {}),
        optional=tuple(sorted(boot.optional)),
    )


def _ask_freebsd(host: Host, persisted: Iterable[str]) -> Fact[dict[str, Fact[str]]]:
    keys = sorted({*_FREEBSD_KEYS, *filter(is_freebsd_key, persisted)})
    output = host.query(["/sbin/sysctl", "-i", "-e", *keys])  # -i passes over unknown names.
    if isinstance(output, Unknown):
        return output
    pairs = (line.partition("=") for line in split_lines(output.stdout))
    values = {key: kept_value(key, text) for key, _, text in pairs if key in keys}
    live: dict[str, Fact[str]] = {key: value for key, value in values.items() if value is not None}
    return live or Unknown("sysctl shows no kernel settings")


def _read_live(host: Host, persisted: Iterable[str]) -> Fact[dict[str, Fact[str]]]:
    keys = [key for group in _GROUPS for key in _keys_in(host, group)]
    if not keys:
        if host.live:
            return Unknown("this system has no /proc/sys")
        return Unknown("a copied tree has no running kernel", "run tuner on the host")
    keys += (k for k in _keys_in(host, "net.netfilter") if any(w in k for w in _CONNTRACK_WORDS))
    live: dict[str, Fact[str]] = {}
    for key in sorted({*keys, *_SINGLE_KEYS, *persisted}):
        if not is_private(key) and (value := _read_key(host, key)) is not None:
            live[key] = value
    return live


def _keys_in(host: Host, group: str) -> Iterator[str]:
    entries = known(host.list_dir(proc_path(group))) or ()
    return (f"{group}.{entry.name}" for entry in entries if entry.kind == "file")


def _read_key(host: Host, key: str) -> Fact[Optional[str]]:
    if is_active(key):
        directory, _, name = proc_path(key).rpartition("/")
        exists = any(entry.name == name for entry in known(host.list_dir(directory)) or ())
        return Unknown(f"{key} is an action, not a setting") if exists else None
    text = host.read_text(proc_path(key))
    if not isinstance(text, str):
        return text
    value = kept_value(key, text.removeprefix(BOM))
    return Unknown(f"{key} is not a number") if value is None else value


def _read_boot(host: Host) -> _Boot:
    boot = _Boot(freebsd=operating_system(host) == "freebsd")
    paths = drop_ins(host, _DIRECTORIES, boot.unread)
    # systemd reads sysctl.conf only through a link; other init systems read it last.
    linked = host.real_path(_MAIN_FILE) in map(host.real_path, paths)
    if not linked and not (known(runs_systemd(host)) and paths):
        paths += (_MAIN_FILE, _FREEBSD_LOCAL_FILE) if boot.freebsd else (_MAIN_FILE,)
    for path in paths:
        _read_file(host, path, boot)
    profile = tuned.read_profile(host, boot.unread)
    if profile is not None:
        boot.files += profile.files
        boot.assignments += profile.assignments
        if profile.reapplies:
            _reapply(host, boot, profile.not_reapplied)
    if _MAIN_FILE not in boot.files and not linked:
        _note_if_ignored(host, boot)
    return boot


def _reapply(host: Host, boot: _Boot, left_out: tuple[str, ...]) -> None:
    """Unlike systemd, tuned lets a file in /run hide its namesake in /etc."""
    first = len(boot.assignments)
    for path in (*drop_ins(host, ("/run/sysctl.d", "/etc/sysctl.d"), boot.unread), _MAIN_FILE):
        _read_file(host, path, boot)
    boot.assignments[first:] = [
        (key, line)
        for key, line in boot.assignments[first:]
        if not any(fnmatchcase(key, pattern) for pattern in left_out)
    ]


def _note_if_ignored(host: Host, boot: _Boot) -> None:
    ignored = _Boot()
    _read_file(host, _MAIN_FILE, ignored)
    if ignored.assignments:
        boot.files.append(_MAIN_FILE)
        boot.unbooted = ignored.assignments
        cause = "systemd does not read this file at boot: nothing in sysctl.d links to it"
        boot.problems.append(Problem(cause, ignored.assignments[0][1].origin, fatal=False))


def _read_file(host: Host, path: str, boot: _Boot) -> None:
    text = read_config(host, path, boot.unread)
    if text is None:
        return
    boot.files.append(path)
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        if not line or line[0] in "#;":
            continue
        origin = Origin(path, number)
        name, equals, written = line.partition("=")
        key = dotted(name.removeprefix("-").strip())
        if number == 1 and text.startswith(BOM):
            cause = "this line is ignored: a byte-order mark stands before the name"
            boot.problems.append(Problem(cause, origin, fatal=False))
        elif key is None or not (equals or name.startswith("-")):
            boot.problems.append(Problem("this line is not `name = value`", origin, fatal=False))
        elif not equals:
            boot.not_globbed.add(key)
        elif not is_private(key):
            _assign(key, written, origin, boot)
            if name.startswith("-"):
                boot.optional.add(key)


def _assign(key: str, written: str, origin: Origin, boot: _Boot) -> None:
    if boot.freebsd:  # Linux hands quotes and comments to the kernel.
        written = unquote(written.partition("#")[0].strip())
    if (value := kept_value(key, written)) is not None:
        boot.assignments.append((key, Shadowed(value, origin)))
    elif takes_numbers(key):
        boot.problems.append(
            Problem(f"the kernel takes only numbers for {key}", origin, fatal=False)
        )


def _persisted(boot: _Boot, live: dict[str, Fact[str]]) -> dict[str, Setting]:
    explicit = boot.not_globbed | {key for key, _ in boot.assignments}
    by_key: dict[str, list[Shadowed]] = {}
    # tuned applies some files a second time, and a line does not shadow itself.
    for name, assignment in tuple(dict.fromkeys(reversed(boot.assignments)))[::-1]:
        keys = [name]
        if has_wildcard(name):
            keys = [key for key in live if key not in explicit and _matches(key, name)]
        for key in keys:
            by_key.setdefault(key, []).append(assignment)
    return {
        key: last_wins(key, assignments, _outcome(key, assignments, known(live.get(key))))
        for key, assignments in sorted(by_key.items())
    }


def _matches(key: str, pattern: str) -> bool:
    return key.count(".") == pattern.count(".") and fnmatchcase(key, pattern)


def _outcome(key: str, assignments: list[Shadowed], running: Optional[str]) -> Fact[Optional[str]]:
    """Apply tuned's `>N` and `<N`; the running value stands in for the kernel's default."""
    value = running
    for assignment in assignments:
        choose = {">": max, "<": min}.get(assignment.value[:1])
        if choose is None:
            value = assignment.value
            continue
        before, bound = whole_number(value or ""), whole_number(assignment.value[1:])
        value = None if before is None or bound is None else str(choose(before, bound))
    if value is None:
        return Unknown(f"tuned only bounds {key}", "run tuner on the host")
    return value
