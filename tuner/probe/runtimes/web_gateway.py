"""The InterSystems Web Gateway's CSP.ini, which also holds passwords and addresses."""

from __future__ import annotations

import posixpath
from typing import Optional

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.gateway import Gateway, GatewayServer
from tuner.model.setting import Origin, Setting, Shadowed
from tuner.model.unknown import Fact, Unknown
from tuner.probe.textfiles import read_config, split_lines, whole_number

_MODULE = "csp_module"  # csp_module_sa is the usual build.
_DEFAULT_CONNECTIONS = "1024"
_DEFAULT_TIMEOUT_S = "60"

_Section = dict[str, list[Shadowed]]


def read_gateway(host: Host, servers: VirtualHosts) -> Fact[Optional[Gateway]]:
    if not any(name.lower().startswith(_MODULE) for name in servers.config.modules):
        return None
    directory = _directory(servers)
    if directory is None:
        return Unknown("cannot tell where the Web Gateway keeps CSP.ini", "set CSPConfigPath")
    path = posixpath.join(directory, "CSP.ini")
    unread: list[Unknown] = []
    text = read_config(host, path, unread)
    if text is None:
        return unread[0] if unread else Unknown(f"the Web Gateway has no {path}")
    return parse_gateway(text, path)


def parse_gateway(text: str, path: str) -> Fact[Gateway]:
    names, sections = _sections(text, path)
    system = sections.get("system")
    if system is None:
        return Unknown(f"{path} has no [SYSTEM] section")
    index = sections.get("system_index", {})
    enabled = [key for key, lines in index.items() if lines[-1].value.lower() == "enabled"]
    return Gateway(
        path,
        _number(system, "MAX_CONNECTIONS", _DEFAULT_CONNECTIONS),
        _number(system, "Server_Response_Timeout", _DEFAULT_TIMEOUT_S),
        _number(system, "Queued_Request_Timeout", _DEFAULT_TIMEOUT_S),
        tuple(
            GatewayServer(
                names[key],
                _number(sections[key], "Maximum_Server_Connections"),
                _number(sections[key], "Server_Response_Timeout"),
            )
            for key in enabled
            if key in sections
        ),
    )


def _directory(servers: VirtualHosts) -> str | None:
    """The first that can be known. Without a directive, the file lies beside the module."""
    main = servers.main
    places = [
        *(line.text for name in ("CSPConfigPath", "CSPModulePath") for line in main.own(name)[-1:]),
        *(
            posixpath.dirname(line.args[1].replace("\\", "/"))
            for line in main.own("LoadModule")
            if len(line.args) == 2 and line.args[0].lower().startswith(_MODULE)
        ),
    ]
    return next((servers.path(place) for place in places if place and "${" not in place), None)


def _sections(text: str, path: str) -> tuple[dict[str, str], dict[str, _Section]]:
    """Each section's name as written, and its lines, both by lower-case name."""
    names: dict[str, str] = {}
    sections: dict[str, _Section] = {}
    section: _Section = {}
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        if line.startswith("[") and line.endswith("]"):
            name = line[1:-1].strip()
            names.setdefault(name.lower(), name)
            section = sections.setdefault(name.lower(), {})
        elif "=" in line:
            key, _, value = line.partition("=")
            assignment = Shadowed(value.strip(), Origin(path, number))
            section.setdefault(key.strip().lower(), []).append(assignment)
    return names, sections


def _number(section: _Section, name: str, default: str | None = None) -> Setting:
    # The management pages write a field that was left blank as `Name=`.
    lines = [line for line in section.get(name.lower(), ()) if line.value]
    if not lines:
        return Setting(name, effective=default)
    origin, number = lines[-1].origin, whole_number(lines[-1].value)
    value: Fact[str] = str(number)
    if len({line.value for line in lines}) > 1:
        value = Unknown(f"{origin}: {name} is set twice, to different values")
    elif number is None or number < 0:
        value = Unknown(f"{origin}: {name} is not a whole number")
    return Setting(name, value, value, origin)
