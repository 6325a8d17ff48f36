"""Modules that are loaded and can never act."""

from __future__ import annotations

from tuner.httpd.semantics.directories import directory_config
from tuner.model.config import flattened
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import known, need
from tuner.rules.apache.serving import htaccess_lines
from tuner.rules.base import HEANET, Context, Results, rule

# Modules that do nothing until one of these directives appears, those that depend on others
# first. A module that a handler, a filter or an application can call on is never listed.
_NEED_A_DIRECTIVE = {
    "actions": "Action Script",
    "allowmethods": "AllowMethods",
    "authn_dbd authz_dbd session_dbd dbd": "DBDriver DBDParams DBDPrepareSQL AuthDBDUserPWQuery",
    "dav_fs dav_lock dav": "Dav DavLockDB DavGenericLockDB",
    "dumpio": "DumpIOInput DumpIOOutput",
    "echo": "ProtocolEcho",
    "ext_filter": "ExtFilterDefine",
    "mime_magic": "MimeMagicFile",
    "speling": "CheckSpelling CheckCaseOnly",
    "usertrack": "CookieTracking",
    "vhost_alias": (
        "VirtualDocumentRoot VirtualDocumentRootIP VirtualScriptAlias VirtualScriptAliasIP"
    ),
}
# The other directives of those modules, which httpd refuses once the module is gone.
_PREFIXES = {
    "dbd": ("dbd", "authdbd", "authzdbd", "sessiondbd"),
    "dav": ("dav",),
    "ext_filter": ("extfilter",),
    "speling": ("checkbasename",),
    "usertrack": ("cookie",),
}


@rule(
    "unused-modules",
    Severity.INFO,
    risk="A directive of theirs that is added later is refused until the module is loaded again.",
    activation="A stop and start.",
    sources=(HEANET,),
)
def unused_modules(ctx: Context) -> Results:
    """List modules that provably do nothing here.

    Unloading them saves a little memory, once and not for each child, and no measurable time. So
    the rule speaks only with `--risky`.

    A module is listed only if it cannot act without a directive of its own, no file has one, and
    no IfModule asks about it. Where .htaccess files are read, all of them must have been seen, and
    the application must be unable to write one. Otherwise the rule says nothing.
    """
    if not ctx.options.risky or ctx.config.gaps or ctx.profile.shared_hosting:
        return
    loads = {
        x.args[0].removesuffix("_module"): x for x in ctx.servers.main.own("LoadModule") if x.args
    }
    families = {
        names: directives
        for names, directives in _NEED_A_DIRECTIVE.items()
        if loads.keys() & set(names.split()) and not ctx.servers.find(*directives.split())
    }
    if not families or not _all_htaccess_is_known(ctx):
        return
    tested = set(need(need(ctx.facts.content).tested_modules))
    in_files = list(htaccess_lines(ctx))
    conditions = " ".join(line.text for line in in_files if line.name == "ifmodule")
    used = {line.name for line in (*in_files, *flattened(ctx.config.directives))}
    unused = []
    for names, directives in families.items():
        family = names.split()
        base = family[-1]
        prefixes = (*_PREFIXES.get(base, ()), *directives.lower().split())
        # Another vendor's module, such as mod_dav_svn, may link against it.
        dependants = [x for x in loads if base in x.split("_") and x not in family]
        asked = tested.intersection(family) or base in conditions
        own = any(name.startswith(prefixes) and not name.startswith("scriptalias") for name in used)
        if not (dependants or asked or own):
            unused += [name for name in family if name in loads]
    if unused:
        step = "Comment out their LoadModule lines."
        if ctx.facts.apache.layout.name == "debian":
            step = f"Run `a2dismod {' '.join(unused)}`."
        yield Finding(
            "Some loaded modules do nothing",
            f"No directive uses {', '.join(f'mod_{name}' for name in unused)}. Unloading them saves"
            " a little memory, and no time.",
            evidence=tuple(loads[name].origin for name in unused),
            steps=(step,),
            risky=True,
            minor=True,
        )


def _all_htaccess_is_known(ctx: Context) -> bool:
    lines = ctx.servers.find("AllowOverride", "AllowOverrideList")
    allowing = [x for x in lines if x.directive.text.lower() != "none"]
    if not allowing and not directory_config(ctx.servers.main, "/").reads_htaccess:
        return True
    scans = known(ctx.facts.access_scans)
    return bool(scans) and not any(
        scan.incomplete
        or scan.writable_by_app
        or any(file.writable_by_app or known(file.directives) is None for file in scan.files)
        for scan in scans or ()
    )
