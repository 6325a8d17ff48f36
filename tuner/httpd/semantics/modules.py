"""Which modules are present so far, under the names that conditionals know them by."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from tuner.httpd.semantics.standard import DIRECTIVES, REVISED_IN
from tuner.model.config import Version, at_least

MPMS = ("prefork", "worker", "event", "winnt", "netware", "mpmt_os2", "peruser", "motorz", "simple")
ALWAYS_STATIC = ("core_module", "so_module", "http_module")

# Source names that follow neither from the identifier nor from the file.
_SOURCES = {
    "core_module": ("core.c",),
    "http_module": ("http_core.c",),
    "ldap_module": ("util_ldap.c",),
    "mpm_prefork_module": ("prefork.c",),
    "mpm_worker_module": ("worker.c",),
    "mpm_event_module": ("event.c",),
    "mpm_winnt_module": ("mpm_winnt.c",),
    "mpm_netware_module": ("mpm_netware.c",),
    "mpm_peruser_module": ("peruser.c",),
    "mpm_itk_module": ("mpm_itk.c", "itk.c"),
    "apreq_module": ("filter.c",),
    "dispatcher_module": ("disp_apache2.c",),
    "mod_shib": ("mod_shib.cpp",),
    "pagespeed_module": ("mod_instaweb.cc",),
    "rpaf_module": ("mod_rpaf.c", "mod_rpaf-2.0.c"),
}
_PHP_DIRECTIVES = "php_value php_flag php_admin_value php_admin_flag phpinidir"
_KNOWN = {**DIRECTIVES, **{f"php{n}_module": _PHP_DIRECTIVES for n in ("", 4, 5, 7, 8)}}


def mpm_of(identifier: str) -> str | None:
    """The MPM that a module is, if any. mpm_itk is not one: it rides on prefork."""
    return next((mpm for mpm in MPMS if identifier == f"mpm_{mpm}_module"), None)


def names_of(identifier: str, file: str = "") -> set[str]:
    """Everything that IfModule accepts for a module."""
    if identifier in _SOURCES:
        return {identifier, *_SOURCES[identifier]}
    names = {identifier, f"mod_{identifier.removesuffix('_module').removeprefix('mod_')}.c"}
    stem = re.search(r"(mod_[\w-]+)\.\w+$", file[-256:])
    if stem and identifier not in _KNOWN:
        names.add(f"{stem[1]}.c")
    return names


def are_all_known(identifiers: Iterable[str]) -> bool:
    """Whether tuner knows every directive of these modules."""
    return all(identifier in _KNOWN for identifier in identifiers)


@cache
def providers() -> dict[str, list[str]]:
    """The modules that define each known directive. A section's name begins with `<`."""
    found: dict[str, list[str]] = {}
    for identifier, names in _KNOWN.items():
        for name in names.split():
            found.setdefault(name, []).append(identifier)
    return found


class Modules:
    """Each test gives None where the answer cannot be known."""

    def __init__(self, static: Iterable[str], version: Version) -> None:
        self._version = version
        self.certain: dict[str, bool] = {}  # By identifier, in loading order.
        self._names: dict[str, bool] = {}
        self.missed: set[str] = set()  # Names that a test asked for in vain.
        self.asked: set[str] = set()  # Every name that a test asked for.
        self.may_have_more = False  # Lines that load modules are missing from a copy.
        for identifier in (*ALWAYS_STATIC, *static):
            self.load(identifier)

    def load(self, identifier: str, file: str = "", certain: bool = True) -> None:
        certain = self.certain[identifier] = certain or self.certain.get(identifier, False)
        self._names.update(dict.fromkeys(names_of(identifier, file), certain))

    def has(self, name: str) -> bool | None:
        self.asked.add(name)
        if name not in self._names:
            self.missed.add(name)
            is_mpm = any(name in names_of(f"mpm_{mpm}_module") for mpm in MPMS)
            return None if self.may_have_more and not is_mpm else False
        return self._names[name] or None

    def has_directive(self, name: str) -> bool | None:
        name = name.lower()
        if name not in providers():
            return False if are_all_known(self.certain) and not self.may_have_more else None
        answers = {self.has(identifier) for identifier in providers()[name]}
        if answers == {False}:
            return False
        revised = REVISED_IN.get(name)
        if revised and not (len(self._version) > 2 and at_least(self._version, (2, 4, revised))):
            return None
        return True if True in answers else None
