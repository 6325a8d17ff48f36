"""Keeps requests from PHP, CGI and proxied backends, whatever rewrites or .htaccess files do.

Each is stopped at the last step, after every mapping: mod_proxy may connect to no host, mod_php's
engine is off beyond the reach of .htaccess, and the modules that run scripts are not loaded.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tuner.bench.target import parse_url
from tuner.httpd.semantics.standard import DIRECTIVES
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Config, Directive, at_least
from tuner.model.errors import InputError

FLAG = "--allow-backends"
BLOCKED = "AH00916"  # What mod_proxy logs when it may not connect.
# The handlers, and the types that stand for one, that mean a backend.
BACKEND_HANDLER = re.compile(r"proxy[-:]|php|cgi|lua-script", re.I)

_UNLOADED = ("cgi_module", "cgid_module", "lua_module", "proxy_fdpass_module")
# These run for static files too, so without them the responses would not be the site's.
_INDISPENSABLE = ("lua_module", "ext_filter_module", "authnz_fcgi_module")
# Not httpd's own, but known to pass no request on.
_HARMLESS = re.compile(
    r"(php\d?|systemd|security2|evasive\d*|geoip|maxminddb|xsendfile|rpaf|cloudflare|qos|mpm_itk)"
    r"_module"
)


def directives_of(*modules: str) -> frozenset[str]:
    return frozenset(name.lstrip("<") for each in modules for name in DIRECTIVES[each].split())


_DROPPED = directives_of(*_UNLOADED, "dbd_module")


def foreign_modules(config: Config) -> list[str]:
    """Those of which tuner cannot tell what they run, connect to or write."""
    unknown = (x for x in config.modules if x not in DIRECTIVES and not _HARMLESS.fullmatch(x))
    return [_spelled(module) for module in unknown]


def require_fenceable(servers: VirtualHosts) -> None:
    loaded = {line.args[0] for line in servers.main.own("LoadModule") if line.args}
    built_in = [x for x in _UNLOADED if x in servers.config.modules and x not in loaded]
    used = [x for x in _INDISPENSABLE if servers.find(*directives_of(x))]
    if modules := [*foreign_modules(servers.config), *map(_spelled, (*built_in, *used))]:
        raise InputError(
            f"the shadow cannot keep {', '.join(modules)} from running the application or reaching"
            f" a backend, so any URL needs {FLAG}"
        )


def is_dropped(line: Directive) -> bool:
    first = line.args[0].lower() if line.args else ""
    if line.name == "loadmodule":
        return first in _UNLOADED
    return line.name in _DROPPED or (line.name.startswith("php_") and first == "engine")


def fence_lines(config: Config) -> list[str]:
    """For the main server. Virtual hosts inherit both."""
    proxy = ["ProxyBlock *"] if config.has_module("proxy") else []
    return [*proxy, *(["php_admin_flag engine off"] if config.has_mod_php else [])]


def only_paths(config: Config, paths: Sequence[str]) -> list[str]:
    """A script that cannot run is sent as text, passwords and all, to any local user who asks."""
    if not paths or not at_least(config.version, (2, 4)) or not config.has_module("authz_core"):
        return []
    spellings = dict.fromkeys(y for x in paths for y in (x, parse_url(f"http://x{x}").path))
    tests = (f"%{{THE_REQUEST}} !~ m#^GET {_literal(path)} HTTP/#" for path in spellings)
    return [
        f'<If "{" && ".join(tests)}">',
        "Require all denied",
        *["Satisfy all"] * config.has_module("access_compat"),
        "</If>",
    ]


def _literal(path: str) -> str:
    """As a pattern that neither the configuration's syntax nor an expression's reads into."""
    return re.sub(r"[^\w/=-]", lambda found: rf"\x{ord(found[0]):02x}", path)


def _spelled(module: str) -> str:
    return f"mod_{module.removesuffix('_module')}"
