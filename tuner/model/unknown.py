"""Facts that could not be established, and how a rule declines to guess."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn, TypeVar, Union

T = TypeVar("T")


@dataclass(frozen=True)
class Unknown:
    """Something that could not be read. `None`, by contrast, is known to be absent."""

    reason: str
    remedy: str = ""

    def __bool__(self) -> NoReturn:
        raise TypeError(f"an unknown fact is neither true nor false: {self.reason}")

    def __str__(self) -> str:
        return f"{self.reason} ({self.remedy})" if self.remedy else self.reason


Fact = Union[T, Unknown]

# The default of every fact that an older snapshot may lack.
NOT_PROBED = Unknown("it was not probed", "probe the host again with this version of tuner")


class CannotCheckError(Exception):
    """Raised by `need`; the rules engine reports it as a check that could not be made."""

    def __init__(self, unknown: Unknown) -> None:
        super().__init__(str(unknown))
        self.unknown = unknown


def need(fact: Fact[T]) -> T:
    """Return the value, or abandon the running rule."""
    if isinstance(fact, Unknown):
        raise CannotCheckError(fact)
    return fact


def known(fact: Fact[T]) -> T | None:
    """Return the value, or None, for callers that treat unknown and absent alike."""
    return None if isinstance(fact, Unknown) else fact
