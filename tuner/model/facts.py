"""Everything observed about one host. Advice is a pure function of this and a profile.

A snapshot is these values as JSON, so a field's name is part of a stored format: add fields
with a default, and rename none without a migration. No field may hold a secret, except the
arguments of Apache directives, which the snapshot writer redacts.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Optional, TypeVar

from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.apache import Apache
from tuner.model.applications import Application
from tuner.model.backends import Backend
from tuner.model.checkout import Checkout, Variable
from tuner.model.config import Problem
from tuner.model.content import Content
from tuner.model.evidence import Evidence
from tuner.model.gateway import Gateway
from tuner.model.htaccess import AccessScan
from tuner.model.kernel import Kernel
from tuner.model.log_rotation import RotationReload
from tuner.model.modsecurity import ModSecurityFiles
from tuner.model.mounts import Mount
from tuner.model.neighbours import EnabledService, Neighbour
from tuner.model.nginx import Nginx
from tuner.model.php import Fpm, LooseIni
from tuner.model.setting import Origin
from tuner.model.sysctl import Sysctls
from tuner.model.system import System
from tuner.model.unknown import NOT_PROBED, Fact, Unknown

PACKAGE = "the package"  # As an owner in `Facts.managed`.

_T = TypeVar("_T")


@dataclass(frozen=True)
class Facts:
    """All that is known of one host."""

    system: System
    apache: Apache
    sysctls: Sysctls = field(default_factory=Sysctls)
    mounts: Fact[tuple[Mount, ...]] = NOT_PROBED
    fpms: tuple[Fpm, ...] = ()
    applications: tuple[Application, ...] = ()
    neighbours: Fact[tuple[Neighbour, ...]] = NOT_PROBED
    access_scans: Fact[tuple[AccessScan, ...]] = NOT_PROBED
    content: Fact[Content] = NOT_PROBED
    gateway: Fact[Optional[Gateway]] = NOT_PROBED
    nginx: Fact[Optional[Nginx]] = NOT_PROBED
    kernel: Fact[Kernel] = NOT_PROBED
    # By local port or socket path that Apache proxies to. None where nothing listens.
    backends: dict[str, Fact[Optional[Backend]]] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    # Files that must not be patched, each with its owner: "Puppet", "cPanel", "the package".
    managed: dict[str, str] = field(default_factory=dict)
    # Busy worker sizes that an earlier run measured and left in a comment, by consumer key.
    remembered_bytes: dict[str, int] = field(default_factory=dict)
    unread: tuple[Unknown, ...] = ()  # What could not be read, and why.
    hiding_lines: tuple[Origin, ...] = ()  # In tuner's drop-ins: each hides a newer line.
    enabled_services: tuple[EnabledService, ...] = ()
    rotation_reloads: tuple[RotationReload, ...] = ()
    modsecurity: Fact[Optional[ModSecurityFiles]] = NOT_PROBED  # None unless its rules run.
    loose_inis: tuple[LooseIni, ...] = ()  # Of a copy that has none where its PHP would look.
    loose_pool_problems: tuple[Problem, ...] = ()  # Likewise, in its pool files.
    checkout: Optional[Checkout] = None
    variables: dict[str, Variable] = field(default_factory=dict)  # By the line's `file:number`.

    @cached_property
    def servers(self) -> VirtualHosts:
        """The main server and the virtual hosts, indexed once for all rules."""
        return VirtualHosts(self.apache.config)

    def place(self, origin: Origin) -> str:
        """`file:line`, with the file as a checkout's authors know it."""
        return f"{self.checkout.name(origin.file)}:{origin.line}" if self.checkout else str(origin)

    def derived(self, derive: Callable[[Facts], _T]) -> _T:
        """`derive(self)`, worked out once however many rules ask."""
        results: dict[object, _T] = vars(self).setdefault("_derived", {})
        if derive not in results:
            results[derive] = derive(self)
        return results[derive]

    def sharing(self, servers: VirtualHosts) -> Facts:
        """Adopt an index of this configuration that was built already."""
        vars(self)["servers"] = servers
        return self
