"""What the served and cached directories hold, and what other files named by Apache show."""

from __future__ import annotations

import binascii
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from tuner.host.base import Host
from tuner.httpd.semantics.aliases import aliased_directories
from tuner.httpd.semantics.standard import DIRECTIVES
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Directive
from tuner.model.content import NETWORK_FILESYSTEMS, Content, lineage
from tuner.model.htaccess import AccessScan
from tuner.model.units import MIB
from tuner.model.unknown import NOT_PROBED, Fact, Unknown, known
from tuner.probe.apache.content.links import remote_links
from tuner.probe.apache.content.sample import MAX_TREES, sample_trees
from tuner.probe.system.fstab import parse_fstab
from tuner.probe.system.mounts import read_mounts
from tuner.probe.system.procfs import parse_mountinfo
from tuner.probe.textfiles import glob, text_of

MAX_CERTIFICATES = 20
MAX_FILES_REREAD = 300

_IF_MODULE = re.compile(
    r"""^[ \t]*<IfModule[ \t]+["'!]*(?:mod_)?(\w+?)(?:_module)?\b""", re.I | re.M
)
_CERTIFICATE = rb"-----BEGIN CERTIFICATE-----([^-]*)-----END"
_OCSP_ACCESS = bytes.fromhex("06082b0601050507300186")  # The OID id-ad-ocsp, then a URI, in DER.
_NOT_THREAD_SAFE = b"not compiled to be threadsafe"  # Only a build without ZTS has this message.
_SHARED_CACHE = re.compile(r"""\s*\w+\s+["']?(shm\w*:[^\s()"']*)""", re.I)
_CLEANER = "htcacheclean"
_SCHEDULES = (
    "/etc/crontab",
    "/etc/cron.*/*",
    "/var/spool/cron/*",
    "/var/spool/cron/crontabs/*",
    "/etc/systemd/system/*.service",
)
# Debian always installs this job, which does nothing unless the settings ask for it.
_DEBIAN_JOB = "/etc/cron.daily/apache2"
_DEBIAN_SETTINGS = "/etc/default/apache-htcacheclean"
_CRON_MODE = re.compile(r"""^HTCACHECLEAN_MODE=["']?cron""", re.M)
_ENABLED_CLEANERS = (f"/etc/systemd/system/*.wants/*{_CLEANER}*", f"/etc/rc*.d/S*{_CLEANER}*")


def read_content(host: Host, servers: VirtualHosts, scans: Sequence[AccessScan]) -> Fact[Content]:
    roots = list(dict.fromkeys(filter(None, (server.document_root for server in servers.all))))
    remote = _on_network_filesystems(host, servers, roots)
    aliased = (x for x in aliased_directories(servers) if not remote.keys() & lineage(x))
    trees = list(dict.fromkeys([*roots, *aliased]))[:MAX_TREES]
    local = [tree for tree in trees if tree not in remote]
    return Content(
        sample_trees(host, local, remote),
        {path: kind for path, kind in remote.items() if path not in roots[:MAX_TREES]},
        _cache_is_cleaned(host) if servers.find("CacheEnable") else NOT_PROBED,
        _php_is_thread_safe(host, servers),
        _tested_modules(host, servers),
        _ocsp_certificates(host, servers),
        _session_cache_as_written(host, servers),
        _standard_access_names(scans),
    )


def _session_cache_as_written(host: Host, servers: VirtualHosts) -> str:
    lines = [x for x in servers.main.own("SSLSessionCache") if x.text.lower().startswith("shm")]
    if not lines or lines[-1].via:  # A macro's parameters mean nothing outside it.
        return ""
    line = lines[-1]
    text = "".join(text_of(host, line.file).split("\n")[line.first_line - 1 : line.last_line])
    found = _SHARED_CACHE.match(re.sub(r"\\\r?(?=\s|shm)", " ", text))
    return found[1] if found and "${" in found[1] else ""


def _standard_access_names(scans: Sequence[AccessScan]) -> tuple[str, ...]:
    def names(lines: Iterable[Directive]) -> Iterator[str]:
        for line in lines:
            yield line.name
            yield from names(line.children or ())

    files = (file for scan in scans for file in scan.files)
    used = {name for file in files for name in names(known(file.directives) or ())}
    standard = (name.lstrip("<") for text in DIRECTIVES.values() for name in text.split())
    return tuple(sorted(used.intersection(standard)))


