"""The cache's changes for the sites that can have it, and what to tell of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.httpd.semantics.page_cache import FILE, RULE, cached_sites, is_own, is_sweeper
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.httpd.syntax.words import split_words
from tuner.model.change import Added, Change, NewDirective
from tuner.model.config import flattened
from tuner.model.finding import Finding
from tuner.model.setting import Setting
from tuner.model.units import counted, format_size
from tuner.rules.base import Context, Results
from tuner.rules.changes import apache_change
from tuner.rules.remedies.page_cache import configuration, obstacles
from tuner.rules.remedies.page_cache.gain import CacheGain
from tuner.rules.remedies.sites import chosen_sites

TITLE = "A page cache can serve guests without running the application"
_MOST_NAMED = 3


def findings(ctx: Context, gain: CacheGain | None) -> Results:
    is_named, cached = RULE in ctx.options.remedies, cached_sites(ctx.servers)
    wanted = [site for site in chosen_sites(ctx) if site not in cached]
    reasons = {site: next(obstacles.of_a_site(ctx, site), "") for site in wanted}
    ready = [site for site in wanted if not reasons[site]]
    left_out = [f"{site.name} cannot have it: {why}" for site, why in reasons.items() if why]
    obstacle = next(obstacles.of_the_server(ctx), "")
    if left_out and (ctx.options.sites or not (ready or cached)):
        obstacle = obstacle or "; ".join(left_out[:_MOST_NAMED])
    if not is_named and (cached or obstacle):
        return
    found = Finding(
        TITLE,
        _why(gain),
        estimate=gain is not None,
        gain=gain.factor if gain else 1.0,
        gain_is_bound=True,
        price=_price(ctx),
        obstacle=obstacle,
    )
    if obstacle or not is_named:
        yield found
    elif changes := tuple(_changes(ctx, ready, cached)):
        more = [f"Nor can {counted(len(left_out) - _MOST_NAMED, 'other site')}"]
        steps = (*left_out[:_MOST_NAMED], *more * bool(left_out[_MOST_NAMED:]))
        yield replace(found, changes=changes, steps=tuple(f"{step}." for step in steps))


def _why(gain: CacheGain | None) -> str:
    if gain is None:
        return "The access log shows no requests for pages, so the hit rate is not known."
    return (
        f"A cache could have answered up to {gain.hit_share:.0%} of {gain.pages:,} logged requests"
        " for the application. The log does not show which visitors were signed in, nor which"
        " pages set a cookie or are private: none of those is cached."
    )


def _price(ctx: Context) -> str:
    profile = ctx.profile
    price = (
        f"A guest's page can be {profile.cached_page_s} s old, or up to"
        f" {configuration.oldest_s(ctx)} s while another request refills it. If a page differs"
        " by address, browser or language and its headers do not say so, all guests get the same"
        f" copy. It takes about {format_size(profile.cached_pages_size)} of disk."
    )
    if not ctx.config.has_module("headers"):
        price += " It loads mod_headers, which switches on any <IfModule mod_headers.c> lines."
    return price


def _changes(
    ctx: Context, ready: Sequence[VirtualHost], cached: Sequence[VirtualHost]
) -> Iterator[Change]:
    main, profile = ctx.servers.main, ctx.profile
    text = configuration.file_text(ctx)
    if not (cached and _is_in_place(ctx, text)):
        whole = Added(
            f"{profile.cached_page_s} s",
            tuple(NewDirective("", verbatim=line) for line in text.splitlines()),
            file=configuration.own_file(ctx),
            needs=tuple(configuration.needed_files(ctx)),
        )
        yield apache_change(main, Setting(FILE), whole, "The cache's settings.")
    sweeper = configuration.sweeper(ctx)
    old = next(filter(is_sweeper, main.own("GlobalLog")), None)
    if old is None or old.args != sweeper.args:
        size = format_size(profile.cached_pages_size)
        reason = f"Not a log: it keeps the page cache within {size}, and empties it at a reload."
        added = Added(f"a sweeper, to {size}", (sweeper,), replaces=old)
        yield apache_change(main, Setting("GlobalLog"), added, reason)
    for site in ready:
        added = Added(FILE, configuration.site_lines(ctx, site))
        reason = "Anonymous pages are cached. The mark must differ in every virtual host."
        yield apache_change(site, Setting("Include"), added, reason)


def _is_in_place(ctx: Context, text: str) -> bool:
    """Whether a site reads these very lines. Only the first that includes them loads a module."""
    site = next(x.server for x in ctx.servers.find("CacheEnable") if is_own(x.directive))
    read = [
        [x.name, *x.args]
        for x in flattened(site.directives)
        if is_own(x) and x.children is None and x.name != "loadmodule"
    ]
    lines = (split_words(line) for line in text.splitlines())
    wanted = [[x[0].lower(), *x[1:]] for x in lines if x and x[0][0] not in "#<"]
    return read == [words for words in wanted if words[0] != "loadmodule"]
