"""A private view of this machine, and ways to act inside it. `Sandbox` adds the servers."""

import contextlib
import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import uuid
from pathlib import Path, PurePosixPath

import psutil

from tests.support import debs
from tests.support.cgroup import Cgroup
from tests.support.programs import SYSTEM_PATH, require, unavailable

CHECKOUT = Path(__file__).resolve().parents[2]
ENVIRONMENT = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "PYTHONPATH": str(CHECKOUT)}
COMMAND_TIMEOUT_S = 120
MAX_LINKS = 40
# On disk, unlike /tmp on many systems: tmpfs pages would be charged to the servers' cgroup.
STORES = "/var/tmp"
NAMESPACES = ["--mount", "--net", "--pid", "--ipc", "--uts"]

# The keeper outlives a killed test, so it is the one to clean up.
KEEPER = """
unshare $USER_NAMESPACE "$@"
printf %s "$CGROUPS" | xargs -r -d '\\n' rmdir
unshare $USER_NAMESPACE rm -rf "$STORE"
"""
JOIN = 'while [ "$1" != -- ]; do echo 0 > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@"'


class Inside(subprocess.Popen):
    """A command in a sandbox. `pid` is nsenter's; signals go to the command itself."""

    def send_signal(self, sig):
        if self.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                nsenter = psutil.Process(self.pid)
                (nsenter.children() or [nsenter])[0].send_signal(sig)


class Namespace:
    """Private mounts, network, processes and IPC, for the length of a `with` block.

    /etc, /run, /srv and /var/{cache,lib,log,www} are its own. The temporary directories are
    shared with the machine, so `tmp_path` works inside. Everything else is read-only, and so
    are all sysctls but net.*.
    """

    def __init__(self, **limits):
        self._limits = {name: value for name, value in limits.items() if value}
        self._real_root = os.geteuid() == 0
        self._lending = threading.Lock()
        self.cgroup = None

    def __enter__(self):
        name = f"tuner-sandbox-{uuid.uuid4().hex[:12]}"
        with contextlib.ExitStack() as cleanup:
            if self._limits:
                with _needing_cgroups():
                    self.cgroup = Cgroup(name, **self._limits)
            self._start_keeper(Path(STORES, name), cleanup)
            if self.cgroup:
                with _needing_cgroups():
                    self.cgroup.create()
            self._prepare()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def _prepare(self):
        """For subclasses: runs once the namespaces exist."""

    def _start_keeper(self, store, cleanup):
        require("unshare")
        debs.CACHE.mkdir(parents=True, exist_ok=True)  # It may be filled after the sandbox starts.
        visible = [CHECKOUT, CHECKOUT.parent / "shared", sys.prefix, sys.base_prefix, debs.CACHE]
        settings = {
            "store": str(store / "root"),
            "real_root": self._real_root,
            "visible": _existing(visible),
            "writable": _existing(["/tmp", tempfile.gettempdir()]),
        }
        init = [sys.executable, "-IS", Path(__file__).with_name("sandbox_init.py")]
        self._init, theirs = socket.socketpair()
        store.mkdir(mode=0o700)
        with theirs:
            keeper = subprocess.Popen(
                ["sh", "-c", KEEPER, "keeper", *NAMESPACES, "--fork", *init, json.dumps(settings)],
                env={
                    "PATH": SYSTEM_PATH,
                    "STORE": str(store),
                    "CGROUPS": "".join(f"{each}\n" for each in self._cgroup_directories()),
                    # Apache changes to www-data, so more users than root must be mapped.
                    "USER_NAMESPACE": "" if self._real_root else "--map-root-user --map-auto",
                },
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        cleanup.callback(keeper.communicate)
        cleanup.callback(self._init.close)
        self.init_pid = int(self._init.recv(32) or 0)
        if not self.init_pid:
            cause = keeper.stderr.read().strip().rpartition("\n")[2]
            shutil.rmtree(store, ignore_errors=True)
            unavailable(f"a sandbox needs root, or user namespaces and uidmap: {cause}")

    def _cgroup_directories(self):
        return self.cgroup.directories if self.cgroup else []

    def popen(self, *argv, user=None, limited=False, env=None, cwd="/", **options):
        """Start a command inside: as root unless `user`, in the servers' cgroup if `limited`."""
        command = ["nsenter", f"--target={self.init_pid}", *NAMESPACES]
        if not self._real_root:
            command += ["--user", "--preserve-credentials"]
        if limited:
            command += ["sh", "-c", JOIN, "join", *self._cgroup_directories(), "--"]
        if user:
            group = pwd.getpwnam(user).pw_gid
            command += ["setpriv", f"--reuid={user}", f"--regid={group}", "--init-groups"]
        # A shell's background job inherits SIGINT as ignored, and tests send it.
        command += ["env", "--default-signal", f"--chdir={cwd}", *argv]
        options = {"text": True, "stdin": subprocess.DEVNULL, **options}
        return Inside([str(part) for part in command], env=ENVIRONMENT | (env or {}), **options)

    def run(self, *argv, check=True, input=None, timeout=COMMAND_TIMEOUT_S, **options):
        """Run a command inside to its end. Gives a CompletedProcess; options as for `popen`."""
        # Files rather than pipes: a daemon that keeps them open must not keep us waiting.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err, "text": False}
            with self.popen(*argv, **streams, **options) as process:
                try:
                    process.communicate(_encoded(input or b""), timeout)
                finally:
                    process.kill()
            done = subprocess.CompletedProcess(argv, process.returncode, text_of(out), text_of(err))
        return succeeded(done) if check else done

    def socket(self):
        """A new TCP socket of the sandbox's network, for use from this process."""
        with self._lending:
            self._init.send(b".")
            return socket.socket(fileno=socket.recv_fds(self._init, 1, 1)[1][0])

    def path(self, inside, *, follow=True):
        """Where this process finds a path of the sandbox, until the sandbox ends.

        Links are resolved here, inside: the kernel would follow an absolute one out to the
        machine's own file. For the same reason, never `resolve()` the result.
        `follow=False` leaves the last component alone, to examine or remove a link.
        """
        root = Path(f"/proc/{self.init_pid}/root")
        pending, found, links = list(PurePosixPath(inside).parts), root, 0
        while pending:
            part = pending.pop(0)
            if part.startswith("/"):
                found = root
            elif part == "..":
                found = found if found == root else found.parent
            elif (pending or follow) and (found / part).is_symlink():
                links += 1
                if links > MAX_LINKS:
                    raise OSError(f"{inside}: too many levels of symbolic links")
                pending[:0] = PurePosixPath(os.readlink(found / part)).parts
            else:
                found /= part
        return found

    def read(self, inside):
        return self.path(inside).read_text()

    def write(self, inside, content, *, append=False):
        """Write text or bytes, through links, making directories as needed."""
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if append else "wb") as file:
            file.write(_encoded(content))

    def link(self, inside, target):
        path = self.path(inside, follow=False)
        path.unlink(missing_ok=True)
        path.symlink_to(target)


@contextlib.contextmanager
def _needing_cgroups():
    try:
        yield
    except OSError as error:
        unavailable(f"limits need a cgroup of our own; scripts/test asks systemd for one: {error}")


def _existing(paths):
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})


def _encoded(content):
    return content if isinstance(content, bytes) else content.encode(errors="surrogateescape")


def succeeded(done):
    if done.returncode:
        raise AssertionError(f"{done.args} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def text_of(file):
    """Line ends and stray bytes survive, so that a patch can be passed on as `input`."""
    file.seek(0)
    return file.read().decode(errors="surrogateescape")
