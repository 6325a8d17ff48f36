"""A stop and start is short, is never left halfway, and brings Apache back as it ran."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.apply.hosts import BURST, outcome
from tests.support.sandbox import APACHE_PID_FILE

TUNER = (sys.executable, "-m", "tuner")
RESTART = ("apply", "--yes", "--allow-restart", *BURST)
SHOW = (
    "ps -o ni=,cls= -p $0; ionice -p $0; cd /proc/$0; cat oom_score_adj limits;"
    " grep -E '^(Umask|Cpus_allowed_list)' status"
)
# What systemd does with KillSignal=SIGWINCH, but for its own bound of 90 s.
GRACEFUL_RESTART = f"""
from tuner.apply.services import apache
from tuner.apply.model import ApacheService
apache.GRACE_S = 0.2
pid = int(open("{APACHE_PID_FILE}").read())
unit = f"kill -WINCH {{pid}}; while kill -0 {{pid}}; do sleep 0.05; done; apache2ctl start"
service = ApacheService(pid, 0, 0, ("apache2",), "{APACHE_PID_FILE}", (), {{}})
apache.restart(service, (("sh", "-c", unit),))
"""


def traits(box):
    return box.run("sh", "-c", SHOW, box.apache_pid).stdout


def test_apache_inherits_nothing_from_the_way_tuner_was_started(sandbox):
    box = sandbox()
    own = 'umask 027; exec nice -n 2 ionice -c 2 -n 1 choom -n 100 -- "$@"'
    box.run("sh", "-c", own, "sh", "prlimit", "--stack=9000000:", "apache2ctl", "start")
    box.wait_for(lambda: box.apache_pid)
    before, old = traits(box), box.apache_pid
    meek = ("nice", "-n", "4", "ionice", "-n", "7", "choom", "-n", "700", "--", "chrt", "-b", "0")
    meek += ("taskset", "-c", min(os.sched_getaffinity(0)), "prlimit", "--fsize=99000000:")

    said = box.run(*meek, *TUNER, *RESTART).stdout

    assert box.apache_pid != old
    assert traits(box) == before
    assert "tuner's own" not in said


def test_what_cannot_be_given_back_is_said_before_the_question(sandbox):
    box = sandbox()
    box.start()
    meek = ("nice", "-n", "1", "setpriv", "--bounding-set=-sys_nice")

    said = box.run(*meek, *TUNER, "apply", "--dry-run", *BURST).stdout

    assert re.search("Apache will start with tuner's own [^:]*nice value", " ".join(said.split()))


@pytest.mark.parametrize(
    "blow", [signal.SIGSTOP, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_apache_is_started_whatever_happens_to_tuner_after_the_stop(sandbox, blow):
    box = sandbox()
    # Holds the stop command once it has done its work, until the test lets it go.
    wait = "while [ ! -e /run/go ]; do sleep 0.02; done"
    hook = f'[ "$1" != stop ] || trap "touch /run/stopped; {wait}" EXIT\n'
    box.write("/etc/apache2/envvars", hook, append=True)
    box.start()
    old = box.apache_pid

    with box.popen(*TUNER, *RESTART, stdout=subprocess.DEVNULL) as applying:
        try:
            box.wait_for(box.path("/run/stopped").exists, "the stop")
            applying.send_signal(blow)
            box.write("/run/go", "")
            box.wait_for(lambda: box.apache_pid not in (old, None), "the start")
            assert box.get("/").status == 200
        finally:
            applying.send_signal(signal.SIGKILL)
            if applying.poll() is None:  # nsenter stops along with its command.
                os.kill(applying.pid, signal.SIGCONT)


def test_one_slow_download_does_not_hold_up_a_graceful_stop(sandbox):
    box = sandbox()
    box.run("truncate", "--size=1G", "/var/www/html/large")
    box.start()
    old = box.apache_pid

    with box.socket() as download:
        download.connect(("127.0.0.1", 80))
        download.sendall(b"GET /large HTTP/1.0\r\n\r\n")
        assert download.recv(12).endswith(b"200")
        box.run(sys.executable, "-c", GRACEFUL_RESTART)

    assert box.apache_pid != old
    assert box.get("/").status == 200


def test_a_unit_that_stops_gracefully_is_named_before_the_question(sandbox):
    box = sandbox()
    box.start()
    box.write("/run/systemd/system/apache2.service.d/rhel.conf", "[Service]\nKillSignal=SIGWINCH\n")
    box.write("/run/cgroup", "0::/system.slice/apache2.service\n")
    box.run("mount", "--bind", "/run/cgroup", f"/proc/{box.apache_pid}/cgroup")

    planned = outcome(box, "apply", "--dry-run", *BURST)

    assert any("cuts them short after 5 s" in note for note in planned["notes"])
    assert planned["steps"][-1]["commands"][0].endswith(" && systemctl restart apache2.service")
    assert "one slow download" in planned["steps"][-1]["caution"]
