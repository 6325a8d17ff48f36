"""HTTP/2, server push and Early Hints."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.change import Exactly
from tuner.model.config import at_least
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import known, need
from tuner.rules.apache.serving import (
    enable_step,
    is_behind_proxy,
    main_change,
    tls_servers,
    wants_more,
    winning_lines,
)
from tuner.rules.base import BOOK, HTTPD, Context, Results, rule
from tuner.rules.changes import apache_change, line_change
from tuner.rules.remedies.mpm_choice import move_step, php_lines
from tuner.rules.remedies.mpm_obstacles import can_move

_H2 = ("h2", "h2c")


@rule(
    "http2",
    Severity.WARNING,
    risk="mod_http2 adds threads to each child, and one client can then run many requests at once.",
    activation="A reload; a stop and start if the MPM changes.",
    sources=(BOOK, HTTPD),
)
def http2(ctx: Context) -> Results:
    """Make HTTP/2 work where it is asked for.

    `Protocols h2` passes every configuration test, yet does nothing without mod_http2, under
    prefork, or after `http/1.1` in the list. Clients then quietly use HTTP/1.1.

    With `--risky`, `--profile` or `--concurrency`, the rule also offers HTTP/2 to a threaded server
    that serves TLS to browsers itself. It saves round trips on pages of many files; it does not
    raise throughput. httpd has no HTTP/3: that takes a proxy or a CDN in front.
    """
    config = ctx.config
    lines = ctx.servers.find("Protocols")
    asked = [found for found in lines if set(_H2) & set(found.directive.args)]
    places = tuple(found.directive.origin for found in asked)
    if not asked:
        yield from () if lines else _offer(ctx)
    elif need(config.mpm) == "prefork" and at_least(config.version, (2, 4, 27)):
        enable = () if config.has_module("http2") else (enable_step(ctx, "http2"),)
        steps = (move_step(ctx), *enable) if can_move(ctx.facts) else ()
        yield Finding(
            "HTTP/2 is configured, but prefork turns it off",
            "Every client gets HTTP/1.1 (AH10034). HTTP/2 needs a threaded MPM"
            + (", and so PHP in PHP-FPM." if config.has_mod_php else "."),
            evidence=(*places, *php_lines(ctx)),
            steps=steps or ("A loaded module needs prefork: put an HTTP/2 proxy in front.",),
            risky=True,
        )
    elif not config.has_module("http2"):
        if not config.gaps:
            yield Finding(
                "HTTP/2 is configured, but mod_http2 is not loaded",
                "httpd accepts the Protocols line without it, and every client gets HTTP/1.1.",
                evidence=places,
                steps=(enable_step(ctx, "http2"),),
            )
    else:
        for found in asked:
            # The lines of one server add up.
            order = [word for line in found.server.own("Protocols") for word in line.args]
            honoured = found.server.setting("ProtocolsHonorOrder").effective != "Off"
            if honoured and "h2" in order and "http/1.1" in order[: order.index("h2")]:
                yield Finding(
                    "HTTP/1.1 is preferred to HTTP/2",
                    "Protocols is in order of preference, and every browser also offers HTTP/1.1.",
                    evidence=(found.directive.origin,),
                    steps=("Put h2 before http/1.1.",),
                    severity=Severity.INFO,
                )


def _offer(ctx: Context) -> Results:
    config = ctx.config
    threaded = known(config.mpm) in ("worker", "event") and at_least(config.version, (2, 4, 26))
    # An HTTP/2 download holds a thread, which a mirror cannot afford.
    suits = threaded and not (ctx.profile.large_files or is_behind_proxy(ctx) or config.gaps)
    if not (wants_more(ctx) and suits and tls_servers(ctx)):
        return
    finding = Finding(
        "Browsers are not offered HTTP/2",
        "It fetches a page's files over one TLS connection instead of six, which saves distant"
        " clients round trips.",
        severity=Severity.INFO,
        risky=True,
    )
    if config.has_module("http2"):
        change = main_change(ctx, "Protocols", Exactly("h2 http/1.1"), "Offers HTTP/2 over TLS.")
        yield replace(finding, changes=(change,))
    else:
        yield replace(finding, steps=(enable_step(ctx, "http2"), "Run tuner again."))


@rule(
    "server-push",
    Severity.INFO,
    risk="A client that still accepts pushes asks for those files itself.",
    activation="A reload.",
    sources=(BOOK,),
)
def server_push(ctx: Context) -> Results:
    """Turn off HTTP/2 server push where it was set up.

    Chrome and Firefox have removed it, so it no longer speeds pages up. H2PushResource lines can
    stay: with H2EarlyHints On, they are sent as 103 Early Hints.
    """
    if not ctx.config.has_module("http2"):
        return
    off, reason = Exactly("Off"), "Browsers have dropped server push."
    changes = [
        line_change(found, setting, off, reason)
        for found, setting in winning_lines(ctx, "H2Push")
        if setting.effective == "On"
    ]
    users = ctx.servers.find("H2PushResource", "H2PushPriority")
    if any(found.server.setting("H2Push").effective is None for found in users):
        changes.append(main_change(ctx, "H2Push", off, reason))
    for change in changes:
        yield Finding(
            "Server push is set up, but browsers have dropped it",
            "Chrome and Firefox refuse pushed files. Early Hints do the same job.",
            (change,),
            minor=True,
        )


@rule(
    "early-hints",
    Severity.INFO,
    risk="Clients get an interim 103 response, which a few old HTTP/2 clients mishandle.",
    activation="A reload.",
    sources=(BOOK, HTTPD),
)
def early_hints(ctx: Context) -> Results:
    """Send the files that were listed for pushing as 103 Early Hints.

    A browser then fetches them while the page is still being made. H2PushResource and H2EarlyHint
    send nothing to it until H2EarlyHints is On. Only you know which files a page needs, so the rule
    says nothing where none are listed.
    """
    if not ctx.config.has_module("http2") or need(ctx.config.mpm) == "prefork":
        return
    listing = dict.fromkeys(x.server for x in ctx.servers.find("H2PushResource", "H2EarlyHint"))
    for server in listing:
        setting = server.setting("H2EarlyHints")
        if setting.effective is None:  # An explicit Off is somebody's decision.
            yield Finding(
                "Files are listed for browsers, but Early Hints are off",
                "With them on, a browser fetches these files while the page is being made.",
                (
                    apache_change(
                        server, setting, Exactly("On"), "Sends the listed files as hints."
                    ),
                ),
                risky=True,
            )
