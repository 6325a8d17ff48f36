"""Each daemon group of mod_wsgi as a pool of threads. Embedded, it is part of Apache's pool."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.httpd.semantics.wsgi import DaemonGroup, daemon_groups, scripts
from tuner.model.applications import WSGI, Application
from tuner.model.budget import APACHE
from tuner.model.evidence import Effort
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.profile import Profile
from tuner.model.unknown import Unknown, known
from tuner.pools.apache import PYTHON_PROCESS_BYTES
from tuner.pools.modules import application, module_group, module_pool, peak_end_at

UNUSED_CPU_S = 0.001  # A thread takes a tenth of this to start.
LOADED_CPU_S = 0.01  # A daemon whose threads have used less has not loaded its application.


def pool_groups(facts: Facts, profile: Profile) -> Iterator[PoolGroup]:
    own = pools(facts)
    waiting_s = sum(application(facts, pool.key).effort.waiting_s for pool in own)
    # Without a script in these files, an .htaccess file may have one run inside Apache.
    if own or any(scripts(facts.servers)):
        group = module_group(facts, WSGI, own, Effort(0, waiting_s))
        yield group if own else group._replace(service=None)


def pools(facts: Facts) -> list[WorkerPool]:
    named = {script.process_group for script in scripts(facts.servers)}
    groups = [x for x in daemon_groups(facts.servers) if (known(x.shape) or (1, 1))[1]]
    used = {x.name for x in groups if x.name in named or None in named}
    return [_pool(facts, x, x.name in used, len(used) > 1) for x in groups]


def _pool(facts: Facts, group: DaemonGroup, is_used: bool, is_tenant: bool) -> WorkerPool:
    shape, found = group.shape, application(facts, group.key)
    processes, threads = known(shape) or (1, 1)
    loaded = tuple(
        process
        for process, times in zip(found.processes, found.thread_cpu_s)
        if sum(times) >= LOADED_CPU_S or process.cpu_s >= 1
    )
    pool = WorkerPool(
        group.key,
        WSGI,
        f"group {group.name}",
        shape if isinstance(shape, Unknown) else processes * threads,
        caller=APACHE if is_used or loaded else None,
        threads=threads,
        assumed_bytes=PYTHON_PROCESS_BYTES,
        process_count=processes,
        has_one_cpu_each=True,
        is_regrouped=True,
        fills_unlogged=not _had_spare_threads(facts, found),
        is_tenant=is_tenant,
        full_kinds=("wsgi-queue",),
        log_names=(group.key,),
        failing_kinds=("wsgi-timeout", "wsgi-died"),
    )
    pool = replace(module_pool(facts, pool, [group.option("threads")]), processes=loaded)
    # Only threads have an order. Processes take turns, however few requests there are.
    return pool if threads > 1 else replace(pool, work_shares=())


def _had_spare_threads(facts: Facts, found: Application) -> bool:
    end_at = peak_end_at(facts)
    return end_at is not None and any(
        process.started_at < end_at and sum(x < UNUSED_CPU_S for x in times) * 2 > len(times)
        for process, times in zip(found.processes, found.thread_cpu_s)
    )
