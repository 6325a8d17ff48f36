"""`tuner fleet apply` and `rollback`: a batch at a time, until the first failure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone
from typing import Protocol

from tuner.apply.model import ApplyOptions, ApplyOutcome, ApplyResult, Preview
from tuner.apply.views.outcome import outcome_data
from tuner.fleet.hosts import Fleet, FleetHost, open_fleet
from tuner.fleet.model import LOST, NOT_STARTED, HostOutcome, Inventory, Rollout, SkippedHost
from tuner.fleet.transport.wire import Json
from tuner.model.errors import InputError, suggestion
from tuner.model.options import Options
from tuner.model.units import counted

_OWN_KEYS = ("shown", "roll", "buried")  # Between the agent and this module only.


class FleetOperator(Protocol):
    def show(self, turns: Sequence[HostOutcome]) -> None: ...

    def say(self, text: str) -> None: ...

    def confirm(self, question: str) -> bool | None:
        """None where there is nobody to ask."""


@dataclass(frozen=True)
class _RolloutRunner:
    fleet: Fleet
    verb: str
    apply_options: ApplyOptions
    batch: int
    operator: FleetOperator

    def ask_hosts(
        self, members: Sequence[FleetHost], extras: Mapping[str, Json], *, dry_run: bool
    ) -> dict[str, Json | SkippedHost]:
        jobs = []
        for each in members:
            apply_options = replace(
                self.apply_options,
                yes=True,
                dry_run=dry_run,
                urls=(*self.apply_options.urls, *each.urls),
                state_dir=self.apply_options.state_dir or each.state_dir,
            )
            jobs.append(
                each.job(
                    self.verb, apply_options=asdict(apply_options), **extras.get(each.name, {})
                )
            )
        answers = dict(self.fleet.sender.deliver(jobs))
        return {each.name: _or_skipped(each.name, answers[each.name]) for each in members}

    def rehearse(self, members: Sequence[FleetHost]) -> tuple[dict[str, Json], list[SkippedHost]]:
        answers = self.ask_hosts(members, {}, dry_run=True)
        reports = {name: x for name, x in answers.items() if not isinstance(x, SkippedHost)}
        return reports, [x for x in answers.values() if isinstance(x, SkippedHost)]

    def confirm_and_roll(
        self,
        reports: Mapping[str, Json],
        extras: Mapping[str, Json],
        skipped: Sequence[SkippedHost],
    ) -> Rollout:
        """Changes nothing unless every host's dry run passed."""
        turns = [_turn(name, report) for name, report in reports.items()]
        due = [turn for turn in turns if turn.result == ApplyResult.DRY_RUN]
        self.operator.show(due)
        if self.apply_options.dry_run or not due:
            return Rollout(tuple(turns), (*self.fleet.skipped, *skipped))
        if any(turn.error for turn in turns):
            held = (replace(x, result=NOT_STARTED) if x in due else x for x in turns)
            return Rollout(tuple(held), (*self.fleet.skipped, *skipped))
        self._consent(due, [*self.fleet.skipped, *skipped])
        agreed = {x.host: {**extras[x.host], "shown": reports[x.host]["shown"]} for x in due}
        done = self.roll(agreed)
        idle = [turn for turn in turns if turn.host not in agreed]
        return Rollout((*done.turns, *idle), (*done.skipped, *skipped))

    def _consent(self, due: Sequence[HostOutcome], skipped: Sequence[SkippedHost]) -> None:
        outages = sum(bool(turn.report.get("outage")) for turn in due)
        if outages and not self.apply_options.allow_restart:
            raise InputError(
                f"nothing was changed: this needs a stop and start on {counted(outages, 'host')},"
                " which is an outage. Add --allow-restart, or --no-activate to write the files only"
            )
        if self.apply_options.yes:
            return
        for each in skipped:
            self.operator.say(f"{each.host} is left out: {each.reason}")
        what = "Apply to" if self.verb == "apply" else "Roll back"
        question = f"{what} {counted(len(due), 'host')}, {self.batch} at a time?"
        if (answer := self.operator.confirm(question)) is None:
            raise InputError("nothing was changed: without a terminal, this needs --yes")
        if not answer:
            raise InputError("nothing was changed: you answered no")

    def roll(self, extras: Mapping[str, Json]) -> Rollout:
        members = [each for each in self.fleet.members if each.name in extras]
        turns: list[HostOutcome] = []
        skipped = list(self.fleet.skipped)
        for batch in _batches(members, self.batch):
            if any(turn.error for turn in turns):
                turns += (HostOutcome(each.name, NOT_STARTED) for each in batch)
                continue
            for name, answer in self.ask_hosts(batch, extras, dry_run=False).items():
                if isinstance(answer, SkippedHost) and answer.harmless:
                    skipped.append(answer)
                    continue
                turns.append(_turn(name, answer))
                self.operator.say(f"{name}: {turns[-1].result}")
        return Rollout(tuple(turns), tuple(skipped))


