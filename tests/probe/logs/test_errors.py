import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.probe.logs.lines import T0, line, read
from tests.support.advice import POOL, SITE
from tuner.host.base import Output
from tuner.host.view import HostView
from tuner.model.process import Unit
from tuner.probe.logs.read import read_logs

NEW = "[Tue Nov 14 22:13:20.000000 2023] [core:error] [pid 1:tid 2] "
OLD = "[Tue Nov 14 22:13:20 2023] [error] "
FPM = "[14-Nov-2023 22:13:20] WARNING: [pool www] "
CLIENT = "[client 203.0.113.9:5] "
WORKERS = "AH00484: server reached MaxRequestWorkers setting, consider raising it"
THREAD = "AH00480: ap_thread_create: unable to create worker thread"
DISPATCH = "AH01075: Error dispatching request to : (polling)"
SCRIPT = "child 5, script '/a.php' (request: \"GET /seems busy\") "


@pytest.mark.parametrize(
    ("text", "kind", "more"),
    [
        (NEW + WORKERS, "workers", {"code": "AH00484"}),
        (OLD + "server reached MaxClients setting, consider raising it", "workers", {}),
        ("2023-11-14 23:13:20.000000 +0100 [error] " + WORKERS, "workers", {}),
        ('{"time":"2023-11-14T22:13:20Z","text":"' + WORKERS + '"}', "workers", {}),
        (NEW + "AH03490: scoreboard is full, not at MaxRequestWorkers.", "scoreboard", {}),
        (NEW + "(1)Operation not permitted: " + THREAD, "threads",
         {"errno": 1, "cause": "Operation not permitted"}),
        (NEW + "(11)Resource temporarily unavailable: " + THREAD, "threads", {"errno": 11}),
        (OLD + "(12)Cannot allocate memory: fork: Unable to fork new process", "fork",
         {"errno": 12}),
        (NEW + "(24)Too many open files: AH02179: apr_socket_accept", "descriptors", {"errno": 24}),
        (NEW + "(70007)The timeout specified has expired: " + CLIENT + DISPATCH,
         "backend-timeout", {"code": "AH01075"}),
        (NEW + "(104)Connection reset by peer: " + CLIENT + DISPATCH, "backend-failed", {}),
        (NEW + "(111)Connection refused: AH00957: FCGI: attempt to connect to x failed",
         "backend-down", {"errno": 111}),
        (NEW + "AH00052: child pid 7 exit signal Segmentation fault (11)", "crash", {}),
        (NEW + CLIENT + "AH01071: Got error 'PHP message: PHP Fatal error:  Allowed memory size"
         " of 1024 bytes exhausted'", "php-memory", {"limit": 1024}),
        (NEW + CLIENT + "PHP Warning:  mysqli_connect(): (08004/1040): Too many connections",
         "database-connections", {}),
        (FPM + "server reached pm.max_children setting (5), consider raising it", "fpm-children",
         {"pool": "www", "limit": 5}),
        (FPM + "server reached max_children setting (7), consider", "fpm-children", {"limit": 7}),
        (FPM + SCRIPT + "executing too slow (5.1 sec), logging", "fpm-slow", {}),
        (FPM + SCRIPT + "execution timed out (31 sec), terminating", "fpm-timeout", {}),
        (FPM + "child 5 exited on signal 9 (SIGKILL) after 3 seconds", "fpm-killed", {}),
        ("1700000000.000000 web kernel: Out of memory: Killed process 9 (apache2) total-vm:1kB",
         "oom", {"cause": "apache2"}),
    ],
)  # fmt: skip
def test_each_limit(server, text, kind, more):
    host = server(files={"/var/log/apache2/error.log": f"{text}\n{text}\n"}).subject()

    (hit,) = read_logs(host.host, host.facts).hits

    assert (hit.kind, hit.count, hit.last_at) == (kind, 2, T0)
    assert {name: getattr(hit, name) for name in more} == more


@pytest.mark.parametrize(
    "text",
    [
        NEW + CLIENT + "AH00128: File does not exist: /" + WORKERS,
        NEW + CLIENT + "AH01630: no, referer: PHP Warning: Too many connections",
        NEW + "[remote 203.0.113.9:5] AH01618: user server reached MaxClients not found: /",
        *(
            NEW + "(70007)The timeout has expired: " + CLIENT + DISPATCH.replace("polling", doing)
            for doing in ("reading input brigade", "passing brigade to output filters")
        ),
        OLD + CLIENT + "user server reached MaxClients not found: /",
        FPM + "child 5 exited on signal 15 (SIGTERM) after 3 seconds",
        FPM + 'child 5 said into stderr: "server reached pm.max_children setting (5)"',
        "1700000000.0 web kernel: Out of memory: Killed process 9 (firefox)",
    ],
)
def test_other_text_is_no_hit(text):
    logs = read(text)

    assert (logs.error_files, logs.hits) == (("log0",), ())


