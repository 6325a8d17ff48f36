"""The report on a fleet, as text, JSON and HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tuner.fleet.model import ChangeSummary, Drift, FindingSummary, FleetReport, SkippedHost
from tuner.model.finding import Severity
from tuner.model.text import wrap
from tuner.model.units import counted, format_size
from tuner.report.colour import BOLD, DIM, GREEN, SEVERITY, paint

SCHEMA = 1
MOST_NAMES = 12  # About two lines. JSON and HTML name every host.
MOST_VALUES = 5

Json = dict[str, Any]


@dataclass(frozen=True)
class SharedFindings:
    """A rule's findings of one severity, across the fleet."""

    example: FindingSummary  # With the commonest title.
    example_host: str
    by_host: dict[str, FindingSummary]

    @property
    def marks(self) -> list[str]:
        """One that holds for only some of the hosts says for how many."""
        found = self.by_host.values()
        kind = "remedy" if self.example.remedy else "risky"
        counts = {x: sum(getattr(each, x) for each in found) for x in (kind, "estimate")}
        return [x if n == len(found) else f"{x} on {n}" for x, n in counts.items() if n]


def by_rule(report: FleetReport) -> list[SharedFindings]:
    """Worst first, then the most widespread."""
    groups: dict[tuple[str, Severity], dict[str, FindingSummary]] = {}
    for host in report.hosts:
        for noted in host.findings:
            groups.setdefault((noted.rule, noted.severity), {})[host.name] = noted
    shared = []
    for by_host in groups.values():
        title = Counter(x.title for x in by_host.values()).most_common(1)[0][0]
        name = next(name for name, noted in by_host.items() if noted.title == title)
        shared.append(SharedFindings(by_host[name], name, by_host))
    return sorted(shared, key=lambda x: (x.example.severity.rank, -len(x.by_host), x.example.rule))


def by_edit(report: FleetReport) -> dict[ChangeSummary, list[str]]:
    hosts: dict[ChangeSummary, list[str]] = {}
    for host in report.hosts:
        for edit in host.edits:
            hosts.setdefault(edit, []).append(host.name)
    return dict(sorted(hosts.items(), key=lambda x: (x[0].kind, x[0].name, -len(x[1]), x[0])))


def names_text(names: Sequence[str], everyone: int = 0) -> str:
    if len(names) == everyone > MOST_NAMES:
        return f"all {everyone} hosts"
    more = f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else ""
    return ", ".join(names[:MOST_NAMES]) + more


