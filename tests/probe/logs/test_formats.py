import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.probe.logs.lines import T0, line, read
from tests.probe.logs.test_errors import NEW, WORKERS
from tuner.diagnosis.traffic import recent_traffic
from tuner.httpd.semantics.access_logs import access_logs
from tuner.model.selection import Selection
from tuner.probe.logs.stream import LogPart, LogReading
from tuner.probe.subject import open_subject

TIME = "[14/Nov/2023:22:13:20 +0000]"
REQUEST = '"GET /a?x=1 HTTP/1.1" 200 5'
DOCKER_TIME = "2023-11-14T22:13:20.123456789Z"
LINES = [
    (f'{TIME} 10.0.0.1 TLSv1.3 TLS_AES_256_GCM_SHA384 "GET /a HTTP/1.1" 200', None),
    (f'"10.0.0.1, 10.0.0.2" - - {TIME} {REQUEST}', None),
    (f'10.0.0.9 "10.0.0.1, ::1, 10.0.0.2, 10.0.0.3" - - {TIME} {REQUEST} 57000', 0.057),
    (f"10.0.0.9 (10.0.0.1, 10.0.0.2) - - {TIME} {REQUEST}", None),
    (f'10.0.0.9 - - {TIME} "10.0.0.1, 10.0.0.2" {REQUEST}', None),
    (f"10.0.0.1 - - {TIME} 57000 {REQUEST}", 0.057),
    (f"10.0.0.1 - - 57000 {TIME} {REQUEST}", 0.057),
    (f"57000 10.0.0.1 - - {TIME} {REQUEST}", 0.057),
    (f"10.0.0.1 - 57000 {TIME} {REQUEST}", None),  # A login.
    (f'10.0.0.1 - - {TIME} {REQUEST} "-" "curl" 0.057', 0.057),
    (f'10.0.0.1 - - {TIME} {REQUEST} "-" "curl" 431 0.057 0.050', 0.057),
    (f"host:10.0.0.1\ttime:{TIME}\treq:GET /a HTTP/1.1\tstatus:200\tsize:5\treferer:a b"
     "\treqtime_microsec:57000\tvhost:x y\tua:Mozilla/5.0 (X11; Linux)", 0.057),
    ("time:14/Nov/2023:22:13:20 +0000\tmethod:GET\turi:/a?x=1\tstatus:200\treqtime:0.057", 0.057),
    (f'{{"time":"{TIME}","request":"GET /a HTTP/1.1","status":200,"ua":"\\xff \\"b\\"",'
     '"duration":57000}', 0.057),
    ('{ "time":"2023-11-14T22:13:20.500Z", "remoteIP":"10.0.0.1", "request":"/a", "query":"?x",'
     ' "method":"GET", "status":"200" }', None),
    ('{"@timestamp": "2023-11-14T23:13:20+01:00", "http": {"path": "/a", "status_code": 200},'
     ' "tags": ["a", "b"], "user": null, "duration_ms": 57.0}', 0.057),
    ('{"ts":1700000000.25,"uri":"/a","status":200,"request_time":"0.057"}', 0.057),
    (f'{{"time":"{DOCKER_TIME}","url":"/a","status":200,"latency":57.3}}', None),  # In what unit?
]  # fmt: skip


@pytest.mark.parametrize(("text", "took_s"), LINES)
def test_a_format_is_recognised(text, took_s):
    traffic = read([text + "\n"] * 3).traffic

    assert (traffic.requests, traffic.unparsed_lines, traffic.first_at) == (3, 0, T0)
    assert traffic.busiest[0].path == "/a"
    assert traffic.statuses == ({} if "TLS" in text else {"200": 3})
    assert (traffic.latency_s and traffic.latency_s.most) == took_s
    assert not traffic.whole_second_durations


@pytest.mark.parametrize("number", [lambda n: 4000 + n % 5, lambda n: 33000 + n * 250])
def test_process_ids_and_ports_are_no_durations(number):
    traffic = read([f"10.0.0.1 - - {TIME} {number(n)} {REQUEST}\n" for n in range(100)]).traffic

    assert (traffic.requests, traffic.peak_concurrency) == (100, None)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: f"web_1  | {text}",
        lambda text: f"\x1b[36mshop-web-1  |\x1b[0m {DOCKER_TIME} {text}",
        lambda text: f"{DOCKER_TIME} {text}",
        lambda text: f"[pod/web-5d/httpd] {text}",
        lambda text: f"{DOCKER_TIME} stdout P {text[:9]}\n{DOCKER_TIME} stdout F {text[9:]}",
        lambda text: json.dumps({"log": text, "stream": "stdout", "time": DOCKER_TIME}) + "\n",
    ],
)
def test_a_containers_lines_read_as_the_servers_own(wrap):
    lines = [f"{NEW}{WORKERS}\n", *(line(T0 + n, took_s=n) for n in range(1, 30))]

    wrapped, plain = read(map(wrap, lines)), read(lines)

    assert (wrapped.traffic, wrapped.hits) == (plain.traffic, plain.hits)
    assert wrapped.week.points


