"""Results go to standard output or a file; messages go to standard error."""

from __future__ import annotations

import codecs
import io
import os
import sys
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, TextIO

import click

from tuner.model.errors import InputError

_ASCII = {"→": "->", "×": "x", "·": ".", "█": "#", "▒": "="}


class Exit(IntEnum):
    DONE = 0
    FOUND = 1  # Only where asked for, with --fail-on or --exit-code.
    BAD_INPUT = 2
    FAILED = 3
    INTERNAL = 4
    INTERRUPTED = 130


class _Outlet(io.FileIO):
    """A reader that has left is no error: the command goes on, to its own exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            with open(os.devnull, "wb") as null:  # So that the flush at exit fails no more.
                os.dup2(null.fileno(), self.fileno())
            if not isinstance(error, BrokenPipeError):
                raise
            return super().write(data)


def prepare_streams() -> None:
    """A terminal that is not UTF-8 gets plain characters rather than an error."""
    codecs.register_error("tuner", _transliterate)
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)


def _forgiving(stream: TextIO | None) -> TextIO:
    if stream is None:  # It was closed before tuner started.
        return open(os.devnull, "w", errors="tuner")
    if id(stream) not in (id(sys.__stdout__), id(sys.__stderr__)):  # A caller has its own.
        return stream
    outlet = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(outlet, stream.encoding, "tuner", line_buffering=True)


def _transliterate(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    return "".join(_ASCII.get(char, "?") for char in text), error.end


def show(text: str, path: str | None = None) -> None:
    if path is None or path == "-":
        _echo(text, err=False)
        return
    from tuner.cli.output_files import write_report

    write_report(path, click.unstyle(text).encode("utf-8", "tuner").decode())


def show_lines(lines: Iterable[str]) -> None:
    show("".join(f"{line}\n" for line in lines))


def show_bytes(data: bytes) -> None:
    sys.stdout.flush()
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except OSError as error:
        raise _cannot_write(error) from None


def tell(*lines: str) -> None:
    _echo("".join(f"{line}\n" for line in lines), err=True)


def _echo(text: str, *, err: bool) -> None:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    try:
        click.echo(text, nl=False, err=err, color=False if plain else None)
    except OSError as error:
        raise _cannot_write(error) from None


def _cannot_write(error: OSError) -> InputError:
    return InputError(f"cannot write the output: {error.strerror}")
