"""The configuration as one list of lines, with includes, conditionals and macros resolved.

The shadow's httpd reads only these lines, so no Listen or log can reach it unseen from a macro or
an include. Each keeps its own text: some directives split their arguments by rules of their own.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tuner.host.base import Host
from tuner.httpd.syntax.evaluator import Evaluator
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.lines import ConfigLine
from tuner.httpd.syntax.state import FirstReadingResult
from tuner.httpd.syntax.tree import HOLD_CODE, TreeBuilder
from tuner.model.config import Directive
from tuner.model.errors import InputError


class FlatConfig(NamedTuple):
    directives: tuple[Directive, ...]
    texts: dict[int, str]  # By `order`.


class _Transcript(TreeBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[int, str] = {}

    def add(self, name: str, args: tuple[str, ...], line: ConfigLine) -> None:
        self._keep(line)
        super().add(name, args, line)

    def open(
        self, name: str, args: tuple[str, ...], line: ConfigLine, lines: Iterator[ConfigLine]
    ) -> None:
        if name.startswith(HOLD_CODE):
            raise line.error("a shadow cannot be made of a section that holds code")
        self._keep(line)
        super().open(name, args, line, lines)

    def _keep(self, line: ConfigLine) -> None:
        if self.doubt:
            raise line.error(f"a shadow cannot be made: {self.doubt}")
        self.texts[self.order] = line.text


def flatten(host: Host, invocation: Invocation) -> FlatConfig:
    reading, transcript = _read(host, invocation, FirstReadingResult())
    if late := frozenset(reading.presumed).intersection(reading.state.modules.certain):
        reading, transcript = _read(host, invocation, FirstReadingResult(late_modules=late))
    for gap in reading.gaps:
        raise InputError(f"a shadow cannot be made: {gap.reason}", gap.origin.file, gap.origin.line)
    for problem in (problem for problem in reading.problems if problem.fatal):
        raise InputError(problem.cause, problem.origin.file, problem.origin.line)
    return FlatConfig(tuple(transcript.children), transcript.texts)


def _read(
    host: Host, invocation: Invocation, first_reading: FirstReadingResult
) -> tuple[Evaluator, _Transcript]:
    reading = Evaluator(host, invocation, first_reading)
    reading.tree = transcript = _Transcript()
    reading.run()
    return reading, transcript


def walk(directives: tuple[Directive, ...]) -> Iterator[Directive]:
    for directive in directives:
        yield directive
        if directive.children:
            yield from walk(directive.children)
