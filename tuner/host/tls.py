"""TLS for requests that ask how a server answers, not who it is."""

from __future__ import annotations

import socket
import ssl


def unverified(connected: socket.socket, server_name: str) -> ssl.SSLSocket:
    """Takes any certificate, as the load generators do. The name selects the virtual host."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(connected, server_hostname=server_name)
