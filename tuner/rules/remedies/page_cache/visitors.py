"""What can tell two guests apart, and so must keep their pages apart or out of the cache."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tuner.httpd.semantics.page_cache import CHECK_HEADER, KEY_HEADER, is_own
from tuner.model.config import Directive
from tuner.model.unknown import known
from tuner.rules.base import Context

CONDITIONS = ("if", "elseif", "else")

# Applications build links and pages from these, and seldom say so in Vary.
_KEYED_HEADERS = (
    *("Host", "Origin", "Forwarded", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix"),
    *("X-Forwarded-Proto", "X-Forwarded-Protocol", "X-Forwarded-Scheme", "X-Forwarded-Ssl"),
    *("X-Scheme", "CF-Visitor", "CF-IPCountry", "CloudFront-Forwarded-Proto", "Fastly-SSL"),
)
# Any other may be a sign-in, or ask for part of a page or for another one. Cookies have a guard.
_HARMLESS_HEADERS = (
    # Browsers and crawlers.
    "accept(?:-charset|-encoding|-language)?|cache-control|connection|cookie|dnt|from|keep-alive",
    "if-(?:match|none-match|modified-since|unmodified-since|range)|range|pragma|priority|purpose",
    "referer|save-data|sec-(?:ch-.*|fetch-.*|gpc|purpose|speculation-tags)|te|user-agent|x-moz",
    "upgrade-insecure-requests",
    # Balancers and CDNs, on every request.
    "via|cdn-loop|x-forwarded-(?:for|server)|x-original-forwarded-for|x-real-ip|x-varnish|x-timer",
    "(?:x|true|fastly)-client-ip|fastly-ff|cf-(?:ray|connecting-ip)|x-amz-cf-id|x-amzn-trace-id",
    "x-azure-(?:ref|clientip|socketip|fdid|requestchain(?:v2)?)|x-cloud-trace-context",
    "x-request-(?:id|start)|x-correlation-id|traceparent|tracestate|b3|x-b3-.*",
    "x-envoy-(?:expected-rq-timeout-ms|external-address|attempt-count)",
)
# Each directive, and how many of its arguments come before the variables.
_SETTERS = {
    **dict.fromkeys(("setenvif", "setenvifnocase"), 2),
    **dict.fromkeys(("setenvifexpr", "browsermatch", "browsermatchnocase"), 1),
}
_COUNTRIES = {"geoipenable": "GEOIP_COUNTRY_CODE", "maxminddbenv": ""}
_ADDING = ("set", "add", "append", "merge", "setifempty")
_COPY = re.compile(r"\$\d")


def key_parts(ctx: Context) -> dict[str, Directive | None]:
    """As ap_expr reads them, each with the line of this host's that calls for it."""
    parts: dict[str, Directive | None] = {_header_part(name): None for name in _KEYED_HEADERS}
    for line, name in _set_headers(ctx):
        parts.setdefault(_header_part(name), line)
    variables = ((x, name) for x, is_in_if in _lines(ctx) for name in _variables(x, is_in_if))
    for line, name in sorted(variables, key=lambda pair: pair[1]):
        # Not httpd's own switches, which it sets for old browsers.
        if re.fullmatch(r"(?!tuner|nokeepalive)\w+", name, re.A):
            parts.setdefault(f"%{{reqenv:{name}}}", line)
    return parts


def unknown_headers(ctx: Context, *, with_host: bool) -> str:
    """For SetEnvIfNoCase: the names of those with which a request goes round the cache."""
    own = (*(name for _, name in _set_headers(ctx)), *ctx.profile.harmless_headers)
    names = dict.fromkeys(x.lower() for x in (*_KEYED_HEADERS, KEY_HEADER, CHECK_HEADER, *own))
    listed = (name for name in names if not (with_host and name == "host"))
    return f"^(?!(?:{'|'.join((*_HARMLESS_HEADERS, *listed))})$)"


def _header_part(name: str) -> str:
    return f"%{{req_novary:{name.lower()}}}"


def _set_headers(ctx: Context) -> list[tuple[Directive, str]]:
    """Not a harmless one that is worked out for each request, such as its ID."""
    harmless = "|".join((*_HARMLESS_HEADERS, *ctx.profile.harmless_headers))
    found = []
    for line, _ in _lines(ctx):
        if line.name == "requestheader" and line.args[2:] and line.args[0].lower() in _ADDING:
            name = line.args[1].removesuffix(":")
            is_incidental = "%" in line.args[2] and re.fullmatch(harmless, name, re.I)
            if re.fullmatch(r"[\w-]+", name, re.A) and not is_incidental:
                found.append((line, name))
    return sorted(found, key=lambda pair: pair[1].lower())


def _variables(line: Directive, is_in_if: bool) -> Iterator[str]:
    """Those by which it sorts visitors, say by address, for the application."""
    if line.name in _SETTERS:
        # One that copies a header may be unlike in every request.
        words = (x.partition("=") for x in line.args[_SETTERS[line.name] :])
        yield from (name.lstrip("!") for name, _, value in words if not _COPY.search(value))
    elif line.name in _COUNTRIES:
        yield _COUNTRIES[line.name] or "".join(line.args[:1])
    elif line.name == "rewriterule":
        yield from re.findall(r"(?i)[\[,]\s*e(?:nv)?=!?([^:,\]]+)", "".join(line.args[2:]))
    elif is_in_if and line.name in ("setenv", "unsetenv"):
        yield from line.args[:1] if line.name == "setenv" else line.args


def _lines(ctx: Context) -> Iterator[tuple[Directive, bool]]:
    """Of the server's files and of .htaccess files, each with whether an If holds it."""

    def walk(lines: Iterable[Directive], is_in_if: bool) -> Iterator[tuple[Directive, bool]]:
        for line in (x for x in lines if not is_own(x)):
            yield line, is_in_if
            yield from walk(line.children or (), is_in_if or line.name in CONDITIONS)

    files = (file for scan in known(ctx.facts.access_scans) or () for file in scan.files)
    for lines in (ctx.config.directives, *(known(x.directives) or () for x in files)):
        yield from walk(lines, False)
