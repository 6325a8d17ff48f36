"""The advice as the published `Report`, and that as JSON. docs/formats.md describes its keys.

A new key is a field in tuner/formats/report.py and an argument here.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any, cast

from tuner.formats import report
from tuner.model.advice import Advice
from tuner.model.applied import MetPeak, PlanResult
from tuner.model.budget import Allocation, Budget, Figure, Limit
from tuner.model.diagnosis import Diagnosis, Prediction
from tuner.model.facts import Facts
from tuner.model.finding import Unchecked
from tuner.model.plan import Decision, PlannedFinding
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Fact, Unknown, known
from tuner.report import summary
from tuner.report.incidents import down_now, left_out
from tuner.report.incidents_data import reported_incident
from tuner.report.json_text import Json, dumps
from tuner.report.plan_result import result_text


def report_json(advice: Advice) -> str:
    return dumps(build_report(advice), _keys)


def _keys(part: Any) -> Json:
    """Its fields, but for what format 1 spells otherwise."""
    keys = dict(vars(part))
    if isinstance(part, report.ReportedSetting):
        if part.reason is None:
            del keys["reason"]
        keys["running"] = keys.pop("running")  # Printed last.
    elif isinstance(part, report.ReportedHost) and part.cpus and part.cpus.is_integer():
        keys["cpus"] = int(part.cpus)
    return keys


def build_report(advice: Advice) -> report.Report:
    facts, plan, diagnosis = advice.facts, advice.plan, advice.diagnosis
    memory, cpus = known(advice.capacity.memory_bytes), known(advice.capacity.cpus)
    budget, logs = known(advice.budget), facts.evidence.logs
    return report.Report(
        schema=1,
        host=report.ReportedHost(
            memory_bytes=memory.value if memory else None,
            cpus=None if cpus is None else float(cpus),
        ),
        apache=_apache(facts),
        notices=tuple(advice.notices),
        profile=report.ReportedProfile(advice.profile.name, advice.profile_reason),
        budget=_budget(budget) if budget else None,
        bottleneck=diagnosis.bottleneck if diagnosis else None,
        diagnosis=_diagnosis(diagnosis) if diagnosis else None,
        findings=tuple(_finding(item, facts) for item in summary.grouped(plan)),
        conflicts=tuple(
            report.ReportedConflict(x.target.name, x.target.scope, tuple(x.rules))
            for x in plan.conflicts
        ),
        unchecked=_silent(plan.unchecked),
        skipped=_silent(plan.skipped),
        failed=_silent(plan.crashed),
        unread=tuple(report.Unread(x.reason, x.remedy) for x in facts.unread),
        prediction=_prediction(advice.prediction) if advice.prediction else None,
        down_now=down_now(facts) or None,
        incidents=tuple(
            reported_incident(x, advice.facts) for x in (logs.incidents if logs else ())
        ),
        not_searched=tuple(left_out(logs)),
        afterwards=reported_result(advice.afterwards) if advice.afterwards else None,
    )


def _silent(rules: Iterable[Unchecked]) -> tuple[report.SilentRule, ...]:
    return tuple(report.SilentRule(x.rule, x.reason) for x in rules)


def _diagnosis(diagnosis: Diagnosis) -> report.ReportedDiagnosis:
    confidence = cast("report.Confidence", diagnosis.confidence)
    return report.ReportedDiagnosis(
        diagnosis.bottleneck, diagnosis.sentence, confidence, diagnosis.basis
    )


def _prediction(found: Prediction) -> report.ReportedPrediction:
    rates = (found.current_per_s, found.recommended_per_s, found.low_per_s, found.high_per_s)
    rounded = (round(rate, 1) for rate in (*rates, found.most_per_s))
    return report.ReportedPrediction(
        report.Rates(*rounded), found.next_bottleneck, lower_bound=found.is_lower_bound
    )


def reported_result(result: PlanResult) -> report.ReportedPlanResult:
    def peak(found: MetPeak) -> report.ReportedPeak:
        at = datetime.fromtimestamp(found.at, timezone.utc).isoformat(timespec="seconds")
        return report.ReportedPeak(at, round(found.rate_per_s, 1), found.bottleneck)

    return report.ReportedPlanResult(
        number=result.number,
        state=result.state.value,
        sentence=result_text(result),
        before=peak(result.before) if result.before else None,
        since=peak(result.since) if result.since else None,
        prediction=_prediction(result.prediction) if result.prediction else None,
        verdict=result.verdict,
    )


def _apache(facts: Facts) -> report.ReportedApache:
    apache, config = facts.apache, facts.apache.config
    return report.ReportedApache(
        main_config=_file(config.main_file, facts),
        mpm=known(config.mpm),
        vhosts=len(facts.servers.vhosts),
        settings={
            name: _setting(setting, apache.running.get(name), facts)
            for name, setting in facts.servers.tunables().items()
        },
        state=apache.state.value,
        pid=apache.service.parent.pid if apache.service else None,
        layout=apache.layout.name,
        version=".".join(map(str, config.version)),
        version_assumed=apache.version_assumed,
        mpm_assumed=config.mpm_assumed,
        front_proxy=apache.front_proxy,
        other_instances=tuple(
            report.OtherInstance(x.pid, x.binary, x.main_file, x.in_container)
            for x in apache.others
        ),
    )


def _setting(setting: Setting, running: str | None, facts: Facts) -> report.ReportedSetting:
    unknown = next((x for x in (setting.value, setting.effective) if isinstance(x, Unknown)), None)
    origin = setting.origin
    return report.ReportedSetting(
        value=_or_unknown(setting.value),
        effective=_or_unknown(setting.effective),
        running=running,
        file=_file(origin.file, facts) if origin else None,
        line=_line(origin) if origin else None,
        shadows=tuple(
            report.ReportedShadowed(x.value, _file(x.origin.file, facts), _line(x.origin))
            for x in setting.shadows
        ),
        reason=None if unknown is None else str(unknown),
    )


def _file(path: str, facts: Facts) -> str:
    return facts.checkout.local(path) if facts.checkout else path


def _or_unknown(fact: Fact[str | None]) -> str | None:
    return "unknown" if isinstance(fact, Unknown) else fact


def _line(origin: Origin) -> int:
    """httpd numbers a continued directive by its last line."""
    return origin.last_line or origin.line


def _finding(item: PlannedFinding, facts: Facts) -> report.ReportedFinding:
    finding = item.finding
    return report.ReportedFinding(
        rule=item.rule.id,
        severity=item.severity.value,
        title=finding.title,
        why=finding.why,
        changes=tuple(_change(decision, facts) for decision in item.decisions),
        evidence=tuple(
            report.ReportedPlace(_file(x.file, facts), x.line) for x in finding.evidence
        ),
        steps=tuple(finding.steps),
        risky=finding.risky,
        estimate=finding.estimate,
        planned=item.planned and bool(item.decisions),
        overruled=item.overruled or None,
        risk=item.rule.risk,
        sources=tuple(item.rule.sources),
        remedy=_remedy(item) if item.rule.is_remedy else None,
        minor=item.is_minor,
    )


def _remedy(item: PlannedFinding) -> report.ReportedRemedy:
    finding = item.finding
    return report.ReportedRemedy(
        gain=None if finding.gain == 1 else round(finding.gain, 1),
        price=finding.price,
        command=shlex.join(item.command) or None,
        obstacle=finding.obstacle or None,
    )


def _change(decision: Decision, facts: Facts) -> report.ReportedChange:
    change, origin = decision.change, decision.change.current.origin
    return report.ReportedChange(
        kind=change.target.kind,
        name=change.target.name,
        current=change.was,
        recommended=decision.value,
        activate=change.activate.value,
        effective=_or_unknown(change.current.effective),
        scope=change.target.scope or None,
        file=_file(origin.file, facts) if origin else None,
        line=_line(origin) if origin else None,
        why=change.reason,
        by_hand=change.by_hand or None,
        variable=change.variable or None,
        managed_by=summary.manager_of(decision, facts),
    )


def _budget(budget: Budget) -> report.ReportedBudget:
    return report.ReportedBudget(
        limits=tuple(map(_limit, budget.limits)), workers=tuple(map(_workers, budget.allocations))
    )


def _limit(limit: Limit) -> report.ReportedLimit:
    return report.ReportedLimit(
        key=limit.key,
        total_bytes=_figure(limit.total_bytes),
        reserves=tuple(
            report.ReportedReserve(x.label, _figure(x.size_bytes)) for x in limit.reserves
        ),
        headroom_bytes=limit.headroom_bytes,
        available_bytes=limit.available_bytes,
    )


def _workers(allocation: Allocation) -> report.ReportedWorkers:
    consumer = allocation.consumer
    return report.ReportedWorkers(
        key=consumer.key,
        current=consumer.current,
        recommended=allocation.workers,
        ceiling=allocation.ceiling,
        limit=allocation.limit.key,
        need=_figure(consumer.need) if consumer.need else None,
        worker_bytes=_figure(consumer.worker_bytes),
        worst_worker_bytes=_figure(consumer.worst_bytes) if consumer.worst_bytes else None,
    )


def _figure(figure: Figure) -> report.ReportedFigure:
    return report.ReportedFigure(figure.value, figure.basis.value, figure.note)
