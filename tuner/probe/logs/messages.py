"""The messages of Apache, PHP, PHP-FPM and the kernel that tell of a limit or a failure."""

from __future__ import annotations

import re
from datetime import timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple, Optional

from tuner.httpd.semantics.log_format import CLIENT_MARK
from tuner.model.lane import REFUSED, SUFFIX
from tuner.probe.logs.clock import instant
from tuner.probe.logs.module_messages import MESSAGES, module_message

STARTED, FPM_STARTED, RELOADING = "started", "fpm-started", "reloading"


class Message(NamedTuple):
    kind: str
    code: str
    errno: Optional[int] = None
    cause: str = ""
    pool: Optional[str] = None
    limit: Optional[int] = None
    backend: str = ""


class _Known(NamedTuple):
    kind: str
    words: bytes
    after: bytes = b""  # A regex for what follows the words; its group is the limit.


# By their words, since 2.2 has no codes. The first that fits a line counts.
# These begin the message, and no client's request causes them.
_OF_THE_SERVER = (
    _Known("workers", b"server reached MaxRequestWorkers"),
    _Known("workers", b"server reached MaxClients"),
    _Known("workers", b"Server ran out of threads"),
    _Known("spare-threads", b"server is within MinSpareThreads"),
    _Known("scoreboard", b"scoreboard is full"),
    _Known("spawning", b"server seems busy"),
    _Known("fork", b"Unable to fork new process"),
    _Known("threads", b"unable to create worker thread"),
    _Known("threads", b"unable to create listener thread"),
    _Known("crash", b"exit signal", rb" (?!Killed|Terminated|Hangup)"),
    _Known("parent-crash", b"seg fault or similar nasty error"),
    _Known(STARTED, b"resuming normal operations"),
    _Known(RELOADING, b"raceful restart", rb"(?: requested|\s*$)"),
    _Known(RELOADING, b"SIGHUP received"),
)
_OF_FPM = (
    _Known("fpm-children", b"server reached pm.max_children", rb" setting \((\d{1,9})\)"),
    _Known("fpm-children", b"server reached max_children", rb" setting \((\d{1,9})\)"),
    _Known("fpm-busy", b"seems busy"),
    _Known("fpm-slow", b"executing too slow"),
    _Known("fpm-timeout", b"execution timed out"),
    _Known("fpm-crash", b"exited on signal", rb" \d+ \(SIG(?:SEGV|BUS|ABRT|ILL|FPE)"),
    _Known("fpm-killed", b"exited on signal", rb" 9 "),
    _Known("fork", b"fork() failed"),
    _Known(FPM_STARTED, b"ready to handle connections"),
)
_OF_PHP = (
    _Known("php-memory", b"Allowed memory size", rb" of (\d{1,15}) bytes"),
    _Known("php-timeout", b"Maximum execution time", rb" of (\d{1,9}) second"),
    _Known("database-connections", b"Too many connections"),
    _Known("database-connections", b"max_user_connections"),
    _Known("database-connections", b"too many clients already"),
    _Known("database-connections", b"remaining connection slots are reserved"),
    _Known("descriptors", b"Too many open files"),
)
_OF_A_REQUEST = (
    _Known("proxy-pool", b"failed to acquire connection"),
    # Not "failed to make connection to backend", which repeats this for the same request.
    _Known("backend-down", b"attempt to connect to"),
    _Known("backend-disabled", b"disabled connection for"),
    # mod_proxy_fcgi uses these words for a client that stalls or leaves, too.
    _Known("backend-failed", b"Error dispatching request to", rb"(?!.*\([\w ]+ brigade\b)"),
    _Known("backend-failed", b"error reading status line from remote"),
    _Known("backend-timeout", b"Timeout waiting for output from CGI script"),
    _Known("fork", b"couldn't create child process"),
    _Known("fcgid-processes", b"can't apply process slot"),
)
_OF_THE_KERNEL = _Known("oom", b"Killed process", rb" \d+[^(]{0,20}\(([\w./+-]{1,16})\)")

