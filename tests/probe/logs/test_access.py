import gzip
from dataclasses import replace
from datetime import timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.probe.logs.lines import T0, TIMED, line, read
from tuner.httpd.semantics.log_format import COMBINED, COMMON
from tuner.probe.logs import paths, tally, timeline
from tuner.probe.logs.parser import AccessLogParser

CLF = '10.0.0.1 - - [14/Nov/2023:23:13:20 +0100] "GET /a?x=1 HTTP/1.1" 200 5'
AGENT = ' "-" "say \\"hi\\" \\\\"'


@pytest.mark.parametrize(
    ("layout", "text", "took_s"),
    [
        (COMMON, CLF, None),
        (COMMON, CLF.replace("- -", "- Jo Ann"), None),
        (COMBINED + " %D", CLF + AGENT + " 1500000", 1.5),
        (COMMON + " %T/%D", CLF + " 1/1500000", 1.5),
        (COMMON + " %{ms}T", CLF + " 1500", 1.5),
        (COMMON + " %T", CLF + " 2", 2),
        (COMMON + " %!200D %400,501{Referer}i", CLF + " - -", None),
        (COMMON.replace("%h", "%{X-Forwarded-For}i"), "::1, " + CLF, None),
        (r"%{msec}t\t%U%q\t%s\t%B 100%%", "1700000000123\t/a?x\t200\t5 100%", None),
        ("%{end:usec}t %r %s %b %D", "1700000002000000 GET /a HTTP/1.1 200 5 1500000", 1.5),
        ("%{%F %T}t.%{msec_frac}t %{%z}t %U %s %b",
         "2023-11-14 17:13:20.500 -0500 /a 200 5", None),
        ("%{begin:sec}t|%{User-Agent}i|%U|%s|%b", "1700000000|a|b|/a|200|5", None),
        ('{"t":"%t","u":"%U","s":%s,"b":%B}',
         '{"t":"[14/Nov/2023:22:13:20 +0000]","u":"/a","s":200,"b":5}', None),
    ],
)  # fmt: skip
def test_reads_any_format(layout, text, took_s):
    traffic = read(text, layout=layout).traffic

    assert (traffic.requests, traffic.unparsed_lines, traffic.first_at) == (1, 0, T0)
    assert (traffic.busiest[0].path, traffic.statuses) == ("/a", {"200": 1})
    assert traffic.size_bytes.most == 5
    assert (traffic.latency_s and traffic.latency_s.most) == took_s


@pytest.mark.parametrize(
    ("text", "took_s"),
    [
        (CLF, None),
        (CLF + " 1500", 0.0015),
        ("example.org:443 " + CLF + AGENT + " 1500", 0.0015),
        ("example.org " + CLF + AGENT + " **0/1500**", 0.0015),
        ("10.0.0.2, " + CLF + AGENT + ' "x" 3', 3),
        (CLF + AGENT + " 0 1500", 0.0015),
        (CLF + AGENT + " 431 1500", None),
        (CLF + AGENT + " 443", None),
    ],
)
def test_recognises_the_common_formats(text, took_s):
    traffic = read(text).traffic

    assert traffic.requests == 1
    assert (traffic.latency_s and traffic.latency_s.most) == took_s


@pytest.mark.parametrize(
    ("name", "requests", "unparsed", "rate"),
    [("combined-2015.log", 600, 0, 6), ("netdata-common.log", 90, 10, 90)],
)
def test_the_corpus(shared, name, requests, unparsed, rate):
    traffic = read((shared / "corpus/samples/access-log" / name).read_bytes()).traffic

    assert (traffic.requests, traffic.unparsed_lines) == (requests, unparsed)
    assert (traffic.peak_requests_per_second, traffic.peak_concurrency) == (rate, None)


def test_broken_lines_are_counted_and_skipped():
    broken = [
        b"\xff\xfe\x01binary\n",
        line()[:50].encode() + b"\n",
        line().replace("14/Nov", "31/Feb").encode(),
        b"x" * 600_000 + b"\n",
    ]

    traffic = read(b"".join(line().encode() * 2 + each for each in broken)).traffic

    assert (traffic.requests, traffic.unparsed_lines) == (8, 4)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: b"\0" * 300_000 + text.rstrip().encode(),
        lambda text: gzip.compress(text[:100].encode()) + gzip.compress(text[100:].encode()),
    ],
)
def test_a_log_reads_alike_however_it_was_saved(save):
    text = "".join(line(T0 + n, took_s=n) for n in range(1, 6))

    assert replace(read(save(text)), week=None) == replace(read(text), week=None)


def test_no_format_is_made_of_a_line_with_thousands_of_fields():
    assert read(CLF + " 1" * 20_000).traffic.unparsed_lines == 1


