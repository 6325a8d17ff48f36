"""Works the move out, and reads the host again as it would leave it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from tuner.host.base import SYSTEM_PATH, Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.budget import APACHE
from tuner.model.change import Activation, Change, Exactly, Target
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.move import MOD_PHP, MOVE_KIND, MPM, PHP, PHP_FPM, RUNNING, SERVICE, Move
from tuner.model.php import VALUE_DIRECTIVES
from tuner.model.selection import Selection
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import known
from tuner.move import modules, php_ini, surprises
from tuner.move.draft import Draft
from tuner.move.handlers import HandlerMover
from tuner.move.pool import INI_FILE, enable_at_boot, fastcgi_url, prepare_pool
from tuner.move.scopes import PhpScopes
from tuner.move.trees import read_trees
from tuner.move.values import CarriedValues, ValueCarrier
from tuner.pools.fpm_routes import PoolUse, pool_uses
from tuner.probe.apache.discovery.find import discover
from tuner.probe.gather import gather, read_apache_config
from tuner.probe.runtimes.fpm.masters import read_fpm_ini
from tuner.probe.runtimes.php.ini import read_mod_php_files
from tuner.probe.subject import Subject
from tuner.rules.remedies.mpm_obstacles import (
    doubtful_modules,
    is_done,
    loading,
    obstacles,
    successor,
)

# What the start scripts set for Apache itself.
_NOT_FOR_SCRIPTS = re.compile(r"APACHE_\w+|LANG|LC_\w+|PATH|OPTIONS|HOME|\w*\W.*")


def plan_move(subject: Subject) -> Move | None:
    """None where there is nothing to move, or only a snapshot."""
    host, facts = subject.host, subject.facts
    if host is None or is_done(facts):
        return None
    if found := tuple(obstacles(facts)):
        return Move(found)
    draft, selection = Draft(host, facts), subject.selection
    use = known(successor(facts)) if facts.apache.config.has_mod_php else None
    try:
        if use:
            _move_php(draft, selection, use)
        modules.load_event(draft, *(("proxy", "proxy_fcgi") if use else ()))
        modules.retire_leftovers(draft, _servers(draft.switched, selection))
        after = gather(draft.so_far, selection)
    except InputError as error:
        return Move((*dict.fromkeys(draft.obstacles), str(error)))
    if found := tuple(dict.fromkeys(draft.obstacles or _faults(facts, after, use))):
        return Move(found)
    if names := ", ".join(doubtful_modules(facts)):
        draft.notes.append(f"tuner does not know whether {names} is thread-safe, as event needs.")
    return Move(
        files=draft.files,
        changes=tuple(_changes(facts, use)),
        notes=tuple(dict.fromkeys(draft.notes)),
        after=_not_started(after, facts),
        pool=use.key if use else None,
    )


def _servers(host: Host, selection: Selection) -> VirtualHosts:
    return VirtualHosts(read_apache_config(host, selection))


def _move_php(draft: Draft, selection: Selection, use: PoolUse) -> None:
    host, servers = draft.host, draft.facts.servers
    trees = read_trees(host, draft.facts)
    for reason in trees.unsearched:
        draft.obstacles.append(f"an .htaccess file may have been missed: {reason}")
    for line, *_ in servers.find(*VALUE_DIRECTIVES):
        if line.doubt:
            draft.refuse(line.origin, line.doubt)
    scopes = PhpScopes(servers, trees)
    environment = discover(host, selection).startup.shell.environment
    old = php_ini.read_contents(draft, read_mod_php_files(host, servers))
    new = php_ini.read_contents(draft, read_fpm_ini(host, use.fpm))
    copied = php_ini.carried_ini(draft, old, new, use.fpm, environment)
    surplus = list(php_ini.only_in_fpm(draft, old, new))
    carried = ValueCarrier(draft, scopes, trees, old).carry(new)
    _spare_its_sites(draft, use, [*(x.origin for x in (*copied, *surplus)), *carried.origins])
    for setting in surplus:
        draft.comment_out(setting.origin, "mod_php did not have this.", ";")
    _write_ini(draft, use, copied, carried)

    module_conf = modules.unload_mod_php(draft)
    unloaded = _servers(draft.switched, selection)
    surprises.refuse_hidden_switches(draft, scopes)
    surprises.refuse_switches_by_type(draft, scopes)
    surprises.note_fallbacks(draft, trees, unloaded)
    handlers = HandlerMover(draft, scopes, unloaded, fastcgi_url(use.pool))
    variables = sorted(name for name in environment if not _NOT_FOR_SCRIPTS.fullmatch(name))
    handlers.move(module_conf, carried, variables)
    search_path = environment.get("PATH", SYSTEM_PATH)
    prepare_pool(draft, use, carried.in_the_pool, search_path, runs_any_name=handlers.runs_any_name)
    enable_at_boot(draft, use.fpm)


def _spare_its_sites(draft: Draft, use: PoolUse, origins: list[Origin]) -> None:
    """All the pools of one PHP-FPM share its ini files."""
    serving = [x for x in pool_uses(draft.facts) if x.fpm is use.fpm and x.referenced]
    for origin in origins if serving else ():
        cause = f"carrying this would also change pool {serving[0].pool.name}, which is in use"
        draft.refuse(origin, f"{cause}; give both PHPs the same value")


def _write_ini(
    draft: Draft, use: PoolUse, copied: list[php_ini.IniSetting], carried: CarriedValues
) -> None:
    lines = [y for x in copied for y in (f"; From {ascii(str(x.origin))[1:-1]}", x.text)]
    lines += carried.sections
    if lines and not use.fpm.ini_directory:
        draft.obstacles.append(f"{use.fpm.name} reads no directory of further ini files")
    elif lines:
        header = "; Written by tuner. These give PHP-FPM the settings that mod_php had."
        draft.create(f"{use.fpm.ini_directory}/{INI_FILE}", [header, *lines])
        if copied and not (use.fpm.ini_directory or "").endswith("/fpm/conf.d"):
            draft.notes.append(f"PHP's command line reads {use.fpm.ini_directory}/{INI_FILE} too.")


def _faults(before: Facts, after: Facts, use: PoolUse | None) -> Iterator[str]:
    config = after.apache.config
    problems = (*config.problems, *(x for fpm in after.fpms for x in fpm.problems))
    earlier = {x.cause for x in before.apache.config.problems}
    earlier |= {
        x.cause for fpm in before.fpms if not use or fpm is not use.fpm for x in fpm.problems
    }
    yield from (f"{x.origin}: {x.cause}" for x in problems if x.fatal and x.cause not in earlier)
    if config.mpm != "event" or config.has_mod_php:
        yield "the files would not load the event MPM without mod_php"
    if use and not any(x.referenced for x in pool_uses(after) if x.key == use.key):
        yield f"Apache would not read the file that sends scripts to {use.fpm.name}"


def _changes(facts: Facts, use: PoolUse | None) -> Iterator[Change]:
    def change(name: str, was: str | None, value: str, why: str, scope: str = "") -> Change:
        loads = loading(facts, {MPM: f"mpm_{was}", PHP: r"php\d?"}.get(name, ""))
        origin = loads[0].origin if loads else None
        target, current = Target(MOVE_KIND, name, scope), Setting(name, was, was, origin)
        return Change(target, Exactly(value), current, why, Activation.RESTART)

    if (mpm := known(facts.apache.config.mpm)) != "event":
        yield change(MPM, mpm, "event", "An idle connection then holds no worker.")
    if use:
        name = use.fpm.name
        yield change(PHP, MOD_PHP, PHP_FPM, "Only a script then holds an interpreter.", name)
        if not known(use.fpm.service):
            was = "stopped" if use.fpm.service is None else None
            yield change(SERVICE, was, RUNNING, "It runs the scripts.", name)


def _not_started(after: Facts, before: Facts) -> Facts:
    """Without what the running server shows of the old MPM, and with the evidence."""
    service = before.apache.service
    apache = replace(
        after.apache,
        service=service and replace(service, children=()),
        running={},
        changed_since_start=(),
        limits_in_doubt=(),
    )
    remembered = {key: size for key, size in after.remembered_bytes.items() if key != APACHE}
    moved = replace(after, apache=apache, evidence=before.evidence, remembered_bytes=remembered)
    return moved.sharing(after.servers)