WORDS = tuple(
    {x.words: None for x in (*_OF_THE_SERVER, *_OF_FPM, *_OF_PHP, *_OF_A_REQUEST, _OF_THE_KERNEL)}
)
WORDS += tuple(words for _, words, _ in MESSAGES)

# The kernel keeps 15 characters of a name, and mod_perl makes Apache's name its whole path.
_SERVICES = re.compile(
    rb"(?:.*/)?(?:apache2|httpd|php|mysqld|mariadbd|postgres)|/usr/sbin/apach|/usr/local/apac"
)
_TIMED_OUT = (70007, 110, 60)  # APR's own number, Linux's and BSD's.
_OUT_OF_FILES = (23, 24)
_NO_RESOURCES = (11, 12)
# The name that the configuration gives it, with its port in newer versions; or its socket.
_BACKEND = (
    rb"(?:Unix domain socket |remote server |dispatching request to |connection for \("
    rb"|(?:connect to|failed from) \S+ \()([\w./:\[\]-]*[\w\]])"
)
_CLIENT = re.compile(CLIENT_MARK.encode())
_CODE = re.compile(rb"\b(AH\d{5}): ")
_ERRNO = re.compile(rb"\((?:OS )?(\d{1,6})\)([A-Z][A-Za-z /'-]{1,80}?)[.: ]*(?::|\]|$)")
_FPM_LINE = re.compile(rb"\b(?:NOTICE|WARNING|ERROR|ALERT)[:\]] (?:pid \d+, \S+, line \d+: )?")
_POOL = re.compile(rb"\[pool ([^\]]{1,64})\] ")
_FROM_PHP = re.compile(rb"PHP (?:message|Fatal error|Warning)|\[:?php\d?:|said into std|SQLSTATE")
# A client chooses what is inside the first of these, and what follows the others.
_FPM_REQUEST = re.compile(rb"\A([^']*\d), script '.*(?= execut)")
_QUOTING_A_CLIENT = re.compile(
    rb", referer:? |File does not exist|script '|script not found|Invalid (?:URI|method)"
    rb"|client denied|ModSecurity|not found or unable"
)
_CLOCK = rb"(?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d)(?P<f>\.\d{1,9})?"
_OFFSET = rb"(?: ?(?P<z>Z|[-+]\d\d:?\d\d))?"
_TIMES = tuple(
    re.compile(pattern)
    for pattern in (
        rb"(?P<b>[A-Z][a-z]{2}) +(?P<d>\d\d?) " + _CLOCK + rb" (?P<Y>\d{4})" + _OFFSET,
        rb"(?P<d>\d\d)[-/](?P<b>[A-Z][a-z]{2})[-/](?P<Y>\d{4})[ :]" + _CLOCK + _OFFSET,
        rb"(?P<Y>\d{4})[-/](?P<m>\d\d)[-/](?P<d>\d\d)[ T]" + _CLOCK + _OFFSET,
        rb"^(?P<s>\d{10})(?P<f>\.\d{1,9})? ",
        rb"^(?P<b>[A-Z][a-z]{2}) +(?P<d>\d\d?) " + _CLOCK,
    )
)
_TIME_WITHIN_BYTES = 160
# How a line of PHP's own error log begins. PHP-FPM's has no zone.
FROM_PHP_ITSELF = re.compile(
    rb"\[\d\d-[A-Z][a-z]{2}-\d{4} [\d:]{8} ([A-Z][\w/+-]{1,40}|[-+]\d\d:\d\d)\] "
)
_CONTINUATION = re.compile(
    rb"\s|#\d+ |(?:PHP )?Stack trace:|PHP +\d+\. |Traceback \(|Next [\w\\]+: |[)}]$"
)
_REQUEST = re.compile(rb"\b(?:GET|POST|HEAD|PUT|DELETE|OPTIONS)\b| HTTP/\d|\bstatus\W{1,4}\d{3}\b")
_LEVEL = re.compile(
    rb"[\[:\"](?:emerg|alert|crit|error|warn|notice|info|debug|trace\d)[\]\"]| kernel: "
    rb"| (?:httpd|apache2|php-fpm[\d.]*)\[\d+\]: "
)


