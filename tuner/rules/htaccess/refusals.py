"""Whether a server's own redirects and rewrite rules turn away the requests for a directory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tuner.httpd.semantics.patterns import regex
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import Directive

STATUSES = ("403", "404", "410", "gone")

_FLAGS = {"f", "forbidden", "g", "gone", *(f"{x}={n}" for x in ("r", "redirect") for n in STATUSES)}
# An expression that matches all of these under a directory is taken to match any file there.
_SAMPLES = ("", "q", "index.php", ".Z9/x y/0~.bak")
# A snapshot may mask a long word, so the host decides nothing by one either.
_OPAQUE = r"[\w:+=~-]{16}|redacted|\(\?<?!|\$\{"
_ANCHORED = r"\^((?:[\w/-](?![?*{]))*)[^|]*"


class _Refusal(NamedTuple):
    pattern: str
    certain: bool = True  # No condition, and no earlier rule, can let a request past it.
    any_case: bool = False
    negated: bool = False


def refuses(server: VirtualHost, url: str, name: str | None = "") -> bool | None:
    """None where that cannot be decided.

    `name` is one file's, empty for everything under `url`, or None for some files there.
    """
    answers = {_refuses(refusal, url, name) for refusal in _refusals(server)}
    return True if True in answers else None if None in answers else False


def _refuses(refusal: _Refusal, url: str, name: str | None) -> bool | None:
    compiled = regex(refusal.pattern, refusal.any_case)
    if compiled is None or re.search(_OPAQUE, refusal.pattern):
        return None
    anchored = re.fullmatch(_ANCHORED, refusal.pattern)
    start, inside = anchored[1].lower() if anchored else "", url.lower()
    reaches = inside.startswith(start) or start.startswith(inside)
    paths = [url + each for each in ((name,) if name else _SAMPLES)]
    if all(bool(compiled.search(path)) != refusal.negated for path in paths):
        excepts_some = refusal.negated and reaches and not name
        return True if refusal.certain and not excepts_some else None
    return None if name is None and (reaches or refusal.negated) else False


@lru_cache(maxsize=64)
def _refusals(server: VirtualHost) -> tuple[_Refusal, ...]:
    main = server.servers.main
    found = [
        refusal
        for owner in dict.fromkeys((main, server))
        for line in (*owner.own("redirect"), *owner.own("redirectmatch"))
        for refusal in _redirect(line)
    ]
    if server.setting("RewriteEngine").effective == "On":
        found += _rewrites(server)
        options = (*server.own("rewriteoptions"), *main.own("rewriteoptions"))
        if server is not main and any("inherit" in line.text.lower() for line in options):
            found += (refusal._replace(certain=False) for refusal in _rewrites(main))
    return tuple(found)


def _redirect(line: Directive) -> Iterator[_Refusal]:
    if len(line.args) == 2 and line.args[0].lower() in STATUSES:
        pattern = line.args[1]
        if line.name == "redirect":  # It matches whole segments.
            pattern = "^" + re.escape(pattern).replace("\\-", "-") + r"(?:(?<=/)|/|$)"
        yield _Refusal(pattern, certain=not line.doubt)


def turns_away(line: Directive) -> bool:
    return line.name == "rewriterule" and bool(_flags(line) & _FLAGS)


def _flags(line: Directive) -> set[str]:
    return set("".join(line.args[2:]).lower().strip("[]").split(","))


def _rewrites(server: VirtualHost) -> Iterator[_Refusal]:
    lines = sorted((*server.own("rewritecond"), *server.own("rewriterule")), key=lambda x: x.order)
    conditional = diverted = False
    for line in lines:
        if turns_away(line):
            yield _Refusal(
                line.args[0].removeprefix("!"),
                certain=not (conditional or diverted or line.doubt),
                any_case=bool(_flags(line) & {"nc", "nocase"}),
                negated=line.args[0].startswith("!"),
            )
        elif line.name == "rewriterule":
            diverted = True
        conditional = line.name == "rewritecond"
