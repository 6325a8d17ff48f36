"""`tuner fleet apply` and `rollback`: a batch at a time, until the first failure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone
from typing import Protocol

from tuner.fleet.wire import Json
from tuner.model.applying import Outcome, Preview, Result, Wishes
from tuner.model.errors import InputError, suggestion
from tuner.model.fleet import LOST, NOT_STARTED, Inventory, Roll, Skipped, Turn
from tuner.model.options import Options
from tuner.model.units import counted
from tuner.render.applying import outcome_data
from tuner.workflows.fleet_hosts import Fleet, Member, open_fleet

_OWN_KEYS = ("shown", "roll", "buried")  # Between the agent and this module only.


class Overseer(Protocol):
    def show(self, turns: Sequence[Turn]) -> None: ...

    def say(self, text: str) -> None: ...

    def confirm(self, question: str) -> bool | None:
        """None where there is nobody to ask."""


@dataclass(frozen=True)
class _Campaign:
    fleet: Fleet
    verb: str
    wishes: Wishes
    batch: int
    overseer: Overseer

    def ask_hosts(
        self, members: Sequence[Member], extras: Mapping[str, Json], *, dry_run: bool
    ) -> dict[str, Json | Skipped]:
        jobs = []
        for each in members:
            wishes = replace(
                self.wishes,
                yes=True,
                dry_run=dry_run,
                urls=(*self.wishes.urls, *each.urls),
                state_dir=self.wishes.state_dir or each.state_dir,
            )
            jobs.append(each.job(self.verb, wishes=asdict(wishes), **extras.get(each.name, {})))
        answers = dict(self.fleet.courier.deliver(jobs))
        return {each.name: _or_skipped(each.name, answers[each.name]) for each in members}

    def rehearse(self, members: Sequence[Member]) -> tuple[dict[str, Json], list[Skipped]]:
        answers = self.ask_hosts(members, {}, dry_run=True)
        reports = {name: x for name, x in answers.items() if not isinstance(x, Skipped)}
        return reports, [x for x in answers.values() if isinstance(x, Skipped)]

    def confirm_and_roll(
        self, reports: Mapping[str, Json], extras: Mapping[str, Json], skipped: Sequence[Skipped]
    ) -> Roll:
        """Changes nothing unless every host's dry run passed."""
        turns = [_turn(name, report) for name, report in reports.items()]
        due = [turn for turn in turns if turn.result == Result.DRY_RUN]
        self.overseer.show(due)
        if self.wishes.dry_run or not due:
            return Roll(tuple(turns), (*self.fleet.skipped, *skipped))
        if any(turn.error for turn in turns):
            held = (replace(x, result=NOT_STARTED) if x in due else x for x in turns)
            return Roll(tuple(held), (*self.fleet.skipped, *skipped))
        self._consent(due, [*self.fleet.skipped, *skipped])
        agreed = {x.host: {**extras[x.host], "shown": reports[x.host]["shown"]} for x in due}
        done = self.roll(agreed)
        idle = [turn for turn in turns if turn.host not in agreed]
        return Roll((*done.turns, *idle), (*done.skipped, *skipped))

    def _consent(self, due: Sequence[Turn], skipped: Sequence[Skipped]) -> None:
        outages = sum(bool(turn.report.get("outage")) for turn in due)
        if outages and not self.wishes.allow_restart:
            raise InputError(
                f"nothing was changed: this needs a stop and start on {counted(outages, 'host')},"
                " which is an outage. Add --allow-restart, or --no-activate to write the files only"
            )
        if self.wishes.yes:
            return
        for each in skipped:
            self.overseer.say(f"{each.host} is left out: {each.reason}")
        what = "Apply to" if self.verb == "apply" else "Roll back"
        question = f"{what} {counted(len(due), 'host')}, {self.batch} at a time?"
        if (answer := self.overseer.confirm(question)) is None:
            raise InputError("nothing was changed: without a terminal, this needs --yes")
        if not answer:
            raise InputError("nothing was changed: you answered no")

    def roll(self, extras: Mapping[str, Json]) -> Roll:
        members = [each for each in self.fleet.members if each.name in extras]
        turns: list[Turn] = []
        skipped = list(self.fleet.skipped)
        for batch in _batches(members, self.batch):
            if any(turn.error for turn in turns):
                turns += (Turn(each.name, NOT_STARTED) for each in batch)
                continue
            for name, answer in self.ask_hosts(batch, extras, dry_run=False).items():
                if isinstance(answer, Skipped) and answer.harmless:
                    skipped.append(answer)
                    continue
                turns.append(_turn(name, answer))
                self.overseer.say(f"{name}: {turns[-1].result}")
        return Roll(tuple(turns), tuple(skipped))


