import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.command import tuner
from tuner.bench.importers.reader import read_runs
from tuner.bench.model import Failures
from tuner.formats.decoding import saved_text
from tuner.model.errors import InputError

AB = """\
Server Hostname:        localhost
Server Port:            8080
Document Path:          /a?token=hunter2
Document Length:        1000 bytes
Concurrency Level:      20
Time taken for tests:   4.000 seconds
Complete requests:      2000
Failed requests:        100
   (Connect: 0, Receive: 0, Length: 100, Exceptions: 0)
HTML transferred:       1900000 bytes
Requests per second:    500.00 [#/sec] (mean)
Time per request:       40.000 [ms] (mean)
Connect:        0    9  30.1      1    1031
Percentage of the requests served within a certain time (ms)
  50%     30
  90%     45
  99%    120
 100%   1100 (longest request)
"""
WRK = """\
Running 10s test @ http://admin:hunter2@localhost/
  2 threads and 50 connections
    Latency     4.10ms    2.00ms   1.50s    70.00%
     50%  900.00us
     90%    7.00ms
     99%    1.20s
  9000 requests in 10.00s, 1.00MB read
  Socket errors: connect 1, read 2, write 0, timeout 7
  Non-2xx or 3xx responses: 5
Requests/sec:    900.00
"""
H2LOAD = """\
spawning thread #0: 5 total client(s). 500 total requests
spawning thread #1: 5 total client(s). 500 total requests
finished in 2.00s, 495.00 req/s, 1.00MB/s
requests: 1000 total, 1000 started, 1000 done, 990 succeeded, 10 failed, 0 errored, 0 timeout
status codes: 990 2xx, 0 3xx, 0 4xx, 10 5xx
                     min         max         mean         sd        +/- sd
time for request:      119us      7.50ms       630us       620us    91.25%
"""
YCSB = """\
Command line: -threads 8 -t
[OVERALL], RunTime(ms), 2000
[OVERALL], Throughput(ops/sec), 50.0
[READ], Operations, 97
[READ], 99thPercentileLatency(us), 2500
[READ], Return=OK, 97
[READ], Return=ERROR, 3
[READ-FAILED], Operations, 3
[READ-FAILED], 99thPercentileLatency(us), 900000
[CLEANUP], Operations, 8
"""
ALL = AB + WRK + H2LOAD + YCSB


def runs(data):
    return read_runs(saved_text(data if isinstance(data, bytes) else data.encode()), "saved.txt")


def test_one_file_may_hold_every_kind():
    found = [
        (run.generator, t.concurrency, t.requests, t.requests_per_s, t.p99_ms, t.failures)
        for run in runs(ALL)
        for t in [run.trial]
    ]
    assert found == [
        ("ab", 20, 2000, 500, 120, Failures(connection=100)),
        ("wrk", 50, 9003, 900, 1200, Failures(5, 3, 7)),
        ("h2load", 10, 1000, 495, None, Failures(status=10)),
        ("YCSB", 8, 100, 50, 2.5, Failures(status=3)),
    ]


UNTIDY = {
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16, cut in a character": lambda text: (text + "\n").encode("utf-16")[:-1],
    "Latin-1 with hard spaces": lambda text: text.replace(" ", "\xa0").encode("latin-1"),
    "tabs and blank lines": lambda text: text.replace("  ", "\t").replace("\n", "\n \n"),
    "quoted mail": lambda text: "> " + text.replace("\n", "\n> "),
    "one line": lambda text: text.replace("\n", " "),
    "colours": lambda text: text.replace("\n", "\x1b[0m\n\x1b[32m"),
    "thousands": lambda text: text.replace("1900000", "1,900,000").replace("1100", "1,100"),
}


@pytest.mark.parametrize("how", UNTIDY)
def test_untidy_text_reads_as_clean_text_does(how):
    assert runs(UNTIDY[how](ALL)) == runs(ALL)


