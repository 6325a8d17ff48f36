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
    load = ("ab", "-q", "-r", "-c", count, "-t", 120, f"http://127.0.0.1{path}")
    with box.popen(*load, stdout=subprocess.DEVNULL) as clients:
        options = ("--interval", "0.3", "--duration", seconds)
        lines = box.run(sys.executable, "-m", "tuner", "watch", *options).stdout
        clients.terminate()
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


def test_the_site_that_filled_its_own_limit_is_the_one_raised(sandbox):
    box = sandbox(memory_bytes=2 << 30)
    modules.php_cgi(box)
    hosts = []
    for name in ("blog", "shop", "wiki"):
        root, wrapper = f"/var/www/{name}", f"/var/www/bin/{name}/php"
        box.write(f"{root}/waits.php", box.read("/var/www/html/waits.php"))
        box.write(wrapper, f"#!/bin/sh\nexec /usr/bin/php-cgi{box.php_version}\n")
        box.run("chmod", "755", wrapper)
        site = modules.FCGID_SITE.replace("/usr/bin/php-cgi{}", wrapper)
        site = site.replace("/var/www/html", root)
        hosts.append(f"ServerName {name}\nFcgidMaxProcessesPerClass 4\n{site}")
    box.write(modules.SITE, "".join(map(modules.VIRTUAL_HOST.format, hosts)))
    box.start()
    ab(box, "/waits.php", body_bytes=4, count=2, seconds=3, host="blog")
    only = ("--only", "fcgid-sizing")
    assert "Fcgid" not in box.tuner("diff", *only).stdout

    ab(box, "/waits.php", body_bytes=4, count=40, seconds=8, host="shop")
    drain(box, 30)
    outcome(box, "apply", *only)

    sites = box.read(modules.SITE).split("<VirtualHost")[1:]
    assert ["FcgidMaxProcessesPerClass 4\n" in x for x in sites] == [True, False, True]
    assert ab(box, "/waits.php", body_bytes=4, count=40, seconds=4, host="shop").failed == 0
    assert len(box.run("pgrep", "php-cgi").stdout.split()) > 4


def test_what_mod_fcgid_logs_of_slow_pages_and_uploads_is_explained(sandbox):
    box = sandbox()
    modules.php_cgi(box)
    box.write(DROP, "FcgidIOTimeout 1\n")
    box.write("/var/www/html/hangs.php", "<?php sleep(30);")
    box.write("/tmp/upload", "x" * 200_000)
    box.start()
    box.get("/hangs.php")
    box.run("ab", "-n", 1, "-p", "/tmp/upload", "http://127.0.0.1/waits.php", check=False)
    report = box.tuner("recommend", "--only", "backend-failures").stdout

    assert "FcgidIOTimeout" in report
    assert "FcgidMaxRequestLen" in report
