"""The advice as a page that is fit to attach to a change ticket."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.model.advice import Advice
from tuner.model.budget import Budget, Limit
from tuner.model.patch import Patch
from tuner.model.plan import Step
from tuner.model.secrecy import shown_diff
from tuner.model.units import format_size
from tuner.model.unknown import known
from tuner.patch.unified import unified_diff
from tuner.report import summary
from tuner.report.changes import follow_up
from tuner.report.diff import readable_lines
from tuner.report.html.page import render_page
from tuner.report.html.timelines import timelines, week_chart
from tuner.report.incidents import down_now, stories

_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class Bar:
    label: str
    total: str
    over: bool
    parts: tuple[tuple[str, str], ...]  # A class, and a width in percent.


def html_report(advice: Advice, patch: Patch, steps: Sequence[Step]) -> str:
    facts, plan, budget = advice.facts, advice.plan, known(advice.budget)
    traffic = facts.evidence.logs.traffic if facts.evidence.logs else None
    # Without the lines around each change, which may hold passwords.
    diff = shown_diff(
        readable_lines(unified_diff(patch.files, context=0, checkout=advice.facts.checkout))
    )
    return render_page(
        "report.html.j2",
        title=summary.host_line(advice),
        notices=list(summary.notices(advice)),
        alarm=down_now(facts),
        stories=stories(facts.evidence.logs, facts),
        week=week_chart(facts.evidence.logs),
        diagnosis=advice.diagnosis,
        confidence=summary.confidence_text(advice),
        prediction=summary.prediction_text(advice),
        limits=[_limit(budget, each) for each in summary.shown_limits(budget)] if budget else [],
        charts=timelines(
            facts.evidence, known(facts.servers.main.setting("MaxRequestWorkers").number)
        ),
        slowest=traffic.slowest if traffic else (),
        busiest=traffic.busiest if traffic else (),
        items=summary.grouped(plan),
        no_findings=summary.no_findings_text(plan),
        lists=summary.caveats(advice),
        diff=[(_DIFF_CLASSES.get(line[:1], ""), line) for line in diff],
        follow_up=list(follow_up(plan, patch, steps)),
        facts=facts,
        summary=summary,
    )


def _limit(budget: Budget, limit: Limit) -> dict[str, object]:
    rows = summary.slices(budget, limit)
    reserved = sum(row.size_bytes for row in rows if row.role == "reserve")
    now = [x.consumer.current * x.consumer.worker_bytes.value for x in budget.within(limit)]
    advised = [x.size_bytes for x in budget.within(limit)]
    total = limit.total_bytes.value
    scale = max(total, reserved + sum(now), reserved + sum(advised))

    def bar(label: str, sizes: list[int]) -> Bar:
        parts = [("reserve", reserved), *((f"s{n % 4}", size) for n, size in enumerate(sizes))]
        used = reserved + sum(sizes)
        widths = tuple((name, f"{size / scale * 100:.2f}") for name, size in parts)
        return Bar(label, format_size(used), used > total, widths)

    before = [*map(format_size, now), *[""] * len(rows)]
    return {
        "title": f"{format_size(total)} ({limit.label}, {limit.total_bytes.basis.value})",
        "mark": f"{total / scale * 100:.2f}",
        "bars": [bar("Today, with every worker busy", now), bar("As advised", advised)],
        "rows": [
            (
                f"s{n % 4}" if x.role == "workers" else x.role,
                x,
                before[n],
                format_size(x.size_bytes),
            )
            for n, x in enumerate(rows)
        ],
    }
