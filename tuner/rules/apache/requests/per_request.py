"""Work that Apache does for every request: link checks, name look-ups and logging."""

from __future__ import annotations

import re
from itertools import takewhile

from tuner.diagnosis.peak import CPU
from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.tunables import setting_of
from tuner.httpd.semantics.virtual_hosts import FoundDirective
from tuner.model.change import Exactly
from tuner.model.config import Directive
from tuner.model.content import NETWORK_FILESYSTEMS, lineage
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import known
from tuner.rules.apache.serving import by_scope, htaccess_lines, main_change, winning_lines
from tuner.rules.base import HTTPD, ORACLE, Context, Results, rule
from tuner.rules.changes import line_change

MANY_LOGS = 200  # A fifth of the smallest common limit on open files.
MANY_PIPES = 50
BUFFERING_REQUESTS_PER_CPU_S = 5000
_STATUS_HANDLERS = ("server-status", "server-info", "balancer-manager", "ldap-status")
_ACCESS = ("require", "allow", "deny")
# `Allow from None` is an idiom for nobody, beside `Deny from All`: there is no name to replace.
_ADDRESS = re.compile(r"[\d./]+|.*:.*|all|none|env=.*", re.I)
_VERBOSE = re.compile(r"(^|:)(?:debug|trace[1-8])$", re.I)


@rule(
    "symlink-checks",
    Severity.INFO,
    risk="Whoever can write in the tree can then link to any file that Apache may read.",
    activation="A reload.",
    sources=(HTTPD,),
)
def symlink_checks(ctx: Context) -> Results:
    """Point out link checks on a server that has one owner.

    Without FollowSymLinks, or with SymLinksIfOwnerMatch, httpd examines every part of the path on
    every request. On a local disk the cost is too small to measure reliably; on a network
    filesystem each check can be a round trip.

    The checks are an access decision, so the rule speaks only with `--risky`, leaves the edit to
    you, and says nothing on shared hosting, on a server with several document roots, or where the
    application can write in the tree.
    """
    if not ctx.options.risky or ctx.profile.shared_hosting or ctx.config.windows:
        return
    owners = {server.document_root: server for server in ctx.servers.vhosts or ctx.servers.all}
    if len(owners) != 1:
        return
    ((root, server),) = owners.items()
    if root is None or any(x.writable_by_app for x in known(ctx.facts.access_scans) or ()):
        return
    merged = directory_config(server, root)
    checked = "followsymlinks" not in merged.options or "symlinksifownermatch" in merged.options
    if checked and merged.options_origin and known(merged.setting("Options").effective):
        yield Finding(
            "Every request checks its path for links",
            f"Under {root}, that is one more system call for each part of the path. Expect little"
            " from removing it, unless the files are on a network filesystem.",
            evidence=(merged.options_origin,),
            steps=(
                "If you trust all who write there, use FollowSymLinks without the owner match.",
            ),
            risky=True,
        )


@rule(
    "hidden-dns",
    Severity.WARNING,
    risk="It changes who has access: list every address that the names stood for.",
    activation="A reload.",
    sources=(ORACLE, HTTPD),
)
def hidden_dns(ctx: Context) -> Results:
    """Find access rules that look up names although HostnameLookups is Off.

    `Require host`, and `Allow from` or `Deny from` a name, make a reverse and a forward look-up of
    the client. `Require forward-dns` resolves its own arguments. The worker waits for each. Rules
    by address need none. Only you know which addresses a name stands for, so tuner edits nothing.
    A rule that guards only a status page is minor: visitors do not go there.
    """
    rules = [x for x in ctx.servers.find(*_ACCESS) if _resolves(x.directive)]
    lines = [x.directive for x in rules if not _guards_a_status_page(x)]
    in_files = [line for line in htaccess_lines(ctx) if line.name in _ACCESS and _resolves(line)]
    owners = {server.document_root: server for server in ctx.servers.all} if in_files else {}
    for line in in_files:
        directory = line.file.rpartition("/")[0] or "/"
        server = next((owners[x] for x in lineage(directory) if x in owners), ctx.servers.main)
        if directory_config(server, directory).reads_htaccess:
            lines.append(line)
    minor = not lines
    if lines := lines or [x.directive for x in rules]:
        yield Finding(
            "Access rules make workers wait for DNS",
            "A rule by host name needs look-ups before the request is served, whatever"
            " HostnameLookups says. A client with broken reverse DNS holds its worker for seconds.",
            evidence=tuple(line.origin for line in lines),
            steps=("Replace each name with its addresses; for localhost, 127.0.0.1 and ::1.",),
            severity=Severity.INFO if minor else None,
            risky=True,
            minor=minor,
        )


def _guards_a_status_page(found: FoundDirective) -> bool:
    lines = (line for section in found.sections for line in section.children or ())
    return any(x.name == "sethandler" and x.text.lower() in _STATUS_HANDLERS for x in lines)


def _resolves(line: Directive) -> bool:
    if line.doubt:
        return False
    if line.name == "require":
        words = [word.lower() for word in line.args[:2] if word.lower() != "not"]
        return words[:1] in (["host"], ["forward-dns"])
    hosts = takewhile(lambda word: not word.startswith("#"), line.args[1:])
    return not all(map(_ADDRESS.fullmatch, hosts))


