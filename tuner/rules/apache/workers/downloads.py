"""Holding many more connections than threads, as a mirror does."""

from __future__ import annotations

import math
from dataclasses import replace

from tuner.model.budget import APACHE, Basis
from tuner.model.change import Activation, AtLeast, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.units import KIB, format_size
from tuner.model.unknown import known, need
from tuner.pools.apache import FILTERING_THREAD_BYTES
from tuner.rules.apache.serving import main_change, tls_servers
from tuner.rules.base import HEANET, HTTPD, LINUX, Context, Results, rule
from tuner.rules.kernel import tcp_memory
from tuner.sizing.workers import PARKED_CONNECTION_BYTES

IDLE_SHARE = 0.8  # Of the threads, at the peak: the listener does the waiting.
CONNECTION_BYTES = 37 * KIB  # httpd's and the kernel's, without the socket's buffers.
BUFFER_OVERHEAD = 2  # Linux doubles what SO_SNDBUF asks for.
SMALLEST_BUFFER_BYTES = 8 * KIB
DISTANT_RTT_MS = 100


@rule(
    "event-connections",
    Severity.WARNING,
    risk="If many parked connections need a thread at once, they wait inside their child.",
    activation="A reload.",
    sources=(HEANET, HTTPD),
)
def event_connections(ctx: Context) -> Results:
    """Let event accept the connections that it can hold without a thread.

    A child accepts while its connections number less than ThreadsPerChild plus
    AsyncRequestWorkerFactor times its idle threads. At the default of 2, that is at most three for
    each thread. The rule raises the factor where the profile says that most connections need no
    thread, until the expected peak fits with a fifth of the threads busy, and never past what
    memory holds.

    A slow download frees its thread only with sendfile, which TLS and compression bypass.
    """
    factor, connections = wanted_factor(ctx), ctx.demand.connections
    if factor is None or connections is None:
        return
    current = need(ctx.servers.main.setting("AsyncRequestWorkerFactor").number)
    workers = ctx.workers
    if factor > current:
        why = (
            f"{workers} threads accept at most {(current + 1) * workers} connections, against"
            f" {connections.value} ({connections.note}). The rest wait in the accept queue."
        )
        if tls_servers(ctx):
            why += " Downloads over TLS will still hold a thread each."
        reason = f"Lets {workers} threads hold {_held(ctx)} connections."
        yield Finding(
            "Event stops accepting short of the expected load",
            why,
            (main_change(ctx, "AsyncRequestWorkerFactor", AtLeast(factor), reason),),
            estimate=connections.basis is Basis.ASSUMED,
        )


@rule(
    "send-buffer",
    Severity.WARNING,
    risk="A download may get as little as one buffer for each round trip.",
    activation="A stop and start.",
    sources=(HEANET, HTTPD),
)
def send_buffer(ctx: Context) -> Results:
    """Cap the send buffer, only where slow downloads would not otherwise fit in memory.

    A slow download keeps its socket's buffer full: about 170 KiB of kernel memory, against 37 KiB
    for all the rest. SendBufferSize shrinks that, but turns off the kernel's own sizing, and so
    slows fast, distant clients. The rule acts only for a stated peak of connections that the
    memory budget cannot hold, and takes the largest buffer that fits. A container cannot raise the
    kernel's limit on TCP's memory, so there the buffer must fit that too, if any does.
    """
    size, connections = _wanted_buffer_bytes(ctx), ctx.demand.connections
    if size is None or connections is None:
        return
    rtt_ms = ctx.profile.client_rtt_ms or DISTANT_RTT_MS
    change = main_change(ctx, "SendBufferSize", Exactly(str(size)), "Fits downloads in memory.")
    yield Finding(
        "Socket buffers of slow downloads outgrow memory",
        f"{connections.value} downloads take about"
        f" {format_size(connections.value * _connection_bytes(ctx, None))}, and"
        f" {format_size(_room_bytes(ctx))} is left for them. With this cap {_held(ctx)} fit, but a"
        f" client {rtt_ms:g} ms away may get as little as {capped_mbit_s(size, rtt_ms):.2g} Mbit/s."
        " More memory avoids that.",
        (replace(change, activate=Activation.RESTART),),
        estimate=True,
    )


