"""What httpd would refuse in its second pass, when it acts on the directives that it has read."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Optional

from tuner.httpd.semantics.arguments import bad_arguments, comment_hint
from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.httpd.semantics.tunables import SIZING, SYNTAX, canonical, spelling
from tuner.httpd.semantics.virtual_hosts import GLOBAL_ONLY
from tuner.model.config import Config, Directive, Problem, at_least

_SERVER_ONLY = ("Timeout", "KeepAlive", "KeepAliveTimeout", "MaxKeepAliveRequests")
_PER_REQUEST = {
    *("directory", "directorymatch", "location", "locationmatch", "files", "filesmatch"),
    *("if", "elseif", "else", "proxy", "proxymatch"),
}
_OPTIONS = {
    *("indexes", "includes", "includesnoexec", "followsymlinks", "symlinksifownermatch"),
    *("execcgi", "multiviews", "runscripts", "none", "all"),
}
_OVERRIDES = {"limit", "options", "fileinfo", "authconfig", "indexes", "nonfatal", "none", "all"}


# The names of the sections around a line, outermost first.
_Context = tuple[str, ...]
_Check = Callable[[Directive, _Context], Optional[str]]


def second_pass(config: Config, mpm_certain: bool) -> list[Problem]:
    """Only what is certain is reported, and only for directives that tuner knows."""
    checker = _Checker(config, mpm_certain)
    checks: dict[str, _Check] = {
        **{name.lower(): checker.tunable for name in SYNTAX},
        **dict.fromkeys(("virtualhost", "directory", "directorymatch"), _section),
        "options": lambda directive, _: _options(directive.args, checker.modern),
        "allowoverride": _overrides,
        "error": lambda directive, _: f"the configuration stops here: {directive.text}",
    }
    problems = []

    def walk(directives: tuple[Directive, ...], context: _Context) -> None:
        for directive in directives:
            name = directive.name
            if not directive.doubt:
                check = checks.get(name)
                cause = check(directive, context) if check else None
                if not check and checker.modern and directive.children is None:
                    cause = bad_arguments(name, directive.args)
                if cause:
                    problems.append(Problem(cause, directive.origin, fatal=True))
            if directive.children:
                walk(directive.children, (*context, name))

    walk(config.directives, ())
    return problems


class _Checker:
    def __init__(self, config: Config, mpm_certain: bool) -> None:
        self._config = config
        self.modern = at_least(config.version, (2, 4))
        self._mpm = config.mpm if mpm_certain and isinstance(config.mpm, str) else ""

    def tunable(self, directive: Directive, context: _Context) -> str | None:
        args, name = directive.args, canonical(directive.name)
        written = spelling(name, self._config.version)
        if self._is_another_mpms(name):
            return f"{written} is not a directive of the {self._mpm} MPM"
        if name in GLOBAL_ONLY and context:
            return f"{written} is not allowed inside a section"
        if name in _SERVER_ONLY and _is_per_request(context):
            return f"{written} is allowed only for a server or virtual host"
        # 2.4 reads KeepAlive as a flag, and ignores what follows a flag.
        surplus = args[1:2] not in ((), ("",)) and not (name == "KeepAlive" and self.modern)
        if surplus or not args or not args[0]:
            return f"{written} takes one argument{comment_hint(args)}"
        read, takes = SYNTAX[name]
        lenient = not self.modern and name in ("KeepAlive", "KeepAliveTimeout")
        if read(args[0]) is None and not lenient:
            return f"{written} takes {takes}, not {args[0]!r}"
        return None

    def _is_another_mpms(self, name: str) -> bool:
        if self._mpm not in MPM_DIRECTIVES:
            return False
        if name == "AsyncRequestWorkerFactor":
            return self._mpm != "event"
        return name in SIZING and name not in MPM_DIRECTIVES[self._mpm]


def _is_per_request(context: _Context) -> bool:
    return not _PER_REQUEST.isdisjoint(context)


@lru_cache(maxsize=256)
def _options(args: tuple[str, ...], modern: bool) -> str | None:
    signed = [word.startswith(("+", "-")) for word in args]
    names = [word[sign:].lower() for word, sign in zip(args, signed)]
    for name, word in zip(names, args):
        if name not in _OPTIONS:
            return f"there is no option {word!r}{comment_hint((word,))}"
    if not modern or not args:
        return None
    if {"all", "none"} & {*names[1:], *names[: signed[0]]}:
        return "All or None must be the first of the Options, without + or -"
    after_all = names[0] in ("all", "none") and signed == sorted(signed)
    if len(set(signed)) > 1 and not after_all:
        return "every option on the line needs a + or -, or none may have one"
    return None


def _overrides(directive: Directive, context: _Context) -> str | None:
    if context[-1:] in ((), ("virtualhost",)):
        return "AllowOverride is allowed only inside a Directory section"
    for word in directive.args:
        if word.lower().partition("=")[0] not in _OVERRIDES:
            return f"AllowOverride has no class {word!r}{comment_hint((word,))}"
    return None


def _section(directive: Directive, context: _Context) -> str | None:
    if directive.children is None:
        return None
    if directive.name == "virtualhost":
        if context:
            return "<VirtualHost> is not allowed inside another section"
        return None if directive.args else "<VirtualHost> needs an address"
    if _is_per_request(context):
        return "<Directory> is allowed only for a server or virtual host"
    if len(directive.args) != 1 + (directive.args[:1] == ("~",)):
        return "<Directory> takes one path; quote a path with spaces"
    return None
