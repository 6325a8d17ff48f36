"""Runs `tuner` in a fork of a Python that has imported it already.

Importing is more than half the cost of a command, and the tests run hundreds. A fork is still a
process of its own, with its own exit status, output, environment and namespaces. But it cannot
show what depends on how Python starts: the order of imports, the hash seed, the streams' encoding.
So a call that sets such a variable starts a new Python, and with COLD_START=1 every call does.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.support.namespace import COMMAND_TIMEOUT_S, ENVIRONMENT, text_of

_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")

_server = None
_line = None
_starting = threading.Lock()


def is_wanted(variables):
    """Never in a benchmark, which must pay what a user pays."""
    if any(name.startswith(_READ_AT_START) for name in variables):
        return False
    return "PYTEST_CURRENT_TEST" in os.environ and not os.environ.get("COLD_START")


def run(args, env, cwd, inside=None, user=None):
    """Gives a CompletedProcess. `inside` is a process whose namespaces the command joins."""
    args = [str(each) for each in args]
    request = {"args": args, "env": env, "cwd": cwd, "inside": inside, "user": user}
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with theirs:
            socket.send_fds(_connection(), [b"."], [each.fileno() for each in (theirs, out, err)])
        ours.settimeout(COMMAND_TIMEOUT_S)
        ours.sendall(json.dumps(request, default=str).encode() + b"\n")
        status = ours.recv(16)
        assert status, f"the fork could not start tuner:\n{text_of(err)}"
        return subprocess.CompletedProcess(args, int(status), text_of(out), text_of(err))


def stop():
    global _server
    if _server:
        _line.close()
        _server.wait()
        _server = None


def _connection():
    global _server, _line
    with _starting:
        if not _server:
            _line, theirs = socket.socketpair()
            command = [sys.executable, Path(__file__).with_name("warm_server.py")]
            with theirs:
                _server = subprocess.Popen(
                    command, stdin=theirs, stdout=subprocess.DEVNULL, env=ENVIRONMENT
                )
    return _line
