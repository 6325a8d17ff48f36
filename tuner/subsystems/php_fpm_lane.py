"""A slow lane's pool in PHP-FPM: a copy of another pool, with its own socket and children.

Each section of the source gets its copy just above it. So the copy is as private as the original,
goes when that file goes, and takes no line that somebody adds at the end.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from tuner.model.facts import Facts
from tuner.model.lane import KIND, SUFFIX, is_own_setting
from tuner.model.php import Pool
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import known
from tuner.subsystems.base import CurrentFiles, SettingsByScope
from tuner.subsystems.edits import COMMENT_TAG, Edit, Insert, Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import not_editable
from tuner.subsystems.php_fpm import PhpFpmSubsystem, pools_by_key

_KEY = re.compile(r"\s*([\w.]+)")


class _CannotCopyError(Exception):
    pass


class LaneSubsystem(PhpFpmSubsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        pools = facts.derived(pools_by_key)
        in_order = sorted(decisions, key=lambda decision: decision.target.scope)
        for key, group in groupby(in_order, key=lambda decision: decision.target.scope):
            own, source = tuple(group), pools[key.removesuffix(SUFFIX)][1]
            try:
                edits = list(_copy(source, own, facts, files))
                edits += _removal(pools[key][1], facts, files) if key in pools else ()
            except _CannotCopyError as error:
                yield from (Unplaced(decision, str(error)) for decision in own)
            else:
                yield from (Placed(own, edit) for edit in edits)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        """A lane that is no true copy would run the site's pages with other rights."""
        found = facts.derived(pools_by_key).get(effect.scope)
        if found and found[1].unlike_source and effect.name == "listen":
            return Setting(effect.name, origin=found[1].unlike_source[0])
        return super().read_back(effect, facts, files)

    def settings(self, facts: Facts) -> SettingsByScope:
        return {}  # The kind "php-fpm" has those of every pool.


def _copy(
    source: Pool, own: Sequence[Decision], facts: Facts, files: CurrentFiles
) -> Iterator[Edit]:
    if not source.sections:
        raise _CannotCopyError(f"copying pool {source.name} needs the host")
    for place, origin in enumerate(source.sections):
        lines = [
            line.strip().replace("$pool", source.name)
            for line in _section(origin, files)[1:]
            if (key := _KEY.match(line)) and not is_own_setting(key[1].lower())
        ]
        if place == 0:
            lines += (f"{x.target.name} = {x.value}" for x in own)
        if lines:
            _check_editable(origin, facts)
            note = f"; {COMMENT_TAG} The slow lane of [{source.name}] below. Edit both alike."
            text = "\n".join([note, f"[{source.name}{SUFFIX}]", *lines, "", ""])
            yield Insert(origin.file, origin.line, text)


def _removal(lane: Pool, facts: Facts, files: CurrentFiles) -> Iterator[Edit]:
    for origin in lane.sections:
        _check_editable(origin, facts)
        lines = _section(origin, files)
        last = max(n for n, line in enumerate(lines) if not line.lstrip().startswith(";"))
        whole = Origin(origin.file, origin.line, origin.line + last)
        yield Rewrite(whole, keep="", value="", mark=";", comment=(), tail=r"\Z")


def _section(origin: Origin, files: CurrentFiles) -> list[str]:
    """From its `[name]` line to the next one, or to the end of the file."""
    found = files.read_bytes(origin.file)
    if (data := known(found)) is None:
        raise _CannotCopyError(str(found) if found is not None else f"{origin.file} has gone")
    text = data.decode("utf-8", "surrogateescape").removesuffix("\n")
    lines = text.split("\n")[origin.line - 1 :]
    ends = (n for n, line in enumerate(lines) if n and line.lstrip().startswith("["))
    return lines[: next(ends, None)]


def _check_editable(origin: Origin, facts: Facts) -> None:
    if obstacle := not_editable(origin, facts):
        raise _CannotCopyError(obstacle)


SUBSYSTEMS = (
    LaneSubsystem(
        KIND, "PHP-FPM", in_an_image=True, not_in_a_shadow=None, drop_in=None, is_per_apache=False
    ),
)
