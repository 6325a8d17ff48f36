"""Each backend that mod_proxy calls as a pool of workers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.model.backends import GUNICORN, PUMA, TOMCAT, UWSGI, Backend
from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.facts import Facts
from tuner.model.pool import BACKEND, PoolGroup, WorkerPool
from tuner.model.profile import Profile
from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown, known
from tuner.pools.destinations import Destination, destinations, page_shares
from tuner.pools.fpm_routes import pool_uses
from tuner.pools.proxy_workers import ProxyRoute

# Its stack, and what a request holds. Django under load takes about half of this.
THREAD_BYTES = Figure(MIB, Basis.ASSUMED, "a thread with its request")
FEW_PAGES = 0.01  # Of the peak's pages: a health check, or an administrator.
_INTERPRETERS = (GUNICORN, UWSGI, PUMA)  # Their threads take turns on one CPU.
_ON_ONE_CPU = ("node", "nodejs")


def pool_groups(facts: Facts, profile: Profile) -> Iterator[PoolGroup]:
    places = list(destinations(facts).values())
    shares, counted = page_shares(facts) if places else None, set()
    used = _in_use(facts, places, shares)
    for place in places:
        backend, is_used = known(facts.backends.get(place.address)), place.address in used
        if place.is_local and facts.backends and place.address not in facts.backends:
            continue  # It leads back to this Apache.
        pool = _pool(facts, place, backend)
        share = shares.get(place.address) if shares else None
        pool = replace(pool, caller=APACHE if is_used else None, page_share=share)
        service = backend.service if backend else None
        # A program's CPU time counts once, and only if the peak's pages are what it was spent on.
        counts = is_used and service is not None and service.parent.pid not in counted
        if service and counts:
            counted.add(service.parent.pid)
        yield PoolGroup(
            pool.key,
            (pool,),
            service if counts else None,
            known(service.cgroup) if service else None,
            effort=backend.effort if backend and counts else None,
            is_neighbour=True,
        )


def backend_label(place: Destination, backend: Backend | None) -> str:
    program = backend.program if backend else "the backend"
    return f"{program} {'on' if place.is_local else 'at'} {place.place}"


def backend_key(place: Destination, backend: Backend | None) -> str:
    return f"{BACKEND}/{backend_label(place, backend)}"


def backend_limit(backend: Backend) -> Fact[int]:
    """How many requests it takes at once."""
    if backend.threads.effective is None:
        return Unknown("it takes any number of requests at once")
    threads = backend.threads.number
    if isinstance(threads, Unknown):
        return threads
    return max(1, threads) * max(1, known(backend.processes.number) or 1)


def backend_noun(program: str) -> str:
    return "threads" if program == TOMCAT else "workers"


def _in_use(
    facts: Facts, places: Sequence[Destination], shares: dict[str, float] | None
) -> set[str]:
    """Those that the log's busiest pages lead to. Failing that, those with a whole site."""
    used = {address for address, share in (shares or {}).items() if share >= FEW_PAGES}
    if not (used and sum((shares or {}).values()) * 2 > 1):
        used |= {place.address for place in places if "/" in place.paths}
    if used or not places:
        return used
    has_php = facts.apache.config.has_mod_php or any(x.referenced for x in pool_uses(facts))
    return set() if has_php or shares is not None else {place.address for place in places}


def _pool(facts: Facts, place: Destination, backend: Backend | None) -> WorkerPool:
    pool = WorkerPool(
        backend_key(place, backend),
        BACKEND,
        backend_label(place, backend),
        Unknown("tuner cannot see it"),
        runtime="the backend",
        uses_database=False,
        is_changed_by_hand=True,
        thread_bytes=THREAD_BYTES,
        balancer=place.balancer,
        timeout_s=min(filter(None, map(_timeout_s, place.routes)), default=None),
    )
    if backend is None:
        # Another run can read it, so nothing is raised in front of it on a guess.
        fact = facts.backends.get(place.address)
        return replace(pool, may_have_no_limit=not (isinstance(fact, Unknown) and fact.remedy))
    limit, service, most = backend_limit(backend), backend.service, backend.most_threads
    bound = most and known(most.number)
    is_counted = backend.threads.effective is not None
    is_single = backend.threads.effective in (None, "1") and not backend.threads.name
    return replace(
        pool,
        limit=limit,
        runtime=backend.program,
        may_have_no_limit=not (known(limit) or (backend.threads.name and is_counted)),
        noun=backend_noun(backend.program),
        processes=(service.children or (service.parent,)) if service else (),
        parent=service.parent if service and service.children else None,
        threads=max(1, known(backend.threads.number) or 1),
        process_count=known(backend.processes.number) or 1,
        has_one_cpu_each=is_single or backend.program in (*_INTERPRETERS, *_ON_ONE_CPU),
        # Without a setting for its threads, it can only have more processes.
        thread_bytes=THREAD_BYTES if backend.threads.name else None,
        uses_database=backend.program in _INTERPRETERS,  # Java shares a pool of connections.
        is_pending=backend.is_pending,
        changed_at=backend.changed_at,
        bounds=(Figure(bound, Basis.CONFIGURED, f"{most.name} {bound}"),) if most and bound else (),
        seen_busy=backend.started_on_demand,
    )


def _timeout_s(route: ProxyRoute) -> int | None:
    own = route.worker.number("timeout") if route.worker else 0
    own = own or known(route.server.setting("ProxyTimeout").number) or 0
    return own or known(route.server.setting("Timeout").number)
