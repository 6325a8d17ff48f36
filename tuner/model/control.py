"""How a person reloads or restarts this host's servers: shell lines that are safe to paste."""

from __future__ import annotations

import shlex

from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.unknown import known

Command = tuple[str, ...]

_LONGEST_STOP_S = 12  # httpd kills the last of its children after 10.


def apache_unit(facts: Facts) -> str | None:
    """The unit through which Apache is controlled, where systemd may be running."""
    unit = facts.apache.unit
    in_charge = unit and not unit.bypassed and known(facts.system.systemd) is not False
    return unit.name if unit and in_charge else None


def fpm_has_unit(facts: Facts, fpm: Fpm) -> bool:
    """Whether it is controlled through systemd. Of a copied tree, that is assumed."""
    systemd = known(facts.system.systemd)
    if known(fpm.service):
        return bool(systemd and fpm.unit and not fpm.unit.bypassed)
    return systemd is not False


def ends_with_apache(facts: Facts) -> bool:
    """Whether Apache is in a container that a command typed here would end, or not reach."""
    apache = facts.apache
    return bool(apache.service and (apache.entered_through or apache.service.parent.pid == 1))


def apache_restart(facts: Facts) -> tuple[Command, ...]:
    """The service manager's one command, or a stop and a start. None where neither is safe."""
    layout = facts.apache.layout
    if ends_with_apache(facts):
        return ()
    if unit := apache_unit(facts):
        return (("systemctl", "restart", unit),)
    both = (layout.stop_command, layout.start_command)
    return both if all(both) else ()


def apache_restart_line(facts: Facts) -> str:
    """The test comes first. A start that comes before the old server has gone does nothing."""
    words = [shlex.join(command) for command in apache_restart(facts)]
    if len(words) > 1 and (pid_file := facts.apache.pid_file):
        wait = f"while kill -0 {_pid_in(pid_file)}; do sleep 1; done 2>/dev/null"
        words[1:1] = [wait, "sleep 1"]  # httpd removes the file before it closes its ports.
    elif len(words) > 1:
        words.insert(1, f"sleep {_LONGEST_STOP_S}")
    return _after_test(facts.apache.layout.test_command, " && ".join(words))


def fpm_reload(facts: Facts, fpm: Fpm) -> Command:
    service = known(fpm.service)
    if facts.apache.entered_through:  # Its process id and its files are the container's.
        return ()
    if fpm_has_unit(facts, fpm):
        return ("systemctl", "reload", fpm.name)
    return ("kill", "-USR2", str(service.parent.pid)) if service else ()


def fpm_start(facts: Facts, fpm: Fpm) -> Command:
    if facts.apache.entered_through:
        return ()
    if fpm_has_unit(facts, fpm):
        return ("systemctl", "restart", fpm.name)
    return (fpm.binary, "--daemonize", "--fpm-config", fpm.main_file) if fpm.binary else ()


def fpm_line(fpm: Fpm, command: Command) -> str:
    """Files that fail the test would end the master. A reload can change its process id."""
    line = shlex.join(command)
    pid_file = known(fpm.settings["pid"].effective) if "pid" in fpm.settings else None
    if command[:1] == ("kill",) and pid_file:
        line = f"{shlex.join(command[:-1])} {_pid_in(pid_file)}"
    return _after_test((fpm.binary, "--test", "-y", fpm.main_file) if fpm.binary else (), line)


def _pid_in(pid_file: str) -> str:
    return f'"$(cat {shlex.quote(pid_file)})"'


def _after_test(test: Command, line: str) -> str:
    return f"{shlex.join(test)} && {line}" if test and line else line
