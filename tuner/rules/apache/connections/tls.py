"""Resuming TLS sessions, and stapling."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from tuner.model.change import AtLeast, AtMost, Exactly
from tuner.model.config import at_least
from tuner.model.finding import Finding, Severity
from tuner.model.units import MIB, format_size
from tuner.model.unknown import known, need
from tuner.rules.apache.serving import (
    enable_step,
    main_change,
    switch_of,
    tls_servers,
    winning_lines,
)
from tuner.rules.base import HTTPD, ORACLE, Context, Results, rule
from tuner.rules.changes import apache_change, line_change

USUAL_CACHE_BYTES = 512_000
SESSION_BYTES = 200  # An entry without a client certificate, with its index.
SESSIONS_PER_CONNECTION = 2  # TLS 1.3 issues two at each full handshake.
MOST_CACHE_BYTES = 32 * MIB
SHORTEST_SESSION_S = 60
DEFAULT_SESSION_S = 300
LONGEST_SESSION_S = 86_400  # The upper limit that TLS 1.2 suggests.
# httpd uses anonymous shared memory where it can, so these files are only names.
SESSION_CACHE = "shmcb:ssl_scache"
STAPLING_CACHE = "shmcb:ssl_stapling"
STAPLED_RESPONSE_BYTES = 10_240  # The most that mod_ssl stores for one certificate.
SMALLEST_STAPLING_BYTES = 131_072

_SHMCB = r"(?ia)(shm(?:cb|ht)?(?::[^\s()\"']*)?)(?:\((\d{1,12})\))?"


@rule(
    "tls-session-cache",
    Severity.WARNING,
    risk="Low: the cache takes its size in shared memory.",
    activation="A reload, which empties the cache.",
    sources=(ORACLE, HTTPD),
)
def tls_session_cache(ctx: Context) -> Results:
    """Keep TLS sessions in shared memory, with room for the expected clients.

    Resuming a session let one core take 1.9 times the connections on TLS 1.3, and 3.3 times on
    1.2. `shmcb` is the cache to use: `dbm` takes a lock and a file operation for each handshake.

    Session tickets resume as fast as the cache and no faster, and their key changes only at a
    restart, which weakens forward secrecy. So tuner never turns them on. Where they are on, most
    clients need no cache: a missing one is only a note, and its size is left alone.
    """
    servers = tls_servers(ctx)
    if not servers:
        return
    main = ctx.servers.main
    need(main.setting("SSLSessionCache").effective)
    # A later `none` does not undo a cache.
    caches = [x.text for x in main.own("SSLSessionCache") if not x.text.lower().startswith("none")]
    cache = caches[-1] if caches else ""
    tickets = all(switch_of(server, "SSLSessionTickets") != "off" for server in servers)
    connections = ctx.demand.connections
    needed = connections.value * SESSIONS_PER_CONNECTION * SESSION_BYTES if connections else 0
    size = min(math.ceil(needed / MIB) * MIB, MOST_CACHE_BYTES)
    if tickets or needed <= USUAL_CACHE_BYTES:
        size = USUAL_CACHE_BYTES
    if not cache or cache.lower().startswith("dbm"):
        title = "TLS sessions are cached in a file" if cache else "TLS sessions are not cached"
        why = "Each handshake waits for a lock on that file."
        if not cache:
            who = "A client without session tickets" if tickets else "Every client"
            why = f"{who} repeats the full handshake on each connection: 2 to 3 times the CPU."
        severity, minor = Severity.INFO if tickets else None, tickets and not ctx.is_cpu_bound
        finding = Finding(title, why, severity=severity, minor=minor)
        yield _with_cache(ctx, finding, "SSLSessionCache", f"{SESSION_CACHE}({size})")
    elif (shared := re.fullmatch(_SHMCB, cache)) and connections and not tickets:
        current = int(shared[2] or USUAL_CACHE_BYTES)
        if current < min(needed, size):
            finding = Finding(
                "The TLS session cache is too small for the load",
                f"{format_size(current)} holds about {current // SESSION_BYTES} sessions. TLS 1.3"
                f" stores {SESSIONS_PER_CONNECTION} for each of {connections.value} connections"
                f" ({connections.note}). Clients whose session was pushed out repeat the full"
                " handshake, which costs CPU.",
                severity=Severity.INFO,
                estimate=True,
                minor=not ctx.is_cpu_bound,
            )
            content = known(ctx.facts.content)
            name = (content and content.session_cache_as_written) or shared[1]
            yield _with_cache(ctx, finding, "SSLSessionCache", f"{name}({size})")


@rule(
    "tls-session-timeout",
    Severity.INFO,
    risk="Low: it decides only when a client repeats the full handshake.",
    activation="A reload.",
    sources=(ORACLE, HTTPD),
)
def tls_session_timeout(ctx: Context) -> Results:
    """Keep a TLS session for a visit, and not for days.

    SSLSessionCacheTimeout applies to the cache and to tickets. Under a minute, a session ends
    between two pages. Over a day, its keys outlive what TLS 1.2 suggests.
    """
    for found, setting in winning_lines(ctx, "SSLSessionCacheTimeout") if tls_servers(ctx) else ():
        seconds = known(setting.number) or DEFAULT_SESSION_S
        if seconds < SHORTEST_SESSION_S:
            yield Finding(
                "TLS sessions expire between pages",
                f"After {seconds} s, a returning client repeats the full handshake.",
                (line_change(found, setting, AtLeast(DEFAULT_SESSION_S), "Lasts for a visit."),),
            )
        elif seconds > LONGEST_SESSION_S:
            yield Finding(
                "TLS sessions are kept for more than a day",
                f"Their keys stay valid for {seconds} s, to save each client one handshake a day.",
                (line_change(found, setting, AtMost(LONGEST_SESSION_S), "A day is enough."),),
            )


@rule(
    "ocsp-stapling",
    Severity.INFO,
    risk="Apache must reach the responder: handshakes wait while it fetches a fresh answer.",
    activation="A reload.",
    sources=(HTTPD,),
)
def ocsp_stapling(ctx: Context) -> Results:
    """Give OCSP stapling its cache, and offer it where the certificate supports it.

    SSLUseStapling without SSLStaplingCache passes `apachectl -t`, and then stops httpd from
    starting (AH01958). So the cache always comes with it.

    Stapling saves some clients a query to the certificate's issuer. With `--risky` it is offered
    for certificates that name an OCSP responder, among the first 20. Many no longer do.
    """
    if not ctx.config.has_module("ssl") or not at_least(ctx.config.version, (2, 4)):
        return
    main, servers = ctx.servers.main, tls_servers(ctx)
    if not servers or ctx.servers.find("MDStapling"):
        return
    has_cache = need(main.setting("SSLStaplingCache").effective) is not None
    size = max(SMALLEST_STAPLING_BYTES, len(servers) * STAPLED_RESPONSE_BYTES)
    cache = f"{STAPLING_CACHE}({min(size, MOST_CACHE_BYTES)})"
    if not has_cache and any(switch_of(x, "SSLUseStapling") == "on" for x in servers):
        finding = Finding(
            "Stapling is on without its cache",
            "The configuration test passes, but httpd fails to start or reload (AH01958).",
            severity=Severity.CRITICAL,
        )
        yield _with_cache(ctx, finding, "SSLStaplingCache", cache)
    content = known(ctx.facts.content)
    able = set(content.ocsp_certificates if content and ctx.options.risky else ())
    reason = "Sends the issuer's answer with the certificate."
    changes = [
        apache_change(server, server.setting("SSLUseStapling"), Exactly("On"), reason)
        for server in (servers if able and not main.own("SSLUseStapling") else ())
        if server.section and not server.own("SSLUseStapling")
        if able.intersection(line.order for line in server.own("SSLCertificateFile"))
    ]
    if changes:
        reason = "A responder's failure is not passed on to clients."
        changes.append(main_change(ctx, "SSLStaplingReturnResponderErrors", Exactly("Off"), reason))
        finding = Finding(
            "OCSP answers are not stapled",
            "Some clients ask the certificate authority about the certificate before they load"
            " the first page. With stapling, Apache sends that answer itself.",
            tuple(changes),
            risky=True,
        )
        yield finding if has_cache else _with_cache(ctx, finding, "SSLStaplingCache", cache)


def _with_cache(ctx: Context, finding: Finding, name: str, value: str) -> Finding:
    """Adds the change that sets a cache. Without its module, nothing may change yet."""
    if at_least(ctx.config.version, (2, 4)) and not ctx.config.has_module("socache_shmcb"):
        steps = (enable_step(ctx, "socache_shmcb"), "Run tuner again.")
        return replace(finding, changes=(), steps=steps)
    change = main_change(ctx, name, Exactly(value), "Shared by all children, in memory.")
    return replace(finding, changes=(change, *finding.changes))