def _on_network_filesystems(host: Host, servers: VirtualHosts, roots: list[str]) -> dict[str, str]:
    table = parse_mountinfo(text_of(host, "/proc/self/mountinfo"))
    mounts = table or parse_fstab(text_of(host, "/etc/fstab"), "/etc/fstab")
    targets = {mount.target: mount.type for mount in mounts if mount.type in NETWORK_FILESYSTEMS}
    if not targets:
        return {}
    aliases = {
        servers.path(found.directive.args[-1])
        for found in servers.find("Alias")
        if found.directive.args and not found.directive.doubt
    }
    served = {*roots, *aliases}
    inside = [target for target in targets if served.intersection(lineage(target)[1:])]
    paths = [*roots[:MAX_TREES], *sorted(aliases), *inside]
    remote = {
        path: mount.type
        for mount in known(read_mounts(host, paths, (), None)) or ()
        if mount.type in NETWORK_FILESYSTEMS
        for path in mount.document_roots
    }
    local = [root for root in roots[:MAX_TREES] if root not in remote]
    return {**remote, **remote_links(host, local, {*remote, *targets}, targets)}


def _cache_is_cleaned(host: Host) -> Fact[bool]:
    processes = host.processes()
    if any(process.name == _CLEANER for process in known(processes) or ()):
        return True
    unread: list[Unknown] = []
    for pattern in _ENABLED_CLEANERS:
        directories, _, name = pattern.rpartition("/")
        if _has_entry(host, directories, name):
            return True
    for path in (path for pattern in _SCHEDULES for path in glob(host, pattern, unread)):
        if path == _DEBIAN_JOB and not _CRON_MODE.search(text_of(host, _DEBIAN_SETTINGS)):
            continue
        text = host.read_text(path, limit_bytes=MIB) if host.is_file(path) else None
        if isinstance(text, Unknown):
            unread.append(text)
        elif re.search(rf"^[^#\n]*{_CLEANER}", text or "", re.M):
            return True
    if isinstance(processes, Unknown):
        return processes
    return unread[0] if unread else False


def _has_entry(host: Host, directories: str, name: str) -> bool:
    """By name alone: in a copied tree, the link that enables a service often leads nowhere."""
    parent, _, pattern = directories.rpartition("/")
    return any(
        fnmatchcase(entry.name, name)
        for directory in known(host.list_dir(parent)) or ()
        if fnmatchcase(directory.name, pattern)
        for entry in known(host.list_dir(f"{parent}/{directory.name}")) or ()
    )


def _php_is_thread_safe(host: Host, servers: VirtualHosts) -> Fact[bool]:
    if not servers.config.has_mod_php or known(servers.config.mpm) not in ("worker", "event"):
        return NOT_PROBED
    for line in servers.main.own("LoadModule"):
        if len(line.args) == 2 and re.fullmatch(r"php\d?_module", line.args[0]):
            path = servers.path(line.args[1])
            data = host.read_bytes(path)
            if isinstance(data, bytes) and data.startswith(b"\x7fELF"):
                return _NOT_THREAD_SAFE not in data
            return Unknown(f"cannot tell whether {path} is thread-safe", "run tuner on the host")
    return Unknown("mod_php is built into httpd, so its thread safety cannot be read")


def _tested_modules(host: Host, servers: VirtualHosts) -> Fact[tuple[str, ...]]:
    """The configuration as read has no conditionals left, so this goes back to its text."""
    files = servers.config.files
    if len(files) > MAX_FILES_REREAD:
        return Unknown(f"IfModule lines are searched for in at most {MAX_FILES_REREAD} files")
    names = {name for path in files for name in _IF_MODULE.findall(text_of(host, path))}
    return tuple(sorted(names))


def _ocsp_certificates(host: Host, servers: VirtualHosts) -> tuple[int, ...]:
    lines = [found.directive for found in servers.find("SSLCertificateFile")[:MAX_CERTIFICATES]]
    return tuple(x.order for x in lines if x.args and _names_ocsp(host, servers.path(x.args[0])))


def _names_ocsp(host: Host, path: str) -> bool:
    data = host.read_bytes(path, limit_bytes=MIB)
    leaf = re.search(_CERTIFICATE, data) if isinstance(data, bytes) else None
    try:
        return leaf is not None and _OCSP_ACCESS in binascii.a2b_base64(leaf[1])
    except binascii.Error:
        return False
