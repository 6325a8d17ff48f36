"""The InterSystems Web Gateway. Only numbers and section names leave CSP.ini."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.model.setting import Setting


@dataclass(frozen=True)
class GatewayServer:
    """An enabled server access profile: one IRIS instance."""

    name: str
    most_connections: Setting  # Maximum_Server_Connections; no effective value if unlimited.
    response_timeout: Setting  # Its own Server_Response_Timeout, if it has one.


@dataclass(frozen=True)
class Gateway:
    """The Web Gateway's settings."""

    file: str
    most_connections: Setting  # MAX_CONNECTIONS
    response_timeout: Setting  # Server_Response_Timeout, in seconds.
    queue_timeout: Setting  # Queued_Request_Timeout, in seconds.
    servers: tuple[GatewayServer, ...] = ()
