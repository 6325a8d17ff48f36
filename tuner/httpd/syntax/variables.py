"""Define, `-D` and the environment."""

from __future__ import annotations

from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.limits import MAX_LINE_BYTES, LimitError, ReadingQuota, RefusedError
from tuner.httpd.syntax.lines import ConfigLine
from tuner.model.setting import Origin


class Variables:
    def __init__(self, invocation: Invocation, text: ReadingQuota) -> None:
        self._text = text
        self._fold = str.upper if invocation.windows else str
        self._env = {self._fold(name): value for name, value in invocation.env.items()}
        # IfDefine minds the case of a name; `${name}` does not. None is "cannot be known".
        self._defined: dict[str, bool | None] = dict.fromkeys(invocation.defines, True)
        self._values: dict[str, str] = {}
        self._doubts: dict[str, str] = {}
        self.undefined: dict[str, Origin] = {}  # The first use of each.

    def is_defined(self, name: str) -> bool | None:
        return self._defined.get(name, False)

    def define(self, name: str, value: str | None, maybe: str | None, doubt: str | None) -> None:
        """`maybe` says why httpd may skip the line, and `doubt` why its value may differ."""
        self._mark(name, True, maybe)
        if value:
            self._values[name.lower()] = value
            self._set_doubt(name, maybe or doubt)

    def undefine(self, name: str, maybe: str | None) -> None:
        self._mark(name, False, maybe)
        self._set_doubt(name, maybe)
        if not maybe:
            self._values.pop(name.lower(), None)

    def expand(self, line: ConfigLine) -> ConfigLine:
        """Replace each `${name}` once. One that has no value stays, and casts doubt on the line."""
        text, file, first, last, via, doubt = line
        expanded, brace, rest = text.partition("${")
        while brace:
            name, brace, after = rest.partition("}")
            if not brace:
                expanded += "${" + rest
                break
            key = name.lower()
            value = self._values.get(key) or self._env.get(self._fold(name))
            if value is None:
                value = f"${{{name}}}"
                # With a colon it is a RewriteMap look-up, and a Macro may name a parameter so.
                if ":" not in name and text[:6].lower() != "<macro":
                    doubt = doubt or f"{value} is not defined"
                    if name not in self.undefined:
                        self.undefined[name] = line.origin
            doubt = doubt or self._doubts.get(key)
            between, brace, rest = after.partition("${")
            expanded += value + between
            if len(expanded) > MAX_LINE_BYTES:
                raise LimitError(f"the expanded line passes the limit of {MAX_LINE_BYTES:,} bytes")
            self._text.spend(len(value) + len(after))
        return tuple.__new__(ConfigLine, (expanded, file, first, last, via, doubt))

    def _mark(self, name: str, defined: bool, maybe: str | None) -> None:
        if ":" in name:
            raise RefusedError("a variable's name may not hold a colon")
        self._defined[name] = None if maybe and self.is_defined(name) != defined else defined

    def _set_doubt(self, name: str, doubt: str | None) -> None:
        if doubt:
            self._doubts[name.lower()] = doubt
        else:
            self._doubts.pop(name.lower(), None)
