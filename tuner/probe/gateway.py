"""The InterSystems Web Gateway."""

from __future__ import annotations

from typing import Optional

from tuner.host.base import Host
from tuner.model.gateway import Gateway
from tuner.model.servers import Servers
from tuner.model.unknown import NOT_PROBED, Fact


def read_gateway(host: Host, servers: Servers) -> Fact[Optional[Gateway]]:
    return NOT_PROBED
