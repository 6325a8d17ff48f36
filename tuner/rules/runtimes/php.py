"""The php.ini values that decide what a request costs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tuner.httpd.semantics.tunables import atoi
from tuner.model.budget import APACHE, Limit
from tuner.model.change import Activation, Change, Exactly, Target
from tuner.model.finding import Finding, Severity
from tuner.model.process import ProcessMemory
from tuner.model.setting import Setting
from tuner.model.units import GIB, MIB, format_size
from tuner.model.unknown import Unknown, known, need
from tuner.pools.fpm_routes import pool_uses
from tuner.rules.apache.serving import htaccess_lines, is_files_only, may_serve
from tuner.rules.base import BOOK, PHP, Context, Results, rule
from tuner.rules.changes import change_by_hand, pool_change
from tuner.rules.worker_counts import allocations, machine
from tuner.sizing import workers
from tuner.sizing.limits import capacity

LEAST_LIMIT_BYTES = 128 * MIB  # PHP's default, which applications count on.
MOST_LIMIT_BYTES = 512 * MIB  # Enough for the pages of common applications.
BOUNDLESS_BYTES = 2 * GIB  # A few such requests fill a common server.
PEAK_MARGIN = 1.5  # Over the largest worker seen.
OPCACHE_BUILT_IN_SINCE = (8, 5)
_UNCACHED = "PHP compiles every script on every request"
# Each with the least that suits an application with plug-ins, and PHP's default.
OPCACHE_SIZES = {
    "opcache.memory_consumption": (64, 128),
    "opcache.max_accelerated_files": (4000, 10000),
}


@rule(
    "php-memory-limit",
    Severity.WARNING,
    risk="A request that needs more fails. In a pool, scripts can no longer raise the limit.",
    activation="A reload of PHP-FPM, or of Apache for mod_php.",
    sources=(PHP,),
)
def php_memory_limit(ctx: Context) -> Results:
    """Keep one or two runaway requests from taking all the memory.

    Workers are counted by their typical size, and the budget shows the worst case beside it. This
    rule speaks only where `memory_limit` is -1, or so high that two requests could fill the
    machine or the cgroup. It proposes about a quarter of memory, between 128M and 512M, and more
    where a worker has been seen to need it. Where the size of memory is not known, it points out a
    limit of -1, or of 2G or more.
    """
    yield from _boundless(ctx)
    sized = allocations(ctx)
    for use in pool_uses(ctx.facts):
        if use.key in sized:
            limit: Limit | None = sized[use.key].limit
        else:
            limit = machine(need(ctx.budget)) if use.referenced else None
        setting = use.pool.setting("memory_limit")
        if limit and isinstance(setting.effective, Unknown):
            yield setting.effective
        elif limit and (value := _safer_limit(setting, limit, use.pool.workers)):
            change = pool_change(use, setting.name, Exactly(value), "Stops a runaway request.")
            yield _runaway(setting, limit, change)
    apache = ctx.facts.apache
    if (own := apache.php_ini.get("memory_limit")) and APACHE in sized:
        limit = sized[APACHE].limit
        if value := _safer_limit(own, limit, apache.service.children if apache.service else ()):
            where = "edit that line, then reload Apache"
            yield _runaway(own, limit, change_by_hand("php-ini", own, value, where, "mod_php"))


def _boundless(ctx: Context) -> Results:
    """The limits that the budget cannot judge."""
    key, uses, sized = "memory_limit", pool_uses(ctx.facts), allocations(ctx)
    inis = [ctx.facts.apache.php_ini, *(x.pool.settings for x in uses if may_serve(ctx, x))]
    judged = [ctx.facts.apache.php_ini] * (APACHE in sized)
    if known(ctx.budget):
        judged += (x.pool.settings for x in uses if x.referenced or x.key in sized)
    left_out = _by_place(ctx, key, judged)
    for setting in _written(ctx, key, *inis):
        size_bytes = known(setting.number) or 0
        is_high = size_bytes < 0 or size_bytes >= BOUNDLESS_BYTES
        if is_high and setting.origin and ctx.facts.place(setting.origin) not in left_out:
            allows = "any amount of memory" if size_bytes < 0 else format_size(size_bytes)
            yield Finding(
                "A few PHP requests can exhaust memory",
                f"memory_limit lets each request take {allows}. With a lower limit a runaway"
                " script fails alone; without, the kernel picks what to kill.",
                evidence=(setting.origin,),
                steps=(
                    _step(ctx, "set it to what the largest page needs: 256M or 512M is usual."),
                ),
                risky=True,
            )


def _written(ctx: Context, key: str, *known_inis: Mapping[str, Setting]) -> list[Setting]:
    """Each line that sets it there, or in a copy's loose ini files, once."""
    inis = (*known_inis, *(loose.settings for loose in ctx.facts.loose_inis))
    return list(_by_place(ctx, key, inis).values())


