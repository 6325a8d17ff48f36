"""The kernel's state, beyond Linux's sysctls."""

from __future__ import annotations

from tuner.host.base import Host
from tuner.model.kernel import Kernel
from tuner.model.system import System
from tuner.model.unknown import NOT_PROBED, Fact


def read_kernel(host: Host, system: System) -> Fact[Kernel]:
    return NOT_PROBED