def apply_to_fleet(
    inventory: Inventory,
    options: Options,
    apply_options: ApplyOptions,
    batch: int,
    operator: FleetOperator,
) -> Rollout:
    with open_fleet(inventory, options, operator.say) as fleet:
        runner = _RolloutRunner(fleet, "apply", apply_options, batch, operator)
        name = datetime.now(timezone.utc).isoformat(timespec="microseconds")
        extras = {each.name: {"roll": name} for each in fleet.members}
        if apply_options.yes and not apply_options.dry_run:
            return runner.roll(extras)
        reports, skipped = runner.rehearse(fleet.members)
        return runner.confirm_and_roll(reports, extras, skipped)


def roll_back_fleet(
    inventory: Inventory,
    named: Sequence[str],
    apply_options: ApplyOptions,
    batch: int,
    operator: FleetOperator,
) -> Rollout:
    """The last apply of each named host; without names, the last `fleet apply`."""
    with open_fleet(inventory, Options(), operator.say) as whole:
        fleet = _only(whole, named) if named else whole
        runner = _RolloutRunner(fleet, "rollback", apply_options, batch, operator)
        reports, skipped = runner.rehearse(fleet.members)
        if not named:
            last = max((str(x.get("roll", "")) for x in reports.values()), default="")
            reports = dict(_of_roll(last, reports, skipped))
            if last:
                operator.say(f"The last fleet apply began at {last[:19].replace('T', ' ')} UTC.")
        extras = {name: {"number": report["number"]} for name, report in reports.items()}
        return runner.confirm_and_roll(reports, extras, skipped)


def _only(fleet: Fleet, named: Sequence[str]) -> Fleet:
    listed = [*(x.name for x in fleet.members), *(x.host for x in fleet.skipped)]
    for name in sorted(set(named).difference(listed)):
        raise InputError(f"no host is called {name!r}{suggestion(name, listed)}")
    members = tuple(each for each in fleet.members if each.name in named)
    skipped = tuple(each for each in fleet.skipped if each.host in named)
    return replace(fleet, members=members, skipped=skipped)


def _of_roll(
    roll: str, reports: Mapping[str, Json], skipped: list[SkippedHost]
) -> Iterator[tuple[str, Json]]:
    """Adds to `skipped` the hosts that may belong to the roll, but cannot be rolled back."""
    for name, report in reports.items():
        if report.get("roll") == roll and not report["buried"]:
            yield name, report
        elif report.get("roll") == roll:
            reason = f"apply {report['number']} was made there since; name the host to undo that"
            skipped.append(SkippedHost(name, reason))
        elif report["error"] and not report["number"]:
            skipped.append(SkippedHost(name, str(report["error"])))


def _batches(members: Sequence[FleetHost], size: int) -> Iterator[Sequence[FleetHost]]:
    return (members[start : start + size] for start in range(0, len(members), size))


def _or_skipped(name: str, answer: Json | SkippedHost) -> Json | SkippedHost:
    if isinstance(answer, SkippedHost) or "result" in answer:
        return answer
    if answer.get("refused"):
        return outcome_data(
            ApplyOutcome(ApplyResult.REFUSED, error=str(answer["error"])), Preview((), ())
        )
    if "skip" in answer:
        return SkippedHost(name, str(answer["skip"]), harmless=True)
    return SkippedHost(name, str(answer.get("error")), bug=bool(answer.get("bug")))


def _turn(name: str, answer: Json | SkippedHost) -> HostOutcome:
    if isinstance(answer, SkippedHost):
        return HostOutcome(name, LOST, answer.reason)
    report = {key: value for key, value in answer.items() if key not in _OWN_KEYS}
    return HostOutcome(name, str(answer["result"]), str(answer.get("error") or ""), report)
