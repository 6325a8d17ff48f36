"""The lines of the cache: a file that each site includes, and the sweeper of its store."""

from __future__ import annotations

import hashlib
import math
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from tuner.httpd.semantics.anonymous import IDENTIFYING_HEADERS, anonymous_expression
from tuner.httpd.semantics.page_cache import (
    CHECK_HEADER,
    FILE,
    KEY_HEADER,
    MOST_PAGE_BYTES,
    SITE_VARIABLE,
    STORE,
    SWEEPER_CONDITION,
    is_own,
)
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.httpd.syntax.quoting import quote
from tuner.model.change import NewDirective
from tuner.model.units import KIB
from tuner.model.unknown import CannotCheckError, Unknown
from tuner.rules.base import Context
from tuner.rules.remedies.page_cache.visitors import key_parts, unknown_headers
from tuner.subsystems.entries import render

MODULES = ("authz_core", "setenvif", "headers", "cache", "cache_disk")
SWEEP_S = 10
BLOCK_BYTES = 4 * KIB

# The handlers that run an application. That of a rewrite leads to a second look at the request.
_HANDLERS = "proxy|redirect-handler|x-httpd-|php|cgi|wsgi|perl|lua|jakarta"
_BYPASSES = (
    "-n reqenv('no-cache') || req_novary('Cache-Control') =~ /no-store/i",
    # An ErrorDocument may be the same script as the page that was refused.
    "-n %{REMOTE_USER} || %{REQUEST_STATUS} != '200' || %{IS_SUBREQ} == 'true'",
    f"%{{HANDLER}} !~ /{_HANDLERS}/ && %{{CONTENT_TYPE}} !~ /x-httpd-/",
    "req_novary('Accept') !~ m#^$|html|[*]/[*]#",
)
_CLIENT_CERTIFICATE = "-n %{SSL_CLIENT_M_SERIAL}"

_SAID = "'%{note:tuner-said} %{note:tuner-says} %{resp:Cache-Control} %{resp:Pragma}'"
_KEYED = f"req_novary('{KEY_HEADER}') =~ /^[0-9a-f]{{40}}$/"
_FORBIDDEN = f"-n resp('Set-Cookie') || {_SAID} =~ /private|no-store|no-cache/i"
_IS_A_PAGE = (
    "%{REQUEST_STATUS} == '304' || %{REQUEST_STATUS} == '200'"
    " && %{CONTENT_TYPE} =~ m#^(?:text/html|application/xhtml)#i"
)
_UNSHARED = (
    _FORBIDDEN,
    f"%{{REQUEST_STATUS}} -ge 500 || !({_IS_A_PAGE}) && {_SAID} !~ /public|s-maxage/i",
    # It speaks of a lifetime, and gives a shared cache none.
    f"(-n resp('Expires') || {_SAID} =~ /max-?age|revalidate/i)"
    f" && {_SAID} !~ /s-maxage=0*[1-9]|^(?!.*s-maxage).*max-age=0*[1-9]/i",
)


class Packaging(NamedTuple):
    directory: str  # The package makes it, for Apache's user.
    cleaner: str
    cleaner_package: str


_DEBIAN = Packaging("/var/cache/apache2/mod_cache_disk", "/usr/bin/htcacheclean", "apache2-utils")
_RHEL = Packaging("/var/cache/httpd", "/usr/sbin/htcacheclean", "httpd")
_SETPRIV = "/usr/bin/setpriv"


def own_file(ctx: Context) -> str:
    return posixpath.join(posixpath.dirname(ctx.config.main_file), FILE)


def store(ctx: Context) -> str:
    """Always a directory of its own, since the sweeper removes it."""
    return posixpath.join(ctx.profile.cached_pages_directory or _packaging(ctx).directory, STORE)


def oldest_s(ctx: Context) -> int:
    """The age at which the sweeper has certainly removed a page."""
    return _kept_minutes(ctx) * 60 + SWEEP_S


