"""Lines whose value comes from a variable, so that advice is a new value for the variable."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.checkout import Variable
from tuner.probe.textfiles import MAX_CONFIG_BYTES

# A name and one word, which is no path. PHP allows a default: `${CHILDREN:-5}`.
_LINE = (
    rb"""(?m)^[ \t]*[\w.\[\]]+[ \t=]+["']?([\w.]*)\$\{(\w+)(?::-[^}\n]*)?\}(\w*)["']?"""
    rb"[ \t]*(?:;[^\n]*)?\r?$"
)


def has_variable_value(data: bytes) -> bool:
    return b"${" in data and bool(re.search(_LINE, data))


def find_variables(host: Host, servers: VirtualHosts, files: Iterable[str]) -> dict[str, Variable]:
    from_image = host.image.set_at if host.image else {}
    defines = (found.directive for found in servers.find("Define"))
    defined = {line.args[0].lower(): line.origin for line in defines if len(line.args) > 1}
    variables, of_apache = {}, set(servers.config.files)
    for path in files:
        for number, name, is_whole in _lines(host, path):
            is_defined = name.lower() in defined and path in of_apache
            set_at = defined[name.lower()] if is_defined else from_image.get(name)
            variables[f"{path}:{number}"] = Variable(name, set_at, is_whole)
    return variables


def _lines(host: Host, path: str) -> Iterator[tuple[int, str, bool]]:
    data, number, at = host.read_bytes(path, limit_bytes=MAX_CONFIG_BYTES), 1, 0
    if isinstance(data, bytes):
        for found in re.finditer(_LINE, data):
            number, at = number + data.count(b"\n", at, found.start()), found.start()
            yield number, found[2].decode(), not (found[1] or found[3])
