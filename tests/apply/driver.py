"""Runs inside a sandbox: breaks a command at each of its writes in turn, and checks what is left.

    python -m tests.apply.driver kill|fail|interrupt|full apply|rollback APPLY-ARGUMENTS...

Each run is a fork, so that tuner is imported once. Prints how many points it broke.
"""

import errno
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from tests.apply.hosts import tree_state
from tests.support.warm_server import load
from tuner.apply import transaction
from tuner.apply.model import InstallSummary, JournalEntry
from tuner.apply.services import activation
from tuner.apply.storage import documents
from tuner.cli.main import main
from tuner.model.errors import InputError

# Between two of these, a kill leaves the same as a kill at the second.
CHANGING = ("replace", "unlink", "mkdir", "rmdir")
CALLS = {
    "kill": CHANGING,
    "interrupt": ("replace",),
    "fail": (*CHANGING, "write", "fchmod"),
    "full": ("replace",),
}
UNBROKEN = 99
WATCHED = ("/etc/apache2", "/etc/sysctl.d", "/proc/sys/net/core/somaxconn")


def break_at(mode, point, broken):
    counter = itertools.count()

    def wrap(call, counts=lambda *args, **options: True):
        def wrapper(*args, **options):
            if counts(*args, **options) and next(counter) == point:
                broken.append(call)
                if mode == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                if mode == "interrupt":
                    os.kill(os.getpid(), signal.SIGINT)
                else:
                    raise OSError(errno.EIO, os.strerror(errno.EIO))
            return call(*args, **options)

        return wrapper

    def is_ours(target, *_, **options):
        if isinstance(target, int):
            return os.readlink(f"/proc/self/fd/{target}").startswith(("/etc", "/var/lib"))
        return "dir_fd" in options or "dst_dir_fd" in options

    def write(descriptor, data, real=os.write):
        if broken and is_ours(descriptor):  # From then on, the disk is full.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, data)

    for name in CALLS[mode]:
        setattr(os, name, wrap(getattr(os, name), is_ours))
    if mode == "full":
        os.write = write
    if mode != "fail":
        transaction.perform = wrap(activation.perform)


def tuner_in_a_fork(args, mode=None, point=None):
    with tempfile.TemporaryFile() as output:
        if not (pid := os.fork()):
            for descriptor in (1, 2):
                os.dup2(output.fileno(), descriptor)
            broken, sys.argv = [], ["tuner", *args]
            if mode:
                break_at(mode, point, broken)
            try:
                main()
            except SystemExit as end:
                sys.stdout.flush()
                os._exit(UNBROKEN if mode and not broken and not end.code else end.code)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        output.seek(0)
        return status, output.read().decode()


def state():
    return tree_state(*WATCHED[:2]), Path(WATCHED[2]).read_text()


def succeed(*args):
    status, output = tuner_in_a_fork([*args, "--yes"])
    assert status == 0, output
    return output


def drive(mode, command, *args):
    load()
    for shape in (JournalEntry, InstallSummary):  # Builds their validators before the forks.
        try:
            documents.validated(shape, {}, "")
        except InputError:
            continue
    first = state()
    for point in itertools.count():
        if command == "rollback":
            succeed("apply", *args)
        words = [command, "--yes", *(args if command == "apply" else ())]
        status, output = tuner_in_a_fork(words, mode, point)
        where = f"{mode} at point {point} of {command} exited {status}:\n{output}"
        # A rollback goes on when only the note of a step cannot be written.
        carried_on = command == "rollback" and status == 0 and state() == first
        assert carried_on or status in (UNBROKEN, -signal.SIGKILL if mode == "kill" else 3), where
        tested = subprocess.run(["apache2ctl", "-t"], capture_output=True, check=False)
        # Between the links of two MPMs there is none, or both, until the rollback.
        is_swapping = mode == "kill" and b"MPM" in tested.stderr and "mpm-choice" in args
        assert tested.returncode == 0 or is_swapping, (where, tested.stderr)
        if command == "apply" and mode in ("fail", "interrupt") and status != UNBROKEN:
            assert state() == first, where  # It has undone itself.
        elif state() != first or status != UNBROKEN:
            said = succeed("rollback")
            if command == "apply" and status != UNBROKEN and "Restored" in said:
                assert "did not finish" in said, (where, said)
        assert state() == first, where
        if Path("/run/apache2/apache2.pid").exists():
            assert urllib.request.urlopen("http://127.0.0.1/").status == 200
        if status == UNBROKEN:
            print(point)
            return


if __name__ == "__main__":
    drive(*sys.argv[1:])
