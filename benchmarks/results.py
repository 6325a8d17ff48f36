"""What a scenario measured, and how it is printed."""

from __future__ import annotations

import operator
import os
import platform
import re
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.programs import require

_RELATIONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt, "==": operator.eq}


@dataclass(frozen=True)
class Target:
    what: str
    measured: float
    relation: str
    bound: float

    @property
    def holds(self) -> bool:
        return bool(_RELATIONS[self.relation](self.measured, self.bound))


@dataclass(frozen=True)
class Result:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    targets: Sequence[Target]


def spread(samples: Iterable[float], decimals: int = 0) -> str:
    """The median, with the range where the samples differ."""
    ordered = sorted(samples)
    low, median, high = (
        f"{value:.{decimals}f}" for value in (ordered[0], statistics.median(ordered), ordered[-1])
    )
    return median if low == high else f"{median} ({low}-{high})"


def ratio(samples: Iterable[float], baseline: Iterable[float]) -> float:
    """Of the medians. A baseline that collapsed altogether gives infinity."""
    above, below = statistics.median(samples), statistics.median(baseline)
    if not above:
        return 0.0
    return above / below if below else float("inf")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned Markdown, so that it reads in a terminal and pastes into the docs."""
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def render(result: Result) -> str:
    verdicts = [
        [
            target.what,
            f"{round(target.measured, 2):g}",
            f"{target.relation} {target.bound:g}",
            "holds" if target.holds else "MISSED",
        ]
        for target in result.targets
    ]
    targets = table(["Target", "Measured", "Wanted", "Verdict"], verdicts)
    return f"{table(result.header, result.rows)}\n\n{targets}"


def machine() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    apache = subprocess.check_output([require("apache2"), "-v"], text=True).split()[2]
    return (
        f"{os.cpu_count()} CPUs ({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"{apache}, Python {platform.python_version()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start"
    )


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
