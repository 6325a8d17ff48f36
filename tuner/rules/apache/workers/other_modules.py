"""Modules whose cost the sizing leaves out."""

from __future__ import annotations

import re

from tuner.httpd.semantics.modules import are_all_known, mpm_of
from tuner.model.finding import Severity
from tuner.model.unknown import Unknown
from tuner.rules.base import HTTPD, Context, Results, rule

_INTERPRETER = "runs an interpreter in every child"
_CONNECTOR = "holds a worker for each request to its backend"
_CACHES = "keeps caches in memory"
_COSTS = {
    **dict.fromkeys(("perl", "python", "ruby", "mruby", "rivet", "R"), _INTERPRETER),
    **dict.fromkeys(("jk", "weblogic", "was_ap24", "dispatcher", "mono", "caucho"), _CONNECTOR),
    **dict.fromkeys(("proxy_cluster", "scgi", "uwsgi", "tile"), _CONNECTOR),
    **dict.fromkeys(("dav_svn", "auth_openidc", "auth_mellon", "mapcache"), _CACHES),
    "pagespeed": "rewrites pages and images, with threads and caches in every child",
    "shib": "holds a worker while it asks shibd",
    "security3": "keeps its rules and each request's body in memory",
    "mpm_itk": "forks a process for each connection",
    "qos": "has limits of its own on connections and requests",
    **dict.fromkeys(("bw", "cband"), "holds a worker while it slows a download"),
}
# Those of httpd itself cost nothing until a line uses them.
_IN_USE = {
    "lua": ("runs scripts in every worker", r"lua-script", ("SetHandler", "AddHandler")),
    "ratelimit": (_COSTS["bw"], r"RATE_LIMIT", ("SetOutputFilter", "AddOutputFilterByType")),
    "ext_filter": ("starts a program for each response", r"", ("ExtFilterDefine",)),
}
_HAVE_A_RULE = r"fcgid|fastcgi|lsapi|wsgi|passenger|suphp|security2|csp.*"
_LIGHT = (
    r"(?:auth[nz]?|authnz|socache|log|lbmethod)_\w+|(?:disk|mem)_cache|mpm_\w+|win32|isapi|systemd"
    r"|rpaf|cloudflare|aclr|remoteip\w*|xsendfile|geoip|maxminddb|evasive\w*|ruid2|apparmor"
    r"|sysenv|bwlimited|hostinglimits|apreq|dnssd|upload_progress|gnutls|nss|zstd|optional_\w+"
    r"|imap|access|auth|privileges"
)


@rule(
    "other-modules",
    Severity.INFO,
    risk="None: it changes nothing.",
    activation="Nothing to activate.",
    sources=(HTTPD,),
)
def other_modules(ctx: Context) -> Results:
    """Name the modules that cost memory or hold workers in ways that tuner cannot size.

    What a module adds to a running child is in that child's measured size. What it may grow to, and
    the limits of its own, are not in the budget. The rule lists such modules under "Could not
    check", and with them any third-party module that tuner does not know.
    """
    strangers = []
    for identifier in ctx.config.modules:
        name = identifier.removesuffix("_module").removeprefix("mod_")
        if cost := _COSTS.get(name) or _cost_in_use(ctx, name):
            yield Unknown(f"mod_{name} {cost}, which tuner does not size")
        elif not (are_all_known([identifier]) or mpm_of(identifier)):
            strangers += [] if re.fullmatch(f"{_HAVE_A_RULE}|{_LIGHT}", name, re.I) else [name]
    if strangers:
        names = ", ".join(f"mod_{name}" for name in strangers)
        yield Unknown(f"tuner does not know what memory or workers these modules take: {names}")


def _cost_in_use(ctx: Context, name: str) -> str:
    cost, pattern, directives = _IN_USE.get(name, ("", "", ()))
    lines = ctx.servers.find(*directives) if cost else ()
    return cost if any(re.search(pattern, x.directive.text, re.I) for x in lines) else ""
