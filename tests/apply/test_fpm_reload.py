"""A reload of PHP-FPM signals no request and loses none, whatever happens to tuner."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.apply.hosts import SITE, etc_state, outcome, pins
from tests.apply.traffic import load

TUNER = (sys.executable, "-m", "tuner")
# Root with Docker's default capabilities.
DOCKER = "chown dac_override fsetid fowner mknod net_raw setgid setuid setfcap setpcap"
DOCKER += " net_bind_service sys_chroot kill audit_write"
IN_DOCKER = ("setpriv", "--bounding-set=-all,+" + DOCKER.replace(" ", ",+"))
REUSE = "<Proxy fcgi://127.0.0.1:9001 enablereuse=on max=1>\nProxySet ttl=99\n</Proxy>\n"
LOG = "/var/log/php-fpm.log"
# Each of these waits returns early on a signal.
WAITING = """<?php
$start = hrtime(true); $us = (int) ($_GET['s'] * 1e6); $none = null;
if ($_GET['in'] == 'sleep') usleep($us);
if ($_GET['in'] == 'select') {
    $read = $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
    stream_select($read, $none, $none, 0, $us);
}
if ($_GET['in'] == 'read') {
    socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair);
    socket_set_option($pair[0], SOL_SOCKET, SO_RCVTIMEO, ['sec' => 0, 'usec' => $us]);
    @socket_read($pair[0], 1);
    if (socket_last_error($pair[0]) == SOCKET_EINTR) exit('interrupted');
} elseif (hrtime(true) - $start < $us * 1000) exit('short');
echo 'done';
"""
# Holds its worker until the test lets it go.
HELD = "<?php touch('/run/lock/in'); while (!file_exists('/run/lock/go')) usleep(9000); ?>done"
STATUS_LISTEN = "pm.status_listen = /run/php/status.sock"  # Since PHP 8.0.
POOLS = {
    "static": ("127.0.0.1:9001", ""),
    "ondemand": ("9002", f"pm.status_path = /status\n{STATUS_LISTEN}"),
    "dynamic": ("/run/php/dynamic.sock", "pm.min_spare_servers = 1\npm.max_spare_servers = 1"),
}


def started(sandbox, main_file="", handler="", mpm=None, static="pm.max_requests = 7"):
    """With a pool of each kind beside www, whose pages are under /static and so on."""
    box = sandbox(mpm, php="fpm")
    home = f"/etc/php/{box.php_version}/fpm"
    box.write(f"{home}/php-fpm.conf", f"[global]\nerror_log = {LOG}\n{main_file}\n", append=True)
    for pm, (listen, more) in POOLS.items():
        user = "user = www-data\nlisten.owner = www-data"
        pool = f"[{pm}]\n{user}\nlisten = {listen}\npm = {pm}\npm.max_children = 3\n{more}\n"
        if box.php_version.startswith("7."):
            pool = pool.replace(STATUS_LISTEN, "")
        box.write(f"{home}/pool.d/{pm}.conf", pool + (static if pm == "static" else ""))
        place = f"fcgi://127.0.0.1:{listen[-4:]}"
        place = f"unix:{listen}|fcgi://{pm}" if "/" in listen else place
        route = f'<Location /{pm}/>\nSetHandler "proxy:{place}"\n</Location>\n'
        box.write(SITE, route, append=True)
        box.write(f"/var/www/html/{pm}/wait.php", WAITING)
    box.write(SITE, handler, append=True)
    box.write("/var/www/html/held.php", HELD)
    box.write("/var/www/html/wait.php", WAITING)
    box.start()
    return box


@pytest.fixture
def plan(tmp_path):
    return pins(tmp_path, php_fpm={"www": {"pm.max_children": 7}})


@contextmanager
def a_request_in_progress(box, path="/held.php"):
    with ThreadPoolExecutor() as clients:
        held = clients.submit(box.get, path)
        try:
            box.wait_for(box.path("/run/lock/in").exists, "the request")
            yield
        finally:
            box.write("/run/lock/go", "")
        assert held.result().body == b"done"


def reloads(box):
    return box.read(LOG).count("Reloading in progress")


def apply_and_roll_back(box, plan, prefix):
    for command in (("apply", *plan), ("rollback",)):
        if prefix:
            box.run(*prefix, *TUNER, *command, "--yes")
        else:
            outcome(box, *command)
    assert reloads(box) == 2
    assert "on signal 9" not in box.read(LOG)


@pytest.mark.parametrize(
    ("main_file", "prefix"),
    [
        pytest.param("", (), marks=pytest.mark.slow),
        pytest.param("", IN_DOCKER, marks=pytest.mark.slow),
        pytest.param("process_control_timeout = 10s", (), marks=pytest.mark.slow),
        ("process_control_timeout = 10s", IN_DOCKER),
    ],
)
def test_no_waiting_page_is_cut_short_in_pools_that_are_never_idle(
    sandbox, plan, main_file, prefix
):
    box = started(sandbox, main_file)
    waits = ("sleep&s=0.3", "select&s=0.2", "read&s=0.25", "sleep&s=0.1", "select&s=0.15")

    with load(box, *(f"/{pm}/wait.php?in={x}" for pm in POOLS for x in waits)) as answers:
        apply_and_roll_back(box, plan, prefix)

    assert list(answers) == [(200, True)]


@pytest.mark.parametrize(
    "blow", [signal.SIGSTOP, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_php_is_served_whatever_happens_to_tuner_in_the_drain(sandbox, plan, blow):
    box = started(sandbox)
    first = etc_state(box)
    quiet = {"stdout": subprocess.DEVNULL}

    with ExitStack() as request:
        request.enter_context(a_request_in_progress(box))  # First, or tuner could be too quick.
        with box.popen(*TUNER, "apply", "--yes", *plan, **quiet) as applying:
            try:
                draining = ("pgrep", "--count", "--full", f"^{sys.executable} -m tuner apply")
                entry = box.path("/var/lib/tuner/journal/000001/entry.json")
                box.wait_for(lambda: entry.exists() and "reload-php-fpm" in entry.read_text())
                box.wait_for(lambda: box.run(*draining, check=False).stdout == "2\n", "the drain")
                applying.send_signal(blow)
                request.close()
                box.wait_for(lambda: reloads(box), "the reload")
                assert box.get("/wait.php?in=sleep&s=0").body == b"done"
            finally:
                applying.send_signal(signal.SIGKILL)
                if applying.poll() is None:  # nsenter stops along with its command.
                    os.kill(applying.pid, signal.SIGCONT)

    box.run("flock", "/var/lib/tuner/journal/lock", "true")
    notice = "from tuner.apply.history import *; from tuner.host.live import *;"
    said = box.run(sys.executable, "-c", f"{notice} print(unfinished_notice(LiveHost()))").stdout
    assert "Apply 1 did not finish" in said
    assert outcome(box, "apply", *plan)["number"] == 2  # It restores the first, then goes on.
    outcome(box, "rollback")
    assert etc_state(box) == first


@pytest.mark.slow
def test_workers_go_back_to_work_by_themselves_if_the_drain_itself_hangs(sandbox):
    box = started(sandbox)
    drain = (
        "from tuner.apply.services.fpm_drain import *; import sys;"
        f"drain = Drain({box.fpm_pid}, pools_of({box.fpm_pid}, ()), 4);"
        "print(wait_for(drain.all_parked, 30), flush=True);"
        "sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    with box.popen(sys.executable, "-c", drain, **pipes) as hanging:
        assert hanging.stdout.readline() == "True\n"
        for pm in POOLS:
            assert box.get(f"/{pm}/wait.php?in=sleep&s=0").body == b"done"


@pytest.mark.parametrize(("prefix", "turns"), [((), 7), (IN_DOCKER, 40)])  # In 20 s.
def test_idle_workers_have_connections_for_every_turn_before_a_new_request(sandbox, prefix, turns):
    box = started(sandbox)
    box.write("/var/www/html/static/held.php", HELD)
    drain = (
        "from tuner.apply.services.fpm_drain import *;"
        f"drain = Drain({box.fpm_pid}, pools_of({box.fpm_pid}, ['127.0.0.1:9001']), 20);"
        "print(*(x.waiting for x in listeners() if x.address == ('127.0.0.1', 9001)))"
    )

    with a_request_in_progress(box, "/static/held.php"):
        waiting = int(box.run(*prefix, sys.executable, "-c", drain).stdout)

    assert waiting >= 3 * turns


@pytest.mark.slow
def test_a_request_that_outlasts_the_drain_is_left_to_finish(sandbox, plan):
    box = started(sandbox)
    first = etc_state(box)

    with a_request_in_progress(box), load(box, *["/dynamic/wait.php?in=sleep&s=0.1"] * 3) as others:
        failed = outcome(box, "apply", *plan, status=3)

    assert "an open connection was still there after 30 s" in failed["error"]
    assert list(others) == [(200, True)]
    assert (reloads(box), etc_state(box)) == (0, first)
    assert "on signal 9" not in box.read(LOG)


@pytest.mark.slow
@pytest.mark.parametrize("prefix", [(), IN_DOCKER])
def test_requests_of_15_seconds_that_always_overlap_all_finish(sandbox, plan, prefix):
    box = started(sandbox)
    pages = [f"/static/wait.php?in=sleep&s={seconds}" for seconds in (15, 11)]

    with load(box, *pages, *["/dynamic/wait.php?in=sleep&s=0.1"] * 3) as answers:
        # The hold leaves 5 s to spare. On a starved machine tuner rightly gives up, and undoes it.
        for _ in range(3):
            done = box.run(*prefix, *TUNER, "apply", "--yes", *plan, check=False)
            if "was not reloaded" not in " ".join(done.stderr.split()):
                break

    assert done.returncode == 0, done.stderr
    assert (list(answers), reloads(box)) == ([(200, True)], 1)
    assert "on signal 9" not in box.read(LOG)


@pytest.mark.parametrize(
    ("mpm", "prefix"),
    [
        ("event", ()),
        pytest.param("event", IN_DOCKER, marks=pytest.mark.slow),
        pytest.param("prefork", (), marks=pytest.mark.slow),
    ],
)
def test_connections_that_apache_keeps_open_lose_no_request(sandbox, plan, mpm, prefix):
    box = started(sandbox, handler=REUSE, mpm=mpm, static="pm.max_children = 16")

    with load(box, *["/static/wait.php?in=sleep&s=0.05"] * 3) as answers:
        apply_and_roll_back(box, plan, prefix)

    assert list(answers) == [(200, True)]


def test_sockets_that_cannot_be_found_refuse_the_apply_before_any_change(sandbox, plan):
    box = sandbox(php="fpm")
    box.start()
    moved = "listen = /run/php/moved.sock\n"
    box.write(f"/etc/php/{box.php_version}/fpm/pool.d/www.conf", moved, append=True)

    done = box.run(*IN_DOCKER, *TUNER, "apply", "--yes", *plan, check=False)

    assert "cannot see its sockets" in " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 3
    assert not box.path("/var/lib/tuner/journal/000001").exists()
