"""Carries the values of mod_php's directives to where PHP-FPM reads them.

An admin's value for a directory goes in a [PATH] section, which no script can change. Any other
goes in the directory's .user.ini. Neither outlasts a request, as FastCGI's PHP_VALUE would.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tuner.host.base import Stat
from tuner.model.move import OTHER_USER_INI, USER_INI
from tuner.model.setting import Origin
from tuner.move.draft import Draft
from tuner.move.php_ini import IniContents, ini_line
from tuner.move.php_keys import HARMLESS, PER_DIRECTORY, SECRET
from tuner.move.scopes import ENGINE, PhpScopes, PhpValue, Values, parent_among
from tuner.move.trees import Trees, is_under
from tuner.probe.apache.htaccess.rights import PublicPaths

PREPEND = "auto_prepend_file"
# PHP gives up before it runs the script. This holds whatever handler a request comes by.
NO_SUCH_FILE = "/nonexistent/the-php-engine-is-off-here"

_KEY = re.compile(r"[A-Za-z_][\w.]*", re.A)
_PATH = re.compile(r"""[^\[\]"';$\\\x00-\x1f]*[^\[\]"';$\\\x00-\x20]""")
_OTHER_TREES = ("VirtualDocumentRoot", "VirtualDocumentRootIP", "AliasMatch", "UserDir")


@dataclass
class CarriedValues:
    user_ini: str  # The name of the files in the sites' directories.
    in_the_pool: list[PhpValue] = field(default_factory=list)
    sections: list[str] = field(default_factory=list)  # Lines that must end an ini file.
    engine: dict[str, bool] = field(default_factory=dict)  # By directory, where it is switched.
    origins: list[Origin] = field(default_factory=list)  # Of those in the sections.


class ValueCarrier:
    def __init__(self, draft: Draft, scopes: PhpScopes, trees: Trees, ini: IniContents) -> None:
        self._draft, self._scopes, self._trees, self._ini = draft, scopes, trees, ini
        self._name = OTHER_USER_INI if trees.user_inis else USER_INI
        self._carried = CarriedValues(self._name)
        self._public = PublicPaths(draft.host)
        self._roots = {tree.directory for tree in trees.served}
        self._values: dict[str, Values] = {}
        # What [PATH] sections give each directory. None is php.ini's own value.
        self._locked: dict[str, dict[str, str | None]] = {}
        self._is_on: dict[str, bool] = {}

    def carry(self, fpm_ini: IniContents) -> CarriedValues:
        carried = self._carried
        self._refuse_what_has_no_directory()
        for value in self._scopes.without_effect:
            self._draft.notes.append(
                f"{value.origin}: mod_php does not act on {value.key} there, so it is left out."
            )
        for value in self._scopes.everywhere.values():
            if value.key != ENGINE and self._may_be_written(value):
                carried.in_the_pool.append(value)
        for directory in self._scopes.directories:
            self._carry_directory(directory)
        now = fpm_ini.last("user_ini.filename")
        if (now.meaning if now else USER_INI) != self._name:
            cause = now.origin if now else Origin(self._trees.user_inis[0], 1)
            carried.in_the_pool.append(PhpValue("user_ini.filename", self._name, True, cause))
        for path in self._trees.user_inis[:1]:
            self._draft.notes.append(
                f"mod_php ignores {path} and its like. So that PHP-FPM does too, it reads"
                f" {OTHER_USER_INI} files in their place."
            )
        return carried

    def _refuse_what_has_no_directory(self) -> None:
        servers = self._draft.facts.servers
        for value, *_ in self._scopes.narrow:
            if value.key != ENGINE:
                self._draft.refuse(
                    value.origin,
                    f"PHP-FPM can set {value.key} only for whole directories; put it in a plain"
                    " <Directory> section",
                )
        for site in servers.vhosts:
            for value in list(self._scopes.of_server(site).values())[:1]:
                for line in (x for name in _OTHER_TREES for x in site.own(name)):
                    self._draft.refuse(
                        value.origin,
                        f"{line.origin} hides which directories this is for; put it in a plain"
                        " <Directory> section",
                    )

    def _carry_directory(self, directory: str) -> None:
        parent = parent_among(directory, self._values)
        values = self._values[directory] = self._agreed(directory)
        engine = values.pop(ENGINE, None)
        is_on = engine.is_on if engine else self._ini.is_on(ENGINE, default=True)
        if is_on != self._is_on.get(parent or "", True):
            self._carried.engine[directory] = is_on
        self._is_on[directory] = is_on
        locked = self._locked[directory] = dict(self._locked.get(parent or "", {}))
        if directory == "/":  # PHP has no section for it, so each site's root gets its values.
            return
        everywhere = self._scopes.everywhere
        inherited = self._values[parent] if parent and directory not in self._roots else everywhere
        section: list[str] = []
        own: list[str] = []
        if not is_on:  # The values below it are for the directories that turn it on again.
            values = {**values, PREPEND: PhpValue(PREPEND, NO_SUCH_FILE, True, Origin("", 0))}
        for key in sorted(x for x in locked if x not in values and locked[x] is not None):
            before = self._ini.last(key)
            section.append(before.text if before else ini_line(key, ""))
            locked[key] = None
        for key, value in values.items():
            if key in locked:
                is_needed = locked[key] != value.value
            else:
                is_needed = value != (everywhere if value.is_admin else inherited).get(key)
            if not (is_needed and self._may_be_written(value)):
                continue
            if not (value.is_admin or key in locked) and self._reads_a_user_ini(directory):
                own += value_lines(value)
            elif value.is_admin or self._may_be_locked(value, directory):
                section += value_lines(value)
                locked[key] = value.value
                self._carried.origins += [value.origin] if value.origin.file else []
        self._write(directory, section, own)

    def _write(self, directory: str, section: list[str], own: list[str]) -> None:
        if section and not _PATH.fullmatch(directory):
            self._draft.refuse(directory, "PHP's ini files cannot name this directory")
        elif section:
            self._carried.sections += ["", f"[PATH={directory}]", *section]
        if own:
            header = "; Written by tuner, for PHP-FPM. An edit takes up to five minutes to show."
            self._draft.create(f"{directory}/{self._name}", [header, *own])

    def _agreed(self, directory: str) -> Values:
        """PHP knows a script's directory. Its site's name is only what the client says."""
        first, *others = self._scopes.servers_of(directory)
        values = self._scopes.values(first, directory)
        for server in others:
            theirs = self._scopes.values(server, directory)
            for key in sorted({*values, *theirs}):
                one, other = values.get(key), theirs.get(key)
                if self._meaning(key, one) == self._meaning(key, other):
                    continue
                line = one or other
                assert line
                if directory in self._trees.scripted:
                    self._draft.refuse(
                        line.origin,
                        f"{first.name} and {server.name} both serve {directory}, with different"
                        f" values of {key}; give them the same",
                    )
                elif key == ENGINE:  # No script is there yet, and an upload must not run.
                    values[key] = line._replace(value="0")
                else:
                    values.pop(key, None)
        return values

    def _meaning(self, key: str, value: PhpValue | None) -> object:
        if key == ENGINE:
            return value.is_on if value else self._ini.is_on(ENGINE, default=True)
        return value and (value.value, value.is_admin)

    def _reads_a_user_ini(self, directory: str) -> bool:
        """PHP-FPM looks above a script's own directory only inside the document root."""
        roots = [x.server.document_root for x in self._scopes.trees_of(directory)]
        is_inside = bool(roots) and all(x and is_under(directory, x) for x in roots)
        return is_inside and self._draft.host.is_dir(directory)

    def _may_be_locked(self, value: PhpValue, directory: str) -> bool:
        is_served = bool(self._scopes.trees_of(directory))
        if not is_served and any(is_under(root, directory) for root in self._roots):
            return False  # The roots below get it.
        if is_served and not (
            directory in self._trees.scripted or directory in self._scopes.with_lines
        ):
            return False  # Such as Apache's own icons.
        if value.in_access_file and value.key not in HARMLESS:
            self._draft.refuse(
                value.origin,
                f"no .user.ini can carry {value.key} to all of {directory}; move the line into"
                " Apache's configuration",
            )
        elif value.key not in PER_DIRECTORY:
            self._draft.notes.append(
                f"{value.origin}: no .user.ini can carry {value.key} to all of {directory}, so it"
                " is locked there, and ini_set() cannot change it."
            )
        return True

    def _may_be_written(self, value: PhpValue) -> bool:
        if not _KEY.fullmatch(value.key) or re.search(r"[\x00-\x08\x0a-\x1f]", value.value):
            self._draft.refuse(value.origin, "this cannot be written in an ini file")
            return False
        if re.search(SECRET, f"{value.key} {value.value}") and self._is_private(value.origin.file):
            self._draft.refuse(
                value.origin,
                f"{value.key} may hold a secret, and its new file would be open to every user;"
                " set it in the application",
            )
        return True

    def _is_private(self, path: str) -> bool:
        real = self._draft.host.real_path(path)
        found = self._draft.host.stat(real)
        return isinstance(found, Stat) and not self._public.all_may_read(real, found)


def value_lines(value: PhpValue, name: str = "") -> Iterator[str]:
    if value.origin.file:
        yield f"; From {ascii(str(value.origin))[1:-1]}"
    else:
        yield "; The engine is off here. This stops a script that reaches PHP-FPM even so."
    yield ini_line(name or value.key, value.value)
