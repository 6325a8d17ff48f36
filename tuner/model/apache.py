"""The Apache instance under advice."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Optional

from tuner.model.config import Config
from tuner.model.layout import Layout
from tuner.model.process import Cgroup, Service, Unit
from tuner.model.setting import Setting
from tuner.model.unknown import NOT_PROBED, Fact

_SECRET_NAME = re.compile(r"pass(?!enger)|pwd|secret|token|key|credential", re.I)
SHORTEST_SECRET = 6  # Anything shorter turns up in ordinary text by chance.


def is_secret(name: str, value: str) -> bool:
    """Whether a variable looks like a password, key or token."""
    return bool(_SECRET_NAME.search(name)) and len(value) >= SHORTEST_SECRET and value[0] != "/"


class State(str, Enum):
    RUNNING = "running"
    STOPPED = "stopped"
    COPIED = "copied"  # Read through --root: whether it runs is not known.
    ABSENT = "absent"  # Not installed: the configuration is that of a fresh install.


@dataclass(frozen=True)
class Instance:
    """A running Apache, as listed for `--pid`."""

    pid: int
    binary: str
    main_file: Optional[str] = None
    in_container: bool = False


@dataclass(frozen=True)
class OpenFiles:
    """The descriptor limit that the next start would get, and what decides it."""

    # `effective` is the soft limit, or "unlimited". `name` and `value` are the setter's own:
    # APACHE_ULIMIT_MAX_FILES for "envvars", LimitNOFILE for "systemd".
    setting: Setting
    set_by: str  # "envvars", "systemd", or "parent" where the starting process hands it down.
    file: Optional[str] = None  # The envvars file.
    ceiling: Optional[int] = None  # A hard limit that even root cannot raise, as in a container.


@dataclass(frozen=True)
class Apache:
    """The Apache that the advice is for."""

    state: State
    layout: Layout
    config: Config
    binary: Optional[str] = None
    version_assumed: bool = False
    service: Optional[Service] = None
    unit: Optional[Unit] = None
    open_files: Fact[OpenFiles] = NOT_PROBED
    pid_file: Optional[str] = None
    # What the live server shows of its settings, by directive name ("MPM" for the MPM).
    # Where no file has changed since the last load, other values are inferred from the files.
    running: dict[str, str] = field(default_factory=dict)
    changed_since_start: tuple[str, ...] = ()  # Files newer than the running configuration.
    # Files that set ServerLimit or ThreadLimit and are newer than the last full start, where no
    # log says whether a reload refused their values.
    limits_in_doubt: tuple[str, ...] = ()
    others: tuple[Instance, ...] = ()
    front_proxy: Optional[str] = None  # "nginx", "varnish" or "haproxy" on the public ports.
    php_ini: dict[str, Setting] = field(default_factory=dict)  # For mod_php; as `Fpm.ini`.
    # Set when its files were read from outside its mount namespace: the PID to enter.
    entered_through: Optional[int] = None
    # Where Apache is not running and would start in tuner's own cgroup: that cgroup.
    starting_cgroup: Fact[Optional[Cgroup]] = None
    # False where another user could have planted the binary or the main file. The layout then
    # has no commands, and nothing may run the binary or have httpd load this configuration.
    trusted: bool = True
    # The values of secret-like environment variables, which directives may hold expanded. They
    # are here only so that the snapshot writer can remove them, and it stores none.
    secrets: tuple[str, ...] = field(default=(), repr=False, compare=False)
