"""The blocks of logrotate's configuration that reload Apache."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.model.log_rotation import RotationReload
from tuner.model.setting import Origin
from tuner.probe.textfiles import glob, read_config, split_lines

_MAIN, _OTHERS = "/etc/logrotate.conf", "/etc/logrotate.d/*"
_TABOO = r"(?:\.(?:bak|disabled|dpkg-\w+|rpm\w+|ucf-\w+|swp|cfsaved)|~|,v)$"
_SCRIPTS = ("prerotate", "postrotate", "firstaction", "lastaction", "preremove")
_RELOAD = r"(?=.*(?:apache|httpd))(?=.*(?:reload|restart|graceful|-USR1|-HUP))"
_MOST_FILES = 2000


def read_rotation_reloads(host: Host) -> Iterator[RotationReload]:
    main = read_config(host, _MAIN, []) or ""
    before_includes = re.split(r"(?m)^\s*include\s|\{", main)[0]
    is_shared = bool(re.search(r"(?m)^\s*sharedscripts\b", before_includes))
    for path in (_MAIN, *glob(host, _OTHERS, [])[:_MOST_FILES]):
        text = read_config(host, path, []) or ""
        if ("apache" in text or "httpd" in text) and not re.search(_TABOO, path):
            yield from _blocks(host, path, text, is_shared)


def _blocks(host: Host, path: str, text: str, by_default: bool) -> Iterator[RotationReload]:
    names: list[str] = []
    first, script, is_inside, is_shared, reloads = 0, "", False, by_default, False
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        word = "".join(line.split()[:1])
        if line.startswith("#"):
            continue
        if script:
            script = "" if word == "endscript" else script
            reloads |= script.endswith("rotate") and bool(re.match(_RELOAD, line[:1000]))
        elif word in _SCRIPTS:
            script = word
        elif word in ("sharedscripts", "nosharedscripts"):
            is_shared = word == "sharedscripts"
            by_default = by_default if is_inside else is_shared
        elif word.startswith("}"):
            if reloads:
                logs = sum(len(glob(host, x, [])) if has_wildcard(x) else 1 for x in names)
                has_pattern = any(map(has_wildcard, names))
                yield RotationReload(Origin(path, first), max(1, logs), is_shared, has_pattern)
            names, is_inside, is_shared, reloads = [], False, by_default, False
        elif not is_inside and line.startswith(("/", '"', "'", "{")):
            first = first if names else number
            names += re.findall(r"""/[^\s"'{]+""", line)
            is_inside = "{" in line
