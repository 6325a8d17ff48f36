"""php.ini values, in a drop-in that PHP-FPM or mod_php reads last.

A target's scope is the PHP-FPM's name, or "mod_php". No other ini file is edited: on Debian most
are links to files that the command line reads too.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tuner.model.budget import APACHE
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Setting
from tuner.model.units import MIB
from tuner.model.unknown import known
from tuner.subsystems.base import CurrentFiles, RunningSystem, ServerSubsystem, SettingsByScope
from tuner.subsystems.edits import Append, Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import ASSIGNMENT, comment, header

INI_DROP_IN = "zz-tuner.ini"
_MOD_PHP = "mod_php"
_MAIN_FILES = ("php.ini", "php-apache2handler.ini")
_SWITCH, _SIZE = "opcache.enable", "opcache.memory_consumption"
_SHARED_MAPPING = re.compile(rb"^(\w+)-(\w+) r.-s ", re.M)
_FILE_CACHE_ONLY = re.compile(rb"""(?im)^\s*opcache\.file_cache_only\s*=\s*["']?(1|on|yes|true)""")


class PhpIniSubsystem(ServerSubsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        return (_place(decision, facts, files) for decision in decisions)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        return _settings(effect.scope, facts).get(effect.name, Setting(effect.name))

    def has_scope(self, effect: Effect, facts: Facts) -> bool:
        return bool(_settings(effect.scope, facts))

    def settings(self, facts: Facts) -> SettingsByScope:
        return {"mod_php": facts.apache.php_ini, **{fpm.name: fpm.ini for fpm in facts.fpms}}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        scopes = (_MOD_PHP, *(fpm.name for fpm in facts.fpms)) if is_changed else ()
        return (path for scope in scopes for path in _ini_files(scope, facts))

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()  # PHP skips the rest of a file after a bad line, which `read_back` shows.

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        """`php-fpm --test` starts PHP and its cache. `httpd -t` starts neither."""
        return () if effect.scope == _MOD_PHP else (effect.scope,)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        """A graceful reload has mod_php read its files again, and make a new cache.

        But after one that turns the cache off, as an undo does, a call to `opcache_get_status()`
        crashes the child (PHP 8.2). So the switch takes a stop and start, in both directions.
        """
        if effect.scope != _MOD_PHP:
            return {effect.scope: effect.activate}
        return {APACHE: Activation.RESTART if effect.name == _SWITCH else effect.activate}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        """PHP shows its values only to a script, but the cache shows as its parent's memory."""
        settings = _settings(effect.scope, facts)
        loaded = settings.get("zend_extension.opcache")
        if effect.name not in (_SWITCH, _SIZE) or not loaded or loaded.effective != "On":
            return None
        wanted_mib = known(settings[_SIZE].number)
        shared_mib = _shared_mib(effect.scope, facts, system.files)
        if wanted_mib is None or shared_mib is None or shared_mib >= wanted_mib:
            return None
        if _caches_on_disk_only(effect.scope, facts, system.files):
            return None
        return "0" if effect.name == _SWITCH else str(shared_mib)


def _place(decision: Decision, facts: Facts, files: CurrentFiles) -> Placed | Unplaced:
    scope, origin = decision.target.scope, decision.change.current.origin
    server = "Apache" if scope == _MOD_PHP else scope
    by_hand = f"set it {f'at {origin}' if origin else 'in php.ini'}, then reload {server}"
    if origin and origin.file in facts.apache.config.files:
        return Unplaced(decision, f"Apache's directive overrides every ini file: {by_hand}")
    directory = _scan_directory(scope, facts, files)
    if directory is None:
        return Unplaced(decision, f"no directory of further ini files is known: {by_hand}")
    path = posixpath.join(directory, INI_DROP_IN)
    if _is_shared_through_a_link(directory, files):
        return Unplaced(decision, f"a link would share {path} with another PHP: {by_hand}")
    if owner := facts.managed.get(path):
        return Unplaced(decision, f"{path} is managed by {owner}: set it there")
    if origin and origin.file == path:
        edit = Rewrite(origin, ASSIGNMENT, decision.value, ";", comment(decision))
        return Placed((decision,), edit)
    if origin and posixpath.dirname(origin.file) == directory and origin.file > path:
        return Unplaced(decision, f"a later file would override {path}: {by_hand}")
    text = "".join(f"; {line}\n" for line in comment(decision))
    text += f"{decision.target.name} = {decision.value}\n"
    return Placed((decision,), Append(path, text, header(";")))


def _fpm(scope: str, facts: Facts) -> Fpm | None:
    return next((fpm for fpm in facts.fpms if fpm.name == scope), None)


def _settings(scope: str, facts: Facts) -> Mapping[str, Setting]:
    if fpm := _fpm(scope, facts):
        return fpm.ini
    return facts.apache.php_ini if scope == _MOD_PHP else {}


def _ini_files(scope: str, facts: Facts) -> Iterator[str]:
    """Those that set a value that tuner reads."""
    for setting in _settings(scope, facts).values():
        origins = (setting.origin, *(lost.origin for lost in setting.shadows))
        yield from (x.file for x in origins if x and x.file.endswith(".ini"))


def _scan_directory(scope: str, facts: Facts, files: CurrentFiles) -> str | None:
    """mod_php's is where its other ini files lie, else beside php.ini. The proof checks it."""
    if fpm := _fpm(scope, facts):
        directory = fpm.ini_directory or ""
        return posixpath.normpath(directory) if directory.startswith("/") else None
    places = [posixpath.split(path) for path in _ini_files(scope, facts)]
    if scanned := [home for home, name in places if name not in _MAIN_FILES]:
        return scanned[0]
    beside = (posixpath.join(home, name) for home, _ in places for name in ("conf.d", "php.d"))
    return next((path for path in beside if known(files.list_dir(path)) is not None), None)


def _is_shared_through_a_link(directory: str, files: CurrentFiles) -> bool:
    """A link that leads away from here, or one that leads here from Debian's `cli` directory."""
    home, name = posixpath.split(directory)
    real = files.real_path(posixpath.join(directory, INI_DROP_IN))
    of_the_cli = posixpath.join(posixpath.dirname(home), "cli", name, INI_DROP_IN)
    is_own = real == posixpath.join(files.real_path(home), name, INI_DROP_IN)
    return not is_own or real == files.real_path(of_the_cli)


def _shared_mib(scope: str, facts: Facts, files: CurrentFiles) -> int | None:
    """The shared memory that the parent process maps, less the JIT's, which is executable."""
    fpm = _fpm(scope, facts)
    service = known(fpm.service) if fpm else facts.apache.service
    maps = known(files.read_bytes(f"/proc/{service.parent.pid}/maps")) if service else None
    if not maps:
        return None
    return sum(int(end, 16) - int(start, 16) for start, end in _SHARED_MAPPING.findall(maps)) // MIB


def _caches_on_disk_only(scope: str, facts: Facts, files: CurrentFiles) -> bool:
    paths = set(_ini_files(scope, facts))
    if directory := _scan_directory(scope, facts, files):
        names = (each.name for each in known(files.list_dir(directory)) or ())
        paths.update(posixpath.join(directory, name) for name in names if name.endswith(".ini"))
    texts = (files.read_bytes(path) for path in paths)
    return any(_FILE_CACHE_ONLY.search(text) for text in texts if isinstance(text, bytes))


SUBSYSTEMS = (
    PhpIniSubsystem(
        "php-ini",
        "php.ini",
        in_an_image=True,
        not_in_a_shadow="php.ini values",
        drop_in=INI_DROP_IN,
        is_per_apache=False,
    ),
)
