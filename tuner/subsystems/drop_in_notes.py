"""What the comments in tuner's drop-ins say of the lines that they override.

A drop-in is read late, so it also hides whatever is written later in an earlier file. Only the
comment shows that such a line is newer than the drop-in, and was never weighed.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from tuner.model.setting import Setting, Shadowed
from tuner.model.unknown import known
from tuner.subsystems.registry import subsystems

UNCHANGED = "Unchanged, and repeated so that the set stays consistent."
# In the header of a drop-in whose comments can be trusted after a second apply.
PROMISE = "`tuner check` warns when this file hides a newer line."

_COMMENT = r"\s*[#;] tuner: (.*?)\s*"
_OVERRIDES = re.compile(r"Overrides (?:no line|(.*))\.")
_WAS = re.compile(r"Was (?:not set\b|(.*?)\.(?: |$))")


def is_drop_in(path: str) -> bool:
    return posixpath.basename(path) in {each.drop_in for each in subsystems().values()}


def earlier_line(setting: Setting) -> Shadowed | None:
    """The one that would win without tuner's drop-ins."""
    lines, value = list(setting.shadows), known(setting.value)
    if setting.origin and value is not None:
        lines.append(Shadowed(value, setting.origin))
    return next((x for x in reversed(lines) if not is_drop_in(x.origin.file)), None)


def override_note(setting: Setting, said: str | None) -> str:
    """For a new line in a drop-in, unless what its comment has `said` is the earlier line."""
    earlier = earlier_line(setting)
    if setting.origin is None or (earlier and earlier.value == said):
        return ""
    return f"Overrides {earlier.value if earlier else 'no line'}."


def overridden_value(lines: Sequence[str], setting: Setting) -> str | None:
    """By the comment above the winning line: empty if no line set it, None if it does not say."""
    assert setting.origin
    comment: list[str] = []
    for line in reversed(lines[: setting.origin.line - 1]):
        if not (found := re.fullmatch(_COMMENT, line)):
            break
        comment.insert(0, found[1])
    said = next(filter(None, map(_OVERRIDES.fullmatch, comment)), _WAS.match(" ".join(comment)))
    if said:
        return said[1] or ""
    return known(setting.value) if UNCHANGED in comment else None
