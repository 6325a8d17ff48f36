"""The directories that Alias adds to a site."""

from __future__ import annotations

import re

from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts

# httpd's own icons, manual and error pages, and Debian's shared scripts.
_PACKAGED = r".*/(?:icons|manual|error)|/usr/share/javascript"


def aliased_directories(servers: VirtualHosts) -> dict[str, VirtualHost]:
    """Those outside their server's document root, each with the last server that names it."""
    found = {}
    for line, server, _ in servers.find("Alias"):
        if line.args and not line.doubt and not set(line.args[-1]) & set("%$"):
            path, root = servers.path(line.args[-1]).rstrip("/"), server.document_root
            is_inside = root is not None and f"{path}/".startswith(f"{root.rstrip('/')}/")
            is_packaged = server.section is None and re.fullmatch(_PACKAGED, path)
            if path and not (is_inside or is_packaged):
                found[path] = server
    return found
