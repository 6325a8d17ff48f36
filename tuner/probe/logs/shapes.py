"""What kind of line an error log's line is: who wrote it, how severe it is, and its shape."""

from __future__ import annotations

import contextlib
import json
import re
from typing import NamedTuple, Union

from tuner.probe.logs.messages import FROM_PHP_ITSELF, is_continuation, is_request_line

PHP, FPM = "php", "php-fpm"

# What visitors and scanners cause on any server, and what httpd says at every start or reload.
_EVERYDAY_CODES = frozenset(
    b"AH" + number
    for numbers in (
        b"00126 00127 00128 00129 00130 00134 00135 00687 01264 01265 01276 02811 02812",  # Absent.
        b"01614 01617 01618 01630 01631 01797 01790 01794 01807",  # Denied.
        b"00561 00565 00566 02031 02032 02033 02042 02225 02261 10244",  # A bad request.
        b"01095 01097 02608 02609 01225 01382 01991 01992",  # The client left.
        b"00045 00098 00112 00114 00117 00548 00558 00671 01873 01882 01906 01909 01916 02292",
    )
    for number in numbers.split()
)
_EVERYDAY_WORDS = re.compile(
    rb"File does not exist|script (?:'.*' )?not found or unable|Invalid (?:URI|method) in request"
    rb"|client denied by|Directory index forbidden|attempt to invoke directory|ModSecurity"
    rb"|user .*(?:not found|authentication failure)|client sent HTTP/1.1 request without"
    rb"|Primary script unknown|Access to the script .* has been denied|Unable to open primary"
    rb"|Error dispatching request to .*\([\w ]+ brigade\b|child \d+ exited on signal (?:15|3) "
    # A scanner has asked for one of WordPress's include files.
    rb"|.*(?:ndefined constant \W{0,2}(?:ABSPATH|WPINC)|function (?:add_action|get_header)\()"
)
_LEVELS = {
    **dict.fromkeys((b"emerg", b"alert", b"crit", b"ALERT"), "crit"),
    **dict.fromkeys((b"error", b"ERROR"), "error"),
    **dict.fromkeys((b"warn", b"WARNING"), "warn"),
}
_SYSLOG = re.compile(
    rb"(?:\d{10}\.\d+|[A-Z][a-z]{2} +\d\d? [\d:]{8}|\d{4}-\S+) \S+ ([\w./-]+)(?:\[\d+\])?: "
)
_OF_THE_SYSTEM = (b"kernel", b"systemd")
_LEVEL = re.compile(
    rb"\[(?:([\w-]{0,32}):)?(emerg|alert|crit|error|warn|notice|info|debug|trace\d)\] "
    rb"|\b(DEBUG|NOTICE|WARNING|ERROR|ALERT)[:\]] (?:pid \d+, \S+, line \d+: )?"
)
_HEAD_BYTES = 160
# The fields before a message. The error's number and text stand among them.
_FIELDS = re.compile(
    rb"(?:\[[^\]]*\]:? |[\w.]+\.c\(\d+\): |\d[-\d:.T/]+Z? |[-+]\d{4} "
    rb"|(?P<errno>\((?:OS )?-?\d+\)[^:\[]{1,100}): )*(?:(?P<code>AH\d{5}): )?"
)
_CODE = re.compile(rb"(AH\d{5}): ")
_WRAPPER_CODES = {b"AH01071", b"AH01215"}
_WRAPPER = re.compile(
    rb"Got error '|mod_fcgid: stderr: |stderr from \S+ |child \d+ said into std(?:err|out): \""
)
_OF_MOD_WSGI = re.compile(rb"mod_wsgi|Timeout when|Truncated or|Script timed out|Queue timeout")
_PHP_LEVEL = re.compile(
    rb"PHP (?:((?:Recoverable f|F)atal error|Parse error)|(Warning)|Notice|Deprecated|Strict \w+):"
)
_SOUNDS_BAD = re.compile(rb"(?i)error|exception|fatal")
_VARIABLE = re.compile(r"\S*[/\d*]\S*")
_SHAPE_WORDS = 12
_DIGITS = b"0123456789"
_REMEMBERED = 2_000


class Shape(NamedTuple):
    key: tuple[str, ...]  # The same for lines that differ only in their particulars.
    module: str
    level: str
    code: str
    text: str


# An everyday line has only a name to be counted under.
Kind = Union[Shape, str]

_kinds: dict[tuple[bytes, ...], Kind] = {}


