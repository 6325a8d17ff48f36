"""mod_version's test."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import lru_cache

from tuner.httpd.semantics.patterns import regex
from tuner.httpd.syntax.limits import RefusedError
from tuner.httpd.syntax.words import split_words
from tuner.model.config import Version

_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = re.compile(r"([0-9]{1,9})(?:\.([0-9]{0,9}))?(?:\.([0-9]{0,9}))?\.?")
_POSSIBLE_PATCHES = range(1, 200)


@lru_cache(maxsize=256)
def version_matches(arguments: str, version: Version) -> bool | None:
    """Decide `<IfVersion arguments>`; None if that takes a patch level which is not known."""
    words = split_words(arguments)
    if len(words) not in (1, 2):
        raise RefusedError("<IfVersion> takes an optional operator and a version")
    sign, wanted = words if len(words) == 2 else ("=", words[0])
    test = _test(sign.removeprefix("!"), wanted)
    if test is None:
        return None
    possible = [version[:3]] if len(version) > 2 else [(*version, n) for n in _POSSIBLE_PATCHES]
    answers = {test(each) != sign.startswith("!") for each in possible}
    return answers.pop() if len(answers) == 1 else None


def _test(sign: str, wanted: str) -> Callable[[Version], bool] | None:
    if sign in ("=", "==") and wanted.startswith("/"):
        if not wanted[1:].endswith("/"):
            raise RefusedError("the expression in <IfVersion> lacks its closing /")
        sign, wanted = "~", wanted[1:-1]
    if sign == "~":
        pattern = regex(wanted)
        if pattern is None:
            return None
        return lambda version: bool(pattern.search(".".join(map(str, version))))
    if sign not in _COMPARISONS:
        raise RefusedError(f"<IfVersion> has no operator {sign!r}")
    found = _NUMBER.fullmatch(wanted)
    if not found:
        raise RefusedError(f"{wanted!r} is not a version")
    other = tuple(int(part or 0) for part in found.groups())
    return lambda version: bool(_COMPARISONS[sign](version, other))