def apply_to_fleet(
    inventory: Inventory, options: Options, wishes: Wishes, batch: int, overseer: Overseer
) -> Roll:
    with open_fleet(inventory, options, overseer.say) as fleet:
        campaign = _Campaign(fleet, "apply", wishes, batch, overseer)
        name = datetime.now(timezone.utc).isoformat(timespec="microseconds")
        extras = {each.name: {"roll": name} for each in fleet.members}
        if wishes.yes and not wishes.dry_run:
            return campaign.roll(extras)
        reports, skipped = campaign.rehearse(fleet.members)
        return campaign.confirm_and_roll(reports, extras, skipped)


def roll_back_fleet(
    inventory: Inventory, named: Sequence[str], wishes: Wishes, batch: int, overseer: Overseer
) -> Roll:
    """The last apply of each named host; without names, the last `fleet apply`."""
    with open_fleet(inventory, Options(), overseer.say) as whole:
        fleet = _only(whole, named) if named else whole
        campaign = _Campaign(fleet, "rollback", wishes, batch, overseer)
        reports, skipped = campaign.rehearse(fleet.members)
        if not named:
            last = max((str(x.get("roll", "")) for x in reports.values()), default="")
            reports = dict(_of_roll(last, reports, skipped))
            if last:
                overseer.say(f"The last fleet apply began at {last[:19].replace('T', ' ')} UTC.")
        extras = {name: {"number": report["number"]} for name, report in reports.items()}
        return campaign.confirm_and_roll(reports, extras, skipped)


def _only(fleet: Fleet, named: Sequence[str]) -> Fleet:
    listed = [*(x.name for x in fleet.members), *(x.host for x in fleet.skipped)]
    for name in sorted(set(named).difference(listed)):
        raise InputError(f"no host is called {name!r}{suggestion(name, listed)}")
    members = tuple(each for each in fleet.members if each.name in named)
    skipped = tuple(each for each in fleet.skipped if each.host in named)
    return replace(fleet, members=members, skipped=skipped)


def _of_roll(
    roll: str, reports: Mapping[str, Json], skipped: list[Skipped]
) -> Iterator[tuple[str, Json]]:
    """Adds to `skipped` the hosts that may belong to the roll, but cannot be rolled back."""
    for name, report in reports.items():
        if report.get("roll") == roll and not report["buried"]:
            yield name, report
        elif report.get("roll") == roll:
            reason = f"apply {report['number']} was made there since; name the host to undo that"
            skipped.append(Skipped(name, reason))
        elif report["error"] and not report["number"]:
            skipped.append(Skipped(name, str(report["error"])))


def _batches(members: Sequence[Member], size: int) -> Iterator[Sequence[Member]]:
    return (members[start : start + size] for start in range(0, len(members), size))


def _or_skipped(name: str, answer: Json | Skipped) -> Json | Skipped:
    if isinstance(answer, Skipped) or "result" in answer:
        return answer
    if answer.get("refused"):
        return outcome_data(Outcome(Result.REFUSED, error=str(answer["error"])), Preview((), ()))
    if "skip" in answer:
        return Skipped(name, str(answer["skip"]), harmless=True)
    return Skipped(name, str(answer.get("error")), bug=bool(answer.get("bug")))


def _turn(name: str, answer: Json | Skipped) -> Turn:
    if isinstance(answer, Skipped):
        return Turn(name, LOST, answer.reason)
    report = {key: value for key, value in answer.items() if key not in _OWN_KEYS}
    return Turn(name, str(answer["result"]), str(answer.get("error") or ""), report)