def _by_place(ctx: Context, key: str, inis: Sequence[Mapping[str, Setting]]) -> dict[str, Setting]:
    settings = (ini[key] for ini in inis if key in ini)
    return {ctx.facts.place(x.origin): x for x in settings if x.origin}


def _step(ctx: Context, text: str) -> str:
    is_loose = ctx.facts.loose_inis or ctx.config.incomplete
    return f"If the live site reads this file, {text}" if is_loose else text[0].upper() + text[1:]


def _safer_limit(setting: Setting, limit: Limit, seen: Sequence[ProcessMemory]) -> str | None:
    current, total_bytes = need(setting.number), limit.total_bytes.value
    if 0 <= current * 2 < total_bytes:
        return None
    peak_bytes = max(map(workers.peak_bytes, seen), default=0)
    size_bytes = LEAST_LIMIT_BYTES
    while (
        size_bytes * 2 <= min(total_bytes // 4, MOST_LIMIT_BYTES)
        or size_bytes < peak_bytes * PEAK_MARGIN
    ):
        size_bytes *= 2
    return f"{size_bytes // MIB}M" if current < 0 or size_bytes < current else None


def _runaway(setting: Setting, limit: Limit, change: Change) -> Finding:
    current = need(setting.number)
    allows = "has no memory limit" if current < 0 else f"may take {format_size(current)}"
    return Finding(
        "One or two PHP requests can exhaust memory",
        f"A request {allows}, of {format_size(limit.total_bytes.value)} in all ({limit.label})."
        " With a lower limit a runaway script fails alone; without, the kernel picks what to kill.",
        (change,),
        risky=True,
    )


class _Php(NamedTuple):
    name: str
    ini: Mapping[str, Setting]
    version: str
    service: str  # What to reload.
    new_file: str  # Where a setting that no file has would go.


@rule(
    "opcache",
    Severity.WARNING,
    risk="An edited script takes effect up to 2 seconds later. The cache takes memory as it fills.",
    activation="A reload of PHP-FPM or Apache. Turning it on for mod_php takes a stop and start.",
    sources=(BOOK, PHP),
    saves_cpu=True,
)
def opcache(ctx: Context) -> Results:
    """Have PHP compile each script once, not on every request.

    The rule looks at mod_php and at each PHP-FPM that Apache sends requests to. It reports OPcache
    where no ini file loads it, where it is turned off, and, on a host with over 1 GiB, where it has
    under 64 MiB or room for under 4000 scripts. Whether a cache is full shows only inside PHP, in
    `opcache_get_status()`.

    The new values go in `zz-tuner.ini`, in the directory that this PHP scans for ini files.
    Installing and loading the extension is left to you. Turning the cache on is risky where
    `opcache.validate_timestamps` is off, since an edited script then waits for a reload.

    On shared hosting a missing or disabled cache is left alone, since tenants would share it.
    """
    for switch in () if ctx.profile.shared_hosting else _written(ctx, "opcache.enable"):
        if switch.value in ("", "0") and switch.origin:  # Not a word that a script replaces.
            yield Finding(
                _UNCACHED,
                "This line turns OPcache off, so each request parses and compiles all the files"
                " that it uses.",
                evidence=(switch.origin,),
                steps=(_step(ctx, "set opcache.enable = 1."),),
            )
    for php in _interpreters(ctx):
        loaded, enabled = php.ini.get("zend_extension.opcache"), php.ini.get("opcache.enable")
        if loaded is None or enabled is None:  # None of its ini files was found.
            continue
        version = tuple(map(int, re.findall(r"\d+", php.version)))
        missing = loaded.effective == "Off" and version < OPCACHE_BUILT_IN_SINCE
        if isinstance(enabled.effective, Unknown):
            yield enabled.effective
        elif isinstance(loaded.effective, Unknown) and enabled.effective != "0":
            yield from [loaded.effective] * (version < OPCACHE_BUILT_IN_SINCE)
            yield from _too_small(ctx, php)
        elif not missing and enabled.effective != "0":
            yield from _too_small(ctx, php)
        elif not ctx.profile.shared_hosting:
            yield _uncached(php, enabled, _how_to_load(ctx, php) if missing else ())


def _interpreters(ctx: Context) -> Iterator[_Php]:
    if ctx.config.has_mod_php:
        modules = " ".join(line.text for line in ctx.servers.main.own("LoadModule"))
        version = "".join(re.findall(r"php(\d\.\d+)", modules)[:1])
        yield _Php("mod_php", ctx.facts.apache.php_ini, version, "Apache", "php.ini")
    serving = {use.fpm.name: use.fpm for use in pool_uses(ctx.facts) if use.referenced}
    for name, fpm in serving.items():
        place = f"an .ini file in {fpm.ini_directory}" if fpm.ini_directory else "php.ini"
        yield _Php(name, fpm.ini, fpm.version or "", name, place)


def _ini_change(php: _Php, setting: Setting, value: int, reason: str) -> Change:
    target = Target("php-ini", setting.name, php.name)
    if setting.value == "":  # So PHP reads `Off`.
        setting = replace(setting, value=setting.effective)
    restarts = php.name == "mod_php" and setting.name == "opcache.enable"
    activate = Activation.RESTART if restarts else Activation.RELOAD
    return Change(target, Exactly(str(value)), setting, reason, activate)


def _how_to_load(ctx: Context, php: _Php) -> tuple[str]:
    base = ctx.facts.checkout and ctx.facts.checkout.base
    if base and base.is_php:
        return ("Add `RUN docker-php-ext-install opcache` to the image's Dockerfile.",)
    return (
        f"Install PHP's opcache package, or add zend_extension=opcache to {php.new_file}, then"
        f" reload {php.service}. Skip this if phpinfo() already shows Zend OPcache.",
    )


def _uncached(php: _Php, enabled: Setting, steps: tuple[str, ...]) -> Finding:
    """`steps` load the extension, where it is missing."""
    cause = "No ini file loads OPcache" if steps else "OPcache is turned off"
    why = f"{cause} for {php.name}, so each request parses and compiles all the files that it uses."
    is_off, checks = enabled.effective == "0", php.ini.get("opcache.validate_timestamps")
    goes_stale = is_off and not (checks and checks.effective == "1")
    if goes_stale:
        why += " Unless opcache.validate_timestamps is on, an edited script will need a reload."
    return Finding(
        _UNCACHED,
        why,
        (_ini_change(php, enabled, 1, "Each script is compiled once."),) if is_off else (),
        steps=steps,
        risky=goes_stale,
    )


def _too_small(ctx: Context, php: _Php) -> Results:
    memory = known(capacity(ctx.facts, ctx.options).memory_bytes)
    changes = tuple(
        _ini_change(php, php.ini[key], default, "PHP's default, so that more scripts fit.")
        for key, (least, default) in OPCACHE_SIZES.items()
        if key in php.ini and need(php.ini[key].number) < least
    )
    if changes and (memory.value > GIB if memory else is_files_only(ctx)):
        yield Finding(
            "OPcache may be too small for the application",
            f"The cache of {php.name} is under half of PHP's default size. Once it is full, the"
            " scripts that did not fit are compiled on every request.",
            changes,
            steps=("To be sure, look at cache_full in opcache_get_status(), from a web page.",),
            severity=Severity.INFO,
            estimate=True,
        )


@rule(
    "xdebug",
    Severity.WARNING,
    risk="Errors lose Xdebug's stack traces, and debuggers can no longer attach.",
    activation="By hand, then a reload of PHP-FPM or a stop and start of Apache.",
    sources=(PHP,),
    saves_cpu=True,
)
def xdebug(ctx: Context) -> Results:
    """Keep Xdebug off on a server that carries traffic.

    Once it is loaded, its default mode `develop` does extra work for every function call, and it
    turns off OPcache's JIT. Only `xdebug.mode = off` costs next to nothing. Xdebug 2 has no such
    mode, and must be unloaded. tuner sees XDEBUG_MODE only where PHP-FPM's unit sets it.
    """
    for php in _interpreters(ctx):
        mode = php.ini.get("xdebug.mode")
        if mode and isinstance(mode.effective, Unknown):
            yield mode.effective
        elif mode and mode.effective != "off":
            # No line need give the default, and then it may be Xdebug 2, which has no modes.
            how = f" with xdebug.mode = {mode.effective}" * (mode.effective != "develop")
            yield Finding(
                "Xdebug slows down every PHP request",
                f"{php.name} loads it{how}, so each request holds its worker and a CPU for longer.",
                evidence=(mode.origin,) if mode.origin else (),
                steps=(
                    "Unless this is a development machine, unload it. With Xdebug 3,"
                    " xdebug.mode = off will also do.",
                ),
            )
    for loose in ctx.facts.loose_inis:
        mode = loose.settings.get("xdebug.mode") or loose.xdebug_mode
        if mode and mode.origin and known(mode.effective) not in (None, "off"):
            loads = "Where Xdebug is installed, it runs" if loose.xdebug_mode else "Xdebug runs"
            yield Finding(
                "Xdebug slows down every PHP request",
                f"{loads} in {mode.effective} mode, so each request holds its worker and a CPU for"
                " longer.",
                evidence=(mode.origin,),
                steps=(_step(ctx, "unload it or set xdebug.mode = off."),),
                severity=Severity.INFO,
                minor=True,  # In a repository, such a file is nearly always the developers'.
            )


@rule(
    "php-time-limit",
    Severity.INFO,
    risk="A script that computes for longer is stopped, unless it calls set_time_limit().",
    activation="By hand, then a reload.",
    sources=(PHP,),
)
def php_time_limit(ctx: Context) -> Results:
    """Stop a script that loops for ever.

    With `max_execution_time = 0`, such a script keeps its worker and a CPU until somebody restarts
    the server, and each further request for that page takes another. The rule reads the settings
    of mod_php, and a copy's loose ini files, and is silent where a site sets a limit of its own.
    For a PHP-FPM pool, see `proxy-timeout`.
    """
    ends = (use.pool.setting("request_terminate_timeout") for use in pool_uses(ctx.facts))
    if not ctx.config.has_mod_php and any(known(setting.number) for setting in ends):
        return
    if _sites_limit_their_time(ctx):
        return
    for limit in _written(ctx, "max_execution_time", ctx.facts.apache.php_ini):
        # An entry script may put a number in place of a word.
        if limit.origin and limit.value in ("0", "-1"):
            yield Finding(
                "Nothing stops a PHP script that loops",
                f"With max_execution_time = {limit.value}, each such request keeps a worker and a"
                " CPU until the server is restarted.",
                evidence=(limit.origin,),
                steps=(_step(ctx, "set it to 60, say. A long job can call set_time_limit()."),),
                risky=True,
            )


def _sites_limit_their_time(ctx: Context) -> bool:
    """Whether a virtual host, section or .htaccess file gives a limit in place of the server's."""
    names = ("php_value", "php_admin_value")
    inner = (x.directive for x in ctx.servers.find(*names) if x.sections or x.server.section)
    lines = (*inner, *(x for x in htaccess_lines(ctx) if x.name in names))
    return any(
        x.args[0] == "max_execution_time" and atoi(x.args[1]) > 0 for x in lines if x.args[1:]
    )
