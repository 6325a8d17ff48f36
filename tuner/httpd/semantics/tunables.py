"""The names, defaults and argument syntax of the directives that tuner reads as values."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Optional

from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.model.config import Config, Directive, Version, at_least
from tuner.model.setting import Setting, Shadowed
from tuner.model.unknown import Fact, Unknown

_OLD_NAMES = {"MaxRequestWorkers": "MaxClients", "MaxConnectionsPerChild": "MaxRequestsPerChild"}
RENAMED = {old.lower(): new.lower() for new, old in _OLD_NAMES.items()}
SIZING = frozenset(name for names in MPM_DIRECTIVES.values() for name in names)

_DEFAULTS = {
    "MaxConnectionsPerChild": "0",
    "ListenBacklog": "511",
    "AsyncRequestWorkerFactor": "2",
    "KeepAlive": "On",
    "KeepAliveTimeout": "5",
    "MaxKeepAliveRequests": "100",
    "Timeout": "60",
    "HostnameLookups": "Off",
    "EnableSendfile": "Off",
    "EnableMMAP": "On",
    "AccessFileName": ".htaccess",
    "BrotliCompressionQuality": "5",
    "BufferedLogs": "Off",
    "CacheDirLength": "2",
    "CacheDirLevels": "2",
    "DeflateCompressionLevel": "6",
    "ExtendedStatus": "Off",
    "LogLevel": "warn",
    "Protocols": "http/1.1",
    "SSLSessionCache": "none",
    "SSLSessionCacheTimeout": "300",
    "SSLSessionTickets": "On",
    "SSLUseStapling": "Off",
}
_DEFAULTS_2_2 = {
    **_DEFAULTS,
    "MaxConnectionsPerChild": "10000",
    "Timeout": "300",
    "EnableSendfile": "On",
    "CacheDirLevels": "3",
    "AllowOverride": "All",
}
_CANONICAL = {name.lower(): name for name in (*SIZING, *_DEFAULTS_2_2)}

_LEADING_NUMBER = re.compile(r"\s*([-+]?)0*([0-9]+)", re.A)
_MAX_TIMEOUT_DIGITS = 12  # More overflow a count of microseconds.
_FLAGS = {"on": "On", "off": "Off"}
_SECONDS_IN: Mapping[str, int | Decimal] = {
    "": 1,
    "s": 1,
    "h": 3600,
    "ms": Decimal("0.001"),
    "mi": 60,
}


@lru_cache(maxsize=512)
def key_of(name: str) -> str:
    """A name as `Directive.name` has it."""
    lower = name.lower()
    return RENAMED.get(lower, lower)


@lru_cache(maxsize=512)
def canonical(name: str) -> str:
    """The 2.4 manual's spelling, where tuner knows it."""
    return _CANONICAL.get(key_of(name), name)


def spelling(canonical_name: str, version: Version) -> str:
    """The name that this version of httpd accepts."""
    if at_least(version, (2, 4)):
        return canonical_name
    return _OLD_NAMES.get(canonical_name, canonical_name)


def default_of(name: str, config: Config) -> str | None:
    if not at_least(config.version, (2, 4)):
        return (
            "0"
            if (name, config.mpm) == ("MaxConnectionsPerChild", "winnt")
            else (_DEFAULTS_2_2.get(name))
        )
    if name == "ExtendedStatus" and config.has_module("status"):
        return "On"
    return _DEFAULTS.get(name)


def atoi(text: str) -> int:
    """The leading digits, as C reads them: `5m` is 5, `abc` is 0, and a huge number wraps."""
    found = _LEADING_NUMBER.match(text)
    if not found:
        return 0
    long = max(-(2**63), min(int(found[1] + found[2][:20]), 2**63 - 1))
    return (long + 2**31) % 2**32 - 2**31


def _whole(text: str) -> str:
    return str(atoi(text))


def _positive(text: str) -> str | None:
    return _whole(text) if atoi(text) > 0 else None


def _flag(text: str) -> str | None:
    return _FLAGS.get(text.lower())


def _lookups(text: str) -> str | None:
    return "Double" if text.lower() == "double" else _flag(text)


def _seconds(text: str) -> str | None:
    """Only the start of the unit counts, and the number may be absent: `soon` is 0 seconds."""
    found = _LEADING_NUMBER.match(text)
    sign, digits, rest = (*found.groups(), text[found.end() :]) if found else ("", "0", text)
    unit = _SECONDS_IN.get(rest[:2] if rest.startswith("m") else rest[:1])
    if unit is None or len(digits) > _MAX_TIMEOUT_DIGITS or int(sign + digits) < 0:
        return None
    return f"{(Decimal(digits) * unit).normalize():f}"


def _factor(text: str) -> str | None:
    if not re.fullmatch(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9])?", text[:32]):
        return None
    return str(max(1, int(float(text[:32])))) if float(text[:32]) > 0 else None


# How each one-argument tunable is read (None where httpd refuses it), and what it takes.
SYNTAX: Mapping[str, tuple[Callable[[str], Optional[str]], str]] = {
    **dict.fromkeys(
        (*SIZING, "MaxConnectionsPerChild", "MaxKeepAliveRequests", "Timeout"), (_whole, "a number")
    ),
    **dict.fromkeys(("KeepAlive", "EnableSendfile", "EnableMMAP"), (_flag, "On or Off")),
    "HostnameLookups": (_lookups, "On, Off or Double"),
    "ListenBacklog": (_positive, "a number above 0"),
    "KeepAliveTimeout": (_seconds, "a whole number, alone or with ms, s, mi or h"),
    "AsyncRequestWorkerFactor": (_factor, "a number above 0"),
}


def _written(directive: Directive, name: str) -> str:
    # Words after the one argument are a misplaced comment, which the reader has reported.
    return directive.args[0] if name in SYNTAX and directive.args else directive.text


def setting_of(directive: Directive, canonical_name: str) -> Setting:
    """What one line says, without inheritance or clamping."""
    return last_wins((directive,), canonical_name)


def last_wins(lines: Sequence[Directive], name: str) -> Setting:
    """What the last of some lines says. It shadows the others."""
    *lost, winner = lines
    origin = winner.origin
    shadows = tuple(Shadowed(_written(line, name), line.origin) for line in lost) if lost else ()
    if winner.doubt:
        unknown = Unknown(f"{name} at {origin} is uncertain: {winner.doubt}")
        return Setting(name, unknown, unknown, origin, shadows)
    value = _written(winner, name)
    effective: Fact[str] = _flag(value) or value
    if name in SYNTAX:
        read, takes = SYNTAX[name]
        meaning = read(value) if value else None
        effective = meaning or Unknown(f"{name} at {origin} takes {takes}, not {value!r}")
    return Setting(name, value, effective, origin, shadows)
