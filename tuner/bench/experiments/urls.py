"""Which URLs to put the load on: those of the access log, and where their redirects lead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from tuner.apply.checks.affected_sites import served_by_changed_pools
from tuner.bench.shadow import fence
from tuner.bench.shadow.model import RequestedSite, Response
from tuner.bench.shadow.site import is_served, on_one_of, site_of
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.advice import Advice
from tuner.model.errors import InputError
from tuner.model.facts import Facts

MOST_SUGGESTED = 5
MOST_PAGES = 3  # Of those, unless there are too few static files.
_NOT_FOR_VISITORS = ("server-status", "cron", "*")  # `*` stands for a part that was not kept.


@dataclass(frozen=True)
class FetchedPage:
    responses: tuple[Response, ...]
    dynamic: bool  # A backend made it, or would have.

    @property
    def location(self) -> str | None:
        last = self.responses[-1]
        return last.headers.get("location") if last.status // 100 == 3 else None


def suggested_paths(facts: Facts, *, allow_backends: bool) -> list[str]:
    """A page costs the most, but its files outnumber it in the log. So pages go first."""
    logs = facts.evidence.logs
    busiest = [
        each
        for each in (logs.traffic.busiest if logs and logs.traffic else ())
        if each.path.startswith("/") and not any(word in each.path for word in _NOT_FOR_VISITORS)
    ]
    pages = [x.path for x in busiest if x.dynamic][:MOST_PAGES] or ["/"]
    paths = [*(pages if allow_backends else ()), *(each.path for each in busiest)]
    return list(dict.fromkeys(paths))[:MOST_SUGGESTED] or ["/"]


def suggested_site(advice: Advice, *, allow_backends: bool) -> RequestedSite:
    """The default site, or one whose PHP pool the plan changes."""
    facts = advice.facts
    site = site_of(suggested_paths(facts, allow_backends=allow_backends), facts.servers)
    pooled = served_by_changed_pools(facts, (x.target.scope for x in advice.plan.decisions))
    return on_one_of(site, pooled, facts.servers)


def after_redirects(
    site: RequestedSite, pages: Mapping[str, FetchedPage], servers: VirtualHosts, *, named: bool
) -> RequestedSite:
    """One step on, within this Apache. Where the paths part ways, it goes with most of them."""
    ends = [_target(site, path, pages[path], servers) for path in site.paths]
    origins = Counter(end.url("") for end in ends)
    origin = site.url("") if named and len(origins) > 1 else origins.most_common(1)[0][0]
    if origin == site.url(""):  # Those that lead elsewhere stay as they are, to be reported.
        paths = (end.paths[0] if end.url("") == origin else x for x, end in zip(site.paths, ends))
        return replace(site, paths=tuple(paths))
    there = [end for end in ends if end.url("") == origin]
    return replace(there[0], paths=tuple(end.paths[0] for end in there))


def _target(
    site: RequestedSite, path: str, page: FetchedPage, servers: VirtualHosts
) -> RequestedSite:
    stays = replace(site, paths=(path,))
    if page.location is None:
        return stays
    try:
        target = site_of([urljoin(site.url(path), page.location)], servers)
    except (InputError, ValueError):
        return stays
    return target if is_served(target, servers, same_name=target.host == site.host) else stays


def fault_of(page: FetchedPage, *, allow_backends: bool) -> str:
    """Why no load can be put on it, or nothing."""
    if page.dynamic and not allow_backends:
        return f"is served by PHP, CGI or a proxied backend, so it needs {fence.FLAG}"
    if page.location is not None:
        return f"redirects to {page.location}, which this run cannot follow"
    status = page.responses[-1].status
    return "" if status // 100 == 2 else f"answers {status} in the shadow"
