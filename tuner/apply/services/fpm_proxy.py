"""What Apache's connections to PHP-FPM mean for a reload of it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tuner.model.facts import Facts

_WORKERS = ("Proxy", "ProxySet", "ProxyPass", "ProxyPassMatch", "BalancerMember")
_REUSE = re.compile(r"enablereuse=on|disablereuse=off")
_TIMEOUT = re.compile(r"\btimeout=(\d+)s?\b")


def reuse_origin(facts: Facts) -> str | None:
    """The first line that has Apache keep its FastCGI connections open."""
    return next((origin for origin, text in _workers(facts) if _REUSE.search(text)), None)


def shortest_timeout_s(facts: Facts) -> int | None:
    """Of those that are set, and may end a request that waits for PHP."""
    found = facts.servers.find("Timeout", "ProxyTimeout")
    values = [x.directive.text.split()[-1] for x in found]
    values += [value for _, text in _workers(facts) for value in _TIMEOUT.findall(text)]
    return min((int(value) for value in values if value.isdecimal()), default=None)


def _workers(facts: Facts) -> Iterator[tuple[str, str]]:
    for found in facts.servers.find(*_WORKERS):
        text = " ".join(x.text for x in (*found.sections, found.directive)).lower()
        if "fcgi://" in text:
            yield str(found.directive.origin), text
