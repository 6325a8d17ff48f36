"""httpd's paths, wildcards and regular expressions."""

from __future__ import annotations

import posixpath
import re
import warnings
from collections.abc import Callable
from functools import lru_cache

_DRIVE = r"[A-Za-z]:(?=[\\/]|$)"
_WILDCARD_PART = re.compile(r"\\(.)|\[([!^]?)(\]?(?:\\.|[^\]/\\]){0,255})\]|(\*+)|(.)", re.S)
_POSIX_CLASSES = {
    "alnum": "A-Za-z0-9",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}


def resolve_path(base: str, text: str, windows: bool = False) -> str:
    """An absolute path, with `..` removed as text. A drive is the top of the root."""
    if ":" in text and re.match(_DRIVE, text):
        text, windows = "/" + text[2:], True
    if windows:
        text = text.replace("\\", "/")
    if not text or text[0] != "/":
        text = f"{base}/{text}"
    if "//" in text or "/." in text or text[-1] == "/":
        return posixpath.normpath("/" + text.lstrip("/"))
    return text


def has_wildcard(text: str) -> bool:
    if "\\" in text:
        text = re.sub(r"\\.", "", text)
    return "*" in text or "?" in text or "]" in text.partition("[")[2]


def escaped(path: str) -> str:
    """A wildcard that matches only this path."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def unescaped(pattern: str) -> str:
    return re.sub(r"\[([*?\[])\]", r"\1", pattern) if "[" in pattern else pattern


def wildcard(pattern: str, ignore_case: bool = False) -> Callable[[str], object]:
    """A test for `*`, `?` and `[]`. They match bytes, not characters, and never a slash."""
    if not ignore_case and not set(pattern) & set("*?[\\"):
        return lambda text: _bytewise(text) == _bytewise(pattern)
    matches = _wildcard(_bytewise(pattern), ignore_case).fullmatch
    return lambda text: matches(_bytewise(text))


def _bytewise(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "surrogateescape").decode("latin-1")


@lru_cache(maxsize=1024)
def _wildcard(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    pieces = [""]
    for escaped, negated, members, star, other in _WILDCARD_PART.findall(pattern):
        if star:
            pieces.append("")
        elif members:
            pieces[-1] += _member_class(members, bool(negated))
        else:
            pieces[-1] += "[^/]" if other == "?" else re.escape(escaped or other or f"[{negated}]")
    # Each inner piece takes its first match and keeps it, or many stars would take forever.
    inner = "".join(f"(?=(?P<p{n}>[^/]*?{p}))(?P=p{n})" for n, p in enumerate(pieces[1:-1]))
    tail = f"[^/]*{pieces[-1]}" if len(pieces) > 1 else ""
    return re.compile(pieces[0] + inner + tail, re.I if ignore_case else 0)


def _member_class(members: str, negated: bool) -> str:
    ranges = re.findall(r"\\?(.)(?:-\\?(.))?", members, re.S)
    body = "".join(
        f"{re.escape(low)}-{re.escape(high or low)}" for low, high in ranges if low <= (high or low)
    )
    if negated:
        return f"[^/{body}]"
    return f"[{body}]" if body else "(?!)"


@lru_cache(maxsize=1024)
def regex(pattern: str, ignore_case: bool = False) -> re.Pattern[str] | None:
    """A PCRE expression, or None if it uses syntax that Python reads differently or not at all."""
    pattern = re.sub(r"\(\?<(?=[A-Za-z_])", "(?P<", pattern)
    pattern = re.sub(r"\[:(\w+):\]", lambda m: _POSIX_CLASSES.get(m[1], m[0]), pattern)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return re.compile(pattern, re.I if ignore_case else 0)
        except (re.error, Warning, OverflowError, RecursionError):
            return None


def leading_path(regex: str) -> str:
    """What every path that the regular expression matches begins with: at least a slash."""
    depth = 0
    for letter in re.sub(r"\\.|\[[^]]*\]", "", regex):
        depth += (letter == "(") - (letter == ")")
        if letter == "|" and not depth:
            return "/"
    found = re.match(r"\^/?(?:(?<=/)\?)?((?:[\w/-](?![?*{]))*)", regex)
    return "/" + (found[1] if found else "")
