"""Installs the recorder as a systemd unit, through the journal that `tuner rollback` reads."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import replace

from tuner.apply.checks.prepare import scratch_paths
from tuner.apply.consent import Operator, ask, denied, guarded
from tuner.apply.history import open_journal
from tuner.apply.install import journal_entry
from tuner.apply.model import (
    ApplyError,
    ApplyOptions,
    ApplyOutcome,
    ApplyResult,
    Command,
    FileRecord,
    PendingInstall,
    Preview,
    Services,
)
from tuner.apply.rollback import unfinished_entry
from tuner.apply.services.control import HostToChange, target_of
from tuner.apply.storage.tree import WritableTree
from tuner.apply.transaction import Checks, Transaction
from tuner.host.base import encode
from tuner.model.errors import InputError
from tuner.model.evidence import RECORDER_STORE
from tuner.model.patch import FileChange
from tuner.model.selection import Selection
from tuner.model.unknown import CannotCheckError
from tuner.probe.evidence import start_sampler
from tuner.probe.subject import open_subject
from tuner.subsystems.activation import own_steps
from tuner.subsystems.entries import render
from tuner.subsystems.recorder import AT_BOOT_FILE, UNIT, UNIT_FILE, installing
from tuner.watch.own_code import trusted_command
from tuner.watch.watcher import require_live

_AT_BOOT = f"# Written by `tuner watch --install-recorder`.\n[Unit]\nWants={UNIT}\n"
_NOTE = (
    f"The recorder runs as root, now and after each boot. It keeps 14 days in {RECORDER_STORE},"
    " in at most 20 MB, and sends no request. `tuner recommend` then uses what it has seen."
)
_BY_ITSELF = "have your own supervisor run `tuner watch --recorder`"


@guarded
def install_recorder(
    selection: Selection, apply_options: ApplyOptions, operator: Operator
) -> ApplyOutcome:
    target = _recordable(selection)
    tree, journal = WritableTree.of(target.host), open_journal(target.host, apply_options.state_dir)
    main_file = target.facts.apache.config.main_file
    unit = unit_text((*trusted_command(), "watch", "--recorder", "--config", main_file))
    wanted = {UNIT_FILE: encode(unit), AT_BOOT_FILE: encode(_AT_BOOT)}
    before = {path: tree.read(path) for path in wanted}
    if before == wanted:
        operator.say(f"The recorder is installed; `systemctl status {UNIT}` shows how it does.")
        return ApplyOutcome(ApplyResult.NOTHING)
    files = tuple(FileChange(x, before[x], wanted[x]) for x in wanted if before[x] != wanted[x])
    effects = (installing(is_there=before[UNIT_FILE] is not None),)
    steps = tuple(own_steps(effects))
    operator.show(Preview(files, effects, steps, notes=(_NOTE,)))

    scratch = scratch_paths(target, wanted, tree.nearest_directory)
    records = tuple(FileRecord(x.path, scratch[x.path], tree.attributes(x.path)) for x in files)
    if obstacle := denied(tree, journal, records, steps, Services()):
        raise ApplyError(obstacle)
    if apply_options.dry_run:
        return ApplyOutcome(ApplyResult.DRY_RUN)
    ask(operator, apply_options, "Install the recorder?", outage=False)

    with journal.locked():
        if unfinished_entry(journal):
            raise ApplyError("an apply did not finish; `tuner rollback` restores its files")
        if any(tree.read(path) != before[path] for path in wanted):
            raise ApplyError("the files changed meanwhile; run this again")
        entry = journal_entry(target, PendingInstall(main_file, effects, {}), journal, records)
        transaction = Transaction(tree, journal, entry, files, Checks(), operator.say)
        # No server was touched, so no site was checked.
        return replace(transaction.install(steps, may_cut=False), coverage=None)


def unit_text(command: Command) -> str:
    for word in command:
        if not word.isprintable() or re.search(r"""["'\\$%]""", word):
            raise InputError("systemd would read a character of this path as its own", word)
    line = " ".join(f'"{word}"' if " " in word else word for word in command)
    return render(
        "recorder.service.j2", command=line, state_directory=posixpath.basename(RECORDER_STORE)
    )


def _recordable(selection: Selection) -> HostToChange:
    require_live(selection)
    if replace(selection, pid=None, config=None) != Selection():
        raise InputError("the recorder reads a server as it runs: choose it with --pid or --config")
    subject = open_subject(selection, with_evidence=False)
    host, facts = subject.host, subject.facts
    assert host
    if host.entered_through:
        raise ApplyError(f"this Apache is in a container; there, {_BY_ITSELF}")
    if facts.system.systemd is not True:
        raise ApplyError(f"systemd is not running here; {_BY_ITSELF}")
    if os.geteuid():
        raise ApplyError("no permission to install a unit; run as root")
    try:
        start_sampler(host, facts)
    except CannotCheckError as error:
        raise ApplyError(f"nothing to record: {error.unknown}") from None
    return target_of(host, selection, facts)
