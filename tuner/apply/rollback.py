"""`tuner rollback`: undoes the last apply, or clears up after one that did not finish."""

from __future__ import annotations

from dataclasses import asdict, replace

from tuner.apply.checks import prepare as checking
from tuner.apply.checks.affected_sites import survey_for
from tuner.apply.checks.configtest import check_staged
from tuner.apply.checks.exposure import refuse_exposure
from tuner.apply.checks.memory_room import room_of
from tuner.apply.consent import Operator, ask, denied, guarded
from tuner.apply.history import changeable_host, open_journal
from tuner.apply.model import (
    ApplyError,
    ApplyOptions,
    ApplyOutcome,
    ApplyResult,
    JournalEntry,
    JournalStatus,
    Preview,
    Services,
)
from tuner.apply.services.activation import this_system
from tuner.apply.services.control import (
    APACHE_ACTIONS,
    ActivationPlan,
    HostToChange,
    activation_of,
    refuse_a_reload_that_would_cut,
    refuse_a_stop_without_a_start,
    refuse_what_a_server_would_die_of,
    services_of,
    target_of,
)
from tuner.apply.storage.journal import Journal, busy
from tuner.apply.storage.strays import remove_strays
from tuner.apply.storage.tree import WritableTree
from tuner.apply.transaction import Checks, Transaction, is_edited, turned_back
from tuner.host.base import Host
from tuner.host.overlay import OverlayHost
from tuner.model import change
from tuner.model.errors import InputError
from tuner.model.move import MOVE_KIND
from tuner.model.patch import FileChange
from tuner.model.plan import Effect, Step
from tuner.model.selection import Selection
from tuner.probe.apache.discovery.find import discover
from tuner.probe.gather import gather
from tuner.subsystems.activation import own_steps
from tuner.subsystems.base import RunningSystem
from tuner.subsystems.registry import by_subsystem

_CLOCK_SLACK_S = 2.0  # A start time is derived from the boot time, which shifts with the clock.


@guarded
def rollback(selection: Selection, apply_options: ApplyOptions, operator: Operator) -> ApplyOutcome:
    host = changeable_host(selection)
    journal = open_journal(host, apply_options.state_dir)
    if journal.is_locked():
        raise busy()
    if not apply_options.dry_run:
        remove_strays(journal, operator.say)
    entry = unfinished_entry(journal) or _last_applied(host, selection, journal)
    if entry is None:
        return ApplyOutcome(ApplyResult.NOTHING)
    return restore(host, selection, journal, entry, apply_options, operator)


def unfinished_entry(journal: Journal) -> JournalEntry | None:
    journal.check_private()
    for number in reversed(journal.numbers()):
        if journal.document(number).get("status") in (
            JournalStatus.APPLYING,
            JournalStatus.RESTORING,
        ):
            return journal.load(number)
    return None


def _last_applied(host: Host, selection: Selection, journal: Journal) -> JournalEntry | None:
    """Of the chosen server, if one was chosen."""
    chosen = selection.config or selection.pid or selection.server_root
    main_file = chosen and host.real_path(discover(host, selection).installation.main_file)
    for entry in map(journal.load, reversed(journal.numbers())):
        same = not main_file or host.real_path(entry.reading.config) == main_file
        if same and entry.status is JournalStatus.APPLIED:
            return entry
    return None


def restore(
    host: Host,
    selection: Selection,
    journal: Journal,
    entry: JournalEntry,
    apply_options: ApplyOptions,
    operator: Operator,
) -> ApplyOutcome:
    tree, changes = WritableTree.of(host), journal.changes(entry)

    def contents() -> dict[str, bytes | None]:
        return {each.path: tree.content(each.path, is_link=each.is_link) for each in changes}

    found, old = contents(), {each.path: each.undone for each in changes}
    target = _read_restored(host, replace(selection, **asdict(entry.reading)), old, operator)
    services = services_of(target) if target else Services()
    activation = _activation(host, target, entry, services, apply_options)
    # Through --root, the running kernel is not the one that the entry is about.
    system = this_system() if host.live and not host.entered_through else RunningSystem()
    steps = turned_back(activation.steps, entry, system)
    services = _with_those_down(services, entry.services)
    edits = checking.unloaded_edits(target, steps) if target else ()
    others = checking.unloaded_note([x for x in edits if host.real_path(x) not in old])
    left = [
        note
        for each, _ in by_subsystem(entry.effects)
        for note in each.left_by_undo(entry.applied(each.kind), system)
    ]
    preview = Preview(
        files=tuple(
            FileChange(path, data, old[path])
            for (path, data), each in zip(found.items(), changes)
            if data != each.before
        ),
        effects=tuple(replace(x, was=x.value, value=x.was) for x in entry.effects),
        steps=tuple(steps),
        manual_steps=tuple(turned_back(activation.manual_steps, entry, system)),
        notes=tuple(filter(None, (_story(entry), *left, others, activation.note))),
        removed=tuple(each.path for each in changes if each.before is None),
        rules=entry.rules,
    )
    operator.show(preview)

    edited = [each.path for each in changes if is_edited(found[each.path], each)]
    if edited and not apply_options.force:
        raise ApplyError(
            f"{', '.join(edited)} changed after apply {entry.number}. --force restores it even so,"
            " and keeps a copy of the edited version"
        )
    refuse_exposure(host, selection, entry, changes, apply_options)
    if obstacle := denied(tree, journal, entry.files, steps, services):
        raise ApplyError(obstacle)
    if target:
        refuse_a_stop_without_a_start(target, steps)
        refuse_what_a_server_would_die_of(target.facts, steps)
    if not apply_options.allow_restart:
        refuse_a_reload_that_would_cut(services, steps)
    checks = _checks(target, entry, old, steps, apply_options) if target else Checks()
    for test in () if entry.unfinished or apply_options.force else checks.tests:
        try:
            check_staged(test, old, strict=False)
        except ApplyError as error:
            remedy = "`--force --no-activate` restores the files even so"
            raise ApplyError(f"with the old files, {error}. {remedy}") from None
    if apply_options.dry_run:
        return ApplyOutcome(ApplyResult.DRY_RUN, entry.number)
    # Whoever allowed a stop and start that was cut short has allowed the way back from it.
    outage = preview.outage and not any(step.outage for step in entry.begun)
    ask(
        operator,
        apply_options,
        f"Restore the files from before apply {entry.number}?",
        outage=outage,
    )
    with journal.locked():
        if journal.load(entry.number) != entry or contents() != found:
            raise ApplyError("the files changed meanwhile; run this again")
        if not apply_options.yes:  # The question may have stood for hours.
            refuse_exposure(host, selection, entry, changes, apply_options)
        if target:  # The question may have stood for hours.
            refuse_what_a_server_would_die_of(target.facts, steps)
        entry = replace(entry, services=services)
        if target and steps:
            checks = replace(checks, room=room_of(target.facts, operator.say))
        transaction = Transaction(tree, journal, entry, changes, checks, operator.say)
        return transaction.restore(steps, may_cut=apply_options.allow_restart)


