"""The report for a terminal: 80 columns, with what matters on the first screen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.advice import Advice
from tuner.model.applied import PlanState
from tuner.model.change import Target
from tuner.model.diagnosis import NOTABLE_GAIN, Diagnosis
from tuner.model.finding import Severity
from tuner.model.plan import PlannedFinding
from tuner.model.text import WIDTH, wrap
from tuner.model.units import counted
from tuner.report import summary
from tuner.report.colour import BOLD, DIM, GREEN, SEVERITY, paint
from tuner.report.copies import is_partly_checked, limited_verdict
from tuner.report.first_steps import MOST_STEPS, first_step_lines
from tuner.report.fitting import Cut, Paragraph, fit, height_of
from tuner.report.incidents import down_now, stories
from tuner.report.incidents_text import (
    account_lines,
    alarm_lines,
    other_incident_lines,
    paste_lines,
)
from tuner.report.text_findings import MOST_PLACES, alike_lines, brief_lines, command_lines
from tuner.report.text_memory import memory_lines

SCREEN_LINES = 24
MOST_LINES = 60  # Only critical findings can take a report past this.
_MOST_TITLES = 4  # Of incidents other than the first.
_FOOTER_LINES = 3  # What was folded, what was shortened, and the empty line after them.

Alike = list[PlannedFinding]  # Findings of one rule and title.


def text_report(advice: Advice, next_command: Sequence[str], *, in_full: bool = False) -> str:
    """Rules that were picked with --only are always shown in full."""
    report = _TextReport(advice, in_full=in_full or bool(advice.options.only))
    paragraphs = report.paragraphs(Paragraph(list(command_lines("Next:", next_command))))
    return "\n\n".join("\n".join(x.lines) for x in paragraphs if x.lines) + "\n"


class _TextReport:
    """The parts of one report, and the order in which they give way."""

    def __init__(self, advice: Advice, *, in_full: bool) -> None:
        self.advice, self.in_full = advice, in_full
        items = sorted(summary.grouped(advice.plan), key=_order)
        self.minor = [x for x in items if _folds(x) and not in_full]
        self.items = [x for x in items if in_full or not _folds(x)]
        self.stories = stories(advice.facts.evidence.logs, advice.facts)
        self.story = Paragraph([x for each in self.stories[:1] for x in account_lines(each)])
        self.steps = Paragraph(first_step_lines(advice, self.items, MOST_STEPS))
        self.others = Paragraph(other_incident_lines(self.stories[1:], _MOST_TITLES))
        shown: set[Target] = set()
        self.findings = [
            (group, Paragraph(alike_lines(group, advice.facts, shown, in_full=in_full)))
            for group in _alike(self.items)
        ]
        self.basis = Paragraph(list(_basis(advice)))
        self.memory = Paragraph(list(memory_lines(advice, in_full=in_full)))
        self.caveats = Paragraph(list(_caveats(advice, None if in_full else MOST_PLACES)))

    def paragraphs(self, ending: Paragraph) -> list[Paragraph]:
        advice = self.advice
        alarm = Paragraph(alarm_lines(down_now(advice.facts)))
        state = Paragraph(list(_state(advice)))
        harmed = any(x.is_grave for x in self.stories)
        verdict = Paragraph(_verdict(advice, harmed=harmed))
        screen = [alarm, self.story, state, verdict, self.steps]
        middle = [self._block(), self.others, *(paragraph for _, paragraph in self.findings)]
        has_gain = any(x.finding.gain >= NOTABLE_GAIN for x in self.items)
        if not has_gain and height_of([*screen, *middle]) - self.steps.height <= SCREEN_LINES:
            self.steps.lines = []  # The findings themselves are on the first screen.
        page = [*screen, *middle, self.basis, self.memory, self.caveats]
        if not self.in_full:
            fit(screen, self._screen_cuts(), SCREEN_LINES)
            is_long = height_of([*page, Paragraph(list(self._footer(page))), ending]) > MOST_LINES
            fit([*page, ending], self._page_cuts() if is_long else (), MOST_LINES - _FOOTER_LINES)
        return [*page, Paragraph(list(self._footer(page))), ending]

    def _block(self) -> Paragraph:
        lines = [x for story in self.stories[:1] for x in paste_lines(story)]
        return Paragraph([paint("To refuse those bots", BOLD), *lines] if lines else [])

    def _screen_cuts(self) -> Iterator[Cut]:
        if self.steps.lines:
            yield self.steps, first_step_lines(self.advice, self.items, 2)
            yield self.steps, first_step_lines(self.advice, self.items, 1)
        for story in self.stories[:1]:
            yield self.story, list(account_lines(story, in_brief=True))

    def _page_cuts(self) -> Iterator[Cut]:
        """What matters least goes first. A critical finding is shortened last, and never goes."""
        advice = self.advice
        yield from self._in_brief(Severity.INFO)
        yield self.caveats, list(_caveats(advice, 2))
        yield self.memory, []
        yield self.others, other_incident_lines(self.stories[1:], 0)
        yield from self._in_brief(Severity.WARNING, but=self.findings[:1])
        yield self.caveats, list(_caveats(advice, 0))
        yield from ((paragraph, []) for _, paragraph in self._last_first(Severity.INFO))
        yield from self._in_brief(Severity.WARNING)
        yield from self._in_brief(Severity.CRITICAL, but=self.findings[:1])
        yield from ((paragraph, []) for _, paragraph in self._last_first(Severity.WARNING))
        yield from self._in_brief(Severity.CRITICAL)
        yield self.basis, []
        for group, paragraph in self._last_first(Severity.CRITICAL):
            yield paragraph, brief_lines(group, advice.facts, is_tight=True)
        yield self.steps, []

    def _last_first(self, severity: Severity) -> list[tuple[Alike, Paragraph]]:
        return [x for x in reversed(self.findings) if x[0][0].severity is severity]

    def _in_brief(
        self, severity: Severity, but: Sequence[tuple[Alike, Paragraph]] = ()
    ) -> Iterator[Cut]:
        for group, paragraph in self._last_first(severity):
            if not any(paragraph is spared for _, spared in but):
                yield paragraph, brief_lines(group, self.advice.facts)

    def _footer(self, page: Sequence[Paragraph]) -> Iterator[str]:
        if self.minor:
            yield paint(_minor_text(self.minor), DIM)
        left = [x for group, paragraph in self.findings if not paragraph.lines for x in group]
        if left:
            warnings = sum(x.severity is Severity.WARNING for x in left)
            among = f" ({counted(warnings, 'warning')})" * bool(warnings)
            yield f"{counted(len(left), 'more finding')}{among} did not fit; see --all."
        elif any(x.is_shortened for x in page if x is not self.steps):
            yield paint("This report is shortened; --all shows everything.", DIM)


def _folds(item: PlannedFinding) -> bool:
    """A risky change that is about to be made is shown, however little it gains."""
    return item.is_minor and not (item.finding.risky and _is_planned(item))


def _order(item: PlannedFinding) -> tuple[int, bool, float, bool]:
    """Where changes share a gain, the one by hand comes first: the plan gains nothing without."""
    gain = item.finding.gain
    is_needed = gain > 1 and any(x.change.by_hand for x in item.decisions)
    return item.severity.rank, item.is_minor, -gain, not is_needed


def _alike(items: Sequence[PlannedFinding]) -> list[Alike]:
    groups: dict[tuple[Severity, str, str], Alike] = {}
    for item in items:
        groups.setdefault((item.severity, item.rule.id, item.finding.title), []).append(item)
    return list(groups.values())


def _state(advice: Advice) -> Iterator[str]:
    yield from (paint(line, BOLD) for line in wrap(summary.host_line(advice)))
    yield from (line for notice in summary.news(advice) for line in wrap(notice))
    if (diagnosis := advice.diagnosis) and not _is_outweighed(diagnosis, advice):
        style = SEVERITY[Severity.WARNING] if diagnosis.bottleneck else BOLD
        yield from (paint(line, style) for line in wrap(diagnosis.sentence))


def _is_outweighed(diagnosis: Diagnosis, advice: Advice) -> bool:
    """That there was no peak to judge by, where the journal has just told of one."""
    if diagnosis.lacks_traffic:
        return advice.afterwards is not None and advice.afterwards.state is PlanState.MET
    return diagnosis.is_untried and advice.undone is not None


def _basis(advice: Advice) -> Iterator[str]:
    if advice.diagnosis:
        yield from wrap(summary.prediction_text(advice))
    # A copy's report is short, and a profile that tuner picked explains nothing in it.
    is_news = advice.options.profile or advice.diagnosis or not is_partly_checked(advice)
    for text in (summary.confidence_text(advice), summary.profile_text(advice) * bool(is_news)):
        yield from (paint(line, DIM) for line in wrap(text))


def _verdict(advice: Advice, *, harmed: bool) -> list[str]:
    """Said where no finding calls for action."""
    plan = advice.plan
    if advice.undone:
        return []
    is_limited = is_partly_checked(advice)
    checked = " in what could be checked" if plan.unchecked else ""
    if not (plan.items or is_limited):
        text = summary.no_findings_text(plan) if plan.unchecked else "Nothing to change"
        return [paint(f"{text}.", GREEN)]
    pressing = (
        x.severity is not Severity.INFO or (_is_planned(x) and not x.is_minor) for x in plan.items
    )
    if any(pressing) or plan.conflicts or plan.crashed or harmed:
        return []
    rest = "" if all(x.is_minor for x in plan.items) else " The rest is optional."
    if is_limited:
        return wrap(limited_verdict(advice) + " What follows is optional." * bool(rest))
    return [paint(f"Nothing needs changing{checked}.{rest}", GREEN)]


def _is_planned(item: PlannedFinding) -> bool:
    return item.planned and bool(item.decisions)


def _minor_text(items: Sequence[PlannedFinding]) -> str:
    planned = sum(map(_is_planned, items))
    them = "them" if len(items) > 1 else "it"
    count = counted(len(items), "minor finding")
    names = ", ".join(dict.fromkeys(x.rule.id for x in items))
    included = f"; the patch includes {them if planned == len(items) else planned}" * bool(planned)
    ending = f"{included}; --all shows {them}."
    named = f"{count} ({names}){ending}"
    return named if len(named) <= WIDTH else count + ending


def _caveats(advice: Advice, most: int | None) -> Iterator[str]:
    for title, lines in summary.caveats(advice, in_full=most is None).items():
        shown = lines[: max(most, 1) if most is not None and title == summary.CRASHED else most]
        more = len(lines) - len(shown)
        if not shown:
            yield f"{paint(title, BOLD)}: {counted(more, 'thing')}; see --all."
            continue
        yield paint(title, BOLD)
        yield from (x for line in shown for x in wrap(line, "  ", "    "))
        if more:
            yield f"  ... and {more} more; see --all."