def skipped_lines(skipped: Sequence[SkippedHost]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for each in skipped:
        by_reason.setdefault(each.reason, []).append(each.host)
    if skipped:
        yield paint("Skipped", BOLD)
    for reason, names in by_reason.items():
        yield from wrap(f"{', '.join(names)}: {reason}", "  ", "    ")


def skipped_data(skipped: Sequence[SkippedHost]) -> list[Json]:
    return [{"host": each.host, "reason": each.reason} for each in skipped]


def paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def headline(report: FleetReport) -> str:
    skipped = f", and {len(report.skipped)} skipped" if report.skipped else ""
    return f"Advice on {counted(len(report.hosts), 'host')}{skipped}"


def text_report(report: FleetReport) -> str:
    findings = [list(_finding(each, len(report.hosts))) for each in by_rule(report)]
    quiet = [paint("No findings.", GREEN)] if report.hosts and not findings else []
    return paragraphs(
        [paint(headline(report), BOLD)],
        *findings,
        quiet,
        list(_drift_lines(report.drift)),
        list(_caveats(report)),
        list(skipped_lines(report.skipped)),
    )


def diff_report(report: FleetReport) -> str:
    lines, heading = [], ""
    for edit, names in by_edit(report).items():
        if (title := f"{edit.name} ({edit.kind})") != heading:
            heading = title
            lines += [paint(line, BOLD) for line in wrap(title)]
        scope = f" in {edit.scope}" if edit.scope else ""
        change = f"{edit.current} → {edit.recommended}{scope}, {edit.activate}"
        lines += wrap(f"{change}: {names_text(names, len(report.hosts))}", "  ", "      ")
    if report.hosts and not lines:
        lines = [paint("Nothing to change.", GREEN)]
    return paragraphs(
        [paint(headline(report), BOLD)],
        lines,
        list(_caveats(report)),
        list(skipped_lines(report.skipped)),
    )


def _finding(shared: SharedFindings, everyone: int) -> Iterator[str]:
    example, names = shared.example, list(shared.by_host)
    rule = ", ".join([example.rule, *shared.marks])
    head = f"{example.severity.value.upper()} {rule}: {counted(len(names), 'host')}"
    yield from (paint(line, SEVERITY[example.severity]) for line in wrap(head, "", "  "))
    alike = len({x.title for x in shared.by_host.values()}) == 1
    yield from wrap(example.title if alike else f"On {shared.example_host}: {example.title}", "  ")
    yield from (paint(line, DIM) for line in wrap(names_text(names, everyone), "  "))


def _drift_lines(drifts: Sequence[Drift]) -> Iterator[str]:
    group = None
    for drift in drifts:
        if drift.group != group:
            group = drift.group
            yield from (paint(x, BOLD) for x in wrap(f"Hosts that differ within {group}"))
        usual = f"{drift.usual} on {counted(drift.agreeing, 'host')}"
        yield from wrap(f"{drift.setting}: {usual if drift.agreeing else 'no usual value'}", "  ")
        for value, names in list(drift.others.items())[:MOST_VALUES]:
            yield from wrap(f"{value} on {names_text(names)}", "    ", "      ")
        if len(drift.others) > MOST_VALUES:
            yield f"    and {counted(len(drift.others) - MOST_VALUES, 'more value')}"


def _caveats(report: FleetReport) -> Iterator[str]:
    for rule, names in _hosts_by_rule(report, "crashed").items():
        yield from wrap(f"Rule {rule} failed, which is a bug: {names_text(names)}", "", "  ")
    if unchecked := _hosts_by_rule(report, "unchecked"):
        counts = ", ".join(f"{rule} ({len(names)})" for rule, names in unchecked.items())
        yield from wrap(f"Could not check, on this many hosts: {counts}.", "", "  ")


def _hosts_by_rule(report: FleetReport, field: str) -> dict[str, list[str]]:
    hosts: dict[str, list[str]] = {}
    for host in report.hosts:
        for rule in dict(getattr(host, field)):
            hosts.setdefault(rule, []).append(host.name)
    return dict(sorted(hosts.items()))


def json_report(report: FleetReport) -> Json:
    return {
        "schema": SCHEMA,
        "hosts": [
            {
                **vars(host),
                "findings": [each._asdict() for each in host.findings],
                "edits": [each._asdict() for each in host.edits],
                "unchecked": dict(host.unchecked),
                "crashed": dict(host.crashed),
            }
            for host in report.hosts
        ],
        "findings": [
            {
                "rule": each.example.rule,
                "severity": each.example.severity.value,
                "title": each.example.title,
                "risky": any(x.risky for x in each.by_host.values()),
                "hosts": list(each.by_host),
            }
            for each in by_rule(report)
        ],
        "changes": [{**edit._asdict(), "hosts": names} for edit, names in by_edit(report).items()],
        "drift": [vars(each) for each in report.drift],
        "skipped": skipped_data(report.skipped),
    }


def html_report(report: FleetReport) -> str:
    from tuner.report.html.page import render_page

    return render_page(
        "fleet.html.j2",
        title=headline(report),
        report=report,
        findings=by_rule(report),
        drift=[
            (x.group, x.setting, x.usual or "none", value, ", ".join(names))
            for x in report.drift
            for value, names in x.others.items()
        ],
        changes=[
            (x.name, x.scope, x.current, x.recommended, x.activate, ", ".join(names))
            for x, names in by_edit(report).items()
        ],
        hosts=[
            (
                *(x.name, x.group, format_size(x.memory_bytes) if x.memory_bytes else "unknown"),
                *(f"{x.cpus:g}" if x.cpus else "unknown", x.profile, x.bottleneck or ""),
            )
            for x in report.hosts
        ],
        caveats={
            "Could not check": _hosts_by_rule(report, "unchecked"),
            "Rules that failed, which is a bug": _hosts_by_rule(report, "crashed"),
        },
        counted=counted,
    )
