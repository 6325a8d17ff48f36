"""Debian's stock Apache and PHP-FPM on a private host.

with Sandbox(mpm="event", php="fpm", memory_bytes=512 << 20) as box:
    box.write("/var/www/html/hello.php", "<?php echo 'hello';")
    box.start()
    assert box.get("/hello.php").body == b"hello"
    box.tuner("generate", "--out", tmp_path)
    box.install(tmp_path)
    box.restart()
"""

import http.client
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support import warm
from tests.support.namespace import ENVIRONMENT, Namespace, succeeded
from tests.support.programs import require, unavailable

MPMS = ("prefork", "worker", "event")
APACHE_PID_FILE = "/run/apache2/apache2.pid"
ERROR_LOG = "/var/log/apache2/error.log"
WAIT_S = 120  # Only a failure takes this long, so it can allow for a very busy machine.
POLL_S = 0.01


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Sandbox(Namespace):
    """Nothing runs until `start`. The limits bind the servers only, not tuner or the clients.

    `mpm` defaults to Debian's choice: prefork with mod_php, otherwise event.
    """

    def __init__(self, mpm=None, php=None, *, memory_bytes=None, cpus=None, tasks=None):
        super().__init__(memory_bytes=memory_bytes, cpus=cpus, tasks=tasks)
        self.mpm = mpm or ("prefork" if php == "mod_php" else "event")
        self.php = php
        if self.mpm not in MPMS or php not in (None, "mod_php", "fpm"):
            raise ValueError(f"no such server: mpm={mpm!r}, php={php!r}")
        require("apache2ctl")
        self.php_fpm = require("php-fpm") if php == "fpm" else None

    @property
    def php_version(self):
        """As in /etc/php/8.2 and php-fpm8.2."""
        if self.php_fpm:
            return Path(self.php_fpm).name.removeprefix("php-fpm")
        modules = sorted(Path("/etc/apache2/mods-available").glob("php*.load"))
        if not modules:
            unavailable("libapache2-mod-php is not installed; scripts/test installs it")
        return modules[-1].stem.removeprefix("php")

    @property
    def apache_version(self):
        """As (2, 4, 62)."""
        found = re.search(r"Apache/([\d.]+)", self.run("apache2", "-v").stdout)
        return tuple(map(int, found[1].split(".")))

    def _prepare(self):
        for pattern in ("mods-enabled/mpm_*", "mods-enabled/php*", "conf-enabled/php*-fpm.conf"):
            for link in self.path("/etc/apache2").glob(pattern):
                link.unlink()
        self.enable(f"mpm_{self.mpm}")
        if self.php == "mod_php":
            self.enable(f"php{self.php_version}")
        elif self.php == "fpm":
            self.enable("proxy", "proxy_fcgi")
            name = f"php{self.php_version}-fpm.conf"
            self.link(f"/etc/apache2/conf-enabled/{name}", f"../conf-available/{name}")

    def enable(self, *modules):
        """Make the links that a2enmod would: much sooner, but without a module's dependencies."""
        for module in modules:
            self.link(
                f"/etc/apache2/mods-enabled/{module}.load", f"../mods-available/{module}.load"
            )
            name = f"{module}.conf"
            if self.path(f"/etc/apache2/mods-available/{name}").exists():
                self.link(f"/etc/apache2/mods-enabled/{name}", f"../mods-available/{name}")

    def tuner(self, *args, check=True, user=None, env=None, cwd="/", **options):
        env = env or {}
        if self._real_root and not options and warm.is_wanted(env):
            done = warm.run(args, ENVIRONMENT | env, cwd, inside=self.init_pid, user=user)
        else:
            command = (sys.executable, "-m", "tuner", *args)
            done = self.run(*command, check=False, user=user, env=env, cwd=cwd, **options)
        return succeeded(done) if check else done

    def install(self, out_dir):
        """Put what `tuner generate --out` made in place. Files at its top are notes, and stay."""
        for source in sorted(Path(out_dir).glob("*/**/*")):
            inside = f"/{source.relative_to(out_dir)}"
            if source.is_symlink():
                self.link(inside, os.readlink(source))
            elif source.is_dir():
                self.path(inside).mkdir(parents=True, exist_ok=True)
            else:
                self.write(inside, source.read_bytes())

    def configtest(self):
        """The warnings of `apache2ctl -t`, line by line. Its errors and PHP-FPM's fail the test."""
        if self.php_fpm:
            self.run(self.php_fpm, "-t")
        lines = self.run("apache2ctl", "-t").stderr.splitlines()
        return [line for line in lines if line.strip() and line != "Syntax OK"]

    def start(self):
        """Start the servers in their cgroup, and wait until Apache has a child to answer."""
        if self.php_fpm:
            self.run(self.php_fpm, "--daemonize", limited=True)
        self.run("apache2ctl", "start", limited=True)
        self.wait_for(lambda: self.apache_pid in self._parents().values(), "Apache to start")

    def stop(self):
        masters = {self.apache_pid, self.fpm_pid} - {None}
        if masters:
            # Not `apache2ctl stop`, which needs a valid configuration, and can take a second.
            self.run("sh", "-c", 'kill "$@"', "kill", *masters, check=False)
        self.wait_for(lambda: not masters & set(self._parents()), "the servers to stop")

    def restart(self):
        """A stop and a start, which unlike a reload applies ServerLimit and ThreadLimit."""
        self.stop()
        self.start()

    def overlay_usr(self, root):
        """Lays the /usr of unpacked packages over the sandbox's own."""
        self.run("mount", "-t", "overlay", "-o", f"ro,lowerdir={root}/usr:/usr", "overlay", "/usr")

    def wait_for(self, condition, what="a condition"):
        deadline = time.monotonic() + WAIT_S
        while not condition():
            if time.monotonic() > deadline:
                log = self.read(ERROR_LOG) if self.path(ERROR_LOG).exists() else ""
                raise AssertionError(f"waited {WAIT_S} s for {what}\n{log[-2000:]}")
            time.sleep(POLL_S)

    def get(self, url_path, headers=None, *, method="GET", port=80):
        connection = http.client.HTTPConnection("localhost", port)
        with self.socket() as connection.sock:
            connection.sock.settimeout(WAIT_S)
            connection.sock.connect(("127.0.0.1", port))
            connection.request(method, url_path, headers=headers or {})
            with connection.getresponse() as response:
                return Response(response.status, response.headers, response.read())

    def status(self):
        """mod_status's report, as `{"BusyWorkers": "1", "Scoreboard": "W___...", ...}`."""
        lines = self.get("/server-status?auto").body.decode().splitlines()
        return dict(line.split(": ", 1) for line in lines if ": " in line)

    @property
    def apache_pid(self):
        """The parent's id as seen inside, or None while it is not running."""
        return self._running(APACHE_PID_FILE)

    @property
    def fpm_pid(self):
        return self._running(f"/run/php/php{self.php_version}-fpm.pid") if self.php_fpm else None

    def oom_kills(self):
        return self.cgroup.oom_kills()

    def peak_bytes(self):
        return self.cgroup.peak_bytes()

    def _running(self, pid_file):
        try:
            pid = int(self.read(pid_file))
        except (FileNotFoundError, ValueError):
            return None
        return pid if self.path(f"/proc/{pid}").exists() else None

    def _parents(self):
        """Each process inside, with its parent."""
        parents = {}
        for process in self.path("/proc").glob("[0-9]*"):
            try:
                fields = (process / "stat").read_text().rpartition(")")[2].split()
            except OSError:  # It ended meanwhile.
                continue
            parents[int(process.name)] = int(fields[1])
        return parents
