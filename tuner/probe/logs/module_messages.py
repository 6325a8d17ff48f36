"""The messages of mod_wsgi, mod_fcgid and Passenger that tell of a limit or a failure."""

from __future__ import annotations

import re

# An application prints what it likes to this log, visitors' words among it. So each message must
# follow the fields with which its line begins.
_FIELDS = rb"(?:[A-Z][a-z]{2} [ \d:]{11} \S+ [\w.-]+(?:\[\d+\])?: )?(?:\[[^\]]*\] ?)+"
_WSGI = _FIELDS + rb"(?:mod_wsgi \(pid=\d+\): )?"
_GROUP = rb"[^']*daemon process '([^']{1,200})'"
_FCGID = _FIELDS + rb"(?:\(\d+\)[^:]*: (?:\[[^\]]*\] )*)?mod_fcgid: "
_PASSENGER = rb"\[ [A-Z] [^\]]*\]: (?:\[Client [\d-]+\] )?"

# The kind, its words, and the pattern of its line. The group is a daemon group's name.
MESSAGES = (
    ("wsgi-timeout", b"Timeout when reading response headers", _WSGI + b"%s" + _GROUP),
    ("wsgi-died", b"Truncated or oversized response headers", _WSGI + b"%s" + _GROUP),
    ("wsgi-queue", b"Queue timeout expired", _WSGI + b"%s" + _GROUP),
    (
        "wsgi-queue",
        b"listener backlog limit was exceeded",
        # With any other error the socket is gone, as it is during a restart.
        _FIELDS + rb"\(11\)[^:]*: (?:\[[^\]]*\] )*mod_wsgi " + _GROUP + b" on .* %s",
    ),
    ("fcgid-timeout", b"read data timeout in", _FCGID + b"%s"),
    ("fcgid-body", b"exceeds MaxRequestLen", _FCGID + rb"HTTP request length \d+ \(so far\) %s"),
    ("passenger-queue", b"Request queue full", _PASSENGER + rb"Returning HTTP \d+ due to: %s"),
    ("passenger-spawn", b"Could not spawn process for application", _PASSENGER + b"%s"),
)


def module_message(line: bytes) -> tuple[str, str, str | None] | None:
    """Its kind, its words, and the key of the pool that it names."""
    for kind, words, pattern in MESSAGES:
        if words in line and (found := re.match(pattern % words, line)):
            pool = f"wsgi/{found[1].decode('utf-8', 'replace')}" if found.groups() else None
            return kind, words.decode(), pool
    return None
