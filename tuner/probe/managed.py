"""Files that something else writes, so that a patch to them would not last."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from typing import Optional

from tuner.host.base import MAX_FILE_BYTES, Host
from tuner.host.view import HostView
from tuner.model.facts import PACKAGE
from tuner.model.unknown import Fact
from tuner.probe.apache.discovery.installations import Installation
from tuner.probe.apache.discovery.layouts import PLESK_GENERATED
from tuner.probe.variables import has_variable_value

_HEADER_BYTES = 2048
_VENDOR_DIRECTORIES = ("/usr/lib/", "/lib/", "/usr/share/")
_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*[#;][^\n]*)+")
_TOOLS = {
    b"puppet": "Puppet",
    b"ansible": "Ansible",
    b"chef": "Chef",
    b"salt": "Salt",
    b"saltstack": "Salt",
    b"cfengine": "CFEngine",
    b"cpanel": "cPanel",
    b"plesk": "Plesk",
    b"directadmin": "DirectAdmin",
    b"ispconfig": "ISPConfig",
    b"froxlor": "Froxlor",
}
_TOOL = re.compile(rb"\b(%s)(?![a-z0-9]|\.\w)" % b"|".join(_TOOLS))
_CLAIM = re.compile(rb"manage[ds]|generated|maintained|controlled|deployed|overwritten")
_WARNING = re.compile(
    rb"do not (?:manually )?(?:edit|modify)(?![ \t]+(?:the|these|any|below|unless)\b(?! file))"
    rb"|generated automatically|auto(?:matically |-?)generated|will be overwritten"
)


def owner_in_header(data: bytes) -> str | None:
    """Who the comments at the top of a file say writes it."""
    comments = _COMMENTS.match(data, 0, _HEADER_BYTES)
    if not comments:
        return None
    header = comments[0].lower()
    warned = _WARNING.search(header)
    if not warned and not _CLAIM.search(header):
        return None
    for line in header.splitlines():
        if (tool := _TOOL.search(line)) and (warned or _CLAIM.search(line)):
            return _TOOLS[tool[1]]
    return "a generator" if warned and not re.search(rb"\btuner\b", header) else None


class HeaderNotingHost(HostView):
    """Notes each file's owner as the readers go by, so that no file is read twice."""

    def __init__(self, below: Host) -> None:
        super().__init__(below)
        self._owners: dict[str, str | None] = {}
        self.with_variables: set[str] = set()  # Files in which a variable supplies a value.
        self.met_own_comment = False  # Whether any file has a line that tuner wrote.

    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        data = self._below.read_bytes(path, limit_bytes=limit_bytes, follow=follow)
        self._owners[path] = owner_in_header(data) if isinstance(data, bytes) else None
        self.met_own_comment |= isinstance(data, bytes) and b" tuner: " in data
        if isinstance(data, bytes) and has_variable_value(data):
            self.with_variables.add(path)
        return data

    def owner(self, path: str) -> str | None:
        if path not in self._owners:
            self.read_bytes(path)
        return self._owners[path]


def find_managed(
    host: HeaderNotingHost, installation: Installation, paths: Iterable[str]
) -> dict[str, str]:
    """Each of these files that has another owner, also under the name that its link leads to."""
    generator = {"cpanel": "cPanel"}.get(
        installation.scheme.name, f"{installation.scheme.title}'s scripts"
    )
    generated = [
        (re.compile("|".join(map(fnmatch.translate, patterns))), owner)
        for patterns, owner in (
            (installation.scheme.generated, generator),
            (PLESK_GENERATED, "Plesk"),
        )
        if patterns
    ]
    managed = {}
    for path in paths:
        real = host.real_path(path)
        owner = _generator_of(path, generated)
        owner = owner or (PACKAGE if real.startswith(_VENDOR_DIRECTORIES) else host.owner(path))
        if owner:
            managed[path] = managed[real] = owner
    return managed


def _generator_of(path: str, generated: list[tuple[re.Pattern[str], str]]) -> str | None:
    for pattern, owner in generated:
        if pattern.match(path):
            return owner
    return None
