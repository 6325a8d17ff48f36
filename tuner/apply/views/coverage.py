"""Says what the check after a change did and did not cover."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.apply.model import Coverage, FailingUrl
from tuner.model.text import wrap
from tuner.model.units import counted

SHOWN = 5


def coverage_lines(coverage: Coverage, verb: str) -> list[str]:
    """`verb` is "apply" or "rollback"."""
    paragraphs = filter(None, _paragraphs(coverage, verb))
    return [line for text in paragraphs for line in wrap(text, "", "  ")]


def failing_text(failing: Sequence[FailingUrl]) -> str:
    answers = [
        f"{x.url} ({x.status_before or 'no answer'} before, {x.status_after or 'no answer'} now)"
        for x in failing
    ]
    return f"Failing before the change, so not checked: {_some(answers)}." if failing else ""


def _paragraphs(coverage: Coverage, verb: str) -> Iterator[str]:
    checked = []
    if coverage.urls:
        how = "the same answer from" if verb == "apply" else "no new failure from"
        dynamic = len(coverage.dynamic_urls) or "none"
        checked.append(f"{how} {counted(len(coverage.urls), 'URL')} ({dynamic} dynamic)")
    if verb == "apply":
        checked.append("the new values, where the host shows them")
        if coverage.error_logs:
            checked.append(f"no new failure in {counted(len(coverage.error_logs), 'error log')}")
    yield f"Checked: {'; '.join(checked)}." if checked else ""
    yield failing_text(coverage.failing)
    if not coverage.urls:
        yield "Not checked: whether any page works."
    elif places := coverage.without_dynamic_page:
        yield (
            f"Not checked: the scripts under {_some(places)}. tuner found none there that works"
            " and is safe to request; name one with --check-url."
        )
    if coverage.unsteady_urls:
        yield f"Not checked, since their status varies: {_some(coverage.unsteady_urls)}."
    if coverage.omitted:
        yield f"Not requested: {_some(coverage.omitted)}."
    if verb == "apply" and not coverage.error_logs:
        yield "Not checked: the error log, which is no file that tuner can read."


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - SHOWN} more" if items[SHOWN:] else ""
    return ", ".join(items[:SHOWN]) + more
