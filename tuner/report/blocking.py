"""Lines of Apache configuration that refuse the bots of a flood."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator

from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.incidents import Incident, Sender
from tuner.model.setting import Origin

# Blocking these by name would shut out search results, or every client of an API.
_NOT_BY_NAME = ("search-engine", "http-library", "browser-automation", "monitoring")
# A snapshot can hold anything, so nothing but these characters reaches a line.
_NAME = r"[A-Za-z_][A-Za-z\d _.-]{0,39}"
_LINE_CHARACTERS = 66
_DENIAL = ("require", "all denied")


def is_blockable_by_name(sender: Sender) -> bool:
    long_enough = len(sender.name) > 3  # A shorter one is part of some browser's name too.
    return (
        long_enough
        and sender.purpose not in _NOT_BY_NAME
        and bool(re.fullmatch(_NAME, sender.name))
    )


def blocking_lines(incident: Incident) -> tuple[str, ...]:
    """<If> is merged last and only where it holds, so this covers every site and opens nothing."""
    tests = list(_tests(incident))
    if not tests:
        return ()
    lines = [f'<If "{tests[0]}']
    for test in tests[1:]:
        if len(lines[-1]) + len(test) + 4 <= _LINE_CHARACTERS:
            lines[-1] += f" || {test}"
        else:
            lines[-1] += " \\"
            lines.append(f"  || {test}")
    return (*lines[:-1], lines[-1] + '">', "  Require all denied", "</If>")


def blocked_at(incident: Incident, servers: VirtualHosts) -> Origin | None:
    """Where the configuration already refuses all of them, on every site, by these same tests."""
    wanted, first = set(_tests(incident)), None
    for found in servers.find("If") if wanted else ():
        section = found.directive
        denies = [(x.name, x.text.lower()) for x in section.children or ()] == [_DENIAL]
        tests = {test.strip() for test in section.text.split("||")}
        if denies and wanted & tests and found.server is servers.main and not found.sections:
            wanted, first = wanted - tests, first or section.origin
    return None if wanted else first


def _tests(incident: Incident) -> Iterator[str]:
    for sender in incident.senders:
        if is_blockable_by_name(sender):
            yield f"%{{HTTP_USER_AGENT}} =~ /{sender.name.replace('.', '[.]')}/"
        elif sender.purpose != "search-engine":
            yield from (f"-R '{x}'" for x in sender.addresses if _is_address(x))
    if re.fullmatch(_NAME, name := incident.unreferred_parameter):
        yield f"(%{{QUERY_STRING}} =~ /(^|&){name}[=%[]/ && -z %{{HTTP_REFERER}})"


def _is_address(text: str) -> bool:
    try:
        return "%" not in text and bool(ipaddress.ip_address(text))
    except ValueError:
        return False
