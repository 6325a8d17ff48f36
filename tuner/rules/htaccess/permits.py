"""What AllowOverride and AllowOverrideList let a per-directory file do."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from tuner.model.config import Directive
from tuner.rules.htaccess.allowlist import ALLOWED, ANY_CLASS
from tuner.rules.htaccess.arguments import MORE_OPTIONS, OPTIONS

_LISTED = "list="


class Permit(NamedTuple):
    classes: frozenset[str]
    listed: frozenset[str]
    options: frozenset[str]
    lenient: bool  # httpd skips a forbidden directive, instead of answering 500.

    def allows(self, line: Directive) -> bool:
        """For a directive on the allowlist."""
        key = key_of(line)
        if not (self.classes & ALLOWED[key].classes or key in self.listed):
            return False
        return key != "options" or _spelled_out(line.args) <= self.options


def key_of(line: Directive) -> str:
    return line.name if line.children is None else f"<{line.name}"


def permit_words(allow_override: str | None, allow_override_list: str | None) -> str:
    """Both settings as one text, which a copy's note keeps for the day that it is refreshed."""
    listed = (_LISTED + name for name in (allow_override_list or "").split())
    return " ".join((allow_override or "None", *listed))


@cache
def read_permit(words: str) -> Permit:
    classes: set[str] = set()
    listed = set()
    options, lenient = frozenset((*OPTIONS, *MORE_OPTIONS)), False
    for word in words.lower().split():
        name, _, value = word.partition("=")
        if word.startswith(_LISTED):
            listed.add(value)
        elif name in ("all", "none"):
            classes, lenient = set(ANY_CLASS.split() if name == "all" else ()), False
        elif name == "nonfatal":
            lenient = lenient or value in ("override", "all")
        else:
            classes.add(name)
            if name == "options":
                options = _spelled_out(tuple((value or "all").split(",")))
    return Permit(frozenset(classes), frozenset(listed), options, lenient)


def _spelled_out(words: tuple[str, ...]) -> frozenset[str]:
    groups = {"all": OPTIONS, "none": (), "includes": ("includes", "includesnoexec")}
    names = (word.lower().lstrip("+-") for word in words)
    return frozenset(option for name in names for option in groups.get(name, (name,)))
