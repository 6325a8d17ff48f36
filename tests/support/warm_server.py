"""Imports tuner once, then runs its command in a fork for each request. See warm.py.

Standard input is a socket whose other end the tests hold. When that closes, this process ends.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import pkgutil
import pwd
import runpy
import socket
import sys
import time

from pydantic import TypeAdapter

import tuner
from tuner.model.setting import Setting

LIBRARIES = ("jinja2", "psutil", "yaml")
NAMESPACES = ("net", "pid", "ipc", "uts", "mnt")
PR_SET_DUMPABLE = 4

libc = ctypes.CDLL(None, use_errno=True)


def load():
    modules = [each.name for each in pkgutil.walk_packages(tuner.__path__, "tuner.")]
    for name in (*LIBRARIES, *modules):
        if name != "tuner.__main__":
            importlib.import_module(name)
    TypeAdapter(Setting)  # pydantic loads most of itself for its first validator.
    gc.freeze()  # A collection in a fork would copy every page.


def next_fork():
    """Returns only in a fork, with the request's descriptors."""
    tests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(tests, 1, 3)[1]:
        if not os.fork():
            tests.close()
            return descriptors
        for each in descriptors:
            os.close(each)
        reap()
    reap()
    sys.exit()


def reap():
    """Waiting, unlike ignoring SIGCHLD, adds the forks' CPU time to that of the tests."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def enter(pid):
    """As nsenter does. Only a child of the caller is in the PID namespace."""
    for each in [os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in NAMESPACES]:
        if libc.setns(each, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.close(each)


def become(user):
    entry = pwd.getpwnam(user)
    os.initgroups(user, entry.pw_gid)
    os.setgid(entry.pw_gid)
    os.setuid(entry.pw_uid)
    libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)  # As an exec does; or /proc/self would stay root's.


def adopt(*descriptors):
    """Make these the standard streams, set up as Python does at its start."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(descriptors[number], number)
        os.close(descriptors[number])
        old = getattr(sys, name)
        options = {"encoding": old.encoding, "errors": old.errors, "closefd": False}
        new = open(number, old.mode, 1 if old.line_buffering else -1, **options)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def main():
    load()
    line, *outputs = next_fork()
    adopt(os.open(os.devnull, os.O_RDONLY), *outputs)
    with socket.socket(fileno=line) as test:
        with test.makefile("rb") as stream:
            request = json.loads(stream.readline())
        if request["inside"]:
            enter(request["inside"])
        if child := os.fork():
            test.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
    if request["user"]:
        become(request["user"])
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    sys.argv[1:] = request["args"]
    runpy.run_module("tuner", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
