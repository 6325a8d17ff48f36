"""A unified diff that `patch -p1` applies at the root."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tuner.model.checkout import Checkout
from tuner.model.patch import FileChange

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")  # A lone carriage return does not end a line for patch.
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def unified_diff(
    changes: Iterable[FileChange], context: int = 3, checkout: Checkout | None = None
) -> bytes:
    """For a checkout, the root is its top."""
    out: list[bytes] = []
    if checkout:
        changes = [replace(x, path="/" + checkout.name(x.path).lstrip("/")) for x in changes]
    # Links are last, since patch takes what follows one of git's headers for part of it.
    for change in sorted(changes, key=lambda x: x.is_link):
        if change.is_link:
            out += _link(change)
            continue
        old = b"/dev/null" if change.before is None else _name("a" + change.path)
        before, after = _LINE.findall(change.before or b""), _LINE.findall(change.after)
        lines = difflib.diff_bytes(
            difflib.unified_diff, before, after, old, _name("b" + change.path), n=context
        )
        out.extend(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)
    return b"".join(out)


def _link(change: FileChange) -> Iterator[bytes]:
    """In git's form, which GNU patch reads."""
    old, new = _name("a" + change.path), _name("b" + change.path)
    if change.before:
        yield b"diff --git %s %s\ndeleted file mode 120000\n" % (old, new)
        yield b"--- %s\n+++ /dev/null\n@@ -1 +0,0 @@\n-%s" % (old, change.before + _NO_NEWLINE)
    if change.after:
        yield b"diff --git %s %s\nnew file mode 120000\n" % (old, new)
        yield b"--- /dev/null\n+++ %s\n@@ -0,0 +1 @@\n+%s" % (new, change.after + _NO_NEWLINE)


def _name(path: str) -> bytes:
    name = path.encode("utf-8", "surrogateescape")
    if re.fullmatch(rb"[!#-\[\]-~]+", name):
        return name
    return b'"%s"' % re.sub(rb"[^ !#-\[\]-~]", lambda found: b"\\%03o" % found[0][0], name)
