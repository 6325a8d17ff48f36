"""The move from mod_php and prefork to PHP-FPM and event."""

from __future__ import annotations

from typing import NamedTuple

from tuner.model.change import Change
from tuner.model.facts import Facts
from tuner.model.patch import FileChange

MOVE_RULE = "mpm-choice"
MOVE_KIND = "mpm-move"  # Of its changes, which have these names:
MPM, PHP, SERVICE = "MPM", "PHP", "service"
MOD_PHP, PHP_FPM, RUNNING = "mod_php", "PHP-FPM", "running"
# PHP-FPM's file of per-directory values, and a name for it that leaves existing ones unread.
USER_INI, OTHER_USER_INI = ".user.ini", ".ht.user.ini"
# First in its directory, so that whatever overrode mod_php's handler overrides this one.
HANDLER_FILE = "00-tuner-php-fpm.conf"
GUARD_NOTE = "# tuner: Only mod_php reads this. PHP-FPM has it elsewhere."  # In .htaccess files.


class Move(NamedTuple):
    """The rest of the plan is made for the host as these files leave it."""

    obstacles: tuple[str, ...] = ()  # With any, it has nothing else.
    files: tuple[FileChange, ...] = ()
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()  # What will not be quite as it was.
    after: Facts | None = None
    pool: str | None = None  # The key of the pool that takes over from mod_php.
