"""Makes a LogFormat for lines that name their fields: JSON and LTSV."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence

TEXT = "%{field}n"
LEAST_US = 20  # No request is served faster, so smaller numbers are not microseconds.
DECIMAL_SECONDS = re.compile(rb"\d{1,6}\.\d{3}(?:\d{3})?")

_MOST_FIELDS = 60
# Not a JSON parser: httpd's escapes are not JSON's, and the text between values is wanted too.
_JSON_PAIR = re.compile(
    rb'"([^"\\]{1,60})"\s*:\s*(?:"([^"\\]*(?:\\.[^"\\]*)*)"|\[([^\]]*)\]|([^\s,{}"]+))'
)
_LTSV_PAIR = re.compile(rb"(?:^|\t)([\w.-]{1,60}):([^\t]*)")
_NUMBER = re.compile(rb"\d{1,15}(?:\.\d{1,9})?")
_CLF = re.compile(rb"(\[?)\d\d/\w{3}/\d{4}(?::\d\d){3} [-+]\d{4}\]?")
_ISO = re.compile(rb"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d(?:([.,])(\d+))?( ?)(Z|[-+]\d\d:?\d\d)?")
_FRACTIONS = {3: "%{msec_frac}t", 6: "%{usec_frac}t"}
_EPOCHS = {10: "%{sec}t", 13: "%{msec}t", 16: "%{usec}t"}
# Each is matched against a label in lower case, without its punctuation.
_TIME = re.compile(r"(?:request|event|start)?(?:time(?:stamp|local|iso8601)?|ts|date(?:time)?)")
_DURATION = re.compile(
    r"(?:(?:req|request|response|resp|serve|total)?(?:duration|latency|elapsed|took|timetaken)"
    r"(?:time)?|(?:req|request|response|resp|serve|process|processing|total)time|taken"
    r"|time(?=.))(?:in)?(?:(us|usecs?|micro\w*)|(ms|msecs?|milli\w*)|(s|secs?|seconds))?"
)
_BY_LABEL = tuple(
    (re.compile(label), re.compile(value), field)
    for label, value, field in (
        (r"(?:http|response|final)?(?:status(?:code)?|code|response)", rb"\d{3}|-", "%>s"),
        (r"(?:first|http)?req(?:uest)?(?:line)?", rb"[A-Z]+ .*", "%r"),
        (r"(?:req|request|http)?(?:ur[il])?(?:path|stem)?", rb"/.*", "%U"),
        (r"(?:body|response|resp)?(?:size|bytes)(?:sent|out|bytes)?", rb"\d+|-", "%b"),
        (r"(?:remote|client|src)(?:ip|addr|address|host)?|ip|host", rb"[\da-f.:]+", "%h"),
        (r"(?:http)?(?:useragent|ua|agent)", rb".*", "%{User-Agent}i"),
        (r"(?:http)?referr?er", rb".*", "%{Referer}i"),
        (r"(?:http)?(?:x?forwardedfor|xff)", rb".*", "%{X-Forwarded-For}i"),
        (r"handler", rb".*", "%R"),
    )
)


def is_labelled(line: bytes) -> bool:
    return (line.startswith(b"{") and line.endswith(b"}")) or len(_LTSV_PAIR.findall(line)) > 2


def labelled_format(lines: Sequence[bytes]) -> str | None:
    """Of the commonest layout that has a time, and a request or a status."""
    layouts: dict[tuple[tuple[bytes, ...], ...], list[list[bytes]]] = defaultdict(list)
    for line in map(bytes.strip, lines):
        pairs = list((_JSON_PAIR if line.startswith(b"{") else _LTSV_PAIR).finditer(line))
        if 1 < len(pairs) <= _MOST_FIELDS:
            spans = [pair.span(pair.lastindex or 0) for pair in pairs]
            edges = [0, *(edge for span in spans for edge in span), len(line)]
            between = tuple(line[start:end] for start, end in zip(edges[::2], edges[1::2]))
            labels = tuple(pair[1] for pair in pairs)
            layouts[labels, between].append([line[start:end] for start, end in spans])
    for (labels, between), rows in sorted(layouts.items(), key=lambda entry: -len(entry[1])):
        fields = [_field(label, column) for label, column in zip(labels, zip(*rows))]
        # Of several times, the first is the request's.
        times = [n for n, field in enumerate(fields) if field.endswith("t")]
        fields = [TEXT if n in times[1:] else field for n, field in enumerate(fields)]
        if times and not {"%r", "%U", "%>s"}.isdisjoint(fields):
            return "".join(_literal(text) + field for text, field in zip(between, (*fields, "")))
    return None


def _literal(text: bytes) -> str:
    escaped = text.replace(b"%", b"%%").replace(b"\\", b"\\\\").replace(b"\t", b"\\t")
    return escaped.decode("utf-8", "surrogateescape")


def _field(written: bytes, values: Sequence[bytes]) -> str:
    label = re.sub(r"[\W_]", "", written.decode("latin-1").lower())
    if _TIME.fullmatch(label) and (time := _time_fields(values[0])):
        return time
    if (named := _DURATION.fullmatch(label)) and all(map(_NUMBER.fullmatch, values)):
        if named.lastindex:
            return ("%D", "%{ms}T", "%T")[named.lastindex - 1]
        if all(map(bytes.isdigit, values)):
            return "%T" if statistics.median(map(int, values)) < LEAST_US else "%D"
        return "%T" if all(map(DECIMAL_SECONDS.fullmatch, values)) else TEXT
    for name, value, field in _BY_LABEL:
        if name.fullmatch(label) and sum(map(bool, map(value.fullmatch, values))) * 2 > len(values):
            return field
    return TEXT


def _time_fields(value: bytes) -> str | None:
    if clf := _CLF.fullmatch(value):
        return "%t" if clf[1] else "%{%d/%b/%Y:%H:%M:%S %z}t"
    if iso := _ISO.fullmatch(value):
        middle, point, digits, space, offset = (x.decode() for x in iso.groups(b""))
        fraction = point + _FRACTIONS.get(len(digits), "%{%N}t") if digits else ""
        return f"%{{%F{middle}%T}}t{fraction}{space}" + "%{%z}t" * bool(offset)
    whole, _, part = value.partition(b".")
    if not _NUMBER.fullmatch(value[:15]) or len(whole) not in _EPOCHS:
        return None
    return _EPOCHS[len(whole)] + ("." + _FRACTIONS.get(len(part), "%{%N}t") if part else "")