def file_text(ctx: Context) -> str:
    profile = ctx.profile
    identity = (
        *(f"%{{reqenv:{SITE_VARIABLE}}}", "%{REQUEST_SCHEME}", "%{THE_REQUEST}"),
        *("%{REQUEST_FILENAME}", "%{QUERY_STRING}", "%{HANDLER}"),
        f"%{{req_novary:{KEY_HEADER}}}",  # From before a rewrite, which renames every variable.
        *key_parts(ctx),
    )
    paths = "|".join(path.replace(".", "[.]") for path in profile.uncached_paths)
    return render(
        "page-cache.conf.j2",
        modules=[(name, quote(file)) for name, file in _module_files(ctx)],
        store=store(ctx),
        page_bytes=MOST_PAGE_BYTES,
        seconds=profile.cached_page_s,
        has_mod_php=ctx.config.has_mod_php,
        anonymous=anonymous_expression(profile.harmless_cookies),
        unknown=unknown_headers(ctx, with_host=False),
        unknown_or_host=unknown_headers(ctx, with_host=True),
        identifying=IDENTIFYING_HEADERS,
        paths=paths and f"^(?:{paths})",
        bypasses=(*_BYPASSES, *[_CLIENT_CERTIFICATE] * ctx.config.has_module("ssl")),
        key=KEY_HEADER,
        check=CHECK_HEADER,
        identity=r"\n".join(identity),  # No header can hold a line break.
        unshared=_UNSHARED,
        keyed=_KEYED,
        kept=f"{_KEYED} && note('tuner-verdict') !~ /private/i",
        said=_SAID,
        forbidden=_FORBIDDEN,
    )


def site_lines(ctx: Context, site: VirtualHost) -> tuple[NewDirective, ...]:
    """A client can name any host and port, so only this mark tells two virtual hosts apart."""
    place = f"{ctx.config.main_file} {site.name} {' '.join(site.addresses)}"
    mark = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:12]
    return (
        NewDirective("SetEnvIf", ("Request_Method", ".", f"{SITE_VARIABLE}={mark}")),
        NewDirective("Include", (own_file(ctx),)),
    )


def sweeper(ctx: Context) -> NewDirective:
    """It needs no service manager, and ends, taking the store with it, when httpd lets it go.

    It outlives httpd's SIGTERM until the pipe closes, which is when the last old child has gone.
    htcacheclean counts no directory's size, so their number is bounded too.
    """
    size_bytes = ctx.profile.cached_pages_size
    limits = f"-R{BLOCK_BYTES} -l{size_bytes * 2 // 3}B -L{size_bytes // 3 // BLOCK_BYTES * 2}"
    script = (
        f"trap : TERM; exec 2>/dev/null; cd /; d={store(ctx)};"
        f" while find $d -type f -mmin +{_kept_minutes(ctx)} -delete;"
        f" {_packaging(ctx).cleaner} -t -p$d {limits};"
        f" timeout {SWEEP_S} cat; [ $? = 124 ]; do :; done; rm -rf $d"
    )
    command = f"|{_as_apaches_user(ctx)}/bin/sh -c '{script}'"
    return NewDirective("GlobalLog", (command, "-", SWEEPER_CONDITION))


def needed_files(ctx: Context) -> Iterator[tuple[str, str]]:
    """Each with what to do if it is missing."""
    packaging = _packaging(ctx)
    yield packaging.cleaner, f"install the package {packaging.cleaner_package}"
    yield _SETPRIV, "install the package util-linux"
    yield (
        posixpath.dirname(store(ctx)),
        "name a directory that Apache's user can write, as cached_pages_directory in a profile",
    )
    for name, file in _module_files(ctx):
        if not ctx.config.has_module(name):
            yield ctx.servers.path(file), f"install mod_{name}"


def _module_files(ctx: Context) -> list[tuple[str, str]]:
    """Beside those that are loaded already. All are named, in case one is disabled later."""
    lines = (x for x in ctx.servers.main.own("LoadModule") if len(x.args) == 2 and not is_own(x))
    homes = [posixpath.dirname(x.args[1]) for x in lines if "/mod_" in x.args[1]]
    if not homes:
        for name in (x for x in MODULES if not ctx.config.has_module(x)):
            raise CannotCheckError(Unknown(f"cannot tell where mod_{name} is", "load it yourself"))
        return []
    return [(x, posixpath.join(max(homes, key=homes.count), f"mod_{x}.so")) for x in MODULES]


def _packaging(ctx: Context) -> Packaging:
    return _RHEL if ctx.facts.apache.layout.name == "rhel" else _DEBIAN


def _kept_minutes(ctx: Context) -> int:
    return math.ceil(ctx.profile.cached_page_s / 60) + 1


def _as_apaches_user(ctx: Context) -> str:
    """Root must not delete in a tree that the sites can write."""
    users, groups = (ctx.servers.main.own(name)[-1:] for name in ("User", "Group"))
    if not users:
        return ""
    user, group = (line.text.removeprefix("#") for line in (*users, *(groups or users)))
    if not re.fullmatch(r"[\w.-]+ [\w.-]+", f"{user} {group}", re.A):
        raise CannotCheckError(Unknown(f"cannot tell which user {users[0].origin} names"))
    return f"{_SETPRIV} --reuid={user} --regid={group} --clear-groups "