def test_the_corpus(shared):
    logs = read((shared / "corpus/samples/error-log/beats-mixed-2.2-2.4.log").read_bytes())

    assert (logs.error_files, logs.hits, logs.unread, logs.traffic) == (("log0",), (), (), None)


def test_a_containers_output_holds_both_kinds_of_line():
    logs = read([line(), NEW + WORKERS + "\n", line()])

    assert (logs.traffic.requests, logs.traffic.unparsed_lines, len(logs.hits)) == (2, 0, 1)


def test_times_are_in_the_hosts_zone(server):
    zone = Path("/usr/share/zoneinfo/Asia/Tokyo")
    if not zone.exists():
        pytest.skip("tzdata is not installed")
    files = {"/var/log/apache2/error.log": NEW + WORKERS, "/etc/localtime": zone.read_bytes()}
    host = server(files=files).subject()

    assert read_logs(host.host, host.facts).hits[0].last_at == T0 - 9 * 3600


@pytest.mark.parametrize(
    ("events", "edited", "workers", "children"),
    [
        ("hit start hit", {}, 2, 2),  # A reload by logrotate.
        ("hit start hit", {SITE: 30}, 1, 2),
        ("hit hit start hit start", {SITE: 30}, 1, 3),  # Between the edit and the reload.
        ("hit hit", {SITE: 30}, 2, 2),  # Edited, and never loaded.
        ("hit start", {POOL: 30}, 0, 0),
    ],
)
def test_a_hit_from_before_the_change_is_history(server, events, edited, workers, children):
    apache = {"hit": WORKERS, "start": "AH00489: Apache configured -- resuming normal operations"}
    fpm = {
        "hit": "server reached pm.max_children setting (5)",
        "start": "ready to handle connections",
    }

    def log(prefix, texts):
        minutes = enumerate(events.split(), 13)
        return "".join(prefix.replace(":13:", f":{n}:") + texts[x] + "\n" for n, x in minutes)

    files = {"/var/log/apache2/error.log": log(NEW, apache), "/var/log/php-fpm.log": log(FPM, fpm)}
    host = server("MaxRequestWorkers 100\n", php="fpm", files=files)
    for path in (SITE, POOL):
        os.utime(host.root / path[1:], (0, T0 + edited.get(path, -86400)))
    subject = host.subject()

    hits = {hit.pool: hit.count_since_change for hit in read_logs(subject.host, subject.facts).hits}

    assert hits == {None: workers, "php8.2-fpm/www": children}


@pytest.mark.parametrize(("config", "count"), [("ErrorLog syslog:local1\n", 1), ("", 0)])
def test_the_journal_is_read_only_where_the_log_goes_there(server, config, count):
    class WithJournal(HostView):
        def query(self, argv, env=None):
            ours = "--unit=apache2.service" in argv
            return Output(0, f"{T0}.000000 web apache2[1]: {WORKERS}\n" * ours, "")

    subject = server(config).subject()
    host, facts = WithJournal(subject.host), subject.facts
    host.live = True
    apache = replace(facts.apache, unit=Unit("apache2.service", ()))
    facts = replace(facts, apache=apache, system=replace(facts.system, systemd=True))

    assert [hit.last_at for hit in read_logs(host, facts).hits] == [T0] * count


@pytest.mark.parametrize(
    ("text", "backend"),
    [
        ("AH01102: error reading status line from remote server app:8080, referer: x", "app:8080"),
        ("AH00957: http: attempt to connect to 10.0.0.1:8080 (app:8080) failed", "app:8080"),
        ("AH00957: HTTP: attempt to connect to 10.0.0.1:8080 (app) failed", "app"),
        ("AH02454: HTTP: attempt to connect to Unix domain socket /run/a (b) failed", "/run/a"),
        ("AH00940: HTTP: disabled connection for (app:8080)", "app:8080"),
        ("AH01075: Error dispatching request to app:8080: (polling)", "app:8080"),
        ("AH01102: error reading status line from remote server not.configured:80", ""),
    ],
)
def test_a_failure_names_its_backend_if_the_configuration_does(server, text, backend):
    config = "ProxyPass /a http://app:8080/\nProxyPass /b unix:/run/a|http://b/\n"
    files = {"/var/log/apache2/error.log": f"{NEW}{text}\n"}
    host = server(config, modules=["proxy"], files=files).subject()

    assert [hit.backend for hit in read_logs(host.host, host.facts).hits] == [backend]
