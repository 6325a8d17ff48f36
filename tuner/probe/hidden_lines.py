"""Finds the lines of tuner's drop-ins that hide a line newer than themselves."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.host.base import Host, Stat
from tuner.model.facts import Facts
from tuner.model.setting import Origin
from tuner.model.unknown import known
from tuner.probe.textfiles import split_lines
from tuner.subsystems.drop_in_notes import PROMISE, earlier_line, is_drop_in, overridden_value
from tuner.subsystems.named_settings import named_settings, same_value


def hiding_lines(host: Host, facts: Facts) -> Iterator[Origin]:
    for setting in named_settings(facts).values():
        origin = setting.origin
        earlier = earlier_line(setting) if origin and is_drop_in(origin.file) else None
        if not (origin and earlier) or same_value(earlier.value, known(setting.value)):
            continue
        text = known(host.read_text(origin.file)) or ""
        said = overridden_value(split_lines(text), setting)
        if said is None or same_value(earlier.value, said) or "${" in earlier.value:
            continue
        if (earlier.value, said) == ("", "0"):  # PHP reads `Off` as nothing.
            continue
        # Without the promise, "Was 800" may be tuner's own value from the apply before.
        if PROMISE in text or _modified_at(host, earlier.origin) >= _modified_at(host, origin):
            yield origin


def _modified_at(host: Host, origin: Origin) -> float:
    found = host.stat(origin.file)
    return found.modified_at if isinstance(found, Stat) else 0
