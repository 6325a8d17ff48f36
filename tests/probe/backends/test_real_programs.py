"""Debian's own gunicorn, uWSGI, Tomcat and Puma behind a real Apache. They are downloaded."""

import json
import re
import sys
from pathlib import Path

import pytest

from benchmarks import app_servers
from benchmarks.app_servers import APP
from benchmarks.load import ab
from tests.support.sandbox import ERROR_LOG, Sandbox

pytestmark = pytest.mark.slow

SOCKET = "/run/app.sock"
PLUGIN = Path("/usr/bin/python3").resolve().name.replace(".", "")  # As python311.
UWSGI = ["uwsgi-core", "--plugins-dir", "/usr/lib/uwsgi/plugins", "--plugin", PLUGIN]
PREFORK = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 8000), backlog=512)
for _ in range(3):
    while not os.fork():
        while True:
            with server.accept()[0] as client:
                client.recv(65536)
                time.sleep(0.1)
                client.sendall(b"HTTP/1.0 200 OK\\r\\nContent-Length: 4\\r\\n\\r\\ndone")
os.wait()
"""


@pytest.fixture
def box():
    with Sandbox("event") as box:
        app_servers.wsgi_page(box, wait_ms=100)
        yield box


def probed(box, tmp_path):
    """`(program, processes, threads, queue)` of the one backend, from a snapshot."""
    box.start()
    assert box.get("/page").body == b"done", box.read(ERROR_LOG)
    box.tuner("probe", "--output", tmp_path / "snapshot.json")
    text = (tmp_path / "snapshot.json").read_text()
    assert "hunter2" not in text
    (backend,) = json.loads(text)["facts"]["backends"].values()
    values = (backend[name].get("effective") for name in ("processes", "threads", "queue"))
    return backend["program"], *values


def report_after(box, clients, seconds=3):
    ab(box, "/page", body_bytes=4, count=clients, seconds=seconds)
    box.wait_for(lambda: "MaxRequestWorkers" in box.read(ERROR_LOG), "Apache to fill")
    return json.loads(box.tuner("recommend", "--format", "json").stdout)


def changes_of(report):
    return {x["name"]: x for found in report["findings"] for x in found["changes"]}


def wait_for_workers(box, name, count):
    box.wait_for(lambda: int(box.run("pgrep", "-c", name).stdout) > count, "its workers")


@pytest.mark.parametrize(
    ("options", "file", "environment", "threads"),
    [
        (["-w", "2"], "", {}, "1"),
        (["--workers=2", "--threads", "3"], "threads = 9\npassword = 'hunter2'\n", {}, "3"),
        ([], "workers = 1 + 1\nthreads = 9\n", {"GUNICORN_CMD_ARGS": "--threads=4"}, "4"),
        (["-w2"], "import os\nthreads = int(os.environ.get('T', 2))\n", {"T": "6"}, "6"),
        (["-w2"], "threads = 2 - 1\n", {}, "1"),  # Sync workers show what they are.
    ],
)
def test_gunicorn(box, tmp_path, options, file, environment, threads):
    app_servers.install(box, "gunicorn")
    app_servers.proxy(box, f"ProxyPass / unix:{SOCKET}|http://app/", "proxy_http")
    box.write(f"{APP}/gunicorn.conf.py", file)
    argv = ["gunicorn", "--bind", f"unix:{SOCKET}", *options, "app"]
    app_servers.start(box, argv, SOCKET, env=environment)
    wait_for_workers(box, "gunicorn", 2)

    assert probed(box, tmp_path) == ("gunicorn", "2", threads, "2048")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--ini", "app.ini"], ("2", "3", "100")),
        (["--ini", "app.ini", "--threads", "4", "-l", "64"], ("2", "4", "64")),
        (["--threads=4", "app.ini"], ("2", "3", "100")),
        (["--ini", "app.ini", "--auto-procname"], ("2", "3", "100")),
    ],
)
def test_uwsgi(box, tmp_path, options, expected):
    app_servers.install(box, "uwsgi")
    app_servers.proxy(box, "ProxyPass / uwsgi://127.0.0.1:3032/", "proxy_uwsgi")
    lines = "master = true\nsocket = 127.0.0.1:3032\nwsgi-file = app.py\nworkers = 2\nthreads = 3\n"
    box.write(f"{APP}/app.ini", f"[uwsgi]\n{lines}env = KEY=hunter2\n[other]\nthreads = 8\n")
    app_servers.start(box, [*UWSGI, *options], 3032)
    box.wait_for(lambda: len(box.run("pgrep", "-wi", "uwsgi").stdout.split()) > 6, "its threads")

    assert probed(box, tmp_path) == ("uWSGI", *expected)


def test_uwsgi_over_fastcgi_is_named_and_sized(box):
    app_servers.install(box, "uwsgi")
    app_servers.proxy(box, "ProxyPass / fcgi://127.0.0.1:3032/", "proxy_fcgi")
    options = ["--master", "--fastcgi-socket", "127.0.0.1:3032", "--wsgi-file", "app.py", "-p", "8"]
    app_servers.start(box, [*UWSGI, *options], 3032)
    box.start()

    report = report_after(box, 200, 6)

    assert report["bottleneck"] in ("backend", "cpu")  # The machine may be busy.
    assert int(changes_of(report)["listen"]["recommended"]) >= 150


def test_puma(box, tmp_path):
    app_servers.install(box, "puma")
    rule = "RewriteEngine On\nRewriteRule ^(.*) http://127.0.0.1:9292$1 [P]"
    box.write("/etc/apache2/sites-enabled/000-default.conf", f"{rule}\n")
    box.enable("proxy", "proxy_http", "rewrite")
    box.write(f"{APP}/config.ru", "run ->(_) { [200, {}, ['done']] }\n")
    most = 'most = ENV.fetch("RAILS_MAX_THREADS") { 5 }'
    box.write(f"{APP}/config/puma.rb", f"{most}\nthreads most, most\nworkers 2\n")
    app_servers.start(box, ["puma"], 9292, env={"RAILS_MAX_THREADS": "7"})
    if "puma 4." in box.run("ps", "-eo", "args").stdout:
        pytest.skip("Puma 4's threads have no names to count")
    name = re.compile(r"puma srv tp \d")
    box.wait_for(lambda: len(name.findall(box.run("ps", "-eLo", "comm").stdout)) == 14, "threads")

    assert probed(box, tmp_path) == ("Puma", "2", "7", "1024")


def test_another_program_is_counted_by_its_processes(box, tmp_path):
    app_servers.proxy(box, "ProxyPass / http://127.0.0.1:8000/", "proxy_http")
    app_servers.start(box, [sys.executable, "-c", PREFORK], 8000)

    assert probed(box, tmp_path)[1:] == ("3", "1", "512")


def test_tomcat_hangs_under_load(box):
    """From a public report: 40 workers before 10 threads, and timeouts over AJP."""
    app_servers.tomcat_page(box, 1000, {"maxThreads": 10})
    app_servers.proxy(box, "ProxyPass / ajp://127.0.0.1:8009/ timeout=3", "proxy_ajp")
    mpm = "StartServers 2\nThreadsPerChild 20\nMaxRequestWorkers 40\nMinSpareThreads 5\n"
    box.write("/etc/apache2/mods-available/mpm_event.conf", mpm)
    app_servers.start_tomcat(box)
    box.start()

    report = report_after(box, 80, 10)

    assert "AH01030" in box.read(ERROR_LOG)
    assert "AH00878" in box.read(ERROR_LOG)
    assert report["bottleneck"] == "backend"
    changes = changes_of(report)
    assert "MaxRequestWorkers" not in changes
    assert int(changes["maxThreads"]["recommended"]) > 10
    assert (changes["maxThreads"]["kind"], changes["maxThreads"]["line"]) == ("tomcat", 3)


def test_a_tomcat_with_room_grows_with_a_full_apache(box):
    app_servers.tomcat_page(box, 1000)
    app_servers.proxy(box, "ProxyPass / ajp://127.0.0.1:8009/", "proxy_ajp")
    app_servers.start_tomcat(box)
    box.start()

    report = report_after(box, 600, 10)

    changes = changes_of(report)
    assert report["bottleneck"] == "workers"
    assert int(changes["MaxRequestWorkers"]["recommended"]) > 200
    assert int(changes["maxThreads"]["recommended"]) > 200


def test_a_live_sample_tells_two_sites_apart(box):
    app_servers.install(box, "gunicorn")
    app_servers.wsgi_page(box, wait_ms=500)
    site = "<VirtualHost *:80>\nServerName {0}\nProxyPass / unix:/run/{0}.sock|http://{0}/\n"
    sites = (f"{site.format(name)}</VirtualHost>\n" for name in ("busy", "calm"))
    box.write("/etc/apache2/sites-enabled/000-default.conf", "".join(sites))
    box.enable("proxy", "proxy_http")
    for path in ("/run/busy.sock", "/run/calm.sock"):
        app_servers.start(box, ["gunicorn", "--bind", f"unix:{path}", "--threads=3", "app"], path)
    box.start()

    with box.popen("ab", "-q", "-c", 40, "-t", 60, "http://127.0.0.1/page") as load:
        box.wait_for(lambda: box.read("/proc/1/net/unix").count("busy.sock") > 30, "a queue")
        watched = box.tuner("recommend", "--format", "json").stdout
        load.kill()

    report = json.loads(watched)
    assert "all 3 workers of gunicorn on /run/busy.sock" in report["diagnosis"]["sentence"]
    assert report["bottleneck"] == "backend"
    assert changes_of(report)["threads"]["scope"] == "/run/busy.sock"
    assert "MaxRequestWorkers" not in changes_of(report)
