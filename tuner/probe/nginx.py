"""An nginx in front of Apache."""

from __future__ import annotations

from typing import Optional

from tuner.host.base import Host
from tuner.model.nginx import Nginx
from tuner.model.servers import Servers
from tuner.model.unknown import NOT_PROBED, Fact


def read_nginx(host: Host, servers: Servers) -> Fact[Optional[Nginx]]:
    return NOT_PROBED
