"""How a distribution or product arranges Apache.

The table is in tuner/probe/apache/discovery/layouts.py.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

DROP_IN = "zz-tuner.conf"  # Sorts after every packaged name, `99-` and `www` included.


@dataclass(frozen=True)
class Layout:
    """The parts of a layout that advice needs, with this instance's paths filled in."""

    name: str  # "debian"
    title: str  # "Debian"
    # Files for new server-level settings, best first. The first that httpd would read late
    # enough is used. One that no Include of the real configuration matches is passed over.
    drop_ins: tuple[str, ...] = ()
    service: Optional[str] = None  # Its name for the service manager: "apache2".
    # Commands for this instance, without a service manager. Empty where there is none.
    test_command: tuple[str, ...] = ()
    reload_command: tuple[str, ...] = ()
    stop_command: tuple[str, ...] = ()
    start_command: tuple[str, ...] = ()
    panel: Optional[str] = None  # Where such a host's settings are really made: "WHM".
