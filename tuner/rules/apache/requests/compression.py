"""Compressing responses."""

from __future__ import annotations

import re

from tuner.httpd.semantics.virtual_hosts import FoundDirective
from tuner.model.change import Added, AtMost, NewDirective
from tuner.model.config import Directive, at_least
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.pools.proxy_workers import proxy_routes
from tuner.rules.apache.serving import (
    absent_trees,
    enable_step,
    htaccess_lines,
    htaccess_may_hide_more,
    is_behind_proxy,
    is_files_only,
    samples,
    unlisted_modules,
    unread_parts,
    winning_lines,
)
from tuner.rules.base import BOOK, HTTPD, Context, Results, rule
from tuner.rules.changes import apache_change, line_change

FEWEST_TEXT_FILES = 5
TEXT_TYPES = (
    *("text/html", "text/plain", "text/css", "text/javascript", "application/javascript"),
    *("application/xml", "image/svg+xml"),
)
# The highest level worth its CPU on every request, and the default.
LEVELS = {"DeflateCompressionLevel": (6, 6), "BrotliCompressionQuality": (8, 5)}

_FILTERS = ("addoutputfilterbytype", "addoutputfilter", "setoutputfilter", "filterprovider")
_APPLICATIONS = ("JkMount", "WSGIScriptAlias")
_COMPRESSOR = re.compile(r"\b(deflate|brotli_compress)\b", re.I)
_PACKED = re.compile(
    r"(video|audio)/(?!.*(wav|mpegurl)).*|(image/|\.)?(jpe?g|png|gif|webp|avif)|\.?(mp[34]|webm|gz)"
    r"|(application/(x-)?|\.)?(zip|gzip|bzip2|xz|zstd|7z-compressed)|(.*[/.-])?woff2?",
    re.I,
)


@rule(
    "compression",
    Severity.INFO,
    risk="It costs CPU, and over TLS can leak a secret from a page that echoes input (BREACH).",
    activation="A reload.",
    sources=(BOOK,),
)
def compression(ctx: Context) -> Results:
    """Compress text where nothing does.

    Minified JavaScript shrank by 65%, for about 4 ms of CPU for each 87 KiB. That pays on any link
    slower than a local network. The rule acts where a document root holds text files, and neither
    the configuration nor an .htaccess file compresses anything. It leaves a mirror alone, since
    compression bypasses sendfile, and a server behind a proxy, which may compress for it. In a copy
    without the site's files, it speaks where the configuration shows that nothing can compress.

    mod_deflate adds `-gzip` to the ETag, and httpd does not know that tag when a browser asks
    whether the file has changed. So it sends the file again, where it would have answered 304.
    """
    if ctx.profile.large_files or is_behind_proxy(ctx) or _compressing(ctx):
        return
    has_text = any(sample.text >= FEWEST_TEXT_FILES for _, sample in samples(ctx))
    if not (has_text or unlisted_modules(ctx)) and _cannot_compress_its_sites(ctx):
        yield _uncompressed_site(ctx)
        return
    if unknown := unread_parts(ctx) or list(absent_trees(ctx)):
        yield from unknown
        return
    trees = [
        sample
        for server, sample in samples(ctx)
        if sample.text >= FEWEST_TEXT_FILES and not htaccess_may_hide_more(ctx, server, sample.root)
    ]
    if not trees or any(map(_compresses, htaccess_lines(ctx))):
        return
    title = "Text is sent uncompressed"
    why = (
        f"{trees[0].text} of {trees[0].files} files sampled under {trees[0].root} are pages, styles"
        " or scripts. Compression saves about two thirds of their bytes, for some CPU."
    )
    modules = _modules(ctx)
    if not all(map(ctx.config.has_module, modules)):
        steps = (enable_step(ctx, *modules), "Run tuner again.")
        yield Finding(title, why, steps=steps, risky=True)
        return
    name = "AddOutputFilterByType"
    added = Added("DEFLATE for text", (NewDirective(name, ("DEFLATE", *TEXT_TYPES)),))
    change = apache_change(ctx.servers.main, Setting(name), added, "Text shrinks to a third.")
    yield Finding(title, why, (change,), risky=True)