def test_a_page_of_varying_length_is_no_failure():
    (run,) = runs(AB.replace("1900000", "1999700"))
    assert run.trial.failed == 0
    assert "another length" in run.notes[0]


def test_a_connection_that_took_a_second_is_a_retransmission():
    assert runs(AB.replace("1100", "1500"))[0].trial.syn_retries_s == (1,)


def test_an_empty_cell_is_not_filled_from_the_next_row():
    table = "Percentage served,Time in ms\n50,1.5\n90,\n91,2.5\n99,3.5\n"
    trial = runs(table)[0].trial
    assert (trial.p50_ms, trial.p90_ms, trial.p99_ms) == (1.5, None, 3.5)


def test_an_ambiguous_number_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"saved.txt:11: .*1,500"):
        runs(AB.replace("500.00", "1,500"))


@given(st.integers(0, len(ALL)), st.integers(0, 200), st.text("0123456789.,e%ms \n", max_size=6))
def test_damaged_text_gives_runs_or_an_input_error(start, length, junk):
    with contextlib.suppress(InputError):
        found = runs(ALL[:start] + junk + ALL[start + length :])
        assert found
        assert all(run.trial.failed >= 0 for run in found)


def test_repeats_in_two_files_give_a_verdict(tmp_path):
    for name, rates in (("a", (500, 510, 490)), ("b", (900, 950, 910))):
        (tmp_path / name).write_text("".join(AB.replace("500.00", str(x)) for x in rates))
    done = tuner("bench", tmp_path / "a", tmp_path / "b", "--format", "json")
    figures = json.loads(done.stdout)["comparisons"][0]["figures"]
    assert figures["requests_per_s"]["verdict"] == "better"
    assert figures["p99_ms"]["verdict"] == "no measurable difference"


def test_unlike_runs_are_flagged_and_keep_no_secret(tmp_path):
    (tmp_path / "both").write_text(AB + WRK)
    text = tuner("bench", tmp_path / "both").stdout
    assert "differ in generator, concurrency, URL" in text
    assert "hunter2" not in text


@pytest.mark.parametrize("content", [b"", b"\0\xff\xfe", b"hello", AB[:200].encode()])
def test_a_file_without_a_run_is_bad_input(tmp_path, content):
    (tmp_path / "x").write_bytes(content)
    done = tuner("bench", tmp_path / "x")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


CORPUS = {
    "ab-percentiles.csv": ("ab", None, None, 7, 0),
    "ab.txt": ("ab", 1, 1, 301, 0),
    "h2load.txt": ("h2load", 100, 129658, None, 0),
    "wrk-with-csv-trailer.txt": ("wrk", 2, 9605.69, 0.519, 0),
    "wrk.txt": ("wrk", 400, 748868.53, None, 0),
    "wrk2-all-errors.txt": ("wrk2", 2, 10.02, 3.17, 451),
    "wrk2-errors.txt": ("wrk2", 2, 10, 223.23, 14),
    "wrk2.txt": ("wrk2", 2, 10, 223.23, 0),
    "ycsb-0.1.txt": ("YCSB", None, 12500, None, 0),
    "ycsb-time-series.txt": ("YCSB", None, 1666.8995807546416, 10.215, 0),
}


@pytest.mark.parametrize("name", CORPUS)
def test_corpus(shared, name):
    (run,) = runs((shared / "corpus/samples/benchmark" / name).read_bytes())
    t = run.trial
    assert (run.generator, t.concurrency, t.requests_per_s, t.p99_ms, t.failed) == CORPUS[name]


def test_a_run_that_crashed_is_named_as_such(shared):
    with pytest.raises(InputError, match="YCSB run has no summary"):
        runs((shared / "corpus/samples/benchmark/ycsb-0.9.txt").read_bytes())


def test_the_gateway_article_gives_its_own_ratios(shared):
    text = tuner("bench", shared / "sources/iris-gateway-article.txt").stdout
    assert "1.81x" in text
    assert "15.5x lower" in text
    assert "A single run has no interval" in text
