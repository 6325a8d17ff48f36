"""Apache's MPM as a pool of workers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tuner.httpd.semantics.fronting import is_behind_a_proxy
from tuner.httpd.semantics.modsecurity import Inspection, inspection
from tuner.httpd.semantics.mpm import hard_limit
from tuner.httpd.semantics.wsgi import is_embedded
from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.config import Config
from tuner.model.evidence import BLOCKING_TIMEOUT_S, Counters
from tuner.model.facts import Facts
from tuner.model.pool import KeepAlive, PoolGroup, WorkerPool
from tuner.model.process import Cgroup
from tuner.model.profile import Profile
from tuner.model.units import KIB, MIB
from tuner.model.unknown import CannotCheckError, Fact, Unknown, known, need
from tuner.pools.fpm_routes import uses_fastcgi
from tuner.pools.mpm_settings import intended_workers, threads_for
from tuner.pools.php_fpm import memory_limit_bytes

SIZED_MPMS = ("prefork", "worker", "event")
PACKAGED_LIMITS = (150, 250, 256, 400)  # Debian's, httpd-mpm.conf's, and httpd's own defaults.
_MOD_PHP_HANDLER = "application/x-httpd-php"

# The method behind these figures is in docs/sizing.md.
PLAIN_PROCESS_BYTES = 1536 * KIB  # A prefork child that only serves files or proxies.
THREAD_BYTES = 80 * KIB
FILTERING_THREAD_BYTES = 335 * KIB  # With TLS or compression buffers.
PYTHON_PROCESS_BYTES = 64 * MIB  # An empty Django site takes half of this.
PROCESS_SHARE_BYTES = 24 * KIB  # A thread's share of its process, at the usual 25 threads.
# ModSecurity's, with the 800 rules of the core rule set: docs/modsecurity.md.
CORE_RULES, RULES_BYTES = 800, 224 * KIB
REQUEST_BODY_BYTES = 448 * KIB  # With 100 fields.
HANDSHAKE_CPU_S = 0.002  # A full one with an RSA key of 2,048 bits, on a slow CPU.


def pool_groups(facts: Facts, profile: Profile) -> Iterator[PoolGroup]:
    pools: Fact[tuple[WorkerPool, ...]]
    try:
        pools = (_pool(facts, profile),)
    except CannotCheckError as error:
        pools = (_stand_in(facts),) if _leaves_pools_to_size(facts) else error.unknown
    yield PoolGroup(
        "Apache",
        pools,
        facts.apache.service,
        apache_cgroup(facts),
        facts.apache.unit,
        (facts.evidence.counters or Counters()).apache,
        has_opcache=facts.apache.config.has_mod_php,
    )


def _leaves_pools_to_size(facts: Facts) -> bool:
    """Whether a copy lacks Apache's size, but has the pools that take most of the memory.

    What logs say of a full server could not be judged against a limit that is made up.
    """
    config, logs = facts.apache.config, facts.evidence.logs
    has_evidence = facts.evidence.recording or (logs and (logs.hits or logs.traffic))
    has_pools = any(known(fpm.pools) for fpm in facts.fpms)
    is_sizable = known(config.mpm) in (None, *SIZED_MPMS)
    is_plain = is_sizable and not (_runs_code(facts) or has_evidence)
    return bool(config.incomplete) and has_pools and is_plain


def _stand_in(facts: Facts) -> WorkerPool:
    limit = PACKAGED_LIMITS[0]
    return WorkerPool(
        APACHE,
        "workers",
        "Apache",
        limit,
        runtime="Apache",
        caller=None,
        plain_bytes=plain_worker(facts)[0],
        uses_database=False,
        pinned=limit,
        is_stand_in=True,
    )


def may_hide_php(facts: Facts) -> bool:
    """Whether a copy leaves open if a prefork child takes 1 MiB or 30."""
    config = facts.apache.config
    is_open = config.may_lack_modules and config.mpm == "prefork"
    return is_open and not (_runs_code(facts) or facts.fpms or uses_fastcgi(facts))


def _runs_code(facts: Facts) -> bool:
    """Where a copy lacks the LoadModule lines, a handler or a setting of mod_php shows it."""
    config, servers = facts.apache.config, facts.servers
    if config.has_mod_php or config.has_module("perl", "python") or is_embedded(servers):
        return True
    if not (config.may_lack_modules and config.mpm == "prefork"):
        return False
    handlers = servers.find("SetHandler", "AddHandler", "AddType")
    lines = [x.directive for x in handlers if x.directive.args[:1] == (_MOD_PHP_HANDLER,)]
    lines += (x.directive for x in servers.find("php_value", "php_admin_value"))
    return any(not line.doubt for line in lines)


def apache_cgroup(facts: Facts) -> Cgroup | None:
    """The one that Apache runs in, or would start in."""
    apache = facts.apache
    return known(apache.service.cgroup if apache.service else apache.starting_cgroup)


def _bare_worker_bytes(config: Config) -> Figure:
    """The least that a busy worker without an interpreter costs."""
    if config.mpm == "prefork":
        return Figure(PLAIN_PROCESS_BYTES, Basis.ASSUMED, "a child without an interpreter")
    size, note = THREAD_BYTES, "a thread serving plain files"
    if config.has_module("ssl", "deflate", "brotli"):
        size, note = FILTERING_THREAD_BYTES, "a thread with TLS or compression"
    return Figure(size + PROCESS_SHARE_BYTES, Basis.ASSUMED, note)


def inspection_bytes(inspected: Inspection) -> tuple[int, int]:
    """What ModSecurity holds until a request ends: for any, and for a form or JSON body."""
    share = min(1, inspected.rules / CORE_RULES)
    body_bytes = REQUEST_BODY_BYTES if inspected.request_bodies else 0
    return int(RULES_BYTES * share), int(body_bytes * share)


def plain_worker(facts: Facts) -> tuple[Figure, int]:
    """Its size, and the part of that which depends on what clients send."""
    size, inspected = _bare_worker_bytes(facts.apache.config), inspection(facts.servers)
    if not (inspected and inspected.rules):
        return size, 0
    rules_bytes, body_bytes = inspection_bytes(inspected)
    note = f"a {'child' if facts.apache.config.mpm == 'prefork' else 'thread'} with ModSecurity"
    return Figure(size.value + rules_bytes + body_bytes, size.basis, note), body_bytes


def _pool(facts: Facts, profile: Profile) -> WorkerPool:
    config, service, main = facts.apache.config, facts.apache.service, facts.servers.main
    mpm, pins = need(config.mpm), profile.pin.apache
    if mpm not in SIZED_MPMS:
        raise CannotCheckError(Unknown(f"tuner does not size the {mpm} MPM"))
    limit = need(main.setting("MaxRequestWorkers").number)
    threads = 1 if mpm == "prefork" else need(main.setting("ThreadsPerChild").number)
    has_python = is_embedded(facts.servers)
    hard = hard_limit(mpm, "ServerLimit") * threads
    written, origin = intended_workers(facts.servers), main.setting("MaxRequestWorkers").origin
    plain_bytes, request_bytes = plain_worker(facts)
    return WorkerPool(
        APACHE,
        "workers",
        "Apache",
        limit,
        runtime="Apache",
        caller=None,
        may_be_used=True,
        processes=service.children if service else (),
        parent=service.parent if service else None,
        threads=threads,
        plain_bytes=None if _runs_code(facts) else plain_bytes,
        request_bytes=request_bytes,
        memory_limit_bytes=memory_limit_bytes(facts.apache.php_ini),
        assumed_bytes=PYTHON_PROCESS_BYTES if has_python and not config.has_mod_php else None,
        uses_database=config.has_mod_php or has_python,
        pinned=int(pins.get("MaxRequestWorkers", 0)) or None,
        written=written,
        is_packaged=written in PACKAGED_LIMITS,
        is_pending=origin is not None and origin.file in facts.apache.changed_since_start,
        bounds=(Figure(hard, Basis.CONFIGURED, "httpd's hard limit"),),
        step_for=partial(
            threads_for, facts.servers, pins, parks=profile.threads_per_connection < 1
        ),
        full_kinds=("workers",),
        # The threaded MPMs have another message for "nearly full".
        spare=(known(main.setting("MinSpareServers").number) or 0) if mpm == "prefork" else 0,
        failing_kinds=(
            "backend-down",
            "backend-disabled",
            "backend-timeout",
            "backend-failed",
            "proxy-pool",
            # One site's limit, where a whole pool was not full.
            *("fcgid-processes", "passenger-queue", "passenger-spawn", "wsgi-timeout"),
            "fcgid-timeout",
        ),
        keep_alive=_keep_alive(facts, profile, mpm),
        parks_connections=mpm == "event",
        reconnect_cpu_s=HANDSHAKE_CPU_S if mpm == "event" and _keeps_tls_open(facts) else 0,
    )


def _keeps_tls_open(facts: Facts) -> bool:
    if not facts.apache.config.has_module("ssl"):
        return False
    secure = (x for x in facts.servers.all if x.serves_tls)
    return any(x.setting("KeepAlive").effective != "Off" for x in secure)


def _keep_alive(facts: Facts, profile: Profile, mpm: str) -> KeepAlive | None:
    main = facts.servers.main
    timeout = known(main.setting("KeepAliveTimeout").effective)
    timeout_s = float(timeout or 0)
    if mpm not in BLOCKING_TIMEOUT_S or main.setting("KeepAlive").effective == "Off":
        return None
    is_fronted = profile.balancer_idle_timeout_s or is_behind_a_proxy(facts)
    return KeepAlive(timeout_s, min(timeout_s, BLOCKING_TIMEOUT_S[mpm]), not is_fronted)