def _cannot_compress_its_sites(ctx: Context) -> bool:
    """Whether it has a site that its owner added, and no .htaccess file could compress for it."""
    servers, config = ctx.servers, ctx.config
    if not is_files_only(ctx) or any(map(_compresses, htaccess_lines(ctx))):
        return False
    roots = {site.document_root for site in servers.vhosts} - {servers.main.document_root, None}
    if not (config.has_mod_php or proxy_routes(servers) or servers.find(*_APPLICATIONS) or roots):
        return False
    overrides = servers.find("AllowOverride", "AllowOverrideList")
    is_closed = overrides or at_least(config.version, (2, 4))  # The default was All.
    is_closed = is_closed and all(x.directive.text.lower() == "none" for x in overrides)
    return bool(is_closed) or not config.has_module("deflate", "brotli")


def _uncompressed_site(ctx: Context) -> Finding:
    modules = _modules(ctx)
    enable = () if all(map(ctx.config.has_module, modules)) else (enable_step(ctx, *modules),)
    return Finding(
        "Apache compresses nothing",
        "Pages, styles and scripts go out at about three times their compressed size, unless the"
        " application or a proxy in front compresses them.",
        steps=(*enable, f"Add: AddOutputFilterByType DEFLATE {' '.join(TEXT_TYPES)}"),
        risky=True,
    )


def _modules(ctx: Context) -> tuple[str, ...]:
    return ("deflate", "filter") if at_least(ctx.config.version, (2, 4)) else ("deflate",)


@rule(
    "compression-level",
    Severity.INFO,
    risk="Responses grow very slightly.",
    activation="A reload.",
    sources=(BOOK, HTTPD),
    saves_cpu=True,
)
def compression_level(ctx: Context) -> Results:
    """Do not spend CPU on compression levels that save next to nothing.

    Apache compresses each response afresh. Deflate level 9 took 20% more CPU than level 6, for 0.2%
    fewer bytes. Brotli's levels from 9 up are meant for files that are compressed once.

    If CPU is what limits the server, try deflate level 1: it took 37% of the CPU of level 6, for
    17% more bytes.
    """
    for name, (highest, default) in LEVELS.items():
        for found, setting in winning_lines(ctx, name):
            if (level := known(setting.number) or 0) > highest:
                reason = "Higher levels cost CPU on every response."
                yield Finding(
                    "The compression level wastes CPU",
                    f"{name} {level} is paid on every response, and saves little on {default}.",
                    (line_change(found, setting, AtMost(default), reason),),
                )


@rule(
    "compressed-types",
    Severity.WARNING,
    risk="Those files are sent as they are, with other headers.",
    activation="A reload.",
    sources=(BOOK, HTTPD),
    saves_cpu=True,
)
def compressed_types(ctx: Context) -> Results:
    """Do not compress what is compressed already.

    Photographs, video, archives and WOFF fonts do not shrink. Compressing them costs CPU on every
    request and bypasses sendfile. The rule finds such types in a filter's list, and a
    SetOutputFilter for a whole server that no SetEnvIf on the path exempts them from.
    """
    places = []
    exempting = {
        found.server
        for found in ctx.servers.find("SetEnvIf", "SetEnvIfNoCase")
        if found.directive.text.lower().startswith("request_uri")
    }
    for line, server, sections in _compressing(ctx):
        if line.name == "setoutputfilter":
            everywhere = all(section.args == ("/",) for section in sections)
            if everywhere and not (server in exempting or ctx.servers.main in exempting):
                places.append(line.origin)
        elif line.name != "filterprovider" and any(map(_PACKED.fullmatch, line.args[1:])):
            places.append(line.origin)
    if places:
        yield Finding(
            "Files that are already compressed are compressed again",
            "Images, video, archives and WOFF fonts do not shrink. Each request for one costs CPU"
            " for nothing.",
            evidence=tuple(places),
            steps=("Compress with AddOutputFilterByType, and list only text types in it.",),
        )


def _compresses(line: Directive) -> bool:
    return line.name in _FILTERS and bool(_COMPRESSOR.search(line.text))


def _compressing(ctx: Context) -> list[FoundDirective]:
    return [found for found in ctx.servers.find(*_FILTERS) if _compresses(found.directive)]
