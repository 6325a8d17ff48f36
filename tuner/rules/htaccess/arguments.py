"""Checks of the directives whose arguments have a grammar of their own."""

from __future__ import annotations

import re
from typing import NamedTuple

from tuner.model.config import Version, at_least
from tuner.rules.htaccess.syntax import is_condition, is_network, is_regex, is_text


class DirectiveToCheck(NamedTuple):
    """One directive, and the server that is to read it."""

    args: tuple[str, ...]
    raw: str  # The arguments as written.
    version: Version
    modules: frozenset[str]  # Short names, such as "rewrite".

    def since(self, patch: int) -> bool:
        """Whether httpd is 2.4.`patch` or later. An unknown patch level counts as the oldest."""
        return (*self.version, 0)[:3] >= (2, 4, patch)

    @property
    def modern(self) -> bool:
        return at_least(self.version, (2, 4))


# The codes that both 2.2 and 2.4 know.
STATUS = r"20[0-7]|30[0-57]|40\d|41[0-7]|42[2-46]|50[0-7]|510"
METHODS = (
    "GET|HEAD|POST|PUT|DELETE|CONNECT|OPTIONS|PATCH|PROPFIND|PROPPATCH|MKCOL|COPY|MOVE|LOCK|UNLOCK"
)
OPTIONS = ("indexes", "includes", "includesnoexec", "followsymlinks", "execcgi")  # Those of All.
MORE_OPTIONS = ("symlinksifownermatch", "multiviews")

