"""What the served and cached directories hold."""

from __future__ import annotations

from tuner.host.base import Host
from tuner.model.content import Content
from tuner.model.servers import Servers
from tuner.model.unknown import NOT_PROBED, Fact


def read_content(host: Host, servers: Servers) -> Fact[Content]:
    return NOT_PROBED
