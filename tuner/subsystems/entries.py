"""What the templates are given: a value with its comment."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from tuner.model.facts import Facts
from tuner.model.plan import Decision
from tuner.model.setting import Origin
from tuner.model.text import wrap
from tuner.resources import data_directory
from tuner.subsystems.drop_in_notes import PROMISE, is_drop_in, override_note
from tuner.subsystems.edits import COMMENT_TAG

if TYPE_CHECKING:
    from jinja2 import Environment

COMMENT_WIDTH = 66
ASSIGNMENT = r"[^=\n]+=[ \t]*"  # A `key = value` line, up to the value.


@dataclass(frozen=True)
class TemplateEntry:
    name: str
    value: str
    comment: tuple[str, ...]
    lines: tuple[str, ...] = ()  # For Apache, where one entry may be a whole section.


def entry(decision: Decision) -> TemplateEntry:
    return TemplateEntry(decision.target.name, decision.value or "", comment(decision))


def comment(decision: Decision, subject: str = "") -> tuple[str, ...]:
    """Why, and what it was. ASCII, so that it suits a file in any encoding.

    `subject` names the setting, on a line that has several.
    """
    change = decision.change
    was = f"Was {change.was}." if change.was is not None else "Was not set."
    if change.current.origin is None and change.was is not None:
        was = f"Was not set ({change.was})."
    if subject:
        was = f"{subject} w{was[1:]}"
    text = f"{was} {change.reason}".encode("ascii", "backslashreplace").decode()
    # A final backslash would make httpd and systemd read the next line as part of the comment.
    lines = [line + " ." * line.endswith("\\") for line in wrap(text, width=COMMENT_WIDTH)]
    if change.current.origin and is_drop_in(change.current.origin.file):
        lines.append(override_note(change.current, change.was))
    return tuple(f"{COMMENT_TAG} {line}" for line in (*lines, change.note) if line)


def not_editable(origin: Origin, facts: Facts) -> str:
    """Why this line may not be edited, or nothing."""
    if origin.via:
        return f"a macro writes it, at {origin}, for the Use at {origin.via[-1]}"
    if not origin.file.startswith("/"):
        return f"it is given on the command line, with {origin.file}"
    owner = facts.managed.get(origin.file)
    return f"{origin.file} is managed by {owner}: set it there" if owner else ""


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def header(mark: str) -> str:
    return render("header.j2", mark=mark, promise=PROMISE)


@cache
def _environment() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    return Environment(
        loader=FileSystemLoader(data_directory("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


def is_plain_path(path: str) -> bool:
    return "\0" not in path and path == posixpath.normpath("/" + path.lstrip("/"))
