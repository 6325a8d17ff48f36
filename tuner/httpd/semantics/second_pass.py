"""What httpd would refuse in its second pass, when it acts on the directives that it has read."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Optional

from tuner.httpd.semantics.modules import are_all_known, providers
from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.httpd.semantics.tunables import SIZING, SYNTAX, canonical, spelling
from tuner.httpd.semantics.virtual_hosts import GLOBAL_ONLY
from tuner.model.config import Config, Directive, Problem, at_least

_NAME = re.compile(r"[\w.:-]+", re.A)
_SERVER_ONLY = ("Timeout", "KeepAlive", "KeepAliveTimeout", "MaxKeepAliveRequests")
_PER_REQUEST = {
    *("directory", "directorymatch", "location", "locationmatch", "files", "filesmatch"),
    *("if", "elseif", "else", "proxy", "proxymatch"),
}
# Common directives of one argument, where a comment after it is the usual mistake.
_ONE_ARGUMENT = (
    *("DocumentRoot", "ServerName", "ServerAdmin", "ServerTokens", "ServerSignature", "PidFile"),
    *("ErrorLog", "TransferLog", "User", "Group", "TraceEnable", "SetHandler", "ThreadStackSize"),
    *("SSLEngine", "SSLCertificateFile", "SSLCertificateKeyFile", "SSLCertificateChainFile"),
    *("SSLSessionCache", "SSLSessionCacheTimeout", "DeflateCompressionLevel", "ProxyTimeout"),
)
_ONE_ARGUMENT_NAMES = {name.lower(): name for name in _ONE_ARGUMENT}
_REMOVED_IN_2_4 = {"acceptmutex": "AcceptMutex", "lockfile": "LockFile", "sslmutex": "SSLMutex"}
_OPTIONS = {
    *("indexes", "includes", "includesnoexec", "followsymlinks", "symlinksifownermatch"),
    *("execcgi", "multiviews", "runscripts", "none", "all"),
}
_OVERRIDES = {"limit", "options", "fileinfo", "authconfig", "indexes", "nonfatal", "none", "all"}
_COMMENT = "; a comment needs a line of its own"


# The names of the sections around a line, outermost first.
_Context = tuple[str, ...]
_Check = Callable[[Directive, _Context], Optional[str]]


def second_pass(config: Config, modules_complete: bool, mpm_certain: bool) -> list[Problem]:
    """Only what is certain is reported, and only for directives that tuner knows."""
    checker = _Checker(config, mpm_certain)
    checks: dict[str, _Check] = {
        **{name.lower(): checker.tunable for name in SYNTAX},
        **dict.fromkeys(_ONE_ARGUMENT_NAMES, _commented),
        **dict.fromkeys(("virtualhost", "directory", "directorymatch"), _section),
        "options": lambda directive, _: _options(directive.args, checker.modern),
        "allowoverride": _overrides,
        "error": lambda directive, _: f"the configuration stops here: {directive.text}",
    }
    problems = []
    named: set[str] = set()

    def walk(directives: tuple[Directive, ...], context: _Context) -> None:
        for directive in directives:
            name = directive.name
            if not directive.doubt:
                check = checks.get(name)
                cause = check(directive, context) if check else None
                if name not in named:
                    named.add(name)
                    cause = checker.bad_name(name, modules_complete) or cause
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

    def bad_name(self, name: str, modules_complete: bool) -> str | None:
        if not _NAME.fullmatch(name):
            return f"{name[:60]!a} is not the name of a directive"
        if not self.modern:
            return None
        if name in _REMOVED_IN_2_4:
            return f"Apache 2.4 has no {_REMOVED_IN_2_4[name]}; use Mutex"
        needs = providers().get(name) or providers().get(f"<{name}")
        if not modules_complete or not needs or canonical(name) in SYNTAX:
            return None
        if any(identifier in self._config.modules for identifier in needs):
            return None
        # A module from elsewhere may stand in for a standard one, as mod_lsapi does for PHP.
        if not are_all_known(self._config.modules):
            return None
        return f"{name} needs {needs[0]}, which is not loaded"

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
            return f"{written} takes one argument{_comment_hint(args)}"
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


def _comment_hint(args: tuple[str, ...]) -> str:
    return _COMMENT if any(arg.startswith("#") for arg in args) else ""


def _commented(directive: Directive, context: _Context) -> str | None:
    args = directive.args
    if len(args) > 1 and args[1].startswith("#"):
        return f"{_ONE_ARGUMENT_NAMES[directive.name]} takes one argument{_COMMENT}"
    return None


@lru_cache(maxsize=256)
def _options(args: tuple[str, ...], modern: bool) -> str | None:
    signed = [word.startswith(("+", "-")) for word in args]
    names = [word[sign:].lower() for word, sign in zip(args, signed)]
    for name, word in zip(names, args):
        if name not in _OPTIONS:
            return f"there is no option {word!r}{_comment_hint((word,))}"
    if not modern or not args:
        return None
    if {"all", "none"} & {*names[1:], *names[: signed[0]]}:
        return "All or None must be the first of the Options, without + or -"
    after_all = names[0] in ("all", "none") and signed == sorted(signed)
    if len(set(signed)) > 1 and not after_all:
        return "either all Options begin with + or -, or none does"
    return None


def _overrides(directive: Directive, context: _Context) -> str | None:
    if context[-1:] in ((), ("virtualhost",)):
        return "AllowOverride is allowed only inside a Directory section"
    for word in directive.args:
        if word.lower().partition("=")[0] not in _OVERRIDES:
            return f"AllowOverride has no class {word!r}{_comment_hint((word,))}"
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
