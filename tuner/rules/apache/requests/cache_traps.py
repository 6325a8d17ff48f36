"""The ways in which a mod_cache that was set up by hand gives a visitor the wrong page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tuner.httpd.semantics.page_cache import cached_sites, is_own
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import Directive, flattened
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown, known
from tuner.rules.apache.serving import runs_an_application, switch_of
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.remedies.page_cache.obstacles import weakening_lines
from tuner.rules.remedies.page_cache.outgrown import outgrown

_INSTEAD = "Or remove this cache, and let `tuner apply --with page-cache` write one."
_SETTERS = ("setenvif", "setenvifnocase", "setenvifexpr", "setenv", "rewriterule")
_OVERRULING = {
    "cachestoreprivate": "keeps pages that the application calls private",
    "cachestorenostore": "keeps pages that the application says not to store",
    "cacheignorequerystring": "gives one page for every query string",
}


@rule(
    "cache-traps",
    Severity.WARNING,
    risk="Fewer requests are answered from the cache.",
    activation="A reload. Then empty the cache, which may hold the wrong pages.",
    sources=(HTTPD,),
)
def cache_traps(ctx: Context) -> Results:
    """Find where a cache that was written by hand can give a visitor the wrong page.

    - With `CacheQuickHandler Off`, and a directory's rewrite or `FallbackResource`, every URL
      shares one entry.
    - With `CacheQuickHandler On`, the default, a cached page is served past `Require`.
    - The `no-cache` variable stops storing, not serving: a signed-in visitor gets the guest's page.
    - With `CacheIgnoreNoLastMod On` and no test of cookies, that visitor's page goes to everybody.
    - With no guard on `Set-Cookie`, one visitor's cookie is sent to the next.
    - `CacheStorePrivate`, `CacheStoreNoStore` and `CacheIgnoreQueryString` overrule the site.

    It also names a line that was added since `page-cache`, and gets past that cache's guards. The
    rule reads the configuration only: it does not know what headers the application sends.
    """
    weakening = (x for site in cached_sites(ctx.servers) for x in weakening_lines(ctx, site))
    for line, harm in dict.fromkeys(weakening):
        yield Finding(
            "A line gets past the guards of tuner's page cache",
            f"It {harm}, so a visitor could be given another's page.",
            evidence=(line.origin,),
            steps=("Remove that line, or take the cache's Include out of the site.",),
        )
    yield from outgrown(ctx)
    enabling = {x.server for x in ctx.servers.find("CacheEnable") if not is_own(x.directive)}
    sites = ctx.servers.sites if ctx.servers.main in enabling else ctx.servers.vhosts
    found = (
        result
        for site in (sites if enabling else ())
        if {site, ctx.servers.main} & enabling
        for result in _traps(_HandMadeCache.of(ctx, site))
    )
    yield from dict.fromkeys(found)


@dataclass(frozen=True)
class _HandMadeCache:
    """The lines that bear on one site."""

    site: VirtualHost
    of_the_server: tuple[Directive, ...]
    sections: tuple[Directive, ...]  # Those that can hold a cached path.
    of_files: tuple[Directive, ...]  # From .htaccess files.

    @classmethod
    def of(cls, ctx: Context, site: VirtualHost) -> _HandMadeCache:
        servers = dict.fromkeys((ctx.servers.main, site))
        top = [x for server in servers for x in server.directives if x.name != "virtualhost"]
        scans = (x for x in known(ctx.facts.access_scans) or () if x.root == site.document_root)
        files = (line for x in scans for file in x.files for line in known(file.directives) or ())
        sections = (x for x in top if x.children is not None and _may_be_cached(x, top, site))
        return cls(site, tuple(x for x in top if x.children is None), (*sections,), (*files,))

    def named(self, *names: str) -> list[Directive]:
        lines = flattened((*self.of_the_server, *self.sections, *self.of_files))
        return [line for line in lines if line.name in names]

    def headers(self, directive: str, name: str) -> list[Directive]:
        """Those that add to a header."""
        adding = rf"(?i)(always |onsuccess )?(set|add|append|merge) {re.escape(name)}:? "
        return [x for x in self.named(directive) if re.match(adding, x.text)]

    @property
    def varies_by(self) -> set[str]:
        lines = self.headers("header", "Vary")
        return {word for x in lines for word in re.findall(r"[\w-]+", x.text.lower())}

    @property
    def own_keys(self) -> list[Directive]:
        """The request headers that it sets, and names in Vary."""
        return [x for name in self.varies_by for x in self.headers("requestheader", name)]

    @property
    def is_redacted(self) -> bool:
        lines = self.named(*_SETTERS[:2], "rewriterule", "requestheader")
        conditional = self.named("header", "setenvifexpr")
        return any(len(x.args) < 2 for x in lines) or any(
            not x.args or "expr=redacted" in x.args for x in conditional
        )


def _traps(cache: _HandMadeCache) -> Results:
    is_quick = switch_of(cache.site, "CacheQuickHandler") != "off"
    for line in cache.named(*_OVERRULING):
        if line.text.lower() == "on":
            why = f"This line {_OVERRULING[line.name]}."
            yield _trap("The cache overrules the application", why, [line], "Remove it.")
    if is_quick and (rules := list(_access_rules(cache))):
        yield _trap(
            "Cached pages are served past the access rules",
            "With CacheQuickHandler On, the default, the cache answers before Require is read."
            " Once one visitor who is let in has asked for a page, anybody can have it.",
            rules,
            "Set CacheQuickHandler Off, or name these paths in CacheDisable.",
        )
    if not runs_an_application(cache.site):
        return
    if cache.is_redacted:
        yield Unknown("a snapshot leaves out a cache's guards", "run tuner on the host")
        return
    if not is_quick:
        yield from _one_entry(cache)
    yield from _signed_in(cache, is_quick)
    guards = cache.named("cacheignoreheaders", "header")
    if not any(_guards_cookies(line) for line in guards):
        yield _trap(
            "The cache can replay one visitor's cookie to the next",
            "mod_cache stores Set-Cookie with the page, unless the response is private. A session"
            " that was opened for one visitor is then given to all.",
            cache.named("cacheenable"),
            "Add: Header always merge Cache-Control private \"expr=-n resp('Set-Cookie')\"",
        )


def _one_entry(cache: _HandMadeCache) -> Results:
    inner = flattened((*cache.sections, *cache.of_files))
    lines = [x for x in inner if x.name == "rewriterule" and _forgets_the_url(x)]
    lines += (x for x in cache.named("fallbackresource") if x.text.lower() != "disabled")
    by_url = r"THE_REQUEST|REQUEST_URI|SCRIPT_UR[IL]|%\{[\w-]+\}e"
    if lines and not any(re.search(by_url, x.text) for x in cache.own_keys):
        yield _trap(
            "Every URL shares one entry of the cache",
            "With CacheQuickHandler Off, the key is the path after this line has changed it. So"
            " each page shows whichever was stored first.",
            lines,
            'Add: RequestHeader set X-Page "expr=%{THE_REQUEST}", and Header merge Vary X-Page',
        )


def _signed_in(cache: _HandMadeCache, is_quick: bool) -> Results:
    variables = [x for x in cache.named(*_SETTERS) if re.search(r"(?<![!\w-])no-cache", x.text)]
    tests = cache.named(*_SETTERS, "rewritecond", "if")
    tests_visitors = any(re.search("(?i)cookie|authorization", x.text) for x in tests)
    # The quick handler has answered before any but an early RequestHeader line is read.
    setters = (*cache.own_keys, *cache.headers("requestheader", "Cache-Control"))
    apart = [x for x in setters if not is_quick or x.args[-1].lower() == "early"]
    if "cookie" in cache.varies_by or any(_is_by_visitor(x) for x in apart):
        return
    step = "Add: Header merge Vary Cookie"
    if variables and tests_visitors:
        yield _trap(
            "A signed-in visitor can get the guest's page from the cache",
            "The no-cache variable stops a page from being stored, but not from being served.",
            variables,
            step,
        )
    elif forcing := [x for x in cache.named("cacheignorenolastmod") if x.text.lower() == "on"]:
        yield _trap(
            "A signed-in visitor's page can be cached for everybody",
            "This line stores pages that say nothing of caching, and no line looks at cookies.",
            forcing,
            step,
        )


def _trap(title: str, why: str, lines: Sequence[Directive], step: str) -> Finding:
    return Finding(title, why, evidence=tuple(x.origin for x in lines), steps=(step, _INSTEAD))


def _is_by_visitor(line: Directive) -> bool:
    """Anything but a header that only carries the URL."""
    return len(line.args) > 3 or not re.search("THE_REQUEST|REQUEST_URI|SCRIPT_UR", line.text)


def _guards_cookies(line: Directive) -> bool:
    text = line.text.lower()
    return "set-cookie" in text and bool(
        line.name == "cacheignoreheaders" or re.search("private|no-store|unset set-cookie", text)
    )


def _forgets_the_url(rule_line: Directive) -> bool:
    """A rewrite, inside the server, of many paths to one script with nothing of the path in it."""
    pattern, target, flags = (*rule_line.args, "", "", "")[:3]
    leaves = re.search(r"(?i)[\[,](r|redirect|p|proxy|f|forbidden|g|gone)[=,\]]", flags)
    is_one_path = re.fullmatch(r"\^(?:[\w/-]|\\\.)*\??\$", pattern)
    is_fixed = target not in ("", "-") and not re.search(r"[$%][\d{]|://", target)
    return is_fixed and not leaves and not is_one_path


def _access_rules(cache: _HandMadeCache) -> Iterator[Directive]:
    """Those that let some visitors in and not others."""
    for line in cache.named("require", "allow", "deny", "sslrequire"):
        if not re.fullmatch(r"all (granted|denied)|from all|method .*", line.text.lower()):
            yield line


def _may_be_cached(section: Directive, top: Sequence[Directive], site: VirtualHost) -> bool:
    children, path = section.children or (), section.text
    if any(x.name == "cachedisable" or x.text == "server-status" for x in children):
        return False
    enabled = [x.args[1] for x in top if x.name == "cacheenable" and x.args[1:]]
    enabled += (x.text for x in top if any(y.name == "cacheenable" for y in x.children or ()))
    if not path.startswith("/") or re.search(r"[*?\[]", path) or section.name.endswith("match"):
        return True
    if section.name == "directory":
        root, directory = f"{(site.document_root or '').rstrip('/')}/", f"{path.rstrip('/')}/"
        if not directory.startswith(root):
            aliased = (x.args[-1] for x in top if x.name.endswith("alias") and x.args[1:])
            return root.startswith(directory) or any(x.startswith(path) for x in aliased)
        path = directory[len(root) - 1 :]
    if any(path.startswith(x.text) for x in top if x.name == "cachedisable"):
        return False
    return any(x[:1] != "/" or path.startswith(x) or x.startswith(path) for x in enabled)
