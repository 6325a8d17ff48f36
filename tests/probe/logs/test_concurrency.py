import random

import pytest

from tests.probe.logs.lines import T0, TIMED, line, read
from tests.support.programs import require
from tuner.probe.logs import concurrency

FINE = "%{usec}t %U %D"


def clients(count, took_s, length_s, *, jitter=0.02, begin=0.4, path="/x.php"):
    """Each sends its next request as the last ends. In order of completion, as httpd logs."""
    chance, requests = random.Random(1), []
    for _ in range(count):
        at = T0 + begin
        while at < T0 + begin + length_s:
            took = took_s * (1 + chance.uniform(-jitter, jitter))
            requests.append((at, took, path))
            at += took + 0.0001
    return sorted(requests, key=lambda request: request[0] + request[1])


def coarse(requests):
    return [line(at, path, took_s=took) for at, took, path in requests]


def fine(requests):
    return [f"{at * 1e6:.0f} {path} {took * 1e6:.0f}\n" for at, took, path in requests]


@pytest.mark.parametrize("took_s", [0.05, 0.3, 0.7, 1, 1.5, 2.5, 7])
@pytest.mark.parametrize("jitter", [0.01, 0.8])
def test_whole_seconds_give_the_load_within_a_tenth(took_s, jitter):
    requests = clients(30, took_s, 10, jitter=jitter)

    traffic = read(coarse(requests), layout=TIMED).traffic

    assert traffic.peak_concurrency == pytest.approx(30, rel=0.1)
    assert not traffic.concurrency_exact


def test_fine_starts_give_even_a_short_burst_exactly():
    traffic = read(fine(clients(30, 0.05, 0.2)), layout=FINE).traffic

    assert (traffic.peak_concurrency, traffic.concurrency_exact) == (30, True)


@pytest.mark.parametrize(("write", "layout"), [(coarse, TIMED), (fine, FINE)])
def test_logs_add_up_only_where_they_overlap(monkeypatch, write, layout):
    monkeypatch.setattr(concurrency, "_WAITING", 3000)
    pages, files = clients(10, 0.2, 300), clients(20, 0.2, 100, begin=100, path="/a.iso")
    next_day = clients(25, 0.2, 10, begin=86400, path="/a.iso")

    traffic = read(*map(write, (next_day, pages, files)), layout=layout).traffic

    assert traffic.peak_concurrency == pytest.approx(30, abs=1)
    assert traffic.peak_dynamic_concurrency == pytest.approx(10, abs=1)


def test_a_download_that_is_logged_much_later_still_counts(monkeypatch):
    monkeypatch.setattr(concurrency, "_WAITING", 1000)
    requests = clients(2, 0.1, 600) + clients(8, 700, 1, begin=-50)

    assert read(coarse(requests), layout=TIMED).traffic.peak_concurrency == pytest.approx(10, abs=1)


def test_logs_that_were_joined_newest_first(monkeypatch):
    monkeypatch.setattr(concurrency, "_WAITING", 1000)
    requests = clients(5, 0.1, 200, begin=86400) + clients(12, 0.1, 100)

    assert read(coarse(requests), layout=TIMED).traffic.peak_concurrency == pytest.approx(12, abs=1)


@pytest.mark.parametrize(("sleep_ms", "seconds"), [(50, 4), (2500, 6)])
def test_the_load_on_a_real_server(sandbox, sleep_ms, seconds):
    box = sandbox(php="mod_php")
    box.write("/var/www/html/wait.php", f"<?php usleep({sleep_ms * 1000});")
    box.write(
        "/etc/apache2/conf-enabled/logs.conf",
        "StartServers 25\nMaxSpareServers 50\nMaxKeepAliveRequests 0\n"
        f"GlobalLog /var/log/apache2/coarse '{TIMED}'\nGlobalLog /var/log/apache2/fine '{FINE}'\n",
    )
    box.start()

    url = "http://127.0.0.1/wait.php"
    box.run(require("wrk"), "-t1", "-c20", f"-d{seconds}s", "--timeout=9s", url)

    for name, layout in (("coarse", TIMED), ("fine", FINE)):
        traffic = read(box.read(f"/var/log/apache2/{name}"), layout=layout).traffic
        assert traffic.peak_concurrency == pytest.approx(20, rel=0.1)
        assert traffic.peak_dynamic_concurrency == pytest.approx(20, rel=0.1)
