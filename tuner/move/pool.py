"""The PHP-FPM pool that takes over from mod_php, and its start at boot."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.php import Fpm, Pool
from tuner.model.setting import Origin
from tuner.model.unknown import known
from tuner.move.draft import Draft
from tuner.move.handlers import USUAL_SUFFIXES
from tuner.move.php_ini import ini_line
from tuner.move.scopes import PhpValue
from tuner.move.values import value_lines
from tuner.pools.fpm_routes import PoolUse
from tuner.probe.runtimes.php.syntax import IniEntry, IniSection, IniSyntaxError, scan
from tuner.probe.textfiles import names_in

# Before tuner's usual drop-ins, which may change these values later.
POOL_FILE, INI_FILE = "zz-tuner-mod-php.conf", "zz-tuner-mod-php.ini"

_UNITS = ("/etc/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system")
_AT_BOOT = f"{_UNITS[0]}/multi-user.target.wants"
_RUN_LEVELS = "2345"


class PoolLine(NamedTuple):
    name: str  # In lower case.
    key: str  # The `x` of `name[x]`.
    value: str
    origin: Origin


def fastcgi_url(pool: Pool) -> str:
    listen = known(pool.setting("listen").effective) or ""
    if listen.startswith("/"):
        return f"unix:{listen}|fcgi://localhost"
    host, _, port = listen.rpartition(":")
    return f"fcgi://{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port}"


def prepare_pool(
    draft: Draft,
    use: PoolUse,
    values: Sequence[PhpValue],
    path_variable: str,
    *,
    runs_any_name: bool,
) -> None:
    """It gets these values for PHP, and loses any others."""
    own = list(_pool_lines(draft.host, use.fpm, use.pool))
    written = {line.name: line for line in own}
    for name in ("chroot", "chdir"):
        if name in written and written[name].value not in ("", "/"):
            draft.refuse(written[name].origin, f"mod_php's scripts do not expect this {name}")
    wanted = {(x.key, x.value, x.is_admin): x for x in values}
    for line in (x for x in own if x.name.startswith("php_")):
        if wanted.pop((line.key, line.value, "admin" in line.name), None):
            continue
        if use.referenced:
            draft.refuse(line.origin, "mod_php's sites would get this value with the pool")
        else:
            draft.comment_out(line.origin, "The sites did not have this under mod_php.", ";")
    for value in wanted.values() if use.referenced else ():
        draft.refuse(value.origin, f"the sites that use pool {use.pool.name} would get this too")
    suffixes = "" if runs_any_name else " ".join(f".{x}" for x in USUAL_SUFFIXES)
    lines = [
        "; Written by tuner. The pool runs scripts as mod_php did.",
        f"[{use.pool.name}]",
        *_identity(draft, use, written),
        f"security.limit_extensions = {suffixes}".rstrip(),
        ini_line("env[PATH]", path_variable),
        *(line for x in wanted.values() for line in value_lines(x, _name_in_a_pool(x))),
    ]
    directory = posixpath.dirname(use.pool.origin.file)
    if f"{directory}/*.conf" not in use.fpm.include_patterns:
        draft.refuse(use.pool.origin, "tuner needs the pool in a directory of *.conf files")
    draft.create(f"{directory}/{POOL_FILE}", lines)


def _name_in_a_pool(value: PhpValue) -> str:
    return f"php_{'admin_' * value.is_admin}value[{value.key}]"


def enable_at_boot(draft: Draft, fpm: Fpm) -> None:
    """With the links that `systemctl enable` or `update-rc.d` would make."""
    host, unit = draft.host, f"{fpm.name}.service"
    if known(draft.facts.system.systemd) is False:
        _enable_by_run_level(draft, fpm.name)
    elif host.real_path(f"{_UNITS[0]}/{unit}") == "/dev/null":
        draft.obstacles.append(f"{unit} is masked; run `systemctl unmask {fpm.name}`")
    elif host.stat(f"{_AT_BOOT}/{unit}", follow=False) is None:
        if found := next((x for x in _UNITS if host.is_file(f"{x}/{unit}")), None):
            draft.link(f"{_AT_BOOT}/{unit}", f"{found}/{unit}")
        else:
            draft.notes.append(f"Have it start at boot, with `systemctl enable {fpm.name}`.")


def _enable_by_run_level(draft: Draft, name: str) -> None:
    is_known = False
    for directory in (f"/etc/rc{level}.d" for level in _RUN_LEVELS):
        for entry in names_in(draft.host, directory, []):
            if re.fullmatch(rf"[SK]\d\d{re.escape(name)}", entry):
                is_known = True
                if entry[0] == "K":
                    draft.link(f"{directory}/{entry}", "")
                    draft.link(f"{directory}/S{entry[1:]}", f"../init.d/{name}")
    if draft.facts.system.container or not is_known:
        draft.notes.append(f"There is no systemd: whatever starts Apache must start {name} too.")


def _identity(draft: Draft, use: PoolUse, written: dict[str, PoolLine]) -> Iterator[str]:
    """Apache's own user, who owns what the scripts have written so far."""
    for directive, key, of_socket in (("User", "user", "owner"), ("Group", "group", "group")):
        for line in draft.facts.servers.main.own(directive)[-1:]:
            name = line.text.lstrip("#")
            if not re.fullmatch(r"[\w.@-]+", name):
                draft.refuse(line.origin, f"the pool needs this {key}, which tuner cannot tell")
            elif key not in written or written[key].value != name:
                if use.referenced:
                    cause = f"pool {use.pool.name} serves a site as another {key} than Apache's"
                    draft.refuse(use.pool.origin, cause)
                yield f"{key} = {name}"
                if "listen.acl_users" not in written:
                    yield f"listen.{of_socket} = {name}"
                elif key == "user":
                    yield f"listen.acl_users = {written['listen.acl_users'].value},{name}"


def _pool_lines(host: Host, fpm: Fpm, pool: Pool) -> Iterator[PoolLine]:
    section = ""
    for path in fpm.files:
        for number, text in enumerate((known(host.read_text(path)) or "").split("\n"), 1):
            try:
                item = next(scan(text, {}), None)
            except IniSyntaxError:
                continue
            if isinstance(item, IniSection):
                section = item.name
            elif isinstance(item, IniEntry) and section.lower() == pool.name.lower():
                value = item.value if isinstance(item.value, str) else ""
                yield PoolLine(item.name.lower(), item.key or "", value, Origin(path, number))
