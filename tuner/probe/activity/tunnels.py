"""Tells a worker that holds a tunnel, such as a WebSocket, from others that wait in epoll.

mod_proxy gives each tunnel a poll set of its own, with the client's socket and the backend's. That
of an HTTP/2 connection has a pipe, and that of a listener has the listening sockets.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from tuner.host.base import Host
from tuner.probe.activity.stacks import Thread
from tuner.probe.textfiles import text_of


def holds_a_tunnel(host: Host, thread: Thread, listening: Collection[int]) -> bool:
    """Of a thread that waits in epoll. `listening` has the inodes of Apache's listeners."""
    pid, own = thread
    call = text_of(host, f"/proc/{pid}/task/{own}/syscall").split()
    if len(call) < 4:
        return False
    poll_set = text_of(host, f"/proc/{pid}/fdinfo/{int(call[1], 16)}")
    watched = re.findall(r"(?m)^tfd: +(\d+)", poll_set)
    if len(watched) != 2:
        return False
    links = (str(host.read_link(f"/proc/{pid}/fd/{each}")) for each in watched)
    sockets = (re.fullmatch(r"socket:\[(\d+)\]", link) for link in links)
    return all(found and int(found[1]) not in listening for found in sockets)
