"""`-v`: every file read, command run and connection made, on standard error.

Python's audit events report them, so no reader, tuner's or a library's, can forget to.
"""

from __future__ import annotations

import logging
import os
import re
import shlex
import sys
import threading
from contextlib import suppress
from functools import cache
from types import FrameType
from typing import Any

from tuner.cli.output import tell
from tuner.model.errors import InputError
from tuner.model.text import printable

log = logging.getLogger("tuner")

# These open a path piece by piece, or inside a root, and log it themselves under its whole name.
_SELF_REPORTING = ("tuner.host.files", "tuner.apply.storage.tree")
_LOADING_CODE = ("importlib._", "importlib.metadata", "_frozen_importlib", "zipimport", "linecache")
_GO_BETWEENS = ("pathlib", "tokenize", "zipfile", __name__)
_NOT_READING = os.O_WRONLY | os.O_CREAT | os.O_DIRECTORY


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.last: dict[int, str] = {}  # By thread.

    def emit(self, record: logging.LogRecord) -> None:
        message = self.last[threading.get_ident()] = record.getMessage()
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        with suppress(InputError):  # A full disk under the trace must not stop an apply.
            tell(f"tuner: {printable(message)}", *map(printable, trace.splitlines()))


@cache
def start_tracing() -> None:
    """For the rest of the process, since an audit hook cannot be removed."""
    handler = _Handler()
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            _opened(*args)
        elif event == "subprocess.Popen":
            message = f"running {shlex.join(map(os.fsdecode, args[1]))}"
            if handler.last.get(threading.get_ident()) != message:  # Else its caller has said so.
                log.debug("%s", message)
            handler.last.pop(threading.get_ident(), None)
        elif event == "os.fork":
            log.debug("running a second tuner process")
        elif event == "socket.connect":
            address = args[1]
            place = f"{address[0]} port {address[1]}" if isinstance(address, tuple) else address
            log.debug("connecting to %s", place)

    sys.addaudithook(hook)


def _opened(path: Any, mode: str | None, flags: int) -> None:
    if isinstance(path, int) or flags & _NOT_READING:
        return
    name, reader = os.fsdecode(path), _reader(sys._getframe())
    is_removal = reader == "shutil" and mode is None
    if name == os.devnull or is_removal or reader.startswith(_SELF_REPORTING + _LOADING_CODE):
        return
    if reader.startswith("psutil"):  # The same few files, of every process.
        _log_once(re.sub(r"/[0-9]+(?=/)", "/*", name))
    else:
        log.debug("reading %s", name)


@cache
def _log_once(pattern: str) -> None:
    log.debug("reading %s", pattern)


def _reader(frame: FrameType | None) -> str:
    """The module that wants the file."""
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(_GO_BETWEENS):
            return module
        frame = frame.f_back
    return ""
