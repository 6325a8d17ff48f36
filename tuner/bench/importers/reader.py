"""Finds the runs in a file, however it was saved or pasted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from tuner.bench.importers import ab, h2load, wrk, ycsb
from tuner.bench.importers.base import Excerpt, ImportedRun, pattern
from tuner.bench.model import BenchResult, without_secrets
from tuner.model.errors import InputError

MAX_RUNS = 1000
_READERS: tuple[tuple[re.Pattern[str], Callable[[Excerpt], ImportedRun]], ...] = (
    (ab.RATE, ab.read),
    (ab.CSV_HEADER, ab.read_csv),
    (wrk.RATE, wrk.read),
    (h2load.RATE, h2load.read),
    (ycsb.RATE, ycsb.read),
)
_STARTS = {
    "ab": "This is ApacheBench|Concurrency Level:",
    "wrk": r"Running \S+ test @",
    "h2load": r"starting benchmark\.",
    "YCSB": r"YCSB Client|sec: \d+ operations",
}
# Colours, invisible characters, and the marks of quoted mail, comments and Markdown.
_NOISE = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\0\ufeff\u200b\u00ad*`|]|^[ \t]*(?:[>#][ \t]?)+", re.M)


def read_runs(text: str, path: str) -> list[ImportedRun]:
    lines = _NOISE.sub("", re.sub(r"\r+\n?", "\n", text)).split("\n")
    numbered = [(n, " ".join(line.split())) for n, line in enumerate(lines, 1) if line.strip()]
    text = "\n".join(line for _, line in numbered)
    found = [(match, read) for rate, read in _READERS for match in rate.finditer(text)]
    found.sort(key=lambda pair: pair[0].start())
    if not found:
        raise InputError(_why_none(text), path)
    if len(found) > MAX_RUNS:
        raise InputError(f"there are more runs than the limit of {MAX_RUNS:,}", path)
    ends = [0, *(match.end() for match, _ in found)]
    starts = [*(match.start() for match, _ in found[1:]), len(text)]
    runs = []
    for (match, read), start, end in zip(found, ends, starts):
        try:
            runs.append(read(Excerpt(text[start : match.start()], match, text[match.end() : end])))
        except ValueError as error:
            line = numbered[text.count("\n", 0, match.start())][0]
            raise InputError(f"in this run, {error}", path, line) from None
    return runs


def _why_none(text: str) -> str:
    for name, start in _STARTS.items():
        if pattern(start).search(text):
            return f"this {name} run has no summary: it did not finish, or the text is cut short"
    return "there is no saved result here, and no output of ab, wrk, wrk2, h2load or YCSB"


def as_results(runs: Sequence[ImportedRun], label: str, *, alone: bool) -> list[BenchResult]:
    """One for each generator and URL, whose runs at one concurrency are repeats.

    In a file given `alone` they can only be there to be compared, so each stands by itself.
    """
    keys = [(run.generator, run.url, run.trial.concurrency) for run in runs]
    apart = alone and len(set(keys)) < len(keys)
    groups: dict[object, list[ImportedRun]] = {}
    for index, run in enumerate(runs):
        groups.setdefault(index if apart else (run.generator, run.url), []).append(run)
    return [
        BenchResult(
            label=f"{label} #{index}" if len(groups) > 1 else label,
            generator=group[0].generator,
            trials=tuple(run.trial for run in group),
            urls=(without_secrets(group[0].url),) if group[0].url else (),
            imported=True,
            notes=tuple(dict.fromkeys(note for run in group for note in run.notes)),
        )
        for index, group in enumerate(groups.values(), 1)
    ]
