"""What httpd would refuse in its second pass, when it acts on the directives that it has read."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tuner.httpd.modules import are_all_known, providers
from tuner.model.config import Config, Problem, at_least
from tuner.model.mpm import MPM_DIRECTIVES
from tuner.model.servers import GLOBAL_ONLY, Found, Servers
from tuner.model.tunables import SIZING, SYNTAX, canonical, spelling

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


def second_pass(config: Config, modules_complete: bool, mpm_certain: bool) -> Iterator[Problem]:
    """Only what is certain is reported, and only for directives that tuner knows."""
    servers = Servers(config)
    checker = _Checker(config, mpm_certain)
    for name in servers.names():
        if cause := checker.bad_name(name, modules_complete):
            lines = (found.directive for found in servers.find(name) if not found.directive.doubt)
            if first := next(lines, None):
                yield Problem(cause, first.origin, fatal=True)
    for names, check in (
        (SYNTAX, checker.tunable),
        (_ONE_ARGUMENT, _commented),
        (("options",), checker.options),
        (("allowoverride",), _overrides),
        (("virtualhost", "directory", "directorymatch"), _section),
        (("error",), lambda found: f"the configuration stops here: {found.directive.text}"),
    ):
        for found in servers.find(*names):
            if not found.directive.doubt and (cause := check(found)):
                yield Problem(cause, found.directive.origin, fatal=True)


class _Checker:
    def __init__(self, config: Config, mpm_certain: bool) -> None:
        self._config = config
        self._modern = at_least(config.version, (2, 4))
        self._mpm = config.mpm if mpm_certain and isinstance(config.mpm, str) else ""

    def bad_name(self, name: str, modules_complete: bool) -> str | None:
        if not _NAME.fullmatch(name):
            return f"{name[:60]!a} is not the name of a directive"
        if not self._modern:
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

    def tunable(self, found: Found) -> str | None:
        args, name = found.directive.args, canonical(found.directive.name)
        written = spelling(name, self._config.version)
        if self._is_another_mpms(name):
            return f"{written} is not a directive of the {self._mpm} MPM"
        if name in GLOBAL_ONLY and (found.sections or found.server.section):
            return f"{written} is not allowed inside a section"
        if name in _SERVER_ONLY and _is_per_request(found):
            return f"{written} is allowed only for a server or virtual host"
        # 2.4 reads KeepAlive as a flag, and ignores what follows a flag.
        surplus = args[1:2] not in ((), ("",)) and not (name == "KeepAlive" and self._modern)
        if surplus or not args or not args[0]:
            return f"{written} takes one argument{_comment_hint(args)}"
        read, takes = SYNTAX[name]
        lenient = not self._modern and name in ("KeepAlive", "KeepAliveTimeout")
        if read(args[0]) is None and not lenient:
            return f"{written} takes {takes}, not {args[0]!r}"
        return None

    def options(self, found: Found) -> str | None:
        words = [word.lower() for word in found.directive.args]
        signed = [word.startswith(("+", "-")) for word in words]
        names = [word[sign:] for word, sign in zip(words, signed)]
        for name, word in zip(names, found.directive.args):
            if name not in _OPTIONS:
                return f"there is no option {word!r}{_comment_hint((word,))}"
        if not self._modern or not words:
            return None
        if {"all", "none"} & {*names[1:], *names[: signed[0]]}:
            return "All or None must be the first of the Options, without + or -"
        after_all = names[0] in ("all", "none") and signed == sorted(signed)
        if len(set(signed)) > 1 and not after_all:
            return "either all Options begin with + or -, or none does"
        return None

    def _is_another_mpms(self, name: str) -> bool:
        if self._mpm not in MPM_DIRECTIVES:
            return False
        if name == "AsyncRequestWorkerFactor":
            return self._mpm != "event"
        return name in SIZING and name not in MPM_DIRECTIVES[self._mpm]


def _is_per_request(found: Found) -> bool:
    return any(section.name in _PER_REQUEST for section in found.sections)


def _comment_hint(args: tuple[str, ...]) -> str:
    return _COMMENT if any(arg.startswith("#") for arg in args) else ""


def _commented(found: Found) -> str | None:
    args = found.directive.args
    if len(args) > 1 and args[1].startswith("#"):
        return f"{_ONE_ARGUMENT_NAMES[found.directive.name]} takes one argument{_COMMENT}"
    return None


def _overrides(found: Found) -> str | None:
    if not found.sections:
        return "AllowOverride is allowed only inside a Directory section"
    for word in found.directive.args:
        if word.lower().partition("=")[0] not in _OVERRIDES:
            return f"AllowOverride has no class {word!r}{_comment_hint((word,))}"
    return None


def _section(found: Found) -> str | None:
    directive = found.directive
    if directive.children is None:
        return None
    if directive.name == "virtualhost":
        if found.sections or found.server.section:
            return "<VirtualHost> is not allowed inside another section"
        return None if directive.args else "<VirtualHost> needs an address"
    if found.sections and _is_per_request(found):
        return "<Directory> is allowed only for a server or virtual host"
    if len(directive.args) != 1 + (directive.args[:1] == ("~",)):
        return "<Directory> takes one path; quote a path with spaces"
    return None
