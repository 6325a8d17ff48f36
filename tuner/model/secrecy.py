"""Takes logins and expressions out of configuration text that is to be shown or passed on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tuner.model.config import Directive

HIDDEN = "..."
PLACEHOLDER_NAME = "redacted.example"  # Reserved for documentation.

_SOCKET = re.compile(r"(?:h=|handler=)?(?:proxy:)?unix:[^|]*\|", re.I)
# A password may hold any character, so a login runs to the last `@`. A regex escapes the slashes.
_LOGIN = r"""(?xs)((?:^|:)(?:\\?/){2})
        (?! (?:localhost|\d+(?:\.\d+){3}|\[[\da-f:]+\]) (?::\d+)? / )  # A host for certain.
        (?! [a-z\d.-]+ (?::80|:443)? (?:/[\w.-]+)* /@ [^@]* \Z )  # A path such as /@vite.
        (.*)@(.*)"""
_BARE_LOGIN = r"^(\w+:/)?[^\s/:@|]+:(?!/)(?:(?!://)\S)*@"
_WORD = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s<>"']+""")
_LOGIN_WITH_SPACES = re.compile(r"(?<=://)[^\s/@\[]*:(?!\d+[/\s])[^\s@]*(?: [^\s@]*){1,4}@")
_NEAR = re.compile(r"near '.*?'(?!\S)")
_NAMED_BY_A_PLACE = r"(directory|files|location|proxy)(match)?|limit(except)?"
# An expression or a condition, or a value that is handed to an application.
_PRIVATE_REST = r"""(?xi)(<(?:Else)?If\b | \b(?:RewriteCond|SetEnvIf\w*|SSLRequire|LogMessage)\s
        | \b(?:SetEnv|Define|FilterProvider|php_(?:admin_)?value)\s+\S+\s
        | \bRequestHeader\s+\S+\s+\S+\s | \bRequire\s+(?:not\s+)?["']?expr\b["']? | ["']?\bexpr=
        ).*"""


def without_login(argument: str) -> str:
    """One argument, without the user name and password of any URL in it."""
    if "@" not in argument:
        return argument
    socket = _SOCKET.match(argument)
    start = socket.end() if socket else 0
    return argument[:start] + re.sub(
        _BARE_LOGIN, r"\1", re.sub(_LOGIN, _rest_of_url, argument[start:])
    )


def _rest_of_url(found: re.Match[str]) -> str:
    """After a `?`, the `@` may be in a query, and then so is all that follows."""
    return found[1] + (PLACEHOLDER_NAME if "?" in found[2] else found[3])


def without_logins(text: str) -> str:
    """The same, for each word or quoted argument of a line or a message."""

    def word(found: re.Match[str]) -> str:
        quote = found[0][0] if found[0][0] in "\"'" else ""
        inner = found[0][1:-1] if quote else found[0]
        return f"{quote}{without_login(inner)}{quote}"

    return _WORD.sub(word, " ".join(map(_unquoted, text.split(" ")))) if "@" in text else text


def _unquoted(word: str) -> str:
    """A quote or a bracket inside a password does not end it."""
    return re.sub(_LOGIN, _rest_of_url, word) if word[:1] not in "\"'" and "|" not in word else word


def shown_message(text: str) -> str:
    """A message in which httpd may quote a URL or a piece of an expression."""
    return without_logins(_NEAR.sub(f"near {HIDDEN}", _LOGIN_WITH_SPACES.sub("", text)))


def section_arguments(section: Directive) -> str:
    """The place that a section names. Any other argument may be an expression with a key in it."""
    if re.fullmatch(_NAMED_BY_A_PLACE, section.name):
        return " ".join(map(without_login, section.args))
    return HIDDEN if section.args else ""


def shown_diff(lines: Iterable[str]) -> Iterator[str]:
    """The lines of a diff, for reading."""
    continued = False
    for line in lines:
        if continued:
            shown = line[:1] + HIDDEN
        else:
            shown = without_logins(re.sub(_PRIVATE_REST, _hidden_rest, line))
        continued = shown != line and line.endswith("\\")
        yield shown


def _hidden_rest(found: re.Match[str]) -> str:
    start = found[1]
    if start.startswith("<"):
        return f"{start} {HIDDEN}>"
    return start.lstrip("\"'") + HIDDEN if start.endswith("=") else f"{start.rstrip()} {HIDDEN}"
