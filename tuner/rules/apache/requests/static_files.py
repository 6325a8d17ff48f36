"""How Apache reads the files that it sends: sendfile and mmap."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.change import Activation, Added, Change, Exactly, NewDirective, Target
from tuner.model.content import (
    LARGE_FILE_BYTES,
    NETWORK_FILESYSTEMS,
    SMALL_FILE_BYTES,
    TreeSample,
    lineage,
)
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.units import format_size
from tuner.model.unknown import Unknown, known
from tuner.rules.apache.serving import main_change, samples, wants_more, winning_lines
from tuner.rules.base import HEANET, HTTPD, Context, Results, rule
from tuner.rules.changes import apache_change, line_change

FEWEST_FILES = 5  # Fewer is a placeholder page, not a site.
SMALL_SHARE = 0.85
STRAY_LARGE_SHARE = 0.01
TELLING_REQUESTS = 100
DYNAMIC_SHARE = 0.9
LARGE_SHARE = 0.25  # At this share of the files, large ones are nearly all of the bytes.


@rule(
    "network-files",
    Severity.WARNING,
    risk="Low: these files are read in the ordinary way, for a little more CPU.",
    activation="A reload.",
    sources=(HEANET, HTTPD),
)
def network_files(ctx: Context) -> Results:
    """Turn mmap and sendfile off for files on NFS and SMB.

    Both rely on the kernel's cached pages, which another machine can change underneath. Files then
    arrive mangled or stale, and a child crashes if a mapped file shrinks. VirtualBox's shared
    folders do the same.

    The rule covers document roots, Alias targets, mounts inside either, and links that lead from a
    document root to such a mount. It changes only those directories.
    """
    remote = _remote_directories(ctx)
    changes: dict[str, dict[Target, Change]] = {}
    for server, path, (scope, kind) in _served_from(ctx, remote):
        merged = directory_config(server, path)
        settings = [merged.setting(name) for name in ("EnableMMAP", "EnableSendfile")]
        yield from (x.effective for x in settings if isinstance(x.effective, Unknown))
        if any(setting.effective == "On" for setting in settings):
            # One that is off only by default is written too, so that it stays off here.
            for name in (x.name for x in settings if x.effective == "On" or x.value is None):
                change = _directory_change(server, path, scope, name, "Off", f"Unsafe on {kind}.")
                changes.setdefault(kind, {})[change.target] = change
    for kind, by_target in changes.items():
        yield Finding(
            f"Files on {kind} can arrive mangled",
            "mmap and sendfile serve cached pages that another machine can change. Clients get"
            " stale or corrupt files, and a child crashes if a mapped file shrinks.",
            tuple(by_target.values()),
        )


@rule(
    "sendfile",
    Severity.INFO,
    risk="A few filesystems and network drivers mishandle sendfile. Risky where it was turned off.",
    activation="A reload.",
    sources=(HEANET, HTTPD),
    saves_cpu=True,
)
def sendfile(ctx: Context) -> Results:
    """Use sendfile for large files on local disks.

    The kernel then sends the file itself, for about 40% less CPU, and event can hand a slow
    download to its listener. Without it, each download holds a thread to its end. TLS and
    compression bypass sendfile, and for small files it made no clear difference.

    It is turned on for the whole server where the profile says `large_files`. With `--risky`,
    `--profile` or `--concurrency`, it is also turned on for a document root whose sample is largely
    big files. A tree that touches a network filesystem is never included.
    """
    if ctx.config.windows or "EnableSendfile" in ctx.profile.pin.apache:
        return
    name, reason = "EnableSendfile", "The kernel sends large files, without holding a thread."
    title = "Large files are sent without sendfile"
    why = "Apache copies each one itself" + (
        ", and a slow download holds a thread to its end." if ctx.config.mpm == "event" else "."
    )
    avoided = _touching_network(ctx)
    setting = ctx.servers.main.setting(name)
    severity = Severity.WARNING if ctx.profile.large_files else None
    if ctx.profile.large_files and not avoided:
        if setting.effective == "Off":
            if isinstance(ctx.facts.mounts, Unknown):
                yield ctx.facts.mounts
            change = main_change(ctx, name, Exactly("On"), reason)
            yield Finding(title, why, (change,), severity=severity, risky=bool(setting.value))
        for found, own in winning_lines(ctx, name):
            if found.server.section and not found.sections and own.effective == "Off":
                change = line_change(found, own, Exactly("On"), reason)
                yield Finding(title, why, (change,), severity=severity, risky=True)
    elif wants_more(ctx):
        for server, sample in samples(ctx):
            setting = directory_config(server, sample.root).setting(name)
            large = ctx.profile.large_files or _is_large(sample)
            if large and setting.effective == "Off" and sample.root not in avoided:
                change = _directory_change(server, sample.root, sample.root, name, "On", reason)
                yield Finding(title, why, (change,), severity=severity, risky=bool(setting.value))


@rule(
    "mmap",
    Severity.INFO,
    risk="It rests on a sample of the files, not on the traffic. Check it with a load test.",
    activation="A reload.",
    sources=(HEANET, HTTPD),
    saves_cpu=True,
)
def mmap(ctx: Context) -> Results:
    """Match EnableMMAP to the sizes of the files.

    Mapping a file costs more than reading a small one: with mmap off, a 2 KiB file was served 1.46
    times as fast, and a 10 MiB file 0.56 times. So it is turned off only for a document root whose
    sample is nearly all small files, and back on for one of large files on a local disk. Where
    sendfile is on, or the profile says `large_files`, it is never turned off. Where the access log
    shows that hardly any request is for a file, the rule says nothing.

    The sample takes the sizes of up to 2000 files from the first 20 document roots, and follows no
    link inside them.
    """
    if ctx.config.windows or ctx.profile.shared_hosting or "EnableMMAP" in ctx.profile.pin.apache:
        return
    if _serves_few_files(ctx):
        return
    avoided, trees = _touching_network(ctx), list(samples(ctx))
    # A change to one tree reaches those inside it.
    around_large = {x for _, tree in trees if _is_large(tree) for x in lineage(tree.root)}
    found: dict[str, list[tuple[TreeSample, Change]]] = {}
    for server, sample in trees:
        root, merged = sample.root, directory_config(server, sample.root)
        mapped = merged.setting("EnableMMAP").effective
        if root in avoided or merged.setting("EnableSendfile").effective != "Off":
            continue
        small = _is_small(sample) and not ctx.profile.large_files and root not in around_large
        if mapped == "On" and small:
            value = "Off"
        elif mapped == "Off" and _is_large(sample):
            value = "On"
        else:
            continue
        reason = "Suits the sizes of the files here."
        change = _directory_change(server, root, root, "EnableMMAP", value, reason)
        found.setdefault(value, []).append((sample, change))
    minor = not ctx.is_cpu_bound
    for value, group in found.items():
        title, why = _mmap_words(value, {sample.root: sample for sample, _ in group})
        for _, change in group:
            yield Finding(title, why, (change,), risky=True, estimate=True, minor=minor)


def _mmap_words(value: str, trees: dict[str, TreeSample]) -> tuple[str, str]:
    """The same for every tree, so that reports show them as one finding."""
    where = f"{len(trees)} document roots" if len(trees) > 1 else next(iter(trees))
    sampled = f"of {sum(x.files for x in trees.values())} files sampled under {where} are"
    if value == "Off":
        return "Small files are served faster without mmap", (
            f"{sum(x.small for x in trees.values())} {sampled} at most"
            f" {format_size(SMALL_FILE_BYTES)}. Reading such a file costs less than mapping it."
        )
    return "Large files are served faster with mmap", (
        f"{sum(x.large for x in trees.values())} {sampled} at least"
        f" {format_size(LARGE_FILE_BYTES)}. Leave it off if files are rewritten in place."
    )


def _serves_few_files(ctx: Context) -> bool:
    logs = ctx.facts.evidence.logs
    traffic = logs.traffic if logs else None
    if traffic is None or traffic.requests < TELLING_REQUESTS:
        return False
    return traffic.dynamic_requests > traffic.requests * DYNAMIC_SHARE


def _is_small(sample: TreeSample) -> bool:
    mostly = sample.small >= max(FEWEST_FILES, sample.files * SMALL_SHARE)
    return mostly and sample.large <= sample.files * STRAY_LARGE_SHARE


def _is_large(sample: TreeSample) -> bool:
    return sample.large >= max(FEWEST_FILES, sample.files * LARGE_SHARE)


def _remote_directories(ctx: Context) -> dict[str, tuple[str, str]]:
    """Each served directory on a network filesystem, with the directory to change and the type."""
    content = known(ctx.facts.content)
    remote = {x: (x, kind) for x, kind in (content.network_directories if content else {}).items()}
    for mount in known(ctx.facts.mounts) or ():
        if mount.type in NETWORK_FILESYSTEMS:
            for root in mount.document_roots:
                # Sections match the path as written, which a link may lead to the mount.
                remote[root] = (mount.target if mount.target in lineage(root) else root, mount.type)
    return remote


def _touching_network(ctx: Context) -> set[str]:
    return {above for path in _remote_directories(ctx) for above in lineage(path)}


def _served_from(
    ctx: Context, remote: dict[str, tuple[str, str]]
) -> Iterator[tuple[VirtualHost, str, tuple[str, str]]]:
    """Each server and directory whose settings decide how a remote file is read."""
    if not remote:
        return
    servers = ctx.servers
    owners: dict[str, list[VirtualHost]] = {}
    for server in servers.all:
        aliases = [servers.path(line.args[-1]) for line in server.own("Alias") if line.args]
        for path in filter(None, (server.document_root, *aliases)):
            owners.setdefault(path, []).append(server)
    for path, place in remote.items():
        for above in lineage(path):
            yield from ((server, path, place) for server in owners.get(above, ()))
    for found in servers.find("EnableMMAP", "EnableSendfile"):
        for section in found.sections[-1:] if found.directive.text.lower() != "off" else ():
            if section.name == "directory" and len(section.args) == 1:
                path = servers.path(section.args[0])
                inside = [remote[above] for above in lineage(path) if above in remote]
                yield from ((found.server, path, place) for place in inside[:1])


def _directory_change(
    server: VirtualHost, path: str, scope: str, name: str, value: str, reason: str
) -> Change:
    """A new section for `scope`, unless the line in effect for `path` would override it."""
    merged = directory_config(server, path)
    current = merged.setting(name)
    for section in reversed(merged.sections):
        if any(line.name == name.lower() for line in section.children or ()):
            plain = section.name == "directory" and len(section.args) == 1
            depth = len(lineage(section.args[0]))
            if not plain or depth >= len(lineage(scope)):
                own = any(x.order == section.order for x in server.own(section.name))
                owner = server if own else server.servers.main
                return apache_change(owner, current, Exactly(value), reason, section)
            break
    block = NewDirective("Directory", (scope,), (NewDirective(name, (value,)),))
    return Change(
        Target("apache", name, f"<Directory {scope}>"),
        Added(value, (block,)),
        Setting(name, effective=current.effective),
        reason,
        Activation.RELOAD,
    )