def test_json_lines_need_not_have_the_same_fields():
    extras = [{}] * 20 + [{"user": None}, {"user": "jo"}, {"cache": "hit", "user": "jo"}]

    traffic = read([json.dumps({"ts": T0, "status": 200, **x}) + "\n" for x in extras]).traffic

    assert (traffic.requests, traffic.unparsed_lines) == (23, 0)


def test_a_format_with_a_bar_is_not_taken_for_composes():
    assert read(f"shop | {T0} /a", layout="%v | %{sec}t %U").traffic.requests == 1


def test_requests_are_found_among_far_more_errors():
    logs = read([f"{NEW}odd\n"] * 900 + [line()] + [f"{NEW}odd\n"] * 900)

    assert (logs.traffic.requests, logs.error_lines) == (1, 1800)


def test_one_error_line_does_not_hide_requests_in_an_unknown_format():
    logs = read([f"{NEW}odd\n"] + ["yesterday GET /a fine\n"] * 9)

    assert logs.traffic.unparsed_lines == 9
    assert "do not fit" in logs.unread[0].reason


OWN = f'::1 - - {TIME} "OPTIONS * HTTP/1.0" 200 -'


def test_apaches_own_requests_are_counted_apart():
    traffic = read([f"{OWN}\n"] * 5 + [line(path="/*")]).traffic

    assert (traffic.requests, traffic.own_requests, traffic.unparsed_lines) == (1, 5, 0)


def test_so_are_tuners_own_to_the_status_page():
    poll = f'127.0.0.1 - - {TIME} "GET /server-status?auto HTTP/1.0" 200 904 "-" "AGENT"\n'

    traffic = read([poll.replace("AGENT", x) for x in ("tuner", "tuner", "munin")]).traffic

    assert (traffic.requests, traffic.own_requests) == (1, 2)


SEEDS = [x for x, _ in LINES] + [OWN, NEW + "odd", NEW + WORKERS, "#0 {main}", "what", "{}"]


@given(
    st.lists(
        st.tuples(st.sampled_from(SEEDS), st.integers(0, 99), st.text('{"%\\\t:1', max_size=2))
    )
)
def test_every_line_is_accounted_for(damage):
    lines = [f"{seed[:at]}{new}{seed[at + len(new) :]}\n" for seed, at, new in damage]

    logs = read(lines)

    counts = [logs.error_lines, *logs.everyday_lines.values(), *(hit.count for hit in logs.hits)]
    if traffic := logs.traffic:
        counts += traffic.requests, traffic.unparsed_lines, traffic.own_requests
    assert sum(counts) == len(lines)


def test_a_hole_at_the_start_is_not_read(tmp_path):
    with (tmp_path / "log").open("wb") as stream:
        stream.seek(2**30)
        stream.write(line().encode())
    sizes = []

    chunks = LogReading(sizes.append).lines(LogPart("log", lambda: (tmp_path / "log").open("rb")))

    assert list(chunks) == [[line().encode().strip()]]
    assert sum(sizes) < 2**22


@pytest.mark.parametrize(("version", "wins"), [((2, 4, 62), "%t main"), ((2, 4, 63), "%t own")])
def test_which_nickname_wins(server, version, wins):
    host = server(
        "LogFormat '%t main' combined\n"
        "<VirtualHost *:80>\nLogFormat '%t own' combined\nCustomLog /l/a combined\n</VirtualHost>\n"
    )

    facts = open_subject(Selection(root=str(host.root), version=version)).facts

    assert [log.format for log in access_logs(facts.servers)] == [wins]


def test_apaches_own_requests_still_explain_the_kernels_connections(server):
    text = "".join(f"{line(T0 + n)}{OWN}\n" for n in range(20))
    facts = server("TransferLog /l/a\n", files={"/l/a": text}).subject().facts

    traffic = recent_traffic(facts)

    assert (traffic.served_since(0), traffic.logged_since(0)) == (20, 40)
