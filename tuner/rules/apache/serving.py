"""Questions that several rules ask about how Apache serves, and the steps that they share."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.aliases import aliased_directories
from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.fronting import is_behind_a_proxy
from tuner.httpd.semantics.tunables import setting_of
from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost
from tuner.model.apache import State
from tuner.model.change import Change, Constraint
from tuner.model.config import Directive, flattened
from tuner.model.content import NO_SITE_FILES, TreeSample
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown, known, need
from tuner.pools.fpm_routes import PoolUse
from tuner.rules.base import Context
from tuner.rules.changes import apache_change

DEFAULT_STREAMS = 100

_LEADS_TO_CODE = (
    *("ProxyPass", "ProxyPassMatch", "ScriptAlias", "ScriptAliasMatch", "WSGIScriptAlias"),
    *("WSGIScriptAliasMatch", "JkMount", "Action", "SetHandler", "AddHandler"),
)
_OWN_HANDLERS = ("server-status", "server-info", "balancer-manager", "type-map", "none")


def wants_more(ctx: Context) -> bool:
    """Whether the operator asked for more than what is plainly wrong."""
    return bool(ctx.options.risky or ctx.options.profile or ctx.options.concurrency)


def is_a_copy(ctx: Context) -> bool:
    """Files, and perhaps logs, with no machine to look at."""
    facts = ctx.facts
    return facts.apache.state is State.COPIED and known(facts.system.memory_bytes) is None


def is_files_only(ctx: Context) -> bool:
    """A copy with no machine and no traffic to look at. A rule cannot wait for evidence there."""
    return is_a_copy(ctx) and not ctx.demand.has_carried_traffic


def may_serve(ctx: Context, use: PoolUse) -> bool:
    """The line that sends a pool requests may be in what a copy lacks."""
    return use.referenced or bool(ctx.config.incomplete)


def is_behind_proxy(ctx: Context) -> bool:
    return bool(ctx.profile.balancer_idle_timeout_s or is_behind_a_proxy(ctx.facts))


def is_the_panels(ctx: Context, file: str) -> bool:
    """Whether a hosting panel writes it, mostly with lines for its own services."""
    return ctx.facts.managed.get(file) in ("cPanel", "Plesk")


def main_change(ctx: Context, name: str, constraint: Constraint, reason: str) -> Change:
    main = ctx.servers.main
    return apache_change(main, main.setting(name), constraint, reason)


def by_scope(ctx: Context, name: str) -> list[list[FoundDirective]]:
    """The lines of this name, grouped by the server or section that holds them."""
    scopes: dict[int, list[FoundDirective]] = {}
    for found in ctx.servers.find(name):
        section = found.sections[-1] if found.sections else found.server.section
        scopes.setdefault(section.order if section else -1, []).append(found)
    return list(scopes.values())


def winning_lines(ctx: Context, name: str) -> Iterator[tuple[FoundDirective, Setting]]:
    """The last line of this name in each server or section."""
    return ((lines[-1], setting_of(lines[-1].directive, name)) for lines in by_scope(ctx, name))


def tls_servers(ctx: Context) -> list[VirtualHost]:
    in_use = ctx.servers.find("SSLEngine", "SSLCertificateFile")
    return [server for server in ctx.servers.all if server.serves_tls] if in_use else []


def http2_threads(ctx: Context) -> int:
    """The most that mod_http2 starts in each child, beside the MPM's own."""
    if not ctx.config.has_module("http2") or ctx.config.mpm == "prefork":
        return 0
    least, most = (known(ctx.servers.main.setting(f"H2{x}Workers").number) for x in ("Min", "Max"))
    return most or max(4, (least or ctx.threads) * 3 // 2)


def http2_streams(ctx: Context) -> int:
    """The most on one connection. Zero unless HTTP/2 is served."""
    offered = any({"h2", "h2c"} & {*x.directive.args} for x in ctx.servers.find("Protocols"))
    if not (offered and ctx.config.has_module("http2")) or ctx.config.mpm == "prefork":
        return 0
    written = [need(setting.number) for _, setting in winning_lines(ctx, "H2MaxSessionStreams")]
    return max([*written, 1 if ctx.servers.main.own("H2MaxSessionStreams") else DEFAULT_STREAMS])


def switch_of(server: VirtualHost, name: str) -> str:
    """An On or Off directive as a server has or inherits it, in lower case; empty if unset.

    Cheaper than `VirtualHost.setting`, for a question put to every virtual host.
    """
    lines = server.own(name) or server.servers.main.own(name)
    return lines[-1].text.lower() if lines else ""


def runs_an_application(site: VirtualHost) -> bool:
    """Whether any line of its own, or of the main server's, hands requests to a program."""
    servers = site.servers
    return servers.config.has_mod_php or any(
        server in (site, servers.main) and "".join(line.args[:1]).lower() not in _OWN_HANDLERS
        for line, server, _ in servers.find(*_LEADS_TO_CODE)
    )


def samples(ctx: Context, *, even_empty: bool = False) -> Iterator[tuple[VirtualHost, TreeSample]]:
    """Each sampled tree, with the last server that has it as its root or an alias."""
    content = known(ctx.facts.content)
    sampled = [x for x in (content.samples if content else ()) if x.files or even_empty]
    owners = {server.document_root: server for server in ctx.servers.all} if sampled else {}
    for path, server in aliased_directories(ctx.servers).items():
        owners.setdefault(path, server)
    return ((owners[sample.root], sample) for sample in sampled if sample.root in owners)


def unread_parts(ctx: Context) -> list[Unknown]:
    """For a rule about something that no line does: what a copy lacks may do it."""
    return [Unknown(gap.reason) for gap in ctx.config.gaps[:1]]


def unlisted_modules(ctx: Context) -> list[Unknown]:
    """For a rule about a module that no line loads: a copy may not show them all."""
    config = ctx.config
    if config.may_load_more and not config.gaps:
        return [Unknown("the files may not show every module that the server has")]
    return unread_parts(ctx)


def absent_trees(ctx: Context) -> Iterator[Unknown]:
    """Where a copy has no document root to look at."""
    content = known(ctx.facts.content)
    is_copy = ctx.facts.apache.state is State.COPIED
    if is_copy and content and not any(sample.files for sample in content.samples):
        yield NO_SITE_FILES


def htaccess_lines(ctx: Context) -> Iterator[Directive]:
    """Every line of the .htaccess files that were found, whether or not httpd reads them."""
    files = {x.path: x for scan in known(ctx.facts.access_scans) or () for x in scan.files}
    for file in files.values():
        yield from flattened(known(file.directives) or ())


def htaccess_may_hide_more(ctx: Context, server: VirtualHost, root: str) -> bool:
    """Whether httpd may read an .htaccess file in this tree that tuner has not seen."""
    if not directory_config(server, root).reads_htaccess:
        return False
    scan = next((x for x in known(ctx.facts.access_scans) or () if x.root == root), None)
    if scan is None or scan.incomplete:
        return True
    return any(known(file.directives) is None for file in scan.files)


def enable_step(ctx: Context, *modules: str) -> str:
    layout = ctx.facts.apache.layout
    missing = [name for name in modules if not ctx.config.has_module(name)]
    if layout.name in ("debian", "suse"):
        commands = " && ".join(f"a2enmod {name}" for name in missing)
        return f"Run `{commands}`."
    names = " and ".join(f"mod_{name}" for name in missing)
    how = f"in {layout.panel}" if layout.panel else "with LoadModule"
    return f"Install {names} if need be, and enable {'them' if missing[1:] else 'it'} {how}."
