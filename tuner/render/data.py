"""The report as JSON. docs/commands.md describes its keys, which scripts rely on."""

from __future__ import annotations

import json
from typing import Any

from tuner.model.advice import Advice
from tuner.model.budget import Allocation, Budget, Figure, Limit
from tuner.model.facts import Facts
from tuner.model.plan import Decision, Item
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Unknown, known
from tuner.render import summary

SCHEMA = 1

Json = dict[str, Any]


def dumps(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


def json_report(advice: Advice) -> Json:
    facts, plan = advice.facts, advice.plan
    memory, cpus = known(advice.capacity.memory_bytes), known(advice.capacity.cpus)
    budget = known(advice.budget)
    return {
        "schema": SCHEMA,
        "host": {
            "memory_bytes": memory and memory.value,
            "cpus": cpus and (int(cpus) if cpus == int(cpus) else cpus),
        },
        "apache": apache_data(facts),
        "notices": list(advice.notices),
        "profile": {"name": advice.profile.name, "why": advice.profile_reason},
        "budget": budget and _budget(budget),
        "bottleneck": advice.diagnosis and advice.diagnosis.bottleneck,
        "diagnosis": advice.diagnosis and vars(advice.diagnosis),
        "findings": [_finding(item) for item in summary.grouped(plan)],
        "conflicts": [
            {"name": x.target.name, "scope": x.target.scope, "rules": list(x.rules)}
            for x in plan.conflicts
        ],
        "unchecked": [vars(each) for each in plan.unchecked],
        "skipped": [vars(each) for each in plan.skipped],
        "failed": [vars(each) for each in plan.crashed],
        "unread": [vars(each) for each in facts.unread],
    }


def apache_data(facts: Facts) -> Json:
    apache, config = facts.apache, facts.apache.config
    return {
        "main_config": config.main_file,
        "mpm": known(config.mpm),
        "vhosts": len(facts.servers.vhosts),
        "settings": {
            name: {**setting_data(setting), "running": apache.running.get(name)}
            for name, setting in facts.servers.tunables().items()
        },
        "state": apache.state.value,
        "pid": apache.service and apache.service.parent.pid,
        "layout": apache.layout.name,
        "version": ".".join(map(str, config.version)),
        "version_assumed": apache.version_assumed,
        "mpm_assumed": config.mpm_assumed,
        "front_proxy": apache.front_proxy,
        "other_instances": [vars(other) for other in apache.others],
    }


def setting_data(setting: Setting) -> Json:
    unknown = next((x for x in (setting.value, setting.effective) if isinstance(x, Unknown)), None)
    return {
        "value": _or_unknown(setting.value),
        "effective": _or_unknown(setting.effective),
        **_place(setting.origin),
        "shadows": [{"value": x.value, **_place(x.origin)} for x in setting.shadows],
        **({} if unknown is None else {"reason": str(unknown)}),
    }


def _or_unknown(fact: object) -> object:
    return "unknown" if isinstance(fact, Unknown) else fact


def _place(origin: Origin | None) -> Json:
    # httpd numbers a continued directive by its last line.
    line = origin and (origin.last_line or origin.line)
    return {"file": origin and origin.file, "line": line}


def _finding(item: Item) -> Json:
    finding = item.finding
    return {
        "rule": item.rule.id,
        "severity": item.severity.value,
        "title": finding.title,
        "why": finding.why,
        "changes": [_change(decision) for decision in item.decisions],
        "evidence": [{"file": x.file, "line": x.line} for x in finding.evidence],
        "steps": list(finding.steps),
        "risky": finding.risky,
        "estimate": finding.estimate,
        "planned": item.planned and bool(item.decisions),
        "overruled": item.overruled or None,
        "risk": item.rule.risk,
        "sources": list(item.rule.sources),
    }


def _change(decision: Decision) -> Json:
    change = decision.change
    return {
        "kind": change.target.kind,
        "name": change.target.name,
        "current": change.was,
        "recommended": decision.value,
        "activate": change.activate.value,
        "effective": _or_unknown(change.current.effective),
        "scope": change.target.scope or None,
        **_place(change.current.origin),
        "why": change.reason,
        "by_hand": change.by_hand or None,
    }


def _budget(budget: Budget) -> Json:
    return {
        "limits": [_limit(limit) for limit in budget.limits],
        "workers": [_allocation(allocation) for allocation in budget.allocations],
    }


def _limit(limit: Limit) -> Json:
    return {
        "key": limit.key,
        "total_bytes": _figure(limit.total_bytes),
        "reserves": [{"name": x.label, "bytes": _figure(x.size_bytes)} for x in limit.reserves],
        "headroom_bytes": limit.headroom_bytes,
        "available_bytes": limit.available_bytes,
    }


def _allocation(allocation: Allocation) -> Json:
    consumer = allocation.consumer
    return {
        "key": consumer.key,
        "current": consumer.current,
        "recommended": allocation.workers,
        "ceiling": allocation.ceiling,
        "limit": allocation.limit.key,
        "need": _figure(consumer.need),
        "worker_bytes": _figure(consumer.worker_bytes),
        "worst_worker_bytes": _figure(consumer.worst_bytes),
    }


def _figure(figure: Figure | None) -> Json | None:
    if figure is None:
        return None
    return {"value": figure.value, "basis": figure.basis.value, "note": figure.note}