def kind_of(line: bytes) -> Kind:
    if line.startswith(b"{"):
        line = _from_json(line)
    if syslog := _SYSLOG.match(line):
        if syslog[1] in _OF_THE_SYSTEM:
            return "system"
        line = line[syslog.end() :]
    module, level = b"", b"warn"  # What a program prints to standard error has no level.
    if own := FROM_PHP_ITSELF.match(line):
        module, line = PHP.encode(), line[own.end() :]
    elif found := _LEVEL.search(line, 0, _HEAD_BYTES):
        module = FPM.encode() if found[3] else found[1] or b""
        level, line = found[2] or found[3], line[found.end() :]
    elif is_request_line(line):
        return "request"
    fields = _FIELDS.match(line)
    assert fields
    if fields["code"] in _EVERYDAY_CODES:
        return fields["code"].decode()
    message = line[fields.end() :].partition(b", referer: ")[0]
    parts = (module, level, fields["code"] or b"", fields["errno"] or b"", message[:2000])
    # Masking is slow, and most lines differ only in their numbers. PHP's is the script's line.
    alike = parts if b"PHP " in message else (*parts[:-1], parts[-1].translate(None, _DIGITS))
    if alike not in _kinds:
        if len(_kinds) >= _REMEMBERED:
            _kinds.clear()
        _kinds[alike] = _kind(parts)
    return _kinds[alike]


def error_codes(text: bytes) -> list[bytes]:
    """The codes in a long text whose lines may matter."""
    codes = set(_CODE.findall(text)) - _EVERYDAY_CODES - _WRAPPER_CODES
    return [code + b": " for code in sorted(codes)]


def _from_json(line: bytes) -> bytes:
    """An ErrorLogFormat that writes JSON. Its other fields may name a client."""
    with contextlib.suppress(ValueError, RecursionError):
        record = {k.lower(): v for k, v in json.loads(line).items() if isinstance(v, str)}
        text = next((record[x] for x in ("message", "msg", "text", "error") if x in record), None)
        level = next((v for k, v in record.items() if "level" in k or k == "severity"), "error")
        if text is not None:
            return f"[{record.get('module', '')}:{level}] {text}".encode(errors="replace")
    return line


def _kind(parts: tuple[bytes, ...]) -> Kind:
    writer, written_level, code, errno, message = parts
    module, level = writer.decode(), _LEVELS.get(written_level)
    if wrapper := _WRAPPER.match(message):  # The words are a script's, and so is the fault.
        message = message[wrapper.end() :].removeprefix(b"NOTICE: ").rstrip(b"'\"")
        module, code, level = "script", b"", "warn"
    elif module == "wsgi" and not _OF_MOD_WSGI.match(message):  # Whatever Python prints.
        module, level = "script", level if _SOUNDS_BAD.search(message) else None
    elif not module and message.startswith(b"proxy: "):  # httpd 2.2 has no field for it.
        module = "proxy"
    if _EVERYDAY_WORDS.match(message):
        return code.decode() or "visitor"
    if is_continuation(message):
        return "trace"
    is_mod_php = module != FPM and module.startswith(PHP)
    if is_mod_php or message.startswith(b"PHP "):
        module, (level, message) = PHP, _of_php(message)
    if level is None:
        return "notice"
    from tuner.probe.logs.masking import masked

    text = masked(message) + (f" ({masked(errno.partition(b')')[2])})" if errno else "")
    if code:
        key: tuple[str, ...] = (code.decode(), errno.decode("latin-1"))
    else:
        place = text.rpartition(" in /")[2] if module == PHP and " in /" in text else ""
        key = (module, level, place, *_VARIABLE.sub("", text).split()[:_SHAPE_WORDS])
    return Shape(key, module, level, code.decode(), text)


def _of_php(message: bytes) -> tuple[str | None, bytes]:
    """The worst of them: PHP-FPM sends all of a request's messages in one line."""
    ranked = []
    for each in filter(None, re.split(rb"(?:; |\\n)?PHP message: ", message)):
        if found := _PHP_LEVEL.match(each):
            rank = 2 if found[1] else 1 if found[2] else 0
        else:  # The application's own.
            rank = 2 if _SOUNDS_BAD.search(each) else 1
        ranked.append((0 if _EVERYDAY_WORDS.match(each) or is_continuation(each) else rank, each))
    rank, worst = max(ranked, key=lambda x: x[0], default=(0, b""))
    return (None, "warn", "error")[rank], worst
