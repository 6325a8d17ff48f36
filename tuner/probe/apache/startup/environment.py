"""How the next start would run httpd, according to its unit and its environment files."""

from __future__ import annotations

import posixpath
import re
import shlex
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.unknown import Unknown, known
from tuner.probe.apache.command_line import Arguments, parse_arguments
from tuner.probe.apache.discovery.installations import Installation
from tuner.probe.apache.discovery.layouts import DEBIAN, SUSE
from tuner.probe.apache.startup.shell import Shell
from tuner.probe.system.systemd.launch import read_unit_launch
from tuner.probe.textfiles import text_of

_HTTPD_ITSELF = re.compile(r".*/(httpd|apache2)([-.]\w+)?")
_OHS_MAIN_FILE = re.compile(
    r"(?P<ORACLE_INSTANCE>.*)/config/(?:fmwconfig/components/)?(?P<COMPONENT_TYPE>OHS)"
    r"/(?:instances/)?(?P<COMPONENT_NAME>[^/]+)/[^/]+"
)


class Startup(NamedTuple):
    """What the start-up scripts give to httpd."""

    shell: Shell
    arguments: Arguments
    binary: str | None  # Where the files name one.
    direct: bool  # systemd runs httpd itself, so no script reads files or sets limits.
    unread: tuple[Unknown, ...]


def read_startup(
    host: Host, installation: Installation, service: str | None, given: dict[str, str]
) -> Startup:
    """`given` are the variables that the user supplied, on which the files may build."""
    scheme = installation.scheme
    launch = read_unit_launch(host, service) if service else None
    ohs = _OHS_MAIN_FILE.fullmatch(installation.main_file)  # Its node manager sets these.
    env = {**(ohs.groupdict() if ohs else {}), **(launch.environment if launch else {}), **given}
    if scheme is DEBIAN:
        env["APACHE_CONFDIR"] = installation.fill("{conf}")
    shell = Shell(host, env, exports_all=scheme.exports_all)
    unread = list(launch.unread) if launch else []
    if launch and launch.exec_start and _HTTPD_ITSELF.fullmatch(launch.exec_start[0]):
        program, *words = launch.exec_start
        return Startup(shell, parse_arguments(words), program, True, tuple(unread))
    for path in installation.paths(scheme.env_files):
        shell.source(path)

    def variable(name: str) -> str:
        value = shell.values.get(name, "")
        if isinstance(value, Unknown):
            unread.append(value)
        return known(value) or ""

    arguments = parse_arguments(_split(variable(scheme.options_variable)))
    arguments = arguments._replace(defines=(*scheme.defines, *arguments.defines))
    if main_file := variable(scheme.main_file_variable):
        arguments = arguments._replace(main_file=main_file)
    binary = variable(scheme.binary_variable)
    if scheme is SUSE and shell.files:
        arguments = _as_start_apache2(host, shell, arguments)
        mpm = variable("APACHE_MPM")
        binary = mpm and f"/usr/sbin/httpd-{mpm}"
    elif scheme is SUSE and not host.live:
        arguments = _as_last_started(host, arguments)
    return Startup(shell, arguments, binary or None, False, (*unread, *shell.unread))


def _split(options: str) -> list[str]:
    try:
        return shlex.split(options)
    except ValueError:  # A lone quote, which a plain `$OPTIONS` passes on as it is.
        return options.split()


def _as_last_started(host: Host, arguments: Arguments) -> Arguments:
    """A copy without sysconfig may still have what SUSE's start script last made of it."""
    path = "/etc/apache2/sysconfig.d/loadmodule.conf"
    loads = re.findall(r"(?m)^LoadModule \w+ [\w/.-]+$", text_of(host, path))
    if not loads:
        return arguments
    return arguments._replace(defines=("SYSCONFIG", *arguments.defines), before=tuple(loads))


def _as_start_apache2(host: Host, shell: Shell, arguments: Arguments) -> Arguments:
    """SUSE's start script turns sysconfig into directives, anew on every start."""

    def words(name: str) -> list[str]:
        return (known(shell.values.get(name, "")) or "").split()

    flags = filter(None, (flag.removeprefix("-D") for flag in words("APACHE_SERVER_FLAGS")))
    status = ["EXTENDED_STATUS"] if words("APACHE_EXTENDED_STATUS") == ["on"] else []
    modules = [
        re.sub(r"^php[89]$", "php", name.removeprefix("mod_")) for name in words("APACHE_MODULES")
    ]
    logs = " ".join(words("APACHE_ACCESS_LOG")).split(",")
    before = [
        *(f"LoadModule {name}_module /usr/lib64/apache2/mod_{name}.so" for name in modules),
        *(f"CustomLog {log}" for log in logs if log),
        *(f"LogLevel {level}" for level in words("APACHE_LOGLEVEL")[:1]),
    ]
    files, directories = (
        [posixpath.join("/etc/apache2", path) for path in words(f"APACHE_CONF_INCLUDE_{kind}")]
        for kind in ("FILES", "DIRS")
    )
    after = [
        *(f"Include {path}" for path in files if host.stat(path) is not None),
        *(f"IncludeOptional {path}" for path in directories),
    ]
    defines = ("SYSCONFIG", *flags, *status)
    return arguments._replace(defines=defines, before=tuple(before), after=tuple(after))
