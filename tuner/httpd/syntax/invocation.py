"""What httpd knows before it opens its first file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Optional

from tuner.model.config import Version
from tuner.model.setting import Origin

# Defines that keep httpd attached to whoever started it; a command that must return drops them.
ATTACHING = ("FOREGROUND", "NO_DETACH", "ONE_PROCESS", "DEBUG")


@dataclass(frozen=True)
class Invocation:
    """How httpd is started."""

    main_file: str
    server_root: str
    version: Version = (2, 4)
    static_modules: tuple[str, ...] = ()  # Identifiers, such as "log_config_module".
    defines: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    before: tuple[str, ...] = ()  # -C
    after: tuple[str, ...] = ()  # -c
    mpm: Optional[str] = None  # Compiled in, or given by the user. It overrules LoadModule.
    default_mpm: Optional[str] = None  # The layout's guess, for when nothing names one.
    windows: bool = False
    env_complete: bool = True  # False when httpd may have variables that `env` lacks.
    static_complete: bool = False  # True when the binary itself listed `static_modules`.
    may_be_partial: bool = False  # A copy, which may lack files that the server has.
    is_fragment: bool = False  # The server's own main file would include `main_file`.
    is_overlay: bool = False  # The files are copied into an image, among its own.
    loads_modules: tuple[Origin, ...] = ()  # Commands of an image that may enable modules.
