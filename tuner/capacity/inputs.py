"""Gathers what a forecast or a ranking needs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from tuner.advice.ec2 import shipped_types
from tuner.advice.profiles import load_profile
from tuner.advice.workload import pick_profile
from tuner.bench.saved_result import RESULT
from tuner.capacity.cost import bench_cost, host_cost, peak_cost
from tuner.capacity.forecast import make_forecast
from tuner.capacity.model import CapacityOptions, Forecast, Ranking, RequestCost, Timing, exactly
from tuner.capacity.ranking import Entry, rank
from tuner.model.budget import Basis
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.machine_types import InstanceType, PriceTable, find_type
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import MIB
from tuner.model.unknown import Unknown, known
from tuner.probe.subject import Subject, open_subject
from tuner.probe.system.dmi import read_instance_type
from tuner.sizing.demand import Demand
from tuner.sizing.limits import capacity

MOST_LOG_BYTES = 128 * MIB  # A few seconds of reading.


def forecast(
    selection: Selection, options: Options, question: CapacityOptions, table: PriceTable
) -> Forecast:
    types = {**shipped_types(), **table.types}
    current = find_type(types, question.current_type) if question.current_type else None
    profile = load_profile(options.profile) if options.profile else None
    benched = bench_cost(RESULT.load(question.bench)) if question.bench else None
    if benched and isinstance(benched.cpu, Unknown) and not question.cpu_s:
        raise InputError(str(benched.cpu), question.bench)

    subject = open_subject(selection)
    facts = subject.facts if benched or question.cpu_s else _with_older_logs(subject)
    notes: list[str] = []
    current = current or _detected(subject, types, notes)
    room = capacity(facts, options)
    profile = profile or load_profile(pick_profile(facts, room)[0])
    demand = Demand(facts, options, profile, known(room.cpus))
    found = make_forecast(demand, _cost(demand, benched, question), question, table, current)
    return replace(found, notes=(*notes, *found.notes))


def _with_older_logs(subject: Subject) -> Facts:
    """Advice reads only the end of a log, and CPU time counts from the server's start."""
    from tuner.probe.logs.read import configured_sources, read_sources
    from tuner.probe.logs.stream import LogReading

    facts, host = subject.facts, subject.host
    evidence, service = facts.evidence, facts.apache.service
    traffic = evidence.logs.traffic if evidence.logs else None
    if (
        host is None
        or service is None
        or traffic is None
        or traffic.whole
        or subject.selection.logs
    ):
        return facts
    starts = [service.started_at, *(x.started_at for y in facts.fpms if (x := known(y.service)))]
    if evidence.recording and evidence.recording.timeline and not evidence.recording.unattended:
        starts = [evidence.recording.timeline[0].at]
    sources = configured_sources(host, facts, None, min(starts))
    if sources.size_bytes > MOST_LOG_BYTES:
        return facts
    logs = read_sources(host, facts, sources, LogReading())
    return replace(facts, evidence=replace(evidence, logs=logs)).sharing(facts.servers)


def _detected(
    subject: Subject, types: dict[str, InstanceType], notes: list[str]
) -> InstanceType | None:
    name = read_instance_type(subject.host) if subject.host else None
    if isinstance(name, Unknown):
        notes.append(f"CPU credits were not checked: {name} (give --current-type).")
        return None
    if name and name not in types:
        notes.append(f"This host is {name}, which is not in the price table.")
    return types.get(name or "")


def _cost(demand: Demand, benched: RequestCost | None, question: CapacityOptions) -> RequestCost:
    cost = peak_cost(demand) or host_cost(demand.facts)
    if benched:
        cost = benched if known(benched.response) else replace(cost, cpu=benched.cpu)
    if question.cpu_s:
        given = Timing(exactly(question.cpu_s), Basis.CONFIGURED, "--cpu-per-request")
        cost = replace(cost, cpu=given)
    if question.response_s:
        given = Timing(exactly(question.response_s), Basis.CONFIGURED, "--response-time")
        cost = replace(cost, response=given)
    return cost


def ranking(arguments: Sequence[str], table: PriceTable) -> Ranking:
    """Each argument is FILE or TYPE=FILE."""
    if len(arguments) < 2:
        raise InputError("a ranking needs two results or more; for a forecast, give --bench FILE")
    types = {**shipped_types(), **table.types}
    entries = [_entry(argument, types) for argument in arguments]
    labels = [result.label for result, _ in entries]
    for index, (result, found) in enumerate(entries):
        if labels.count(result.label) > 1:
            entries[index] = replace(result, label=f"{found.name} #{index + 1}"), found
    ranked = rank(entries, table)
    if not any(len(each.standings) > 1 for each in ranked.rounds):
        raise InputError("the results have no concurrency in common")
    return ranked


def _entry(argument: str, types: dict[str, InstanceType]) -> Entry:
    name, equals, path = argument.partition("=")
    if equals and not os.path.exists(argument):
        found = find_type(types, name)
        return replace(RESULT.load(path), label=found.name), found
    result = RESULT.load(argument)
    name = result.label if result.label.lower() in types else result.machine.instance_type or ""
    if not name:
        cause = f"the result does not name its instance type; write it as t3.small={argument}"
        raise InputError(cause, argument)
    found = find_type(types, name)
    label = result.label if found.name in result.label.lower() else found.name
    return replace(result, label=label), found
