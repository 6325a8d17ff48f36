"""The window that HTTP/2 gives to a request's body."""

from __future__ import annotations

from tuner.httpd.semantics.tunables import atoi
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.change import AtLeast
from tuner.model.finding import Finding, Severity
from tuner.model.units import KIB, MIB, format_size
from tuner.model.unknown import need
from tuner.rules.apache.serving import http2_streams, is_behind_proxy
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.changes import apache_change
from tuner.rules.kernel.values import client_path, power_of_two
from tuner.sizing.limits import capacity

DEFAULT_WINDOW_BYTES = 65535
MOST_WINDOW_BYTES = 16 * MIB
MOST_MEMORY_SHARE = 1 / 8  # For one connection that fills the window of every stream.
LARGE_UPLOAD_BYTES = 100 * MIB
WORTHWHILE_GAIN = 2


@rule(
    "http2-window",
    Severity.INFO,
    risk="Each upload that the application is slow to take can hold a window of memory.",
    activation="A reload.",
    sources=(HTTPD,),
)
def http2_window(ctx: Context) -> Results:
    """Size HTTP/2's window for uploads from distant clients.

    A client may send only H2WindowSize bytes of a request's body in each round trip. The default of
    64 KiB holds a client 100 ms away under 5 Mbit/s, however fast its line is. HTTP/1.1 has no
    such limit, and downloads are not affected.

    The rule acts on a sign of large uploads: WebDAV, a LimitRequestBody of 100 MiB or more, an
    H2WindowSize that somebody raised, or `long_requests` in the profile. It asks for twice
    bandwidth x delay, from `client_mbit_s` and `client_rtt_ms` in the profile; a missing figure is
    taken as 100. One connection with every stream's window full must fit in an eighth of memory.

    An upload that is the first request of its connection gains much less: mod_http2 takes its
    window for the default one, and resizes it from there.
    """
    streams = http2_streams(ctx)
    if not streams or is_behind_proxy(ctx):
        return
    owners = {_owner(ctx, server) for server in _upload_servers(ctx)}
    if not owners:
        return
    path_bytes, words, assumed = client_path(ctx)
    memory_bytes = need(capacity(ctx.facts, ctx.options).memory_bytes).value
    affordable = int(memory_bytes * MOST_MEMORY_SHARE / streams) // (64 * KIB) * 64 * KIB
    wanted = min(power_of_two(2 * path_bytes), MOST_WINDOW_BYTES, affordable)
    for server in (each for each in ctx.servers.all if each in owners):
        window = _window_bytes(server)
        if window >= path_bytes or window * WORTHWHILE_GAIN > wanted:
            continue
        why = (
            f"A client sends at most {format_size(window)} in each round trip, and {words} takes"
            f" {format_size(path_bytes)}. Its upload gets {window / path_bytes:.0%} of that speed"
            " at best."
        )
        if wanted < 2 * path_bytes and wanted == affordable:
            why += f" Memory allows no larger window for each of {streams} streams."
        if assumed:
            why += " Set client_mbit_s and client_rtt_ms in a profile for your own clients."
        reason = f"For uploads at {words}."
        change = apache_change(server, server.setting("H2WindowSize"), AtLeast(wanted), reason)
        yield Finding("HTTP/2 slows uploads from distant clients", why, (change,), estimate=assumed)


def _window_bytes(server: VirtualHost) -> int:
    return atoi(need(server.setting("H2WindowSize").effective) or "") or DEFAULT_WINDOW_BYTES


def _owner(ctx: Context, server: VirtualHost) -> VirtualHost:
    """Whose line sets this server's window. A connection may serve several virtual hosts."""
    return server if server.own("H2WindowSize") else ctx.servers.main


def _upload_servers(ctx: Context) -> set[VirtualHost]:
    servers = ctx.servers
    if ctx.profile.long_requests:
        return set(servers.vhosts or servers.all)
    signs = (
        *(x for x in servers.find("Dav") if x.directive.text.lower() != "off"),
        *(
            x
            for x in servers.find("LimitRequestBody")
            if x.directive.text.isdecimal() and float(x.directive.text) >= LARGE_UPLOAD_BYTES
        ),
        *(x for x in servers.find("H2WindowSize") if atoi(x.directive.text) > DEFAULT_WINDOW_BYTES),
    )
    return {found.server for found in signs}