# mod_rewrite splits its own arguments: a backslash protects a space, but not a quote.
_REWRITE_WORD = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(?!["'])((?:\\\s|\S)+))(?=\s|$)""", re.A)
_RULE_FLAG = (
    r"b|c|chain|dpi|f|forbidden|g|gone|l|last|n|next|nc|nocase|ne|noescape|ns|nosubreq|p|proxy|pt"
    r"|passthrough|qsa|qsappend|(?:s|skip)=\d+|(?:co|cookie|e|env|h|handler|t|type)=.+"
    rf"|(?:r|redirect)(?:=(?:permanent|temp|seeother|{STATUS}))?"
)
# The patch level of 2.4 that brought each.
_LATER_RULE_FLAGS = {
    **{"end": 0, "qsd": 0, "qsdiscard": 0, "r=308": 3, "r=429": 3, "qsl": 19, "bnp": 26},
    **{"bctls": 57, "unsafeallow3f": 60, "unsafeprefixstat": 60},
}
_NOT_A_PATTERN = r"-[fsdxhLlUF]|-(?:lt|le|gt|ge|eq|ne).+"
_HEADER_FORMAT = re.compile(r"(?:[^%]|%[%tD]|%\{[\w-]+\}[es]|%$)*")
_HOST = re.compile(r"\.?(?:[a-z0-9-]+\.)*[a-z][a-z0-9-]*", re.I)
_URL = re.compile(r"/.*|[a-z]+:.+", re.I)
_FILTERS = {"deflate": "deflate", "brotli_compress": "brotli", "includes": "include"}


def _rewrite_words(raw: str) -> tuple[str, str, list[str]] | None:
    words, at = [], 0
    while found := _REWRITE_WORD.match(raw, at):
        words.append(found[1] or found[2] or found[3] or "")
        at = found.end()
    if at < len(raw) or len(words) < 2 or not all(words[:2]):
        return None
    if len(words) == 2:
        return words[0], words[1], []
    flags = re.fullmatch(r"\[(.+)\]", words[2].lower())  # httpd ignores what follows them.
    return flags and (words[0], words[1], [flag.strip() for flag in flags[1].split(",")])


def rewrite_rule(line: DirectiveToCheck) -> bool:
    if not (words := _rewrite_words(line.raw)):
        return False
    pattern, _, flags = words
    return is_regex(pattern.removeprefix("!")) and all(
        line.since(_LATER_RULE_FLAGS[x]) if x in _LATER_RULE_FLAGS else re.fullmatch(_RULE_FLAG, x)
        for x in flags
    )


def rewrite_condition(line: DirectiveToCheck) -> bool:
    if not (words := _rewrite_words(line.raw)):
        return False
    subject, pattern, flags = words[0], words[1].removeprefix("!"), set(words[2])
    if not flags <= {"nc", "nocase", "or", "ornext", "nv", "novary"}:
        return False
    minds_case = not flags & {"nc", "nocase"}  # httpd warns of NC where it means nothing.
    if subject.lower() == "expr":
        return line.modern and minds_case and is_condition(pattern)
    if re.fullmatch(_NOT_A_PATTERN, pattern):
        return minds_case
    return (len(pattern) > 1 and pattern[0] in "<>=") or is_regex(pattern)


def header(line: DirectiveToCheck) -> bool:
    timed = line.args[:1] and line.args[0].lower() in ("always", "onsuccess")
    return request_header(line._replace(args=line.args[1:]) if timed else line)


def request_header(line: DirectiveToCheck) -> bool:
    action = "".join(line.args[:1]).lower()
    counts = {"unset": 0, "set": 1, "add": 1, "append": 1, "merge": 1, "edit": 2}
    if line.since(7):
        counts.update({"setifempty": 1, "edit*": 2})
    if action not in counts or len(line.args) - 2 - counts[action] not in (0, 1):
        return False
    values, clauses = line.args[2 : 2 + counts[action]], line.args[2 + counts[action] :]
    if len(values) == 2 and not is_regex(values[0]):
        return False
    return all(_is_header_value(x, line) for x in values[-1:]) and all(
        re.fullmatch(r"env=!?[\w-]+", x)
        or (line.modern and x.startswith("expr=") and is_condition(x[5:]))
        for x in clauses
    )


def _is_header_value(value: str, line: DirectiveToCheck) -> bool:
    if value.startswith("expr="):
        return line.since(10) and is_text(value[5:])
    return bool(_HEADER_FORMAT.fullmatch(value))


def require(line: DirectiveToCheck) -> bool:
    words = line.raw.split()
    kind, *rest = (words[1:] if words[:1] == ["not"] and line.modern else words) or [""]
    text = " ".join(rest)
    named = bool(rest) and is_text(text)
    if not line.modern:
        return kind == "valid-user" or (kind in ("user", "group") and named)
    if kind == "expr":
        return is_condition(text[1:-1] if text[:1] == text[-1:] == '"' and line.since(16) else text)
    module, valid = {
        "all": ("authz_core", text.lower() in ("granted", "denied")),
        "env": ("authz_core", named),
        "method": ("authz_core", named and all(re.fullmatch(METHODS, x) for x in rest)),
        "valid-user": ("authz_user", True),
        "user": ("authz_user", named),
        "group": ("authz_groupfile", named),
        "local": ("authz_host", not rest),
        "ip": ("authz_host", named and all(map(is_network, rest))),
        "host": ("authz_host", named and all(map(_HOST.fullmatch, rest))),
    }.get(kind, ("", False))
    return valid and module in line.modules


def allow_or_deny(line: DirectiveToCheck) -> bool:
    return (
        len(line.args) > 1
        and line.args[0].lower() == "from"
        and all(
            is_network(x) or _HOST.fullmatch(x) or re.fullmatch(r"env=!?[\w-]+", x)
            for x in line.args[1:]
        )
    )


def options(line: DirectiveToCheck) -> bool:
    words = [word.lower() for word in line.args]
    rest = words[1:] if words[:1] in (["all"], ["none"]) else words
    signs = {word.startswith(("+", "-")) for word in rest}
    names = {re.sub(r"^[+-]", "", word) for word in rest}
    return bool(words) and len(signs) <= 1 and names <= {*OPTIONS, *MORE_OPTIONS}


def redirect(line: DirectiveToCheck, *, matching: bool = False) -> bool:
    args, status = line.args, "temp"
    if args and re.fullmatch(rf"permanent|temp|seeother|gone|{STATUS}", args[0], re.I):
        status, args = args[0].lower(), args[1:]
    leads_on = status != "gone" and status[0] not in "245"
    if len(args) != 1 + leads_on or not all(args):
        return False
    if matching:
        # httpd would take a pattern that starts with a digit for a status.
        return not args[0][0].isdigit() and is_regex(args[0])
    return args[0].startswith("/") and all(map(_URL.fullmatch, args[1:]))


def error_document(line: DirectiveToCheck) -> bool:
    if len(line.args) != 2 or not re.fullmatch(STATUS, line.args[0]):
        return False
    status, target = line.args
    warned_of = status == "401" and re.fullmatch(r"[\w+.-]+:\S*", target)
    return bool(target) and is_text(target) and not warned_of


def set_env_if(line: DirectiveToCheck) -> bool:
    return len(line.args) > 2 and all(line.args) and all(map(is_regex, line.args[:2]))


def browser_match(line: DirectiveToCheck) -> bool:
    return set_env_if(line._replace(args=("User-Agent", *line.args)))


def set_env_if_expr(line: DirectiveToCheck) -> bool:
    return len(line.args) > 1 and all(line.args) and is_condition(line.args[0])


def filter_by_type(line: DirectiveToCheck) -> bool:
    names = "".join(line.args[:1]).lower().split(";")
    return all(_FILTERS.get(name) in line.modules for name in names) and (
        len(line.args) > 1 and all(re.fullmatch(r"[\w.+-]+/[\w.+*-]+", x) for x in line.args[1:])
    )


def files(line: DirectiveToCheck) -> bool:
    if line.args[:1] == ("~",):
        return files_match(line._replace(args=line.args[1:]))
    return _is_one_word(line) and "/" not in line.args[0] and line.args[0].strip(".") != ""


def files_match(line: DirectiveToCheck) -> bool:
    return _is_one_word(line) and is_regex(line.args[0])


def condition(line: DirectiveToCheck) -> bool:
    return _is_one_word(line) and is_condition(line.args[0])


def _is_one_word(line: DirectiveToCheck) -> bool:
    return len(line.args) == 1 and bool(line.args[0])
