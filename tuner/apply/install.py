"""`tuner apply`: shows the plan, checks it, asks, and installs exactly that."""

from __future__ import annotations

import os
import posixpath
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Optional

from tuner.advice.advise import check_options
from tuner.advice.pipeline import probe_and_advise
from tuner.advice.plan_results import expectation_of
from tuner.apply.checks import prepare as checking
from tuner.apply.checks.affected_sites import survey_for
from tuner.apply.checks.configtest import ConfigTest, check_staged, safe_order
from tuner.apply.checks.in_effect import not_in_effect
from tuner.apply.checks.memory_room import MemoryRoom, room_of
from tuner.apply.checks.objections import objections, overridden
from tuner.apply.checks.requests import Survey
from tuner.apply.checks.shared_pages import broken_guards
from tuner.apply.consent import Operator, ask, denied, guarded
from tuner.apply.history import changeable_host, open_journal, read_applied
from tuner.apply.model import (
    ApplyError,
    ApplyOptions,
    ApplyOutcome,
    ApplyResult,
    FileRecord,
    JournalEntry,
    JournalStatus,
    PendingInstall,
    Preview,
    ReadingOptions,
    Services,
)
from tuner.apply.pending import fingerprints, move_digest, pending_install, stale_files
from tuner.apply.rollback import restore, unfinished_entry
from tuner.apply.services import apache as control
from tuner.apply.services.activation import this_system
from tuner.apply.services.control import (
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
from tuner.apply.storage.saved_plan import NAME, check_remedies, load_plan
from tuner.apply.storage.strays import remove_strays
from tuner.apply.storage.tree import WritableTree
from tuner.apply.transaction import Checks, Transaction
from tuner.host.base import MAX_FILE_BYTES, Host
from tuner.host.live import LiveHost
from tuner.host.overlay import OverlayHost, found_at
from tuner.httpd.semantics.page_cache import RULE as PAGE_CACHE
from tuner.model.advice import Advice
from tuner.model.apache import State
from tuner.model.budget import APACHE
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.move import MOVE_KIND, PHP, Move
from tuner.model.options import Options
from tuner.model.patch import Link
from tuner.model.plan import Action, Effect, Step
from tuner.model.selection import Selection
from tuner.model.text import wrap
from tuner.model.unknown import Fact
from tuner.patch.proposal import proposal_for
from tuner.probe.gather import gather
from tuner.probe.subject import Subject
from tuner.subsystems.activation import testing_servers
from tuner.subsystems.base import RunningSystem
from tuner.subsystems.registry import by_subsystem

SHOWN_FILES = 5


@guarded
def apply(
    selection: Selection,
    options: Options,
    plan_file: str | None,
    apply_options: ApplyOptions,
    operator: Operator,
) -> ApplyOutcome:
    check_options(options)
    saved = _saved_plan(plan_file, options) if plan_file else None
    host = changeable_host(selection)
    journal = open_journal(host, apply_options.state_dir)
    if os.geteuid() == 0 or journal.is_writable():
        if journal.is_locked():
            raise busy()
        if not apply_options.dry_run:
            remove_strays(journal, operator.say)
        if entry := unfinished_entry(journal):
            # Nobody has seen the files of a crashed apply at work, so they are not built upon.
            outcome = restore(host, selection, journal, entry, apply_options, operator)
            if outcome.result is not ApplyResult.ROLLED_BACK or outcome.error:
                return outcome
    if saved:  # As far as the plan's own search went: only --risky moves .htaccess files.
        selection = replace(selection, thorough=options.is_thorough)
    subject, advice = probe_and_advise(
        selection, options, partial(read_applied, state_dir=apply_options.state_dir)
    )
    pending = saved or _own_plan(subject, advice, options)
    assert subject.host
    if subject.facts.apache.state is State.ABSENT:
        raise InputError("Apache is not installed here; `tuner generate` writes the files")
    target = target_of(subject.host, subject.selection, subject.facts)
    if saved and not _is_installed(saved, target.host):
        _refuse_stale(pending, target.host, target.facts)
        if saved.move != move_digest(advice.move):
            raise InputError("PHP's settings have changed since the plan was made; make it again")
    elif saved or not pending.files:
        operator.show(Preview((), (), by_hand=pending.by_hand, left_out=pending.left_out))
        return ApplyOutcome(ApplyResult.NOTHING)
    return _install(target, pending, advice, journal, apply_options, operator)


def _saved_plan(path: str, options: Options) -> PendingInstall:
    if replace(options, risky=False, remedies=()) != Options():
        raise InputError("--plan installs the plan as saved: give advice options to `generate`")
    pending = load_plan(os.path.join(path, NAME) if os.path.isdir(path) else path)
    if pending.inputs is None:
        raise InputError("it was made from a snapshot; run `generate` on the host", path)
    if pending.risky and not options.risky:
        raise InputError(f"it holds risky changes ({', '.join(pending.risky)}); add --risky", path)
    check_remedies(pending, options, path)
    return pending


def _own_plan(subject: Subject, advice: Advice, options: Options) -> PendingInstall:
    for rule in advice.plan.crashed:  # Another rule's change may need that one's beside it.
        raise RuntimeError(f"rule {rule.rule} failed: {rule.reason}; --skip leaves it out")
    pending = pending_install(proposal_for(subject, advice))
    # Whoever asks for a move must hear why a tree stays.
    stays = (x for x in advice.plan.items if x.rule.id == "allow-override" and not x.decisions)
    why = [line for x in stays if options.risky for step in x.finding.steps for line in wrap(step)]
    return replace(pending, left_out=(*pending.left_out, *why))


def _is_installed(pending: PendingInstall, host: Host) -> bool:
    return all(found_at(host, file) == file.after for file in pending.files)


def _refuse_stale(pending: PendingInstall, host: Host, facts: Facts) -> None:
    main_file = facts.apache.config.main_file
    if host.real_path(pending.main_file) != host.real_path(main_file):
        raise InputError(f"the plan is for {pending.main_file}, and this server reads {main_file}")
    if stale := stale_files(pending, host, fingerprints(host, facts, pending.effects)):
        more = ", ..." if stale[SHOWN_FILES:] else ""
        names = ", ".join(stale[:SHOWN_FILES]) + more
        raise InputError(f"changed since the plan was made: {names}; make the plan again")


def _install(
    target: HostToChange,
    pending: PendingInstall,
    advice: Advice,
    journal: Journal,
    apply_options: ApplyOptions,
    operator: Operator,
) -> ApplyOutcome:
    tree, activation = (
        WritableTree.of(target.host),
        activation_of(target, pending.effects, activate=apply_options.activate),
    )
    # A new file goes first: it does nothing until something includes it.
    files = {x.path: x.after for x in sorted(pending.files, key=lambda x: x.before is not None)}
    after, losers = _read_with(target, files, pending.effects, advice.move)
    tests = checking.config_tests(target, after, files, pending.effects, activation.steps)
    preview = _preview(target, pending, activation, tested=bool(tests))
    operator.show(preview)

    scratch = checking.scratch_paths(target, files, tree.nearest_directory)
    records = {
        x.path: FileRecord(x.path, scratch[x.path], None, is_link=True)
        if x.is_link
        else FileRecord(x.path, scratch[x.path], tree.attributes(x.path))
        for x in pending.files
    }
    services, steps = services_of(target), activation.steps
    if obstacle := denied(tree, journal, tuple(records.values()), steps, services):
        if not apply_options.dry_run:
            raise ApplyError(obstacle)
        operator.say(f"Not tested: {obstacle}.")
        return ApplyOutcome(ApplyResult.DRY_RUN)
    restart = any(x.action is Action.RESTART for x in (*steps, *activation.manual_steps))
    for objection in chain(
        losers, objections(target.facts, after, pending.effects, restart=restart)
    ):
        raise ApplyError(objection)
    refuse_a_stop_without_a_start(target, steps)
    if not apply_options.allow_restart:
        refuse_a_reload_that_would_cut(services, steps)
    order = _tested_order(tests, files, operator)
    refuse_what_a_server_would_die_of(after, steps)
    survey = Survey()
    if steps:
        survey = survey_for(
            target,
            files,
            pending.effects,
            apply_options.urls,
            thorough=bool(pending.alters_answers),
        )
    if apply_options.dry_run:
        return ApplyOutcome(ApplyResult.DRY_RUN)
    ask(operator, apply_options, "Apply these changes?", outage=preview.outage)

    with journal.locked():
        if unfinished_entry(journal):
            raise ApplyError("another apply did not finish; `tuner rollback` restores its files")
        host = changeable_host(target.selection)  # The question may have stood for hours.
        now = target_of(host, target.selection, gather(host, target.selection))
        _refuse_stale(pending, host, now.facts)
        if activation_of(now, pending.effects, activate=apply_options.activate).steps != steps:
            raise ApplyError("a server was started or stopped meanwhile; run this again")
        refuse_what_a_server_would_die_of(after, steps)
        entry = journal_entry(now, pending, journal, tuple(records[path] for path in order))
        entry = replace(entry, expectation=expectation_of(advice, after))
        room = room_of(now.facts, operator.say) if steps else MemoryRoom()
        php_differences: Callable[[], list[str]] = list
        if _compares_php(now, pending.effects, steps):
            from tuner.apply.checks.php_settings import SettingsComparison

            php_differences = SettingsComparison(now, journal, room, operator.say).differences
        checks = Checks(
            tests,
            survey,
            checking.error_logs(now.facts) if steps else (),
            lambda: (
                _not_working(_read_again(now, entry.services), pending, survey, operator)
                or php_differences()
            ),
            checking.unloaded_edits(now, steps),
            room,
            must_compare=bool(pending.alters_answers),
        )
        changes = {file.path: file for file in pending.files}
        ordered = [changes[path] for path in order]
        transaction = Transaction(tree, journal, entry, ordered, checks, operator.say)
        return transaction.install(steps, may_cut=apply_options.allow_restart)


def _compares_php(target: HostToChange, effects: Sequence[Effect], steps: Sequence[Step]) -> bool:
    """Whether PHP-FPM is about to take over from a running mod_php."""
    is_moving = any((effect.kind, effect.name) == (MOVE_KIND, PHP) for effect in effects)
    return bool(is_moving and steps and target.facts.apache.service)


def _not_working(
    facts: Facts, pending: PendingInstall, survey: Survey, operator: Operator
) -> list[str]:
    failures = not_in_effect(facts, pending.effects, survey.requests)
    if not failures and PAGE_CACHE in pending.remedies:
        return broken_guards(LiveHost(), facts, survey.requests, operator.say)
    return failures


class _NotingHost(OverlayHost):
    def __init__(self, below: Host, files: checking.Files) -> None:
        super().__init__(below, files)
        self.unread = {path for path, data in files.items() if not isinstance(data, Link)}

    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        self.unread.discard(self.real_path(path))
        return super().read_bytes(path, limit_bytes=limit_bytes, follow=follow)


def _read_with(
    target: HostToChange, files: checking.Files, effects: Sequence[Effect], move: Move | None
) -> tuple[Facts, list[str]]:
    """The host as it will be, and the changes that would not win there.

    A plan can hold no file that is none of tuner's business.
    """
    overlay = _NotingHost(target.host, files)
    try:
        after = gather(overlay, target.selection)
    except InputError as error:
        raise ApplyError(f"the plan would break a file: {error}") from None
    losers = list(overridden(after, overlay, effects))
    own = {target.host.real_path("/etc/fstab"), *(x.path for x in (move.files if move else ()))}
    for path in sorted(overlay.unread - own):
        raise InputError("the plan writes this, which is not a file of this server", path)
    return after, losers


def _read_again(target: HostToChange, services: Services) -> Facts:
    parent = services.apache and control.find_parent(services.apache)
    if services.apache and not parent:
        raise ApplyError("Apache is no longer running")
    # Only the error log shows that a reload has cut the worker limit.
    selection = replace(target.selection, pid=parent.pid if parent else None, no_logs=False)
    return gather(LiveHost(), selection)


def _tested_order(
    tests: tuple[ConfigTest, ...], files: checking.Files, operator: Operator
) -> list[str]:
    staged = {test.program: check_staged(test, files) for test in tests}
    for program, done in staged.items():
        operator.say(
            f"The new files pass the test of {program}."
            if done
            else f"No copy can be staged here: {program} tests the files once they are in place."
        )
    return safe_order(tests, files)


def _preview(
    target: HostToChange, pending: PendingInstall, activation: ActivationPlan, *, tested: bool
) -> Preview:
    def notes() -> Iterator[str]:
        yield from (f"This rests on an estimate: {title}." for title in pending.estimates)
        if names := ", ".join(pending.alters_answers):
            yield f"Risky, so the site's own URLs are compared too: {names}."
        if _compares_php(target, pending.effects, activation.steps):
            yield (
                "To compare PHP's settings, tuner puts a script named tuner-check-*.php in the"
                " sites' directories, each for one request. It answers only tuner's password."
            )
        yield checking.unloaded_note(checking.unloaded_edits(target, activation.steps))
        needs_httpd = APACHE in testing_servers(pending.effects, target.facts)
        if target.is_here and needs_httpd and not tested:
            yield "There is no httpd here that tuner may run, so the files are not tested."
        yield activation.note

    return Preview(
        files=pending.files,
        effects=pending.effects,
        steps=activation.steps,
        manual_steps=activation.manual_steps,
        notes=tuple(filter(None, notes())),
        rules=pending.rules,
        by_hand=pending.by_hand,
        left_out=pending.left_out,
    )


def journal_entry(
    target: HostToChange, pending: PendingInstall, journal: Journal, records: tuple[FileRecord, ...]
) -> JournalEntry:
    tree, given, now = WritableTree.of(target.host), target.selection, time.time()
    missing = {
        x for each in records for x in tree.missing_directories(posixpath.dirname(each.path))
    }
    system = this_system() if target.is_here else RunningSystem()
    before = {
        x.kind: x.remember(own, target.facts, system) for x, own in by_subsystem(pending.effects)
    }
    root = given.server_root and target.found.invocation.server_root
    return JournalEntry(
        number=max(journal.numbers(), default=0) + 1,
        status=JournalStatus.APPLYING,
        started_at=now,
        changed_at=now,
        user=os.environ.get("SUDO_USER") or _user_name(),
        reading=ReadingOptions(
            pending.main_file, root, given.defines, given.env, given.before, given.after
        ),
        rules=pending.rules,
        effects=pending.effects,
        files=records,
        directories=tuple(sorted(missing)),
        services=services_of(target),
    ).remembering(before)


def _user_name() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())
