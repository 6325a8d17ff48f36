"""Caching in browsers, and on Apache's disk."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from tuner.httpd.semantics.aliases import aliased_directories
from tuner.httpd.semantics.page_cache import is_own
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.httpd.semantics.tunables import default_of
from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost
from tuner.model.change import Activation, Added, AtMost, Change, NewDirective, Target
from tuner.model.config import Directive, flattened
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.unknown import known, need
from tuner.rules.apache.serving import (
    absent_trees,
    enable_step,
    htaccess_lines,
    htaccess_may_hide_more,
    is_behind_proxy,
    samples,
    unread_parts,
    wants_more,
)
from tuner.rules.base import BOOK, HEANET, HTTPD, Context, Results, rule
from tuner.rules.changes import apache_change

FEWEST_ASSETS = 10
# One visit, so that a file which changes under the same name is not stale for long.
ASSET_LIFETIME = "access plus 1 hour"
ASSET_NAMES = "[.](css|m?js|svg|png|jpe?g|gif|webp|avif|woff2?)$"
NAMES_PER_CHARACTER = 64
MOST_CHARACTERS = 4  # httpd's own default.
SHALLOW = {"CacheDirLevels": 2, "CacheDirLength": 1}

_DISK_DIRECTIVES = (
    *("cacheroot", "cachedirlevels", "cachedirlength", "cacheminfilesize", "cachemaxfilesize"),
    *("cachereadsize", "cachereadtime"),
)
_NOT_INHERITED = " A virtual host with any line of mod_cache_disk inherits no CacheRoot."
_EXPIRY = ("expiresactive", "expiresdefault", "expiresbytype", "header")


@rule(
    "expiry-headers",
    Severity.INFO,
    risk="A changed file can stay stale in browsers and shared caches until it expires.",
    activation="A reload.",
    sources=(BOOK, HEANET),
)
def expiry_headers(ctx: Context) -> Results:
    """Let browsers keep styles, scripts, images and fonts.

    Without a lifetime a browser guesses one, and asks again about any file that changed lately.
    With `--risky`, `--profile` or `--concurrency`, the rule gives such files one hour, in a
    site that holds many: in its document root and in the directories of its aliases. Lengthen that
    if their names change with their content. Pages are never included, and a tree in which
    anything sets a lifetime already is left alone.
    """
    if not wants_more(ctx) or ctx.profile.shared_hosting or is_behind_proxy(ctx):
        return
    if unknown := unread_parts(ctx) or list(absent_trees(ctx)):
        yield from unknown * (not any(_with_lifetime(ctx)))
        return
    # An application's files may be links into another of its trees, which no sample follows.
    sites = {server for server, sample in samples(ctx) if sample.assets >= FEWEST_ASSETS}
    aliases = aliased_directories(ctx.servers)
    trees = [
        sample
        for server, sample in samples(ctx, even_empty=True)
        if sample.assets >= FEWEST_ASSETS or (sample.root in aliases and server in sites)
        if not htaccess_may_hide_more(ctx, server, sample.root)
    ]
    covered = set(_with_lifetime(ctx)) if trees else set()
    trees = [x for x in trees if not any(_overlap(x.root, path) for path in covered)]
    if not trees:
        return
    title = "Static files are sent without expiry headers"
    why = "Browsers must guess how long to keep styles, scripts and images, and ask again early."
    if not ctx.config.has_module("expires"):
        yield Finding(
            title, why, steps=(enable_step(ctx, "expires"), "Run tuner again."), risky=True
        )
        return
    lines = (
        NewDirective("ExpiresActive", ("On",)),
        NewDirective("ExpiresDefault", (ASSET_LIFETIME,)),
    )
    files = NewDirective("FilesMatch", (ASSET_NAMES,), lines)
    for tree in trees:
        change = Change(
            Target("apache", "ExpiresDefault", f"<Directory {tree.root}>"),
            Added(ASSET_LIFETIME, (NewDirective("Directory", (tree.root,), (files,)),)),
            Setting("ExpiresDefault"),
            "Browsers keep these files for a visit.",
            Activation.RELOAD,
        )
        yield Finding(title, why, (change,), risky=True)


def _with_lifetime(ctx: Context) -> Iterator[str]:
    """The directories in which a line sets one. Outside a plain Directory, that may be any."""
    for line, _, sections in ctx.servers.find(*_EXPIRY):
        if _sets_lifetime(line):
            paths = (x.args[0] for x in sections if x.name == "directory" and len(x.args) == 1)
            yield next((x for x in paths if x.startswith("/") and not has_wildcard(x)), "/")
    yield from (posixpath.dirname(x.file) for x in htaccess_lines(ctx) if _sets_lifetime(x))


def _overlap(first: str, second: str) -> bool:
    first, second = (f"{path.rstrip('/')}/" for path in (first, second))
    return first.startswith(second) or second.startswith(first)


def _sets_lifetime(line: Directive) -> bool:
    if line.name == "header" and is_own(line):  # It concerns pages only.
        return False
    if line.name == "header":
        return any(word.lower().rstrip(":") in ("cache-control", "expires") for word in line.args)
    return line.name in _EXPIRY


@rule(
    "disk-cache",
    Severity.WARNING,
    risk="With other levels the cache starts empty, and the old entries wait to be cleaned.",
    activation="A reload.",
    sources=(HEANET, HTTPD),
)
def disk_cache(ctx: Context) -> Results:
    """Give mod_cache_disk a root, and a shallow tree.

    Each character of CacheDirLevels times CacheDirLength multiplies the directories by 64. In a
    deep tree nearly every entry gets its own directories, which use up inodes and slow the cleaner.
    Two levels of one character make 4096, enough for millions of entries on today's filesystems.

    This rule is for a cache written by hand. `page-cache` is tuner's own.
    """
    changes: dict[Target, Change] = {}
    for found in {x.server: x for x in _disk_caches(ctx)}.values():
        server = found.server
        if _disk_setting(server, "CacheRoot").effective is None:
            if server.section or not ctx.servers.find("CacheRoot"):
                yield Finding(
                    "The disk cache has no directory",
                    "Without CacheRoot nothing is stored, and each request logs an error (AH00703)."
                    + _NOT_INHERITED * bool(server.section and ctx.servers.main.own("CacheRoot")),
                    evidence=(found.directive.origin,),
                    steps=("Set CacheRoot to a directory that Apache's user can write.",),
                )
            continue
        levels, length = (known(_disk_setting(server, name).number) or 0 for name in SHALLOW)
        if levels * length > MOST_CHARACTERS:
            # Both only shrink, so httpd's bound on their product holds at every line.
            for name, most in SHALLOW.items():
                owner, current = _disk_owner(server), _disk_setting(server, name)
                change = apache_change(owner, current, AtMost(most), "A shallow tree.")
                changes[change.target] = change
    if changes:
        yield Finding(
            "The disk cache's tree is too deep",
            "Nearly every entry gets directories of its own, which use up inodes and slow the"
            f" cleaner. {NAMES_PER_CHARACTER**2} directories are enough.",
            tuple(changes.values()),
            severity=Severity.INFO,
            risky=True,
        )


@rule(
    "cache-cleaner",
    Severity.WARNING,
    risk="Entries past the size limit are removed, and fetched again when asked for.",
    activation="Start the cleaner. Apache needs no reload.",
    sources=(HEANET, HTTPD),
)
def cache_cleaner(ctx: Context) -> Results:
    """Run htcacheclean wherever there is a disk cache.

    httpd never removes an entry, so the cache grows until the disk is full. The rule looks for a
    running htcacheclean, an enabled service, and a cron job or unit that names it.
    """
    caches = [
        x for x in _disk_caches(ctx) if _disk_setting(x.server, "CacheRoot").effective is not None
    ]
    if not caches or need(need(ctx.facts.content).cache_is_cleaned):
        return
    root = known(_disk_setting(caches[0].server, "CacheRoot").effective) or "CacheRoot"
    service, settings = {
        "debian": ("apache-htcacheclean", "/etc/default/apache-htcacheclean"),
        "rhel": ("htcacheclean", "/etc/sysconfig/htcacheclean"),
    }.get(ctx.facts.apache.layout.name, ("", ""))
    step = f"Run htcacheclean as a daemon or from cron, on {root}, with a size limit."
    if service and ctx.facts.system.systemd is not False:
        step = f"Set that path and a size in {settings}; run `systemctl enable --now {service}`."
    yield Finding(
        "Nothing cleans the disk cache",
        f"httpd never removes an entry, so {root} grows until the disk is full.",
        evidence=(caches[0].directive.origin,),
        steps=(step,),
    )


def _disk_owner(server: VirtualHost) -> VirtualHost:
    """mod_cache_disk merges nothing: a host with any line of the module starts from defaults."""
    lines = flattened(server.directives if server.section else ())
    return server if any(line.name in _DISK_DIRECTIVES for line in lines) else server.servers.main


def _disk_setting(server: VirtualHost, name: str) -> Setting:
    owner = _disk_owner(server)
    if owner.section and not owner.own(name) and not owner.servers.last_gap(owner.section):
        return Setting(name, effective=default_of(name, owner.servers.config))
    return owner.setting(name)


def _disk_caches(ctx: Context) -> list[FoundDirective]:
    lines = [x for x in ctx.servers.find("CacheEnable") if not is_own(x.directive)]
    return [found for found in lines if found.directive.text.lower().split()[:1] == ["disk"]]