def _read_restored(
    host: Host, selection: Selection, old: checking.Files, operator: Operator
) -> HostToChange | None:
    """The present files may be what is broken, so the host is read with the old ones over it."""
    try:
        return target_of(host, selection, gather(OverlayHost(host, old), selection))
    except InputError as error:
        operator.say(f"The server cannot be read, so it is not reloaded: {error}")
        return None


def _activation(
    host: Host,
    target: HostToChange | None,
    entry: JournalEntry,
    services: Services,
    apply_options: ApplyOptions,
) -> ActivationPlan:
    may_run = host.live and not host.entered_through and apply_options.activate
    if target is None:
        own = tuple(own_steps(entry.effects))
        return ActivationPlan(own) if may_run else ActivationPlan((), own)
    activation = activation_of(target, _needs(entry, services), activate=apply_options.activate)
    running = {fpm.name for fpm in services.fpms}
    down = [
        step
        for step in entry.begun
        if (step.action in APACHE_ACTIONS and services.apache is None)
        or step.subject in {fpm.name for fpm in entry.services.fpms} - running
    ]
    if not down or not may_run:
        return activation
    steps = (
        *activation.steps,
        *{(x.action in APACHE_ACTIONS, x.subject): x for x in down}.values(),
    )
    return ActivationPlan(tuple(sorted(steps, key=lambda step: step.action in APACHE_ACTIONS)))


def _needs(entry: JournalEntry, services: Services) -> tuple[Effect, ...]:
    """An Apache that has run since before the apply never took the values that need a start."""
    then, now = entry.services.apache, services.apache
    others = {name for fpm in services.fpms for name in (fpm.name, f"{fpm.name}.service")}
    same = then and now and then.pid == now.pid and not any(x.outage for x in entry.begun)
    if then and now and same and abs(then.started_at - now.started_at) < _CLOCK_SLACK_S:
        return tuple(
            replace(x, activate=change.Activation.RELOAD)
            if x.activate is change.Activation.RESTART
            and (x.scope not in others or x.kind == MOVE_KIND)
            else x
            for x in entry.effects
        )
    return entry.effects


def _with_those_down(now: Services, then: Services) -> Services:
    fpms = {fpm.name: fpm for fpm in (*then.fpms, *now.fpms)}
    apache = now.apache or then.apache
    if now.apache:  # `_needs` must still see which process ran at the time of the apply.
        apache = replace(now.apache, pid=then.apache.pid if then.apache else 0)
    return Services(apache, tuple(fpms.values()), (*now.stopped_fpms, *then.stopped_fpms))


def _checks(
    target: HostToChange,
    entry: JournalEntry,
    old: checking.Files,
    steps: list[Step],
    apply_options: ApplyOptions,
) -> Checks:
    tests = checking.config_tests(target, target.facts, old, entry.effects, steps)
    if not steps:
        return Checks(tests)
    survey = survey_for(target, old, entry.effects, apply_options.urls, thorough=False)
    return Checks(tests, survey, checking.error_logs(target.facts))


def _story(entry: JournalEntry) -> str:
    if not entry.unfinished:
        return ""
    what = "The rollback of apply" if entry.completed else "Apply"
    last = f" The last step begun was: {entry.begun[-1].title}." if entry.begun else ""
    cause = f" It had failed: {entry.cause}." if entry.cause else ""
    return f"{what} {entry.number} did not finish.{cause}{last}"
