"""What tuner set and has been undone, and what others set and tuner's files undo."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.tunables import SIZING
from tuner.model.applied import DriftCause, LostChange
from tuner.model.finding import Finding, Severity
from tuner.model.profile import Pins
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown, known
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.subsystems.named_settings import named_settings, same_value, setting_label

MOST_NAMED = 4

_TITLES = {
    DriftCause.FILE_GONE: "{file} is gone",
    DriftCause.LINE_GONE: "tuner's {name} is gone",
    DriftCause.EDITED: "tuner's {name} has been changed",
    DriftCause.OVERRIDDEN: "tuner's {name} is overridden",
    DriftCause.KERNEL: "the kernel does not have tuner's {name}",
}


@rule(
    "drift",
    Severity.WARNING,
    risk="None: it changes nothing.",
    activation="Nothing to activate.",
    sources=("tuner's journal",),
)
def drift(ctx: Context) -> Results:
    """Say where something that `tuner apply` set is gone or overridden.

    Configuration management may purge tuner's file or put an old value back, a later line may win,
    and another program may reset a kernel value. What a later apply or a rollback changed does
    not count. If the new value is meant, pin it in a profile, and this rule accepts it.

    It needs the journal, so it runs on the host and not on a snapshot.
    """
    for found in ctx.drifts:
        if isinstance(found, Unknown):
            yield found
        elif not _is_pinned(found, ctx.profile.pin):
            name = found.effects[0].name if found.effects else f"{found.directive} line"
            yield Finding(
                "Drift: " + _TITLES[found.cause].format(file=found.file, name=name),
                drift_text(found),
                evidence=(Origin(found.file, found.line),) if found.line else (),
                steps=tuple(_steps(found)),
                severity=Severity.INFO if _gave_way(found) else None,
            )


def drift_text(found: LostChange) -> str:
    number, place = found.number, f"{found.file}:{found.line}"
    values = [f"{x.name} {x.value}" for x in found.effects]
    named = ", ".join(values[:MOST_NAMED]) + (" and more" if values[MOST_NAMED:] else "")
    named = setting_label(named, ", ".join(sorted({x.scope for x in found.effects} - {""})))
    if found.cause is DriftCause.FILE_GONE:
        held = f", and with it {named}" if named else ""
        return f"{found.file}, which apply {number} wrote, is gone{held}."
    if not values:
        return f"{found.file} no longer has the {found.directive} line that apply {number} wrote."
    if found.cause is DriftCause.KERNEL:
        now = f"the kernel has {found.now}, though {place} still sets it"
    elif found.cause is DriftCause.OVERRIDDEN:
        now = f"{place} is read later, and sets {found.now}"
    elif found.line:
        now = f"{place} sets {found.now} now"
    else:
        now = f"{found.file} no longer sets it"
    return f"Apply {number} set {named}, but {now}."


def _steps(found: LostChange) -> Iterator[str]:
    if found.cause is DriftCause.KERNEL:
        commands = "; ".join(found.commands)
        yield f"Set it with `{commands}`. If it changes again, look for what sets it."
    elif found.cause is DriftCause.OVERRIDDEN:
        yield f"To return to tuner's value, remove {found.file}:{found.line} and reload."
    else:
        copy = f" {found.copy} has the file as it was applied." if found.copy else ""
        yield (
            "If configuration management did this, make the change there. Else put it back and"
            f" reload.{copy}"
        )
    can_pin = found.now is not None
    yield f"If it is meant, {'pin the new value or ' * can_pin}skip `drift` in a profile."


def _gave_way(found: LostChange) -> bool:
    """tuner's line was taken out in favour of a newer one, as `hidden-line` advises."""
    is_replaced = found.cause is DriftCause.LINE_GONE and found.line is not None
    return is_replaced and not same_value(found.now or "", found.effects[0].was)


def _is_pinned(found: LostChange, pins: Pins) -> bool:
    if found.now is None:
        return False
    effect = found.effects[0]
    pinned = {**pins.apache, **pins.sysctl, **pins.php_fpm.get(effect.scope.partition("/")[2], {})}
    return same_value(found.now, pinned.get(effect.name))


@rule(
    "hidden-line",
    Severity.WARNING,
    risk="None: it changes nothing.",
    activation="Nothing to activate.",
    sources=(HTTPD,),
)
def hidden_line(ctx: Context) -> Results:
    """Say where a drop-in of tuner's hides a line that was changed after it.

    `zz-tuner.conf` is read late, so that its values win. If you then set MaxRequestWorkers 1200 in
    your own file, tuner's 800 still wins, and nothing tells you. The comment above each of tuner's
    lines says what it overrode, so this needs no journal: it works after a patch or the role too.
    """
    if not ctx.facts.hiding_lines:
        return
    for target, setting in named_settings(ctx.facts).items():
        from tuner.subsystems.drop_in_notes import earlier_line

        own, earlier = setting.origin, earlier_line(setting)
        if own and earlier and own in ctx.facts.hiding_lines:
            name, value = setting_label(target.name, target.scope), known(setting.value)
            block = " with the other MPM lines beside it" * (target.name in SIZING)
            yield Finding(
                f"tuner's drop-in hides a newer {name}",
                f"{earlier.origin} sets {earlier.value}, which it did not when tuner wrote {own}."
                f" tuner's {value} still wins.",
                evidence=(earlier.origin, own),
                steps=(
                    f"To use {earlier.value}, delete {own}{block}. `tuner recommend` then says"
                    " whether it fits, and what to reload or restart.",
                    f"To keep {value}, set that in {earlier.origin} too.",
                ),
            )
