"""Debian's own mod_wsgi, mod_fcgid and Passenger: a peak, the advice, apply and rollback."""

import json
import subprocess
import sys

import pytest

from benchmarks.load import ab, drain
from tests.apply.hosts import etc_state, outcome
from tests.support import modules
from tuner.formats.snapshot.store import load_snapshot

pytestmark = pytest.mark.slow

DROP = "/etc/apache2/conf-enabled/limits.conf"
HOSTS = {
    "wsgi": (modules.django, "", "/waits", "wsgi/shop", 1, 15),
    "fcgid": (modules.php_cgi, "FcgidMaxProcessesPerClass 4\n", "/waits.php", "fcgid", 4, 4),
    "passenger": (modules.rack, "PassengerMaxPoolSize 4\n", "/", "passenger", 4, 4),
}


def watched(box, path, seconds, count=40):
    """The most that `tuner watch` saw busy in each pool during a load, and the most queued."""
    load = ("ab", "-q", "-r", "-c", count, "-t", seconds, f"http://127.0.0.1{path}")
    with box.popen(*load, stdout=subprocess.DEVNULL):
        options = ("--interval", "0.3", "--duration", seconds)
        lines = box.run(sys.executable, "-m", "tuner", "watch", *options).stdout
    drain(box, 30)
    words = (x.partition("=") for x in lines.split() if "+" in x)
    seen = [(key, int(x.partition("/")[0]), int(x.partition("+")[2])) for key, _, x in words]
    return {key: [max(x[n] for x in seen if x[0] == key) for n in (1, 2)] for key, *_ in seen}


@pytest.mark.parametrize("module", HOSTS)
def test_a_full_pool_is_named_raised_and_put_back(sandbox, tmp_path, module):
    site, config, path, key, processes, limit = HOSTS[module]
    box = sandbox(memory_bytes=2 << 30)
    site(box)
    box.write(DROP, config)
    box.start()
    box.get(path)
    ab(box, path, body_bytes=4, count=40, seconds=8)
    drain(box, 30)

    box.tuner("probe", "--output", tmp_path / "host.json")
    facts = load_snapshot(str(tmp_path / "host.json"))
    (application,) = facts.applications
    apache = {x.pid for x in facts.apache.service.children}
    assert (application.key, len(application.processes)) == (key, processes)
    assert apache.isdisjoint(x.pid for x in application.processes)

    only = ("--only", f"{module}-sizing")
    live, saved = (
        json.loads(box.tuner("recommend", "--format", "json", *only, *source).stdout)
        for source in ((), ("--snapshot", tmp_path / "host.json"))
    )
    assert live["bottleneck"] == saved["bottleneck"] == module
    busy, queued = watched(box, path, 3)[key]
    assert busy == limit
    assert queued > 0

    before = etc_state(box)
    outcome(box, "apply", *only)
    assert watched(box, path, 6)[key][0] > limit
    outcome(box, "rollback")
    assert etc_state(box) == before
    assert watched(box, path, 4)[key][0] <= limit


def test_groups_are_told_apart_even_with_as_many_threads_as_apache(sandbox):
    box = sandbox()
    modules.django(box)
    modules.django_group(box, "threads=24")
    box.write(DROP, "WSGIDaemonProcess blog processes=2 threads=3 display-name=%{GROUP}\n")
    box.start()
    box.get("/waits")

    def processes(**options):
        facts = json.loads(box.tuner("probe", "--format", "json", **options).stdout)["facts"]
        return {x["key"]: len(x["processes"]) for x in facts["applications"]}

    assert processes() == {"wsgi/blog": 2, "wsgi/shop": 1}
    assert processes(user="nobody") == {"wsgi/blog": 2, "wsgi/shop": 0}


def test_timeouts_of_a_real_daemon_are_reported(sandbox):
    box = sandbox()
    modules.django(box)
    modules.django_group(box, "socket-timeout=1")
    box.write("/srv/shop/shop/wsgi.py", "import time\ntime.sleep(60)\n")
    box.start()

    assert box.get("/").status == 504
    patch = box.tuner("diff", "--patch", "--risky", "--only", "wsgi-groups").stdout
    assert "+    WSGIApplicationGroup %{GLOBAL}\n" in patch
