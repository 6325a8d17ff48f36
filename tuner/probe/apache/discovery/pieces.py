"""A copy that has files of a package's directories, but not the main file that includes them."""

from __future__ import annotations

import posixpath

from tuner.host.base import Host
from tuner.probe.apache.discovery.installations import Installation
from tuner.probe.apache.discovery.layouts import SCHEMES
from tuner.probe.textfiles import glob

# What each package's main file includes, in order.
_INCLUDES = {
    "debian": (
        *("{conf}/mods-enabled/*.load", "{conf}/mods-enabled/*.conf", "{conf}/ports.conf"),
        *("{conf}/conf-enabled/*.conf", "{conf}/sites-enabled/*.conf"),
    ),
    "rhel": ("{prefix}/conf.modules.d/*.conf", "{prefix}/conf.d/*.conf"),
}
_SITES = "{conf}/sites-available/*.conf"


def installation_of_pieces(host: Host) -> Installation | None:
    """In a whole system, such files are what a removed package left."""
    if host.live or host.is_file("/bin/sh"):
        return None
    for scheme in (x for x in SCHEMES if x.name in _INCLUDES):
        installation = Installation(scheme, scheme.main_files[0], standard=True)
        patterns = map(installation.fill, (*_INCLUDES[scheme.name], _SITES))
        files = (path for pattern in patterns for path in glob(host, pattern, []))
        # tuner's own drop-in may be waiting for a fresh install.
        if any("tuner" not in posixpath.basename(path) for path in files):
            return installation
    return None


def including_file(installation: Installation) -> dict[str, bytes]:
    """Stands in for the main file, and sets nothing."""
    patterns = map(installation.fill, _INCLUDES[installation.scheme.name])
    return {installation.main_file: "".join(f"IncludeOptional {x}\n" for x in patterns).encode()}
