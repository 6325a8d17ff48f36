"""Gives PHP-FPM the values and extensions of mod_php's ini files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.php import Fpm
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown, known
from tuner.move.draft import Draft
from tuner.move.php_keys import is_of_one_server_api
from tuner.move.scopes import is_true
from tuner.probe.runtimes.php.ini import Ini
from tuner.probe.runtimes.php.syntax import IniEntry, IniSection, IniSyntaxError, scan

_LOADS = ("extension", "zend_extension")
_FIX_PATH_INFO = "cgi.fix_pathinfo"


class IniSetting(NamedTuple):
    meaning: str  # The same for two lines that set the same value.
    text: str  # The line as written, since it may use PHP's constants.
    origin: Origin


@dataclass
class IniContents:
    values: dict[str, list[IniSetting]] = field(default_factory=dict)  # The last one wins.
    extensions: dict[str, IniSetting] = field(default_factory=dict)
    sections: list[Origin] = field(default_factory=list)  # [PATH=...] and [HOST=...].

    def last(self, key: str) -> IniSetting | None:
        return self.values[key][-1] if key in self.values else None

    def is_on(self, key: str, *, default: bool) -> bool:
        found = self.last(key)
        return is_true(found.meaning) if found else default


def read_contents(draft: Draft, ini: Ini) -> IniContents:
    draft.obstacles += map(str, ini.unread)
    contents = IniContents()
    for path in ini.files:
        _read_file(draft.host, path, contents)
    return contents


def ini_line(key: str, value: str) -> str:
    return key + ' = "' + re.sub(r'[\\"$]', r"\\\g<0>", value) + '"'


def carried_ini(
    draft: Draft, old: IniContents, new: IniContents, fpm: Fpm, environment: Mapping[str, str]
) -> list[IniSetting]:
    """The lines for a file that PHP-FPM reads late. What only it sets is commented out."""
    for origin in new.sections:
        draft.refuse(origin, f"mod_php ignores this section, and {fpm.name} would obey it")
    if old.is_on("xbithack", default=False):
        draft.refuse(old.values["xbithack"][-1].origin, "PHP-FPM has no xbithack")
    lines = [line for name, line in old.extensions.items() if name not in new.extensions]
    for key, (*_, line) in old.values.items():
        if any(name in environment for name in re.findall(r"\$\{(\w+)", line.text)):
            draft.refuse(line.origin, "this reads Apache's environment; write the value out")
        now = new.last(key)
        if not is_of_one_server_api(key) and (now is None or now.meaning != line.meaning):
            lines.append(line)
    if (off := new.last(_FIX_PATH_INFO)) and not is_true(off.meaning):
        lines.append(IniSetting("1", f"{_FIX_PATH_INFO} = 1", off.origin))
    return lines


def only_in_fpm(draft: Draft, old: IniContents, new: IniContents) -> Iterable[IniSetting]:
    """The lines that must go. An extension of its own stays, with the values in its file."""
    extra = {name: x for name, x in new.extensions.items() if name not in old.extensions}
    if extra:
        draft.notes.append(f"PHP-FPM also loads {', '.join(extra)}, which mod_php does not.")
    theirs = {
        line.origin.file for line in extra.values() if not line.origin.file.endswith("php.ini")
    }
    for key, lines in new.values.items():
        if key not in old.values and not is_of_one_server_api(key):
            yield from (line for line in lines if line.origin.file not in theirs)


def _read_file(host: Host, path: str, contents: IniContents) -> None:
    text = known(host.read_text(path)) or ""
    lines = text.replace("\r\n", "\n").split("\n")
    try:
        for item in scan(text, {}):
            if isinstance(item, IniSection) and item.name.upper().startswith(("PATH", "HOST")):
                contents.sections.append(Origin(path, item.line))
                return
            if isinstance(item, IniEntry) and item.value is not None:
                _add(item, lines, path, contents)
    except IniSyntaxError:  # PHP, too, ignores the rest of the file.
        return


def _add(entry: IniEntry, lines: list[str], path: str, contents: IniContents) -> None:
    last = entry.line + (known(entry.value) or "").count("\n")
    text = "\n".join(lines[entry.line - 1 : last]).strip()
    written = text.partition("=")[2].strip()
    meaning = written if isinstance(entry.value, Unknown) else entry.value or ""
    setting = IniSetting(meaning, text, Origin(path, entry.line, last))
    if entry.name.lower() in _LOADS:
        contents.extensions.setdefault(posixpath.basename(meaning).removesuffix(".so"), setting)
    else:
        key = entry.name if entry.key is None else f"{entry.name}[{entry.key}]"
        contents.values.setdefault(key, []).append(setting)
