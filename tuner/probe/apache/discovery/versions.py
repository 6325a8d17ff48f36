"""Apache's version where its binary is not there to say."""

from __future__ import annotations

import re

from tuner.host.base import Host
from tuner.model.config import Version
from tuner.probe.apache.discovery.installations import Installation
from tuner.probe.textfiles import names_in, text_of

_NUMBER = r"(2)\.(\d)\.(\d{1,3})"
_PACKAGE_FILES = {
    "debian": (
        "/var/lib/dpkg/status",
        rf"Package: apache2\nStatus: install ok[^\n]*\n(?:[^\n]+\n){{0,20}}?Version: {_NUMBER}",
    ),
    "alpine": ("/lib/apk/db/installed", rf"\nP:apache2\nV:{_NUMBER}"),
}
_PACKAGE_DIRECTORIES = {"arch": "/var/lib/pacman/local", "gentoo": "/var/db/pkg/www-servers"}

# Only what the other version refuses, since 2.4 still takes MaxClients, Order and Allow.
_ONLY_24 = (
    r"(?im)^[ \t]*(IncludeOptional|Mutex|MaxRequestWorkers|MaxConnectionsPerChild|Require[ \t]+all"
    r"|LoadModule[ \t]+(mpm_\w+|authz_core|unixd)_module)\b"
)
_ONLY_22 = (
    r"(?im)^[ \t]*(LockFile|AcceptMutex|SSLMutex|RewriteLog"
    r"|LoadModule[ \t]+(auth[nz]_default|authn_alias|disk_cache|mem_cache)_module)\b"
)


def packaged_version(host: Host, installation: Installation) -> Version | None:
    name = installation.scheme.name if installation.standard else ""
    found = None
    if name in _PACKAGE_FILES:
        path, pattern = _PACKAGE_FILES[name]
        found = re.search(pattern, text_of(host, path))
    elif name in _PACKAGE_DIRECTORIES:
        packages = " ".join(names_in(host, _PACKAGE_DIRECTORIES[name], []))
        found = re.search(rf"(?:^| )apache-{_NUMBER}", packages)
    return tuple(map(int, found.groups())) if found else None


def guessed_version(host: Host, installation: Installation) -> Version:
    text = text_of(host, installation.main_file)
    if re.search(_ONLY_24, text):
        return (2, 4)
    old_system = installation.standard and (
        "apache22" in installation.main_file
        or (installation.main_file.startswith("/etc/httpd/") and _is_rhel_6(host))
    )
    return (2, 2) if old_system or re.search(_ONLY_22, text) else (2, 4)


def _is_rhel_6(host: Host) -> bool:
    return bool(re.search(r"release [56]\b", text_of(host, "/etc/redhat-release")))