def is_error_line(line: bytes) -> bool:
    head = line[: 2 * _TIME_WITHIN_BYTES]
    return any(x.search(head) for x in (_LEVEL, _FPM_LINE, _CODE, FROM_PHP_ITSELF))


def is_continuation(line: bytes) -> bool:
    """A stack trace, or another further line of a message."""
    return _CONTINUATION.match(line) is not None


def is_request_line(line: bytes) -> bool:
    """Whether it looks like a line of an access log, in whatever format."""
    return _REQUEST.search(line) is not None


def is_about_a_client(line: bytes) -> bool:
    """Any visitor can cause such a line, and put words in it."""
    return _CLIENT.search(line) is not None


def time_of(line: bytes, zone: tzinfo) -> float | None:
    """In any of the layouts that ErrorLogFormat, PHP-FPM, syslog and journalctl offer."""
    if own := FROM_PHP_ITSELF.match(line):
        zone = _named_zone(own[1].decode()) or zone
    for pattern in _TIMES:
        if found := pattern.search(line, 0, _TIME_WITHIN_BYTES):
            at = instant(found.groupdict(), zone)
            return at and at + float(found["f"] or 0)
    return None


@lru_cache(maxsize=32)
def _named_zone(name: str) -> tzinfo | None:
    """PHP writes in the zone of date.timezone, whatever the host's is."""
    from zoneinfo import ZoneInfo

    try:
        return timezone.utc if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def message_of(line: bytes) -> Message | None:
    if of_a_module := module_message(line):
        return Message(*of_a_module[:2], pool=of_a_module[2])
    line = _FPM_REQUEST.sub(rb"\1", line)
    if quoting := _QUOTING_A_CLIENT.search(line):
        line = line[: quoting.start()]
    if _FROM_PHP.search(line) or FROM_PHP_ITSELF.match(line):
        found = _first(_OF_PHP, line)
        return found and found._replace(pool=_pool(line))
    if fpm := _FPM_LINE.search(line, 0, _TIME_WITHIN_BYTES):
        own = line[fpm.end() :]
        found = _first((*_OF_FPM, _OF_PHP[-1]), own)
        return found and found._replace(pool=_pool(own))
    if _OF_THE_KERNEL.words in line and not is_about_a_client(line):
        victim = re.search(_OF_THE_KERNEL.words + _OF_THE_KERNEL.after, line)
        if victim and _SERVICES.match(victim[1]):
            return Message("oom", "Killed process", cause=victim[1].decode())
        return None
    return _of_apache(line)


def _of_apache(line: bytes) -> Message | None:
    code = _CODE.search(line)
    error = _ERRNO.search(line, 0, code.start() if code else len(line))
    errno = int(error[1]) if error else None
    found = None if is_about_a_client(line) else _first(_OF_THE_SERVER, line)
    found = found or _first(_OF_A_REQUEST, line)
    if errno in _OUT_OF_FILES:
        found = Message("descriptors", "Too many open files")
    if found is None or (found.kind == "fork" and b"child" in line and errno not in _NO_RESOURCES):
        return None
    backend = re.search(_BACKEND, line) if found.kind.startswith(("backend", "proxy")) else None
    if found.kind == "proxy-pool" and backend and SUFFIX.encode() in backend[1]:
        return Message(REFUSED, "AH00941")
    timed_out = found.kind == "backend-failed" and errno in _TIMED_OUT
    return found._replace(
        kind="backend-timeout" if timed_out else found.kind,
        code=code[1].decode() if code else found.code,
        errno=errno,
        cause=error[2].decode() if error else "",
        backend=backend[1].decode() if backend else "",
    )


def _first(table: tuple[_Known, ...], line: bytes) -> Message | None:
    for kind, words, after in table:
        if words in line and (found := re.match(after, line.partition(words)[2])):
            return Message(kind, words.decode(), limit=int(found[1]) if found.groups() else None)
    return None


def _pool(line: bytes) -> str | None:
    found = _POOL.search(line)
    return found[1].decode("utf-8", "replace") if found else None
