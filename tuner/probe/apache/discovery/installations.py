"""Finds an installed Apache from its files, and tells which scheme a main file follows."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import resolve_path, wildcard
from tuner.httpd.syntax.copies import places_beside
from tuner.model.errors import InputError
from tuner.model.unknown import known
from tuner.probe.apache.discovery.layouts import CUSTOM, DEBIAN, SCHEMES, WINDOWS, Scheme
from tuner.probe.textfiles import glob, text_of

MAIN_FILE_NAMES = ("apache2.conf", "httpd.conf")
# A copied tree with Apache in no known place is searched, this far.
SEARCH_DEPTH = 6
SEARCH_DIRECTORIES = 3000
_NOT_SEARCHED = {"proc", "sys", "dev", "share", "doc", "original", "Windows", "node_modules"}

_INSTANCE = re.compile(r"/etc/apache2([-@][^/]+)/[^/]+")
_OF_WINDOWS = (
    r"""(?im)^[ \t]*(?:(?:ServerRoot|DocumentRoot|Define[ \t]+\w+)[ \t]+["']?[a-z]:[\\/]"""
    r"""|Load(?:Module|File)[ \t].*\.dll["']?\s*$)"""
)
_OF_A_MAIN_FILE = (
    r"(?im)^[ \t]*(?:ServerRoot\b|LoadModule[ \t]+(?:mpm_\w+|authz_core|unixd)_module"
    r"|Include\w*[ \t].*(?:mods-enabled|modules\.d))"
)
_SECTIONS = r"(?ims)^[ \t]*<(VirtualHost|IfModule)\b.*?^[ \t]*</\1>"


class Installation(NamedTuple):
    """A main file, and the scheme that the tree around it follows."""

    scheme: Scheme
    main_file: str
    standard: bool  # It is where the scheme puts it, so the scheme's service and scripts are its.

    @property
    def suffix(self) -> str:
        instance = _INSTANCE.fullmatch(self.main_file)
        return instance[1] if instance and self.standard else ""

    @property
    def service(self) -> str | None:
        if not (self.standard and self.scheme.service):
            return None
        return self.scheme.service + (f"@{self.suffix[1:]}" if self.suffix else "")

    @property
    def server_root(self) -> str:
        root = self.scheme.server_root
        if self.scheme is CUSTOM or not (self.standard or root.startswith("{")):
            nested = posixpath.basename(self.fill("{conf}")) in ("conf", "etc")
            root = "{prefix}" if nested else "{conf}"
        return self.fill(root)

    def fill(self, template: str) -> str:
        conf = posixpath.dirname(self.main_file)
        path = template.format(conf=conf, prefix=posixpath.dirname(conf), suffix=self.suffix)
        return resolve_path("/", path)

    def paths(self, templates: Iterable[str]) -> tuple[str, ...]:
        """A tree that lies elsewhere has only the paths inside it."""
        own = (each for each in templates if self.standard or (each[0] == "{" and ".." not in each))
        return tuple(dict.fromkeys(map(self.fill, own)))

    def has_any(self, host: Host, templates: Iterable[str]) -> bool:
        return any(host.stat(path) is not None for path in self.paths(templates))


def is_fragment(path: str, text: str) -> bool:
    """Whether a file is one that a main file includes, such as a virtual host's."""
    if re.search(_OF_A_MAIN_FILE, text):
        return False
    outside = {x.lower() for x in re.findall(r"(?m)^[ \t]*(\w+)", re.sub(_SECTIONS, "", text))}
    if posixpath.basename(path) in MAIN_FILE_NAMES:
        return not outside and bool(re.search(_SECTIONS, text))
    return "listen" not in outside or outside.isdisjoint(("documentroot", "errorlog", "pidfile"))


def installation_of(host: Host, main_file: str) -> Installation:
    installations = [
        Installation(scheme, main_file, standard=True)
        for scheme in SCHEMES
        if any(wildcard(pattern)(main_file) for pattern in scheme.main_files)
    ]
    if len(installations) > 1:
        native = native_scheme(host)
        marked = [
            installation
            for installation in installations
            if installation.has_any(host, installation.scheme.markers)
        ]
        installations = (
            [installation for installation in installations if installation.scheme is native]
            or marked
            or installations[:1]
        )
        if (
            not marked
            and installations[0].scheme.server_root[0] != "{"
            and installations[0].scheme is not native
        ):
            installations = []  # Nothing supports that guess, and its server root would mislead.
    if installations:
        return installations[0]
    if not host.live and _is_of_windows(host, main_file):
        return Installation(WINDOWS, main_file, standard=False)
    copies = (Installation(scheme, main_file, standard=False) for scheme in SCHEMES)
    marked = [
        installation
        for installation in copies
        if installation.has_any(host, installation.scheme.markers)
    ]
    return marked[0] if marked else Installation(CUSTOM, main_file, standard=False)


def _is_of_windows(host: Host, main_file: str) -> bool:
    """A portable XAMPP names no drive, and loads its only .dll in an included file."""
    text = text_of(host, main_file)
    names = re.findall(r"""(?im)^[ \t]*Include(?:Optional)?[ \t]+["']?/?([^"'\s]+)""", text)
    places = (x for name in names for x in places_beside(f"/{name}", main_file))
    included = (text_of(host, path) for place in places for path in glob(host, place, []))
    return any(re.search(_OF_WINDOWS, each) for each in chain([text], included))


def find_installations(host: Host) -> list[Installation]:
    """Those with a binary come first: a removed package leaves its configuration behind."""
    patterns = dict.fromkeys(pattern for scheme in SCHEMES for pattern in scheme.main_files)
    windows = () if not host.live else WINDOWS.main_files
    files = [path for each in patterns if each not in windows for path in glob(host, each, [])]
    installations = [installation_of(host, path) for path in files]
    return sorted(
        installations,
        key=lambda installation: not installation.has_any(host, installation.scheme.binaries),
    )


def installed_as(host: Host, main_file: str) -> Installation:
    """The site of a main file, which may be another name for an installed server's."""
    installation = installation_of(host, main_file)
    if installation.standard:
        return installation
    real = host.real_path(main_file)
    same = (each for each in find_installations(host) if host.real_path(each.main_file) == real)
    return next(same, installation)


def search_tree(host: Host) -> Installation | None:
    """The shallowest main file anywhere in a copied tree."""
    pending = deque([""])
    found: list[str] = []
    for _ in range(SEARCH_DIRECTORIES):
        if not pending or (found and pending[0].count("/") >= found[0].count("/")):
            break
        directory = pending.popleft()
        entries = known(host.list_dir(directory or "/")) or ()
        names = {entry.name for entry in entries if entry.kind == "file"}
        found += [f"{directory}/{name}" for name in MAIN_FILE_NAMES if name in names][:1]
        if directory.count("/") < SEARCH_DEPTH:
            pending += (
                f"{directory}/{entry.name}"
                for entry in entries
                if entry.kind == "directory" and entry.name not in _NOT_SEARCHED
            )
    if len(found) > 1:
        raise InputError(f"found several main files: {', '.join(found)}; choose one with --config")
    return installation_of(host, found[0]) if found else None


def native_scheme(host: Host) -> Scheme | None:
    """The scheme of the distribution's own package."""
    release = text_of(host, "/etc/os-release") or text_of(host, "/usr/lib/os-release")
    ids = re.findall(r"\w+", " ".join(re.findall(r"^ID(?:_LIKE)?=(.*)", release, re.M)))
    return next((scheme for name in ids for scheme in SCHEMES if name in scheme.os_ids), None)


def fresh_installation(host: Host) -> Installation:
    """Where the distribution's package would put Apache; Debian's where nothing names one."""
    scheme = native_scheme(host) or DEBIAN
    return Installation(scheme, scheme.main_files[0], standard=True)
