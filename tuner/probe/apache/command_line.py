"""httpd's command line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TAKES_VALUE = "CcDdEefkR"
_ONLY_REPORTS = "hLlMStVv"


class Arguments(NamedTuple):
    """What httpd's command line says."""

    main_file: str | None = None
    server_root: str | None = None
    defines: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


def parse_arguments(words: Sequence[str]) -> Arguments:
    """Read the words after the program's name. The last -f and the last -d win, as in httpd."""
    values: dict[str, list[str]] = {letter: [] for letter in _TAKES_VALUE}
    for letter, value in _options(iter(words)):
        if letter == "X":
            values["D"].append("DEBUG")
        elif letter in values:
            values[letter].append(value)
    return Arguments(
        values["f"][-1] if values["f"] else None,
        values["d"][-1] if values["d"] else None,
        tuple(values["D"]),
        tuple(values["C"]),
        tuple(values["c"]),
    )


def serves(words: Sequence[str]) -> bool:
    """False for a run that only checks, reports or sends a signal."""
    return not any(
        letter in _ONLY_REPORTS or (letter == "k" and value != "start")
        for letter, value in _options(iter(words))
    )


def _options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        if not word.startswith("-") or word.startswith("--"):
            continue
        for position, letter in enumerate(word[1:], 2):
            if letter in _TAKES_VALUE:
                yield letter, word[position:] or next(words, "")
                break
            yield letter, ""
