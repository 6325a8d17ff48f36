"""Process 1 of a sandbox: builds its view of the machine, then lends out sockets.

Standard input is a socket whose other end the test holds. When that closes, for whatever
reason, this process ends, and the kernel kills everything else in the PID namespace.
"""

import ctypes
import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys

HOSTNAME = "sandbox.test"
PRIVATE = ("/etc", "/run", "/srv", "/var/cache", "/var/lib", "/var/log", "/var/www")
COPIED = ("/etc", "/var/cache/apache2", "/var/lib/apache2", "/var/lib/php")
EMPTY = ("/run/apache2", "/run/lock", "/run/php", "/var/log/apache2", "/var/www/html")
DEFAULT_PAGE = "/usr/share/apache2/default-site/index.html"

MS_BIND, MS_REC = 0x1000, 0x4000
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

libc = ctypes.CDLL(None, use_errno=True)


def checked(result, path):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)


def mount(source, target, kind="", flags=MS_BIND | MS_REC):
    checked(libc.mount(*map(os.fsencode, (source, target, kind)), flags, None), target)


def set_writable(path, writable):
    """Applies to every mount at or under the path."""
    changes = (0, MOUNT_ATTR_RDONLY) if writable else (MOUNT_ATTR_RDONLY, 0)
    attributes = struct.pack("4Q", *changes, 0, 0)
    arguments = (AT_FDCWD, os.fsencode(path), AT_RECURSIVE, attributes)
    checked(libc.syscall(SYS_MOUNT_SETATTR, *arguments, ctypes.c_size_t(len(attributes))), path)


def fill(store, real_root):
    """Lay out the private directories as on a freshly installed host."""
    for path in PRIVATE + EMPTY:
        os.makedirs(store + path, exist_ok=True)
    os.chmod(store + "/run/lock", 0o1777)
    # An ordinary user cannot read all of /etc, and the servers need none of what is left out.
    ownership = [] if real_root else ["--no-preserve=ownership"]
    sources = filter(os.path.isdir, COPIED)
    subprocess.run(["cp", "-a", *ownership, "--parents", *sources, store], check=real_root)
    shutil.copy(DEFAULT_PAGE, store + "/var/www/html")
    os.unlink(store + "/etc/hosts")  # It may be a link to a file of the machine.
    with open(store + "/etc/hosts", "w") as hosts:
        hosts.write(f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {HOSTNAME}\n")


def closed_ancestor(path):
    """The outermost directory above the path that other users cannot enter, such as /root."""
    parts = path.split("/")
    ancestors = ("/".join(parts[:depth]) for depth in range(2, len(parts)))
    return next((each for each in ancestors if not os.stat(each).st_mode & 0o001), None)


def build_mounts(store, visible, writable):
    covered = {path for path in PRIVATE if os.path.isdir(path)}
    closed = set(filter(None, map(closed_ancestor, visible)))
    covered |= {path for path in closed if not path.startswith(tuple(p + "/" for p in covered))}
    originals = {path: os.open(path, os.O_PATH) for path in sorted(visible)}
    for path in covered:
        os.makedirs(store + path, exist_ok=True)
        mount(store + path, path)
    for path, descriptor in originals.items():
        if not os.path.exists(path):
            os.makedirs(path)
            mount(f"/proc/self/fd/{descriptor}", path)
    for path in writable:
        mount(path, path)
    set_writable("/", False)
    for path in [*covered.intersection(PRIVATE), *writable, "/sys/fs/cgroup"]:
        set_writable(path, True)
    mount("tmpfs", "/dev/shm", "tmpfs", 0)
    mount("proc", "/proc", "proc", 0)
    mount("/proc/sys", "/proc/sys")
    set_writable("/proc/sys", False)
    mount("/proc/sys/net", "/proc/sys/net")
    set_writable("/proc/sys/net", True)


def main(store, real_root, visible, writable):
    outer_pid = os.readlink("/proc/self")  # /proc is still the machine's.
    os.umask(0o022)
    fill(store, real_root)
    build_mounts(store, visible + writable, writable)
    socket.sethostname(HOSTNAME)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Daemons are reaped as they end.
    test = socket.socket(fileno=0)
    test.send(outer_pid.encode())
    while test.recv(1):
        with socket.socket() as lent:
            socket.send_fds(test, [b"."], [lent.fileno()])


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
