"""What ModSecurity costs. What it should inspect is the administrator's decision alone."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tuner.diagnosis.bottleneck import uses_all_its_cpu
from tuner.diagnosis.from_logs import ENOUGH_REQUESTS
from tuner.diagnosis.peak import CPU
from tuner.diagnosis.traffic import RecentTraffic, recent_traffic, requests_in_progress
from tuner.httpd.semantics.modsecurity import Inspection, inspection
from tuner.model.budget import APACHE
from tuner.model.finding import Finding, Severity
from tuner.model.units import GIB, KIB, MIB, counted, format_size
from tuner.model.unknown import known, need
from tuner.pools.apache import inspection_bytes
from tuner.rules.allocation_text import sized
from tuner.rules.apache.serving import is_a_copy, tls_servers, wants_more
from tuner.rules.base import MODSECURITY, Context, Results, rule

# ModSecurity 2.9.7 with the core rule set 3.3.4; docs/modsecurity.md has the measurements.
RULE_S = 1e-6
RESPONSE_KIB_S = 19e-6
EXEMPTED_SHARE = 0.85  # Of the rules' time. An exempted request still starts a transaction.
MOST_SHARE = 0.95  # Of Apache's own CPU time.
NOTABLE_SHARE = 0.25
WORTHWHILE_GAIN = 1.1
# Generous figures for all else that Apache does, so that the rest is surely ModSecurity's.
START_S, REQUEST_S, HANDSHAKE_S, SENT_KIB_S = 0.3, 0.2e-3, 2e-3, 20e-6
_RUN_CODE = ("wsgi", "fcgid", "fastcgi", "passenger", "lsapi", "cgi", "cgid", "lua")
SWOLLEN_BYTES = 64 * MIB  # One pass over this takes half a second.
_STATIC = r"(?i)\.(css|js|png|jpe?g|gif|webp|avif|ico|woff2?)$"
_TEXT = r"(?i)\.(html?|txt|xml)$"


class _Cost(NamedTuple):
    """CPU time for the average request."""

    rules_s: float
    bodies_s: float = 0.0  # Of responses.
    all_s: float | None = None  # The server's, with these two. None unless it was measured.
    static_s: float = 0.0  # The part of `rules_s` that is spent on static files.
    is_the_rest: bool = False  # `rules_s` is Apache's CPU time, less its usual work.

    @property
    def share(self) -> float | None:
        return self.all_s and (self.rules_s + self.bodies_s) / self.all_s

    def gain(self, saved_s: float) -> float:
        return self.all_s / (self.all_s - saved_s) if self.all_s else 1.0


@rule(
    "modsecurity-cost",
    Severity.INFO,
    risk="None: it changes nothing. Each exemption that it describes gives up protection.",
    activation="By hand, then a reload.",
    sources=(MODSECURITY,),
)
def modsecurity_cost(ctx: Context) -> Results:
    """Say what ModSecurity costs in CPU and memory, and what exemptions would gain.

    Its rules run for every request, static files included, and in DetectionOnly too. With the core
    rule set, that is some twenty times the CPU that Apache needs for a small file. The rule speaks
    when ModSecurity is a notable part of a busy server's CPU time, when memory bounds Apache's
    workers, or with `--risky`, `--profile` or `--concurrency`.

    The time comes from Apache's own CPU time where it runs no application, else from the audit
    log's stopwatch, or from the number of rules. No exemption ever joins the plan, not even with
    `--risky`.
    """
    inspected = inspection(ctx.servers)
    if not (inspected and inspected.rules):
        return
    files = known(ctx.facts.modsecurity)
    timed_s = files.request_rules_s if files else None
    cost, observed = _cost(ctx, inspected, timed_s), ctx.demand.observed
    cpus = [peak.cpu for peak in observed.peaks if peak.cpu]
    is_notable = cost.share is None or cost.share >= NOTABLE_SHARE
    is_full = is_notable and (observed.bottleneck == CPU or any(map(uses_all_its_cpu, cpus)))
    is_busy = is_notable and any(x.server >= x.allowed * NOTABLE_SHARE > 0 for x in cpus)
    if not (is_full or is_busy or _memory_is_short(ctx) or wants_more(ctx)):
        return
    source = "by its audit log" if timed_s else "estimated from their number; forms take more"
    source = "Apache's CPU time, less its usual work" if cost.is_the_rest else source
    why = (
        f"Its {counted(inspected.rules, 'rule')} take about"
        f" {(cost.rules_s + cost.bodies_s) * 1000:.2g} ms of CPU for each request ({source})."
    )
    if cost.share and cost.all_s:
        why += f" That is about {cost.share:.0%} of the {cost.all_s * 1000:.2g} ms that one takes."
    why += f" They add some {format_size(sum(inspection_bytes(inspected)))} to a busy worker"
    allocation = ctx.allocation(APACHE)
    why += f", which takes {sized(allocation.consumer.worker_bytes)}." if allocation else "."
    yield Finding(
        "ModSecurity takes much of the CPU" if is_full else "ModSecurity costs CPU and memory",
        why,
        evidence=tuple(x.origin for x in (inspected.engine, inspected.response_bodies) if x),
        steps=tuple(_choices(inspected, cost)),
        severity=Severity.WARNING if is_full else None,
        estimate=True,
    )


def _memory_is_short(ctx: Context) -> bool:
    found = ctx.allocation(APACHE)
    if found is None or found.consumer.runs_code:
        return False
    if is_a_copy(ctx) and found.limit in need(ctx.budget).exhausted:
        return False  # No exemption would make room.
    return found.ceiling < max(found.consumer.current, found.consumer.wanted)


def _cost(ctx: Context, inspected: Inspection, timed_s: float | None) -> _Cost:
    rules_s = timed_s or inspected.rules * RULE_S
    traffic, counters = recent_traffic(ctx.facts), ctx.facts.evidence.counters
    if traffic is None:
        return _Cost(rules_s)
    bodies_s, sizes = 0.0, traffic.at_the_peak.size_bytes
    # The median size is that of a page only where most requests are for pages.
    text_share = traffic.dynamic_share + _share_of_files(traffic, _TEXT)
    if inspected.response_bodies and sizes and text_share * 2 > 1:
        bodies_s = sizes.p50 / KIB * RESPONSE_KIB_S * min(1, text_share)
    static_share, service = _share_of_files(traffic, _STATIC), ctx.facts.apache.service
    served = traffic.served_since(service.started_at) if service else 0
    if not (counters and counters.apache.cpu_s) or served < ENOUGH_REQUESTS:
        return _Cost(rules_s, bodies_s)
    served += requests_in_progress(ctx.facts)
    own_s, php_s = counters.apache.cpu_s / served, counters.php.cpu_s / served
    scale = min(1, own_s * MOST_SHARE / (rules_s + bodies_s))
    rules_s, bodies_s = rules_s * scale, bodies_s * scale
    # The rules run again for each field of a form, which no log shows.
    rest_s = own_s - START_S / served - bodies_s - _other_work_s(ctx, traffic)
    static_s = static_share * (max(rules_s, rest_s) if static_share > MOST_SHARE else rules_s)
    return _Cost(max(rules_s, rest_s), bodies_s, own_s + php_s, static_s, rest_s > rules_s)


def _other_work_s(ctx: Context, traffic: RecentTraffic) -> float:
    """The most that a request takes without ModSecurity. An application may take any time."""
    config, sizes = ctx.config, traffic.traffic.size_bytes
    if config.has_mod_php or config.has_module("perl", "python", *_RUN_CODE) or sizes is None:
        return math.inf
    return REQUEST_S + HANDSHAKE_S * bool(tls_servers(ctx)) + sizes.p90 / KIB * SENT_KIB_S


def _share_of_files(traffic: RecentTraffic, pattern: str) -> float:
    """Of all requests. The busiest files stand for the rest."""
    files = [each for each in traffic.at_the_peak.busiest if not each.dynamic]
    matching = sum(each.requests for each in files if re.search(pattern, each.path))
    share = matching / sum(each.requests for each in files) if files else pattern == _STATIC
    return share * (1 - traffic.dynamic_share)


def _choices(inspected: Inspection, cost: _Cost) -> Iterator[str]:
    saved_s = cost.static_s * EXEMPTED_SHARE
    if cost.all_s is None or cost.gain(saved_s) >= WORTHWHILE_GAIN:
        each = f"save about {EXEMPTED_SHARE:.0%} of its CPU time on such a request"
        gain = _gain_text(cost, saved_s, each)
        yield (
            "You could turn the engine off in phase 1 for GET and HEAD of styles, scripts and"
            f" images with no query. That would {gain}. It gives up the inspection of their headers"
            " and cookies, also where the application answers such a path."
        )
    if inspected.response_bodies:
        each = f"save about {RESPONSE_KIB_S * 100 * 1000:.0f} ms for each 100 KiB of HTML"
        yield (
            f"You could set SecResponseBodyAccess Off. That would"
            f" {_gain_text(cost, cost.bodies_s, each)}. It gives up the rules that stop a page from"
            " leaking SQL errors, stack traces, source code or a directory listing."
        )


def _gain_text(cost: _Cost, saved_s: float, otherwise: str) -> str:
    gain = cost.gain(saved_s)
    if gain < WORTHWHILE_GAIN:
        return otherwise
    return f"let the CPUs carry about {gain:.2g} times as many requests"


@rule(
    "modsecurity-store",
    Severity.WARNING,
    risk="Removing a store forgets the rules' counters, and the addresses that they have blocked.",
    activation="By hand, with Apache stopped.",
    sources=(MODSECURITY,),
)
def modsecurity_store(ctx: Context) -> Results:
    """Name a ModSecurity store that has swollen.

    Rules keep counters for each client in files under SecDataDir, such as `ip.pag`. These never
    shrink. One request in a hundred reads a whole store to find expired entries, and holds a lock
    that every request which writes must wait for. At 64 MiB that takes half a second; at gigabytes
    it stalls every worker. The files have holes, so `du` shows much less than `ls -l`.
    """
    if inspection(ctx.servers) is None or (files := need(ctx.facts.modsecurity)) is None:
        return
    yield from files.unread
    for store in (each for each in files.stores if each.size_bytes >= SWOLLEN_BYTES):
        yield Finding(
            "A ModSecurity store has swollen",
            f"{store.path} is {format_size(store.size_bytes)}. One request in a hundred reads all"
            " of it to find expired entries, and workers stall behind it. More workers would"
            " stall too.",
            steps=(
                "Stop Apache, remove that file and the .dir file of the same name, and start it."
                " The rules' counters and blocked addresses start afresh.",
                "It will grow again. Shorten SecCollectionTimeout, which is an hour by default, or"
                " shrink it regularly with modsec-sdbm-util.",
            ),
            severity=Severity.CRITICAL if store.size_bytes >= GIB else None,
        )
