"""The arguments that httpd 2.4 refuses for its own directives. Where in doubt, they pass."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache

from tuner.httpd.semantics.signatures import TAKE
from tuner.httpd.semantics.tunables import atoi

_COUNTS = {
    "no arguments": (0,),
    "one argument": (1,),
    "two arguments": (2,),
    "three arguments": (3,),
    "1-2 arguments": (1, 2),
    "two or three arguments": (2, 3),
    "one or three arguments": (1, 3),
    "one, two or three arguments": (1, 2, 3),
}
_LEVELS = "emerg|alert|crit|error|warn|notice|info|debug|trace[1-8]"
_Test = tuple[Callable[[str], object], str]


def _one_of(*words: str, also: str = "") -> _Test:
    allowed = {word.lower() for word in (*words, *also.split())}
    return (lambda text: text.lower() in allowed), f"{', '.join(words[:-1])} or {words[-1]}"


def _between(least: int, most: int) -> _Test:
    return (lambda text: least <= atoi(text) <= most), f"a number from {least} to {most}"


def _like(pattern: str, takes: str) -> _Test:
    return (lambda text: re.fullmatch(pattern, text, re.I)), takes


_ABOVE_0: _Test = (lambda text: atoi(text) > 0), "a number above 0"
# A test of the first argument, and what it asks for.
_VALUES: dict[str, _Test] = {
    "brotlicompressionquality": _between(0, 11),
    "deflatecompressionlevel": _between(1, 9),
    "deflatememlevel": _between(1, 9),
    "deflatewindowsize": _between(1, 15),
    "h2maxsessionstreams": _ABOVE_0,
    "h2maxworkers": _ABOVE_0,
    "h2minworkers": _ABOVE_0,
    "limitinternalrecursion": _ABOVE_0,
    "listen": _like(r"(.*:)?0*[1-9][0-9]{0,4}", "a port, or an address and a port"),
    "loglevel": _like(rf"(.*:)?({_LEVELS})", "a level, such as warn or info"),
    "proxytimeout": _ABOVE_0,
    "serversignature": _one_of("On", "Off", "EMail"),
    "servertokens": _one_of(
        "Prod", "Major", "Minor", "Min", "OS", "Full", also="ProductOnly Minimal"
    ),
    "sslengine": _one_of("On", "Off", also="Optional"),
    "sslverifyclient": _one_of("none", "optional", "require", "optional_no_ca", also="on off"),
    "traceenable": _one_of("On", "Off", "extended"),
    "usecanonicalname": _one_of("On", "Off", "DNS"),
    "allowencodedslashes": _one_of("On", "Off", "NoDecode"),
    "header": _like(
        r"always|onsuccess|set|setifempty|add|append|merge|unset|echo|edit\*?|note",
        "an action first, such as set, append or unset",
    ),
}


@cache
def spellings() -> dict[str, tuple[str, str]]:
    """Each directive's own spelling and what it takes, by its name in lower case."""
    pairs = ((name.lstrip("<"), kind) for kind, names in TAKE.items() for name in names.split())
    return {name.lower(): (name, kind) for name, kind in pairs}


def spelled(name: str) -> str:
    written = spellings().get(name, (name,))[0]
    return written.title() if written in ("order", "allow", "deny") else written


def comment_hint(args: tuple[str, ...]) -> str:
    return "; a comment needs a line of its own" * any(arg.startswith("#") for arg in args)


@lru_cache(maxsize=1024)
def bad_arguments(name: str, args: tuple[str, ...]) -> str | None:
    written, kind = spellings().get(name, (name, ""))
    if "" in args:  # Some counts take an empty argument for the end of the line.
        return None
    if kind == "On or Off":  # What follows a flag is ignored.
        is_flag = args and args[0].lower() in ("on", "off")
        return None if is_flag else f"{written} takes On or Off" + _instead(args)
    too_few = kind == "at least two arguments" and len(args) < 2
    if too_few or len(args) not in _COUNTS.get(kind, (len(args),)):
        return f"{written} takes {kind}{comment_hint(args)}"
    if args and name in _VALUES and not _VALUES[name][0](args[0]):
        return f"{written} takes {_VALUES[name][1]}{_instead(args)}"
    return None


def _instead(args: tuple[str, ...]) -> str:
    return f", not {args[0]!r}" if args else ""
