"""WebSockets, event streams and long polls, from the order of a stock log's lines."""

import json
import random
import time

from tests.support.command import tuner

START = 1_700_000_000


def summary(tmp_path, requests, *, timed=False):
    """Each request is a start, a length, a path and a status. Lines are in order of their ends."""
    log = tmp_path / "access.log"
    with log.open("w") as out:
        for at, length_s, path, status in sorted(requests, key=lambda x: x[0] + x[1]):
            when = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(START + at))
            duration = f" {round(length_s * 1e6)}" * timed
            out.write(f'192.0.2.1 - - [{when}] "GET {path} HTTP/1.1" {status} 129{duration}\n')
    layout = '%h %l %u %t "%r" %>s %b' + " %D" * timed
    return json.loads(tuner("logs", log, "--log-format", layout, "--format", "json").stdout)


def quick(seconds):
    return [(at, 0.01, "/api", 200) for at in range(seconds)]


def test_tunnels_are_counted_with_and_without_durations(tmp_path):
    chance = random.Random(1)
    tunnels = [(chance.uniform(0, 600), chance.uniform(1, 300), "/ws", 101) for _ in range(400)]
    true = max(sum(x <= at < x + length for x, length, *_ in tunnels) for at, *_ in tunnels)

    for timed in (False, True):
        found = summary(tmp_path, tunnels + quick(900), timed=timed)
        assert found["long_lived"]["tunnels"] == 400
        assert true * 0.95 <= found["long_lived"]["peak_tunnels"] <= true * 1.03
        assert found["dynamic_requests"] == 900


def test_short_tunnels_do_not_add_up(tmp_path):
    found = summary(tmp_path, [(at, 0.5, "/ws", 101) for at in range(300)] + quick(301))

    assert found["long_lived"]["possible_tunnels"] <= 1


def test_long_polls_on_a_quick_site(tmp_path):
    polls = [(at + client / 2, 30, "/sync", 200) for client in range(40) for at in (0, 30, 60)]
    downloads = [(at, 50, "/film.mp4", 200) for at in range(20)]
    found = summary(tmp_path, polls + downloads + quick(120))["long_lived"]

    assert (found["stream_paths"], found["peak_streams"]) == (["/sync"], 40)


def test_a_site_that_is_slow_all_over_has_none(tmp_path):
    slow = [(at, 20 + at % 7, path, 200) for at in range(100) for path in ("/a", "/b")]
    files = [(at, 0.01, "/site.css", 200) for at in range(130)]

    assert summary(tmp_path, slow + files)["long_lived"] is None
