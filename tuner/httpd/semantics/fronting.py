"""The signs that clients reach Apache through a balancer or a proxy."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tuner.httpd.semantics.access_logs import access_logs
from tuner.model.facts import Facts
from tuner.model.traffic import Traffic

# Request headers that a proxy adds, and no browser sends.
_HEADERS = (
    "X-Forwarded-(?:For|Proto|Host|Port|Ssl|Scheme)|Forwarded|X-Real-IP|(?:True|X|X-Cluster|Fastly)"
    "-Client-IP|CF-(?:Connecting-IP|Visitor|Ray)|CloudFront-(?:Forwarded-Proto|Viewer-Address)"
    "|X-Amzn-Trace-Id|X-Azure-ClientIP|X-Envoy-External-Address|X-Varnish"
)
_LOGGED = re.compile(rf"%[<>!\d,]*\{{({_HEADERS})\}}[<>]?i", re.I)
_MATCHED = re.compile(rf"\^?({_HEADERS})\$?", re.I)  # SetEnvIf's first argument.
# In a RewriteCond or an expression.
HEADER_TEST = re.compile(rf"""(?:%\{{(?:HTTP|req):|\b(?:req|http)\(['"])({_HEADERS})[}}'"]""", re.I)
_DIRECTIVES = (
    "RemoteIPHeader",
    "RemoteIPProxyProtocol",
    "ProxyProtocol",
    "RPAFenable",
    "RPAF_Enable",
    "CloudFlareRemoteIPHeader",
)
_STOCK_FILE = "/bitnami.conf"  # It comes with a SetEnvIf for a proxy that may never be there.
# A balancer checks every few seconds, and AWS's at least every 5 minutes. A scanner that looks
# like one comes far less often.
_LONGEST_CHECK_INTERVAL_S = 900
_FEWEST_CHECKS = 3


def is_behind_a_proxy(facts: Facts) -> str | None:
    """The plainest sign of one, in words that fit "... shows a balancer"; None if there is none."""
    return facts.derived(_first_sign)


def _first_sign(facts: Facts) -> str | None:
    return next(_signs(facts), None)


def _signs(facts: Facts) -> Iterator[str]:
    servers, logs = facts.servers, facts.evidence.logs
    if facts.apache.front_proxy:
        yield f"{facts.apache.front_proxy} on the public ports"
    for name in _DIRECTIVES:
        if any(found.directive.text.lower() != "off" for found in servers.find(name)):
            yield name
    for text in dict.fromkeys(log.format for log in access_logs(servers)):
        if header := _LOGGED.search(text):
            yield f"{header[1]} in the access log's format"
    for line, _, _ in servers.find("SetEnvIf", "SetEnvIfNoCase"):
        header = _MATCHED.fullmatch("".join(line.args[:1]))
        if header and not line.file.endswith(_STOCK_FILE):
            yield f"a test of {header[1]} at {line.origin}"
    for line, _, _ in servers.find("RewriteCond", "SetEnvIfExpr", "If", "ElseIf"):
        if header := HEADER_TEST.search(line.text):
            yield f"a test of {header[1]} at {line.origin}"
    if logs and logs.traffic:
        yield from _health_checks(logs.traffic)


def _health_checks(traffic: Traffic) -> Iterator[str]:
    span_s = (traffic.last_at or 0) - (traffic.first_at or 0)
    for name, count in traffic.health_checks.items():
        if count >= max(_FEWEST_CHECKS, span_s / _LONGEST_CHECK_INTERVAL_S):
            yield f"the health check of {name} in the access log"
