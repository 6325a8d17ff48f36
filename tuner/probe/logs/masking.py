"""Takes addresses, logins, values and tokens out of an error message."""

from __future__ import annotations

import re

from tuner.model.text import printable
from tuner.probe.logs.paths import request_path

MAX_TEXT_CHARACTERS = 240

_EXAMINED_BYTES = 1000
# What follows these is the client's, or a query with its values.
_TAIL = re.compile(rb", referer:? |(?:\\n)?Stack trace:| for query |\(SQL: |\(Connection: ")
_PLACE = re.compile(rb" in (/[\w./@+-]{1,200}\.(?:php|inc|phtml))(?: on line |:)(\d{1,6})\b")
_ESCAPED_SPACE = re.compile(rb"(?:\\[nrt]|\s)+")
_SECRET_NOUN = rb"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|cookie|session|credentials?)"
_PERSON_NOUN = rb"(?:user(?: ?name)?|login|account|e?-?mail|customer|member|role|principal)"
_MASKS = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (rb"""(?<!\w)\\?(["'`]).*?(?:\1(?!\w)|$)""", b"*"),
        (rb"(?i)\b(authorization|cookie)\b ?[:=].*", rb"\1: *"),
        (rb"\{.*\}|\{.*", b"*"),
        (rb"(?<=\w)\((?!\))[^()]*\)", b"(*)"),  # A call's arguments.
        (rb"://\S*@", b"://"),
        (rb"(?<=\S)\?\S+", b"?*"),
        (rb"=>? ?[^\s,;]+", b"=*"),
        (rb"[^\s/]+(?:@|%40)[^\s/]+", b"*"),
        (rb"(?i)(?<![\w:])(?:[\da-f]{0,4}:){2,7}[\da-f.]*(?![\w:])", b"*"),
        (rb"\d{1,3}(?:[.-]\d{1,3}){3}(?::\d+)?", b"*"),
        (
            rb"(?i)\b((?:log(?:ged |ging )?[io]n|auth|sign.?in|password)\w*\b.{0,40}? "
            rb"(?:for|as|by|of|from):?(?: invalid| unknown)?(?: user)?) \S+",
            rb"\1 *",
        ),
        (rb"(?i)\b((?:log[io]n|auth\w*) (?:fail|denied|error|attempt)\w*:) \S+", rb"\1 *"),
        (
            rb"(?i)(?<![a-z/])((?:(?:%b|%b|bearer|basic)(?: is| was)?:? )+)\S+"
            % (_SECRET_NOUN, _PERSON_NOUN),
            rb"\1*",
        ),
    )
)
_WORD = re.compile(rb"[^\s,;()\[\]<>]+")
_TOKEN = re.compile(
    rb"\d{6}|\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]{2}|[A-Za-z]{3}\d{3}|[A-Za-z\d]{24}"
    rb"|(?=[A-Za-z\d]{12})[A-Za-z]*\d|(?:[A-Z]{2}[a-z]{1,2}){2}|(?:\d{4}-){2}"
)


def masked(message: bytes) -> str:
    """With `*` for each. The script and line of a PHP error stay."""
    message = message[:_EXAMINED_BYTES]
    if tail := _TAIL.search(message):
        message = message[: tail.start()]
    where = ""
    if place := _PLACE.search(message):
        message = message[: place.start()]
        where = f" in {request_path(place[1]).path}:{int(place[2])}"
    message = _ESCAPED_SPACE.sub(b" ", message)
    for pattern, replacement in _MASKS:
        message = pattern.sub(replacement, message)
    text = _WORD.sub(_masked_word, message).decode("utf-8", "replace").strip()
    if len(text) > MAX_TEXT_CHARACTERS:
        text = text[:MAX_TEXT_CHARACTERS].rpartition(" ")[0] + " ..."
    return printable(text + where)


def _masked_word(found: re.Match[bytes]) -> bytes:
    start, slash, rest = found[0].partition(b"/")
    return (b"*" if _TOKEN.search(start) else start) + (
        request_path(slash + rest).path.encode() if slash else b""
    )
