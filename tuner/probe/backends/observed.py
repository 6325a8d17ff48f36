"""Any other program, by what its processes wait for."""

from __future__ import annotations

from tuner.model.backends import Backend
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown
from tuner.probe.backends.program import AppServer, default

_ACCEPTING = ("inet_csk_accept", "unix_accept", "__skb_wait_for_more_packets")
_GROWING = ("php-fpm", "apache2", "httpd")  # Their idle children say nothing of their limit.


def read(program: AppServer) -> Backend:
    """Processes that wait in accept() with a single thread take one request each."""
    waits, name = program.waits(), program.parent.name
    threads: int | Unknown | None = Unknown("tuner does not know its settings")
    is_single = all(len(program.threads_of(x)) == 1 for x in program.workers)
    if is_single and waits and not name.startswith(_GROWING):
        if all("ep_poll" in x or "epoll" in x for x in waits):
            threads = None
        # One alone may start a thread or a process for each connection.
        elif len(program.children) > 1 and any(x.startswith(_ACCEPTING) for x in waits):
            threads = 1
    return Backend(name, default("", len(program.workers)), default("", threads), Setting(""))
