"""Options on another program's command line."""

from __future__ import annotations

from collections.abc import Sequence


def option_values(argv: Sequence[str], *names: str) -> list[str]:
    """Every value of `-x V`, `-xV`, `--name V` and `--name=V`, in order."""
    values = []
    for word, following in zip(argv, [*argv[1:], ""]):
        for name in names:
            joined = f"{name}=" if name.startswith("--") else name
            if word == name:
                values.append(following)
            elif word.startswith(joined):
                values.append(word[len(joined) :])
    return values


def option_value(argv: Sequence[str], *names: str) -> str:
    """The last value; empty if the option is not there."""
    return "".join(option_values(argv, *names)[-1:])
