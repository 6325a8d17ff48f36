"""What each reader makes of awkward files. Nothing runs."""

from dataclasses import replace

import pytest

from tests.support.trees import write_tree
from tuner.host.base import Process
from tuner.host.root import RootHost
from tuner.httpd.semantics.patterns import leading_path
from tuner.model.unknown import known
from tuner.pools.backends import backend_limit
from tuner.probe.backends import gunicorn, puma, tomcat, uwsgi
from tuner.probe.backends.program import AppServer

PUMA_UNIT = {
    "/proc/7/cgroup": "0::/system.slice/shop.service\n",
    "/etc/systemd/system/shop.service": "[Service]\nEnvironment=RAILS_MAX_THREADS=9\n"
    "ExecStart=/usr/bin/bundle exec puma -e production\n",
}


@pytest.fixture
def read(tmp_path):
    def backend(reader, command, files, **environment):
        write_tree(tmp_path, {"/srv/app/README": "", **files})
        host, parent = (
            RootHost(str(tmp_path)),
            Process(7, 1, "app", (*command.split(),), 0, 0, 0, 1),
        )
        children = [parent._replace(pid=pid, parent_pid=7) for pid in (8, 9)]
        program = AppServer(host, host, "8009", parent, children, "uwsgi", "/srv/app", environment)
        assert reader.recognises(program)
        return reader.read(replace(program, children=()) if reader is tomcat else program)

    return backend


@pytest.mark.parametrize(
    ("options", "text", "limit"),
    [
        ("", "count = 4\nthreads: int = count\n", 8),
        ("", "threads = 4\ndef on_starting(server):\n    threads = 1\n", 8),
        ("", "threads = 4\nif DEBUG:\n    threads = 1\n", None),
        ("", "from base import *\n", None),
        ("", "threads = (\n", None),
        ("", "threads = '\0'", None),
        ("--threads 2", "threads = cpu_count()\n", 4),
        ("-k uvicorn.workers.UvicornWorker", "threads = 4\n", None),
        ("-c missing.py", "", None),
    ],
)
def test_gunicorn(read, options, text, limit):
    files = {"/srv/app/gunicorn.conf.py": text}

    assert known(backend_limit(read(gunicorn, f"python3 -m gunicorn {options} a", files))) == limit


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("[uwsgi]\nprocesses = 4\nini = more.ini\n", 12),
        ("[uwsgi]\nini = more.ini\n;threads = 9\nthreads = 5\n", 5),
        ("[uwsgi]\nprocesses = %(%k * 2)\n", 2),  # As many as run.
        ("[uwsgi]\nini = app.ini\n", 2),
        ("[uwsgi]\ngevent = 100\n", None),
    ],
)
def test_uwsgi(read, text, limit):
    files = {"/srv/app/app.ini": text, "/srv/app/more.ini": "[uwsgi]\nthreads = 3\n"}

    assert known(backend_limit(read(uwsgi, "uwsgi --ini app.ini", files))) == limit


@pytest.mark.parametrize(
    ("inside", "name", "limit"),
    [
        ('<!-- <Connector port="8009" maxThreads="5"/> --><Connector port="8009"/>', "", 200),
        ('<Connector port="8080" maxThreads="5"/><Connector port="${ajp}" maxThreads="6"/>', "", 6),
        ('<Connector port="8009" maxThreads="${unset:-7}"/>', "", 7),
        (
            '<Executor name="e" maxThreads="8"/><Connector port="8009" executor="e"/>',
            "",
            8,
        ),
        ('<Connector port="8009" maxConnections="9"/>', "maxConnections", 9),
        ('<Connector port="8009" useVirtualThreads="true"/>', "", None),
        ('<Connector port="8009" maxThreads="${hunter2}"/>', "", None),
        ('<Connector port="8009"', "", None),
    ],
)
def test_tomcat(read, inside, name, limit):
    files = {"/srv/tc/conf/server.xml": f"<Server>{inside}</Server>"}

    backend = read(tomcat, "java -Dcatalina.base=/srv/tc -Dajp=8009", files)

    assert (backend.threads.name, known(backend_limit(backend))) == (name or "maxThreads", limit)
    assert "hunter2" not in repr(backend)


@pytest.mark.parametrize(
    ("text", "unit", "limit"),
    [
        ("threads 0, 16\n", {}, 32),
        ('n = ENV.fetch("RAILS_MAX_THREADS", 3)\nthreads n, n\n', PUMA_UNIT, 18),
        ("n = Integer(ENV['OTHER'] || 4)\nthreads(1, n)\n", PUMA_UNIT, 8),
        ('threads 1, ENV.fetch("RAILS_MAX_THREADS") { 5 }\n', {}, None),
        ("if production\n  threads 8, 8\nend\n", PUMA_UNIT, None),
        ("", PUMA_UNIT, 10),
        ("", {}, None),
    ],
)
def test_puma(read, text, unit, limit):
    backend = read(
        puma, "puma 6.4.2 (tcp://0.0.0.0:3000)", {"/srv/app/config/puma.rb": text, **unit}
    )

    assert known(backend_limit(backend)) == limit


@pytest.mark.parametrize(
    ("regex", "path"),
    [
        ("^/api/(.*)$", "/api/"),
        ("^/?app/(a|b)", "/app/"),
        ("^/apis?/", "/api"),
        ("^/a|^/b", "/"),
        ("/api/", "/"),
        ("!^/static/", "/"),
    ],
)
def test_what_a_pattern_begins_with(regex, path):
    assert leading_path(regex) == path
