"""Offers the cache, and plans it."""

from __future__ import annotations

from tuner.httpd.semantics.page_cache import RULE
from tuner.model.finding import Severity
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.remedies.page_cache.findings import findings
from tuner.rules.remedies.page_cache.gain import estimated_gain


@rule(
    RULE,
    Severity.INFO,
    risk="Guests see an edit up to a minute late, and share any page that varies unannounced.",
    activation="A reload.",
    sources=(HTTPD,),
    is_remedy=True,
    saves_cpu=True,
)
def page_cache(ctx: Context) -> Results:
    """Keep anonymous pages for a minute, so that the application makes each only once.

    It is offered when the CPU, the database or memory limits an application, and the access log
    shows the same pages asked for again and again. The hit rate is an upper bound: a log shows no
    cookies.

    The cache is closed by default. A request goes round it if it has a cookie that is not known to
    be harmless, has credentials, or is not a GET or a HEAD. A response is not kept if it sets a
    cookie, or says `private`, `no-store` or `no-cache`. Access rules run on every request.
    `apply` tries these out on the live site, and undoes the change if one fails.

    tuner cannot see a page that varies by address, agent or language without saying so in `Vary`.
    List such paths as `uncached_paths` in a profile.
    """
    gain = estimated_gain(ctx)
    if RULE in ctx.options.remedies or (gain and gain.is_called_for):
        yield from findings(ctx, gain)
