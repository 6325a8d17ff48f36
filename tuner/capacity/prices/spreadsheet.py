"""Text tables as spreadsheets save them: any encoding, separator and way to write a number."""

from __future__ import annotations

import csv
import io
import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from typing import NamedTuple

from tuner.formats.decoding import saved_text
from tuner.model.errors import InputError
from tuner.model.units import MIB, format_size

MAX_BYTES = 4 * MIB
_SEPARATORS = "\t;,|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BLANK = re.compile(r"|[-–—?]+|#?n/?a|n\.a\.|null|none|nan|unknown|unavailable|tbd", re.I)
_NUMBER = re.compile(r"[.,]?[0-9](?:[0-9.,'’]| (?=[0-9]{3}))*(?:e[+-]?[0-9]{1,2})?", re.I)
_INVISIBLE = re.compile(r"[\u200b-\u200f\ufeff]|\x1b\[[0-9;]*m")
_EITHER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")  # A fraction, or thousands?
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y")
_WORDY_DATES = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%y")
_SERIAL_EPOCH = date(1899, 12, 30)


class Row(NamedTuple):
    line: int
    cells: list[str]


def readings(path: str) -> Iterator[list[Row]]:
    """The rows that are not empty, once for each separator that the file may use."""
    text = _without_nulls(saved_text(_read(path)), path)
    for separator in _SEPARATORS:
        if separator not in text:
            continue
        stream = io.StringIO(text, newline=None)
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
        try:
            rows = [Row(reader.line_num, [_clean(cell) for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(f"this is not a table: {error}", path, reader.line_num) from None
        yield [row for row in rows if any(row.cells) and not row.cells[0].startswith("#")]


def _read(path: str) -> bytes:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError("a table must be a regular file", path)
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the table: {error.strerror}", path) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"the table is larger than the limit of {format_size(MAX_BYTES)}", path)
    if data.startswith(_WORKBOOKS):
        raise InputError("this is a workbook; save the sheet as CSV", path)
    return data


def _without_nulls(text: str, path: str) -> str:
    """UTF-16 with no byte-order mark has one in each letter, and would lose a currency sign."""
    text = text.rstrip("\x1a\0")
    if "\0" in text[:2] and re.search(r"[^\0\t\r\n -~]", text):
        raise InputError("this is not text; save the sheet as CSV in UTF-8", path)
    return text.replace("\0", "")


def _clean(cell: str) -> str:
    """A leading apostrophe, or ="...", is how a spreadsheet keeps a cell as text."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", cell))
    return " ".join(visible.split()).removeprefix("=").strip("'\"")


def is_blank(cell: str) -> bool:
    return bool(_BLANK.fullmatch(cell.strip("$€£ ")))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one that all plain cases among these cells use."""
    found = (_NUMBER.search(cell) for cell in cells)
    marks = {_own_mark(match[0]) for match in found if match and not _EITHER.fullmatch(match[0])}
    marks.discard("")
    return marks.pop() if len(marks) == 1 else None


def _own_mark(digits: str) -> str:
    marks = re.findall("[.,]", digits)
    return str(marks[-1]) if marks and marks.count(marks[-1]) == 1 else ""


def split_number(cell: str, mark: str | None) -> tuple[float, str]:
    """The number, and the text around it. Raises ValueError with the cause."""
    match = _NUMBER.search(cell)
    if match is None or re.search(r"[-−(#]", cell[: match.start()]) or cell.endswith("-"):
        raise ValueError(f"{cell!r} is not a number above 0")
    digits = match[0]
    if not _EITHER.fullmatch(digits):
        mark = _own_mark(digits)
    elif mark is None:
        whole, fraction = digits[:-4], digits[-3:]
        raise ValueError(f"{cell!r} is ambiguous; write {whole}{fraction} or {whole}.{fraction}0")
    whole, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    if not re.fullmatch(r"[0-9]{0,12}(e.*)?|[1-9][0-9]{0,2}([.,'’ ][0-9]{3}){1,3}", whole, re.I):
        raise ValueError(f"{cell!r} is not a number")
    try:
        number = float(re.sub("[.,'’ ]", "", whole) + (f".{fraction}" if fraction else ""))
    except ValueError:
        raise ValueError(f"{cell!r} is not a number") from None
    return number, f"{cell[: match.start()]} {cell[match.end() :]}".strip()


def date_text(cell: str) -> str:
    """In ISO form where it has one reading. It is only shown, so any other stays as written."""
    if re.fullmatch(r"[45][0-9]{4}", cell):
        return str(_SERIAL_EPOCH + timedelta(int(cell)))
    day, found = re.sub(r"[ T][0-9]{1,2}:[0-9]{2}.*", "", cell), set()
    for form in (*_DATES, *_WORDY_DATES, "%d/%m/%y"):
        try:
            found.add(str(datetime.strptime(day, form).date()))
        except ValueError:
            continue
    return found.pop() if len(found) == 1 else cell