def test_a_cut_gzip_file_is_read_up_to_the_cut():
    packed = gzip.compress("".join(line(T0 + n) for n in range(10_000)).encode())

    logs = read(packed[: len(packed) // 2])

    assert 4000 < logs.traffic.requests < 6000
    assert "cut short" in logs.unread[0].reason


def test_a_wrong_format_is_named_with_the_likely_one():
    (problem,) = read([line()] * 3, layout=COMBINED).unread

    assert COMBINED in problem.reason
    assert f"'{COMMON}'" in problem.remedy


def test_a_duration_that_was_added_midway_is_read():
    traffic = read([line()] * 5 + [line(took_s=2)] * 2).traffic

    assert (traffic.requests, traffic.timed_requests, traffic.peak_concurrency) == (7, 2, 2)


@pytest.mark.parametrize(
    ("path", "shown", "dynamic"),
    [
        ("/a/b.css?v=secret", "/a/b.css", False),
        ("/cart;jsessionid=77", "/cart", True),
        ("/index.php/photo.jpg", "/index.php/photo.jpg", True),
        ("http://user:pw@example.org/x", "/x", True),
        ("/user/12345/edit", "/user/*/edit", True),
        ("/user/7/edit", "/user/*/edit", True),
        ("/reset/9f86d081884c7d659a2f", "/reset/*", True),
        ("/d/550e8400-e29b-41d4-a716-446655440000.pdf", "/d/*.pdf", False),
        ("/s/aB3xK9mQ", "/s/*", True),
        ("/s/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln", "/s/*", True),
        ("/to/jo%40example.org/x", "/to/*/x", True),
        ("/ip/203.0.113.9", "/ip/*", True),
        ("/ip/2001:db8::1", "/ip/*", True),
        ("/api/v2/getUserProfile", "/api/v2/getUserProfile", True),
        ("/blog/how-to-tune-apache-2-4/", "/blog/how-to-tune-apache-2-4/", True),
        ("/js/jquery-3.7.1.min.js", "/js/jquery-3.7.1.min.js", False),
    ],
)
def test_paths_carry_no_secret(path, shown, dynamic):
    (stat,) = read(line(path=path)).traffic.busiest

    assert (stat.path, stat.dynamic) == (shown, dynamic)


def test_the_handler_decides_what_is_dynamic():
    lines = [line(path="/a.jpg")[:-1] + " proxy-server\n", line(path="/b/")[:-1] + " -\n"]

    busiest = read(lines, layout=f"{COMMON} %R").traffic.busiest

    assert {stat.path: stat.dynamic for stat in busiest} == {"/a.jpg": True, "/b/": False}


def test_the_totals_survive_the_limits_on_memory(monkeypatch):
    monkeypatch.setattr(paths, "_TRACKED", 100)
    monkeypatch.setattr(paths, "_KEPT", 20)
    monkeypatch.setattr(tally, "_EXACT_VALUES", 100)
    monkeypatch.setattr(timeline, "_OPEN_SECONDS", 100)
    lines = [
        line(T0 + n * 600, f"/p-{n}" if n % 4 else "/hot", 200 if n % 10 else 503, took_s=n / 1e4)
        for n in range(1, 10_001)
    ]
    lines[5000:5000] = [line(T0 + 5000 * 600, "/slow", took_s=9)] * 3

    traffic = read(lines, layout=TIMED).traffic

    assert (traffic.busiest[0].path, traffic.busiest[0].requests) == ("/hot", 2500)
    assert (traffic.slowest[0].path, traffic.peak_requests_per_second) == ("/slow", 4)
    assert traffic.latency_s.p90 == pytest.approx(0.9, rel=0.01)
    assert len(traffic.timeline) <= timeline.MAX_POINTS
    assert sum(point.requests for point in traffic.timeline) == 10_003
    assert sum(point.server_errors for point in traffic.timeline) == 1000


SEEDS = [
    line(took_s=1).encode(),
    b"[Mon Dec 26 16:15:55.1 2016] [a:alert] (11)Busy: AH00480: unable to create worker thread\n",
    b"[26-Dec-2016 16:15:55] WARNING: [pool a] server reached pm.max_children setting (5)\n",
]


@given(
    st.lists(st.tuples(st.sampled_from(SEEDS), st.integers(0, 90), st.binary(max_size=4))),
    st.sampled_from([None, TIMED]),
)
def test_damaged_lines_never_crash(damage, layout):
    data = b"".join(seed[:at] + new + seed[at + len(new) :] for seed, at, new in damage)

    traffic = read(SEEDS[0] + data, layout=layout).traffic

    assert sum(point.requests for point in traffic.timeline) == traffic.requests > 0


PIECES = [*'% "{}\\!>,2^|([', "%t", "%D", "%U", "%q", "%r", "%s", "%b", "%h", "%{a}i", "%{us}T"]
PIECES += ["%{%Y%%%c%Q}t", "%{end:msec}t", "%{usec_frac}t", "%404t", "%{%s}t", "%{x}T", "%R"]


@given(st.lists(st.sampled_from(PIECES), max_size=10), st.text("0123 -/", max_size=30))
def test_any_format_compiles_or_is_refused(pieces, text):
    try:
        parser = AccessLogParser("".join(pieces), timezone.utc)
    except ValueError:
        return

    batch, unfit = parser.parse([text.encode()])

    assert bool(batch) != bool(unfit)


@pytest.mark.parametrize(("size", "counts"), [("%O", {"499": 1, "500": 1}), ("%B", {"500": 2})])
def test_a_500_of_which_not_even_headers_were_sent_is_a_client_that_left(size, counts):
    lines = [line(status=500, size=0), line(status=500, size=263)]

    assert read(lines, layout=f'%h %l %u %t "%r" %>s {size}').traffic.statuses == counts