@rule(
    "log-level",
    Severity.WARNING,
    risk="The error log says less. Skip the rule while you are debugging.",
    activation="A reload.",
    sources=(ORACLE, HTTPD),
    saves_cpu=True,
)
def log_level(ctx: Context) -> Results:
    """Turn off debug and trace logging that was left on.

    At these levels httpd 2.4 writes several lines for each request, and tracing mod_rewrite writes
    dozens. That fills disks, buries real errors, and can log credentials. `info` and `notice` are
    left alone. On 2.2 the same goes for RewriteLogLevel.
    """
    title = "Debug logging is on"
    why = "It writes several lines for every request, which fills the disk and buries real errors."
    reason = "Debug output is for debugging."
    for lines in by_scope(ctx, "LogLevel"):
        if lines[-1].directive.args == ("warn",):  # Nearly every virtual host.
            continue
        # A level without a module resets those of all modules before it.
        resets = [n for n, x in enumerate(lines) if any(":" not in y for y in x.directive.args)]
        in_effect = lines[max(resets, default=0) :]
        loud = [x for x in in_effect if any(map(_VERBOSE.search, x.directive.args))]
        if len(loud) == 1 and loud[0] is lines[-1] and not loud[0].directive.doubt:
            line = loud[0].directive
            quiet = Exactly(" ".join(_VERBOSE.sub(r"\1warn", word) for word in line.args))
            change = line_change(loud[0], setting_of(line, "LogLevel"), quiet, reason)
            yield Finding(title, why, (change,))
        elif loud:
            origins = tuple(found.directive.origin for found in loud)
            yield Finding(title, why, evidence=origins, steps=("Lower these levels to warn.",))
    for found, setting in winning_lines(ctx, "RewriteLogLevel"):
        if known(setting.number) and found.server.setting("RewriteLog").effective is not None:
            yield Finding(title, why, (line_change(found, setting, Exactly("0"), reason),))


@rule(
    "access-logs",
    Severity.INFO,
    risk="Tools that read logs must follow. Buffered lines appear late, and a crash loses them.",
    activation="A reload.",
    sources=(ORACLE, HTTPD),
)
def access_logs(ctx: Context) -> Results:
    """Find access logs that cost more than they need to.

    Every child holds every log open, and every piped log is a process. With hundreds of virtual
    hosts, one log that starts each line with `%v` does the same job, and `split-logfile` divides
    it afterwards. Shared hosting keeps its logs apart, and is left alone.

    On a local disk a line costs a few microseconds, so tuner never advises turning logs off. On a
    network filesystem, each request waits for a write.
    """
    logs = [x.directive for x in ctx.servers.find("CustomLog", "TransferLog") if x.directive.args]
    targets = {line.args[0] for line in logs}
    pipes = sum(target.startswith("|") for target in targets)
    if (len(targets) >= MANY_LOGS or pipes >= MANY_PIPES) and not ctx.profile.shared_hosting:
        yield Finding(
            "Each virtual host has an access log of its own",
            f"Every child holds all {len(targets)} open"
            + (f", and {pipes} of them are processes." if pipes else "."),
            steps=(
                "Log to one file with %v first in its format, and divide it with split-logfile.",
            ),
        )
    remote = [x for x in known(ctx.facts.mounts) or () if x.type in NETWORK_FILESYSTEMS and x.logs]
    if remote and ctx.servers.main.setting("BufferedLogs").effective == "Off":
        paths = set(map(ctx.servers.path, targets))
        for mount in remote:
            if paths.intersection(mount.logs):
                yield Finding(
                    "An access log is on a network filesystem",
                    f"Each request writes to {mount.target} ({mount.type}), and its worker waits"
                    " whenever the file server is slow.",
                    steps=(
                        "Log to a local disk. Failing that, BufferedLogs On writes less often.",
                    ),
                )


@rule(
    "buffered-logs",
    Severity.INFO,
    risk="A quiet child holds its lines back, so fail2ban and tuner see them late. A crash loses"
    " them.",
    activation="A reload.",
    sources=(ORACLE, HTTPD),
    saves_cpu=True,
)
def buffered_logs(ctx: Context) -> Results:
    """Buffer the access log where the CPU is the limit and requests cost almost nothing else.

    Each child then writes 4 KiB at a time, and not once for each request. That saves about 5
    microseconds: a tenth of what a small file costs, and nothing beside a PHP page. So the rule
    needs a log that shows 5,000 requests in one second for each CPU. A `BufferedLogs` line that you
    wrote stays.
    """
    logs, cpus = ctx.facts.evidence.logs, ctx.demand.cpus
    if ctx.demand.observed.bottleneck != CPU or not (logs and logs.traffic and cpus):
        return
    peak = logs.traffic.peak_requests_per_second
    unset = ctx.servers.main.setting("BufferedLogs").value is None
    if unset and peak >= BUFFERING_REQUESTS_PER_CPU_S * cpus:
        yield Finding(
            "Writing the access log takes CPU that requests need",
            f"At {peak} requests a second, a write for each takes up to a tenth of the CPU.",
            (main_change(ctx, "BufferedLogs", Exactly("On"), "One write for many requests."),),
            risky=True,
            estimate=True,
        )
