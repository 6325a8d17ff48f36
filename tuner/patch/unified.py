"""A unified diff that `patch -p1` applies at the root."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable

from tuner.model.patch import FileChange

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")  # A lone carriage return does not end a line for patch.
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def unified_diff(changes: Iterable[FileChange], context: int = 3) -> bytes:
    out: list[bytes] = []
    for change in changes:
        old = b"/dev/null" if change.before is None else _name("a" + change.path)
        before, after = _LINE.findall(change.before or b""), _LINE.findall(change.after)
        lines = difflib.diff_bytes(
            difflib.unified_diff, before, after, old, _name("b" + change.path), n=context
        )
        out.extend(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)
    return b"".join(out)


def _name(path: str) -> bytes:
    name = path.encode("utf-8", "surrogateescape")
    if re.fullmatch(rb"[!#-\[\]-~]+", name):
        return name
    return b'"%s"' % re.sub(rb"[^ !#-\[\]-~]", lambda found: b"\\%03o" % found[0][0], name)
