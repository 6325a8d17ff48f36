"""What the served and cached directories hold, and what other files named by Apache show."""

from __future__ import annotations

from dataclasses import dataclass, field

from tuner.model.units import KIB, MIB
from tuner.model.unknown import NOT_PROBED, Fact, Unknown

SMALL_FILE_BYTES = 128 * KIB
LARGE_FILE_BYTES = 4 * MIB

# A file on these can change or vanish under a mapping, and sendfile can serve stale pages.
NETWORK_FILESYSTEMS = ("nfs", "nfs4", "cifs", "smb3", "smbfs", "vboxsf")

NO_SITE_FILES = Unknown("this copy may not have all of the site's own files")


@dataclass(frozen=True)
class TreeSample:
    """Counts over some of the static files under one document root. It names no file."""

    root: str
    files: int = 0
    small: int = 0  # Up to SMALL_FILE_BYTES.
    large: int = 0  # From LARGE_FILE_BYTES.
    text: int = 0  # Of a type and size worth compressing.
    assets: int = 0  # Styles, scripts, images and fonts.


@dataclass(frozen=True)
class Content:
    """What the sites' files show."""

    samples: tuple[TreeSample, ...] = ()  # Of the first few document roots and aliases only.
    # Alias targets on a network filesystem, and such mounts or links in a tree, with the type.
    network_directories: dict[str, str] = field(default_factory=dict)
    # Whether htcacheclean runs or is scheduled. Looked for only where there is a disk cache.
    cache_is_cleaned: Fact[bool] = NOT_PROBED
    # Looked for only where mod_php meets a threaded MPM.
    php_is_thread_safe: Fact[bool] = NOT_PROBED
    # Short names of the modules that an IfModule asks about, such as "ssl".
    tested_modules: Fact[tuple[str, ...]] = NOT_PROBED
    # The `order` of each SSLCertificateFile line whose certificate names an OCSP responder.
    ocsp_certificates: tuple[int, ...] = ()
    # The last shared-memory SSLSessionCache without its size, where it is written with a variable.
    session_cache_as_written: str = ""
    # The directives in .htaccess files that httpd's own modules define. Any other word may be a
    # stray secret.
    standard_access_names: Fact[tuple[str, ...]] = NOT_PROBED


def lineage(path: str) -> list[str]:
    """`/a/b`, then `/a`: a directory and those above it, short of the root."""
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:end]) for end in range(len(parts), 1, -1)]
