"""The advice for a monitoring system: one Nagios line, or Prometheus metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

from tuner.model.advice import Advice
from tuner.model.finding import Severity
from tuner.model.plan import PlannedFinding
from tuner.model.text import printable
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known
from tuner.report import summary

_IN_FULL = ("drift", "hidden-line")

Labels = dict[str, str]
_Metric = tuple[str, str, list[tuple[Labels, float]]]


class NagiosStatus(IntEnum):
    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


def status(advice: Advice) -> NagiosStatus:
    severities = {item.severity for item in advice.plan.items}
    if Severity.CRITICAL in severities:
        return NagiosStatus.CRITICAL
    if Severity.WARNING in severities or _bottleneck(advice):
        return NagiosStatus.WARNING
    # Without a budget the main question went unanswered, and that must not look healthy.
    blind = advice.plan.crashed or isinstance(advice.budget, Unknown)
    return NagiosStatus.UNKNOWN if blind else NagiosStatus.OK


def nagios_line(state: NagiosStatus, text: str) -> str:
    """A bar would start the performance data."""
    return f"TUNER {state.name} - {_text(text)}"


def nagios_report(advice: Advice) -> str:
    items = [item for item in summary.grouped(advice.plan) if item.severity is not Severity.INFO]
    counts = _counts(advice)
    unseen = [x for scan in known(advice.facts.access_scans) or () for x in scan.unsearched]
    if advice.diagnosis and advice.diagnosis.bottleneck:
        headline = advice.diagnosis.sentence
    elif items:
        more = f", and {counted(len(items) - 1, 'more finding')}" if items[1:] else ""
        headline = items[0].finding.title + more
    elif advice.plan.crashed:
        headline = f"rule {advice.plan.crashed[0].rule} failed"
    elif isinstance(advice.budget, Unknown):
        headline = f"could not check: {advice.budget}"
    else:
        headline = "no warnings" + ", but not every .htaccess file was seen" * bool(unseen)
    data = " ".join(f"{severity.value}={counts[severity]};;;0" for severity in Severity)
    details = [_text(_detail(x)) for x in items]
    details += [_text(f"could not check: {x}") for x in unseen[:1]]
    return "\n".join([f"{nagios_line(status(advice), headline)} | {data}", *details]) + "\n"


def _detail(item: PlannedFinding) -> str:
    """Where the files and the plan have come apart, the line also has the place and the remedy."""
    found = item.finding
    line = f"{item.severity.value}: {found.title} [{item.rule.id}]"
    return " ".join([line, found.why, *found.steps]) if item.rule.id in _IN_FULL else line


def prometheus_metrics(advice: Advice) -> str:
    lines = []
    for name, meaning, samples in _metrics(advice):
        if samples:
            lines += [f"# HELP tuner_{name} {meaning}", f"# TYPE tuner_{name} gauge"]
            lines += [f"tuner_{name}{_labels(labels)} {value}" for labels, value in samples]
    return "\n".join(lines) + "\n"


def prometheus_failure() -> str:
    """Replaces the last good metrics, which would otherwise go on looking current."""
    name, meaning = "tuner_status", _STATUS_HELP
    return f"# HELP {name} {meaning}\n# TYPE {name} gauge\n{name} {NagiosStatus.UNKNOWN.value}\n"


_STATUS_HELP = "0 OK, 1 warning, 2 critical, 3 unknown."


def _metrics(advice: Advice) -> Iterator[_Metric]:
    plan, counts = advice.plan, _counts(advice)
    yield "status", _STATUS_HELP, [({}, status(advice).value)]
    yield "findings", "Findings.", [({"severity": x.value}, counts[x]) for x in Severity]
    by_rule = Counter((x.rule.id, x.severity.value) for x in summary.grouped(plan))
    yield (
        "rule_findings",
        "Findings of one rule.",
        [({"rule": rule, "severity": level}, n) for (rule, level), n in sorted(by_rule.items())],
    )
    yield "planned_changes", "Changes that apply would make.", [({}, len(plan.decisions))]
    unchecked = len({each.rule for each in plan.unchecked})
    yield "unchecked_rules", "Rules that could not be checked.", [({}, unchecked)]
    found = _bottleneck(advice)
    yield "bottleneck", "1 for the limit in the evidence.", [({"limit": found}, 1)] if found else []
    memory, budget = known(advice.capacity.memory_bytes), known(advice.budget)
    yield "memory_limit_bytes", "What Apache may use.", [({}, memory.value)] if memory else []
    allocations = budget.allocations if budget else ()
    pools = [({"pool": x.consumer.key}, x) for x in allocations]
    yield "workers_limit", "The limit in effect.", [(k, x.consumer.current) for k, x in pools]
    yield "workers_recommended", "The advised limit.", [(k, x.workers) for k, x in pools]
    yield "workers_ceiling", "The most that memory holds.", [(k, x.ceiling) for k, x in pools]
    sizes = [(k, x.consumer.worker_bytes) for k, x in pools]
    yield (
        "worker_bytes",
        "The size of a busy worker.",
        [({**k, "basis": size.basis.value}, size.value) for k, size in sizes],
    )


def _bottleneck(advice: Advice) -> str | None:
    return advice.diagnosis.bottleneck if advice.diagnosis else None


def _counts(advice: Advice) -> Counter[Severity]:
    return Counter(item.severity for item in summary.grouped(advice.plan))


def _text(text: str) -> str:
    return printable(text).replace("|", "/")


def _labels(labels: Labels) -> str:
    escaped = {k: printable(v).replace("\\", "\\\\").replace('"', '\\"') for k, v in labels.items()}
    return "{" + ",".join(f'{k}="{v}"' for k, v in escaped.items()) + "}" if labels else ""
