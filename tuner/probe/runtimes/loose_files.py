"""PHP's files in a copy, wherever they lie: a repository seldom has them where PHP would."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from tuner.host.base import Host
from tuner.model.config import Problem
from tuner.model.facts import Facts
from tuner.model.php import VALUE_DIRECTIVES, LooseIni
from tuner.model.unknown import known
from tuner.pools.fpm_routes import uses_fastcgi
from tuner.probe.runtimes.fpm.config import read_fpm_config
from tuner.probe.runtimes.fpm.pools import refused_sizes
from tuner.probe.runtimes.php.ini import read_ini_files
from tuner.probe.textfiles import text_of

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
_VERSION = r"(?i)php[-/]?([578])(?:\.?(\d))?(?!\d)"
_POOL_OVERRIDE = r"(?m)^[ \t]*php_(?:admin_)?(?:value|flag)\[([\w.]+)\]"
_POOL_TIME_LIMIT = r"(?m)^[ \t]*request_terminate_timeout[ \t]*=[ \t]*(?!0[smhd]?\s*$)\S"


def find_php_files(host: Host) -> list[str]:
    top = host.checkout.top if host.checkout else "/"
    return list(islice(_php_files(host, top.rstrip("/")), MOST_FILES))


def read_loose_inis(host: Host, facts: Facts, files: Sequence[str]) -> Iterator[LooseIni]:
    """One for each php.ini with its scan directory, or for the ini files of another directory."""
    top = len(host.checkout.top.rstrip("/")) if host.checkout else 0
    files = [x for x in files if _may_be_read(x[top:], facts)]
    overridden = set(_set_elsewhere(host, facts, files))
    groups: dict[str, list[str]] = {}
    for path in (x for x in files if x.endswith(".ini")):
        home = re.sub(_SCAN_DIRECTORY, "", posixpath.dirname(path))
        groups.setdefault(home, []).append(path)
    for paths in groups.values():
        paths.sort(key=lambda x: (posixpath.basename(x) != "php.ini", x.count("/"), x))
        ini = read_ini_files(host, paths)
        settings = {key: x for key, x in ini.settings().items() if x.origin}
        settings = {key: x for key, x in settings.items() if key not in overridden}
        if (mode := ini.xdebug_without_its_line()) or settings:
            yield LooseIni(settings, mode)


def _may_be_read(path: str, facts: Facts) -> bool:
    """Not where its path names another PHP than Apache's: upgrades leave such files behind."""
    config = facts.apache.config
    if not config.has_mod_php:
        return config.may_load_more or not re.search(r"php[^/]*/(?:[\d.]+/)?apache2/", path)
    if uses_fastcgi(facts) or config.has_module("fcgid", "suphp"):
        return True
    libraries = " ".join(line.text for line in facts.servers.main.own("LoadModule"))
    loaded, named = re.findall(_VERSION, libraries)[-1:], re.findall(_VERSION, path)[-1:]
    differs = any(a and b and a != b for pair in zip(loaded, named) for a, b in zip(*pair))
    return not (differs or re.search(r"/(?:fpm|cgi)/", path))


def _set_elsewhere(host: Host, facts: Facts, files: Sequence[str]) -> Iterator[str]:
    """The keys for which a line of Apache's or of a pool may beat the ini files."""
    yield from (key for x in facts.servers.find(*VALUE_DIRECTIVES) for key in x.directive.args[:1])
    for text in (text_of(host, path) for path in files if path.endswith(".conf")):
        yield from re.findall(_POOL_OVERRIDE, text)
        if re.search(_POOL_TIME_LIMIT, text):
            yield "max_execution_time"


def read_loose_pools(host: Host, files: Sequence[str]) -> Iterator[Problem]:
    """The sizes that PHP-FPM would refuse. The files of one directory add up, by their names.

    Outside a directory of pools they may as well be alternatives, so one must be refused alone too.
    """
    groups: dict[str, list[str]] = {}
    for path in sorted(x for x in files if x.endswith(".conf")):
        groups.setdefault(posixpath.dirname(path), []).append(path)
    for directory, paths in groups.items():
        if directory.endswith(".d") or any(_refused(host, [path]) for path in paths):
            yield from _refused(host, paths)


def _refused(host: Host, paths: Sequence[str]) -> list[Problem]:
    main_file = f"{posixpath.dirname(paths[0])}/.none"
    return list(refused_sizes(read_fpm_config(host, main_file, "/usr", {}, paths, None)))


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
