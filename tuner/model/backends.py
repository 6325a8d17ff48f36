"""The application servers on this host that Apache passes requests to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from tuner.model.evidence import Effort
from tuner.model.process import Service
from tuner.model.setting import Setting

GUNICORN, UWSGI, TOMCAT, PUMA = "gunicorn", "uWSGI", "Tomcat", "Puma"


@dataclass(frozen=True)
class Backend:
    """The program behind one socket. It takes `processes` times `threads` requests at once."""

    program: str  # One of the four above, or the name of its process.
    # Each has the program's own name for it, and no name where tuner knows of no such setting.
    processes: Setting
    threads: Setting  # Not set in an event loop, which takes any number.
    queue: Setting  # The listen queue's length.
    service: Optional[Service] = None  # None in a copied tree.
    effort: Optional[Effort] = None  # Without what is known to be the cost of starting.
    most_threads: Optional[Setting] = None  # Another of its settings, which bounds `threads`.
    file: str = ""  # Its configuration, if it has a file.
    changed_at: float = 0.0  # Its limit may have been another before this.
    is_pending: bool = False  # The file has been edited since it was read.
    # Threads that it has now, where it starts them only for requests and soon ends idle ones.
    started_on_demand: int = 0
    dropped: int = 0  # Packets that its listening socket has dropped.
