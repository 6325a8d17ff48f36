"""PHP's files in a copy, wherever they lie: a repository seldom has them where PHP would."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from tuner.host.base import Host
from tuner.model.config import Problem
from tuner.model.php import LooseIni
from tuner.model.unknown import known
from tuner.probe.runtimes.fpm.config import read_fpm_config
from tuner.probe.runtimes.fpm.pools import refused_sizes
from tuner.probe.runtimes.php.ini import read_ini_files

SEARCH_DEPTH = 6
SEARCH_DIRECTORIES = 1500
MOST_FILES = 200

_NOT_SEARCHED = r"\..*|vendor|node_modules|proc|sys|share|lib|lib64|log|mods-available|docs?"
# For a command line, for developers or not in use: not what serves a site.
_NOT_SERVING = (
    r"(?i)(?:^|[-_.])(?:cli|cron|worker|phpdbg|embed|dev|devel|development|debug|tests?|testing"
    r"|ci|examples?|samples?|dist|old|orig|bak|backup|disabled?|off)(?:$|[-_.])"
)
_OF_PHP = r"(?i)(?:php|xdebug|opcache).*\.ini$|(?:fpm|pool|php).*\.conf$|/www\.conf$"
_SCAN_DIRECTORY = r"/(?:conf|php)\.d$"


def find_php_files(host: Host) -> list[str]:
    top = host.checkout.top if host.checkout else "/"
    return list(islice(_php_files(host, top.rstrip("/")), MOST_FILES))


def read_loose_inis(host: Host, files: Sequence[str]) -> Iterator[LooseIni]:
    """One for each php.ini with its scan directory, or for the ini files of another directory."""
    groups: dict[str, list[str]] = {}
    for path in (x for x in files if x.endswith(".ini")):
        home = re.sub(_SCAN_DIRECTORY, "", posixpath.dirname(path))
        groups.setdefault(home, []).append(path)
    for paths in groups.values():
        paths.sort(key=lambda x: (posixpath.basename(x) != "php.ini", x.count("/"), x))
        ini = read_ini_files(host, paths)
        settings = {key: x for key, x in ini.settings().items() if x.origin}
        if (mode := ini.xdebug_without_its_line()) or settings:
            yield LooseIni(settings, mode)


def read_loose_pools(host: Host, files: Sequence[str]) -> Iterator[Problem]:
    """The sizes that PHP-FPM would refuse. The files of one directory add up, by their names."""
    groups: dict[str, list[str]] = {}
    for path in sorted(x for x in files if x.endswith(".conf")):
        groups.setdefault(posixpath.dirname(path), []).append(path)
    for directory, paths in groups.items():
        config = read_fpm_config(host, f"{directory}/.none", "/usr", {}, paths, None)
        yield from refused_sizes(config)


def _php_files(host: Host, top: str) -> Iterator[str]:
    pending = deque([""])
    for _ in range(SEARCH_DIRECTORIES):
        if not pending:
            return
        directory = pending.popleft()
        for entry in known(host.list_dir(top + directory or "/")) or ():
            path = f"{directory}/{entry.name}"
            if re.search(_NOT_SERVING, entry.name) or re.fullmatch(_NOT_SEARCHED, entry.name):
                continue
            if entry.kind == "directory" and path.count("/") < SEARCH_DEPTH:
                pending.append(path)
            elif re.search(_OF_PHP, path) and host.is_file(top + path):
                yield top + path
