"""Proves that each edit takes effect, by reading the patched files again."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.host.base import Host
from tuner.host.overlay import OverlayHost
from tuner.model.advice import Advice
from tuner.model.change import Added, Target
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.patch import Patch
from tuner.model.plan import Decision
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.patch.files import make_patch
from tuner.pools.fpm_routes import pool_uses
from tuner.probe.subject import Subject


def proven_patch(subject: Subject, advice: Advice) -> Patch:
    """Reads the host again with the new files laid over it, and drops what would not win."""
    refused: dict[Target, str] = {}
    while True:
        patch = make_patch(advice.plan, subject.facts, subject, refused)
        losers = dict(_losers(subject, patch))
        if not losers:
            return patch
        refused.update(losers)


def _losers(subject: Subject, patch: Patch) -> Iterator[tuple[Target, str]]:
    if subject.host is None or not patch.files:
        return
    from tuner.probe.gather import gather

    overlay = OverlayHost(subject.host, {file.path: file.after for file in patch.files})
    try:
        after = gather(overlay, subject.selection)
    except InputError as error:
        yield from ((x.target, f"the edit would break a file: {error}") for x in patch.decisions)
        return
    for kind, cause in _new_problems(subject.facts, after).items():
        broken = [x for x in patch.decisions if x.target.kind == kind]
        yield from ((x.target, f"the edited files would be refused: {cause}") for x in broken)
    for decision in patch.decisions:
        setting = _setting_after(decision, after)
        if setting and not _holds(setting, decision.value or "", overlay):
            yield decision.target, f"{setting.origin or 'another line'} would override it"


def _holds(setting: Setting, value: str, host: Host) -> bool:
    """A setting has its variables expanded, so a value with one is sought in the winning line."""
    if "${" in value and (origin := setting.origin):
        lines = (known(host.read_text(origin.file)) or "").split("\n")
        return value in "".join(lines[origin.line - 1 : origin.last_line or origin.line])
    return value in (known(setting.value), known(setting.effective))


def _new_problems(before: Facts, after: Facts) -> dict[str, str]:
    def causes(facts: Facts) -> set[tuple[str, str]]:
        found = {("apache", x.cause) for x in facts.apache.config.problems if x.fatal}
        return found | {("php-fpm", x.cause) for f in facts.fpms for x in f.problems if x.fatal}

    return dict(sorted(causes(after) - causes(before)))


def _setting_after(decision: Decision, after: Facts) -> Setting | None:
    """None where the edit wins by construction: in the winning line, or last in its section."""
    change, target = decision.change, decision.target
    if decision.value is None or isinstance(change.constraint, Added) or change.section:
        return None
    unset = Setting(target.name)
    if target.kind == "apache":
        return after.servers.main.setting(target.name)
    if target.kind == "php-fpm":
        pools = (use.pool for use in pool_uses(after) if use.key == target.scope)
        return next((pool.setting(target.name) for pool in pools), unset)
    if target.kind == "sysctl":
        return after.sysctls.persisted.get(target.name, unset)
    if target.kind == "systemd" and after.apache.unit and after.apache.unit.name == target.scope:
        return after.apache.unit.settings.get(target.name, unset)
    if target.kind == "envvars":
        source = known(after.apache.open_files)
        return source.setting if source else unset
    return None