@rule(
    "tcp-memory",
    Severity.WARNING,
    risk="TCP may take the memory that the budget has set aside for the downloads.",
    activation="sysctl.",
    sources=(LINUX,),
)
def tcp_memory_limit(ctx: Context) -> Results:
    """Let TCP use the memory that a stated peak of slow downloads needs.

    All of a machine's sockets together may hold `net.ipv4.tcp_mem` pages: by default 9% of RAM,
    however much is free. At that limit the kernel drops packets, and downloads stall. The rule
    raises it to what the connections that fit in memory take. A container usually cannot read
    the key, so there tuner assumes the default.
    """
    if not _expects_downloads(ctx):
        return
    held, limit_bytes = _held(ctx), tcp_memory.limit_bytes(ctx.facts)
    size_bytes = held * _connection_bytes(ctx, _wanted_buffer_bytes(ctx))
    if limit_bytes is not None and size_bytes > need(limit_bytes):
        finding = Finding(
            "Slow downloads outgrow the kernel's limit on TCP memory",
            f"{held} downloads take about {format_size(size_bytes)}. Past"
            f" {format_size(need(limit_bytes))} the kernel drops packets, and some stall.",
            estimate=True,
        )
        yield tcp_memory.with_remedy(ctx.facts, finding, size_bytes)


def capped_mbit_s(buffer_bytes: int, rtt_ms: float) -> float:
    """One buffer for each round trip. The kernel lets a burst past the cap, so this is a floor."""
    return buffer_bytes * 8 / rtt_ms / 1000


def wanted_factor(ctx: Context) -> int | None:
    """The AsyncRequestWorkerFactor for the expected load; None where threads are the limit."""
    if not _parks_connections(ctx):
        return None
    workers = ctx.workers
    return math.ceil((_held(ctx) - workers) / (workers * IDLE_SHARE))


def _parks_connections(ctx: Context) -> bool:
    expected = ctx.demand.connections and ctx.allocation(APACHE)
    return bool(expected) and ctx.demand.threads_per_connection < 1


def _held(ctx: Context) -> int:
    """The expected connections, as far as memory holds them."""
    expected = ctx.demand.connections.value if ctx.demand.connections else 0
    cap = _wanted_buffer_bytes(ctx)
    if not (cap or known(ctx.servers.main.setting("SendBufferSize").number)):
        # The budget has counted this many for each thread.
        return min(expected, int(ctx.workers / ctx.demand.threads_per_connection))
    return min(expected, _room_bytes(ctx) // _connection_bytes(ctx, cap))


def _room_bytes(ctx: Context) -> int:
    allocation = ctx.allocation(APACHE)
    return allocation.ceiling * allocation.consumer.worker_bytes.value if allocation else 0


def _connection_bytes(ctx: Context, buffer_bytes: int | None) -> int:
    """One connection with its share of a thread, under this cap or else the one in effect."""
    cap = buffer_bytes or known(ctx.servers.main.setting("SendBufferSize").number)
    size = PARKED_CONNECTION_BYTES
    if cap:
        size = min(size, CONNECTION_BYTES + cap * BUFFER_OVERHEAD)
    return size + int(FILTERING_THREAD_BYTES * ctx.demand.threads_per_connection)


def _expects_downloads(ctx: Context) -> bool:
    connections = ctx.demand.connections
    stated = connections is not None and connections.basis is not Basis.ASSUMED
    return stated and ctx.profile.large_files and _parks_connections(ctx)


def _wanted_buffer_bytes(ctx: Context) -> int | None:
    connections = ctx.demand.connections
    if not (connections and _expects_downloads(ctx)):
        return None
    each, now = _room_bytes(ctx) // connections.value, _connection_bytes(ctx, None)
    if now <= each:
        return None
    size = SMALLEST_BUFFER_BYTES
    if ctx.facts.system.container:
        in_tcp = (known(tcp_memory.limit_bytes(ctx.facts)) or 0) // connections.value
        each = min(each, in_tcp) if _connection_bytes(ctx, size) <= in_tcp else each
    while _connection_bytes(ctx, 2 * size) <= each:
        size *= 2
    return size if _connection_bytes(ctx, size) < now else None
