"""Log lines to test with, and what tuner makes of them."""

import io
import time

from tuner.host.live import LiveHost
from tuner.httpd.semantics.log_format import COMMON
from tuner.probe.logs.access import AccessSource
from tuner.probe.logs.read import LogSources, read_sources
from tuner.probe.logs.stream import LogPart, LogReading

T0 = 1_700_000_000
TIMED = f"{COMMON} %D"


def line(at=T0, path="/", status=200, size=10, took_s=None):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(at))
    duration = "" if took_s is None else f" {round(took_s * 1e6)}"
    return f'203.0.113.9 - - [{stamp}] "GET {path} HTTP/1.1" {status} {size}{duration}\n'


def read(*contents, layout=None):
    """Each content is one file."""
    sources = []
    for number, content in enumerate(contents):
        data = content if isinstance(content, bytes) else "".join(content).encode()
        part = LogPart(f"log{number}", lambda data=data: io.BytesIO(data))
        sources.append(AccessSource([part], (layout,) if layout else (), bool(layout), True))
    return read_sources(LiveHost(), None, LogSources(sources), LogReading())
