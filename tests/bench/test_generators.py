"""The real generators against real Apache, in a network namespace with no way out."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.programs import require
from tests.support.sandbox import Sandbox
from tuner.bench.driver import find_generator
from tuner.bench.generators.ab import Ab
from tuner.bench.generators.base import GeneratorJob
from tuner.bench.generators.wrk import Wrk
from tuner.bench.target import checked_target
from tuner.model.bench import Load

ONCE = ("--trials", "1", "--warm-up", "0")
TRIAL = """
import dataclasses, json, sys
from tuner.bench.driver import find_generator, run_trial
from tuner.model.bench import Load
trial = run_trial(find_generator(sys.argv[1]), Load(**json.loads(sys.argv[2])))
print(json.dumps(dataclasses.asdict(trial)))
"""
TLS_SITE = """<VirtualHost *:443>
ServerName {name}.test
SSLCertificateFile /srv/{name}.pem
SSLCertificateKeyFile /srv/{name}.key
</VirtualHost>
"""
PAGES = {
    "varying": "usleep(20000); echo str_repeat('x', rand(500, 1500));",
    "hang": "sleep(3);",
    "slow": "usleep(350000); echo 'x';",
    # One request in 25 takes 20 times as long.
    "tail": "$n = filesize('/run/lock/n'); file_put_contents('/run/lock/n', 'x', FILE_APPEND);"
    "usleep($n % 25 == 12 ? 400000 : 20000); echo 'x';",
    "moved": "header('Location: /index.html?key=hunter2');",
}


@pytest.fixture(scope="module")
def box():
    with Sandbox(mpm="event", php="fpm") as box:
        box.enable("http2", "ssl", "socache_shmcb")
        for name in ("a", "b"):
            box.run(
                *(require("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}.test"),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
                *("-keyout", f"/srv/{name}.key", "-out", f"/srv/{name}.pem"),
            )
            box.write(f"/etc/apache2/sites-enabled/{name}.conf", TLS_SITE.format(name=name))
        for name, code in PAGES.items():
            box.write(f"/var/www/html/{name}.php", f"<?php {code}")
        box.write("/run/lock/n", "")
        box.path("/run/lock/n").chmod(0o666)
        pool = f"/etc/php/{box.php_version}/fpm/pool.d/www.conf"
        box.write(pool, "\npm = static\npm.max_children = 24\n", append=True)
        box.write(
            "/etc/apache2/conf-enabled/marks.conf",
            'GlobalLog /var/log/apache2/marks.log "%U %H %{Host}i %{Authorization}i %{X-Key}i"\n',
        )
        box.start()
        yield box


@pytest.fixture(params=["wrk", "h2load", "ab"])
def generator(request):
    require(request.param)
    return request.param


def trial(box, generator, url, concurrency=2, duration_s=0.6, **more):
    load = {"urls": [url], "concurrency": concurrency, "duration_s": duration_s, **more}
    return json.loads(box.run(sys.executable, "-c", TRIAL, generator, json.dumps(load)).stdout)


def trials(box, generator, *loads):
    """Side by side: the pages only wait."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda load: trial(box, generator, **load), loads))


def test_answers_are_timed_and_failures_told_apart(box, generator):
    varying, closing, missing, refused, hung, late = trials(
        box,
        generator,
        {"url": "http://localhost/varying.php"},
        {"url": "http://localhost/varying.php", "keep_alive": False},
        {"url": "http://localhost/missing", "concurrency": 1},
        {"url": "http://localhost:81/", "concurrency": 1, "duration_s": 0.4},
        {"url": "http://localhost/hang.php", "duration_s": 1.5},
        {"url": "http://localhost/slow.php", "duration_s": 1.2, "timeout_s": 0.3},
    )
    for good in (varying, closing):
        assert not any(good["failures"].values())
        assert 0 < good["requests_per_s"] <= 100  # Two clients, and 20 ms a request.
        assert 20 <= good["p50_ms"] <= good["p90_ms"] <= good["p99_ms"]
    for bad, kind in (
        (missing, "status"),
        (refused, "connection"),
        (hung, "timeout"),
        (late, "timeout"),
    ):
        assert bad["requests_per_s"] == 0
        assert bad["failures"][kind] == bad["requests"] > 0
    # ab waits for one answer before it opens its other connections.
    assert hung["waiting"] == (1 if generator == "ab" else 2)
    assert hung["p50_ms"] >= 750


def test_the_handshake_names_the_site_of_the_host_header(box, generator):
    url, headers = "https://127.0.0.1/varying.php", [["Host", "b.test:443"]]

    found = trial(box, generator, url, headers=headers)

    assert found["requests_per_s"] > 0
    assert not found["failures"]["status"]


@pytest.mark.parametrize(("version", "chosen"), [("1.33.0", "ab"), ("1.43.0", "h2load")])
def test_an_h2load_that_is_too_old_is_passed_over(tmp_path, monkeypatch, version, chosen):
    for name in ("h2load", "ab"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho h2load nghttp2/{version}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert find_generator(load=Load(("http://localhost/",), 1, 1)).name == chosen


def test_a_long_trial_reserves_no_more_than_a_small_machine_has(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 131_072, "SC_PAGE_SIZE": 4096}.get)
    load = Load(("http://127.0.0.1/",), 1, 3600)
    job = GeneratorJob(load, checked_target(load), 1, (str(tmp_path / "a"), str(tmp_path / "b")))

    ab, wrk = (kind("").arguments(job) for kind in (Ab, Wrk))

    assert int(ab[ab.index("-n") + 1]) * 32 == 256 << 20
    assert wrk[wrk.index("--timeout") + 1] == "31s"


def test_wrk_still_counts_an_answer_too_slow_for_its_histogram(box):
    require("wrk")
    script = f"from tuner.bench.generators import wrk\nwrk.TIMED_S = 1{TRIAL}"
    load = {"urls": ["http://localhost/hang.php"], "concurrency": 1, "duration_s": 3.8}

    done = box.run(sys.executable, "-c", script, "wrk", json.dumps({**load, "timeout_s": 1}))

    found = json.loads(done.stdout)
    assert (found["requests_per_s"], found["failures"]["timeout"]) == (0, 1)
    assert found["max_ms"] >= 2000


def test_wrk_percentiles_are_of_real_requests(box):
    require("wrk")
    found = trial(box, "wrk", "http://localhost/tail.php", concurrency=2, duration_s=1.5)
    # With wrk's padding a fifth of the samples would be slow, rather than one in 25.
    assert found["p90_ms"] < 400 / 3
    assert found["max_ms"] >= 400


def test_starved_clients_do_not_make_a_server_look_good(sandbox):
    box = sandbox(mpm="prefork")
    box.write("/etc/apache2/conf-enabled/few.conf", "MaxRequestWorkers 2\nMaxKeepAliveRequests 0\n")
    box.start()
    for generator in ("wrk", "h2load"):
        require(generator)
        found = trial(box, generator, "http://localhost/", concurrency=10, duration_s=1.5)
        assert found["requests_per_s"] > 0
        assert found["waiting"] == found["failures"]["timeout"] == 8
        assert found["max_ms"] > 1000


def test_a_full_accept_queue_shows_as_retransmitted_syns(sandbox):
    require("wrk")
    box = sandbox(mpm="prefork")
    box.write("/etc/apache2/conf-enabled/few.conf", "MaxRequestWorkers 1\nListenBacklog 1\n")
    box.write("/etc/apache2/conf-enabled/held.conf", "MaxKeepAliveRequests 0\n")
    box.start()
    found = trial(box, "wrk", "http://localhost/", concurrency=20, duration_s=1.8)
    assert found["syn_retries_s"] == [1]


def test_a_sweep_is_measured_and_saved_without_secrets(box, generator, tmp_path):
    url = f"http://me:hunter2@localhost/varying.php/{generator}?key=hunter2"
    options = ("-H", "X-Key: hunter2", "-H", "Host: shop.test", "-c", "1,2", "-d", "0.4", *ONCE)
    saved = tmp_path / "saved.json"
    done = box.tuner(
        "bench", url, *options, "--generator", generator, "--save", saved, "--format", "json"
    )
    (result,) = json.loads(done.stdout)["results"]
    assert [level["concurrency"] for level in result["levels"]] == [1, 2]
    assert result["machine"]["cpus"] >= 1
    server = result["trials"][1]["server"]
    summed_rss = (
        sum(
            map(
                int,
                box.run("sh", "-c", "cut -d' ' -f2 /proc/[0-9]*/statm", check=False).stdout.split(),
            )
        )
        * 4096
    )
    assert 1 << 20 < server["pss_bytes"] < summed_rss / 2
    assert "hunter2" not in saved.read_text() + done.stdout + done.stderr
    request = f"/varying.php/{generator} HTTP/{result['http_version']}"
    sent = f"{request} shop.test Basic bWU6aHVudGVyMg== hunter2"
    assert box.read("/var/log/apache2/marks.log").count(sent) > 2


def test_http2_and_several_urls(box):
    require("h2load")
    urls = ("http://localhost/varying.php/one", "http://localhost/varying.php/two")
    box.tuner("bench", *urls, "--http2", "-c", "1", "-d", "0.4", *ONCE)
    assert all(f"/{x} HTTP/2.0" in box.read("/var/log/apache2/marks.log") for x in ("one", "two"))


def test_generators_use_the_checked_address_and_resolve_nothing(box, generator):
    found = trial(
        box, generator, "http://shop.invalid/varying.php", address="127.0.0.1", duration_s=0.4
    )
    assert found["requests_per_s"] > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["http://192.0.2.1/"], "not this machine"),
        (["http://[2001:db8::1]/"], "not this machine"),
        (["http://localhost/", "--address", "192.0.2.1"], "not this machine"),
        (["http://localhost/", "http://192.0.2.1/"], "share one"),
        (["http://localhost/moved.php"], "redirects (302) to /index.html?..."),
        (["http://localhost:81/"], "Connection refused"),
        (["http://localhost/", "-H", "A: b\r\nC: d"], "one line"),
        (["http://localhost/", "--save", "/missing/r.json"], "cannot write"),
    ],
)
def test_refusals(box, arguments, cause):
    done = box.tuner("bench", *arguments, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_the_flag_lifts_the_guard(box):
    """Only the check runs; nothing is sent."""
    code = (
        "from tuner.bench.target import checked_target; from tuner.model.bench import Load;"
        "print(checked_target(Load(('http://192.0.2.1/',), 1, 1, remote_allowed=True)).local)"
    )
    assert box.run(sys.executable, "-c", code).stdout == "False\n"


def test_every_address_of_a_name_must_be_local(box):
    box.write("/etc/hosts", "\n127.0.0.1 mixed.test\n192.0.2.1 mixed.test\n", append=True)
    box.write("/etc/host.conf", "multi on\n")
    done = box.tuner("bench", "http://mixed.test/", check=False)
    assert "mixed.test (192.0.2.1) is not this machine" in done.stderr


def test_a_generator_dies_with_tuner(box):
    require("wrk")

    def running():
        return "wrk\n" in box.run("sh", "-c", "cat /proc/[0-9]*/comm", check=False).stdout

    arguments = ("bench", "http://localhost/slow.php", "-c", "1", "-d", "60", *ONCE)
    with box.popen(sys.executable, "-m", "tuner", *arguments) as process:
        box.wait_for(running, "wrk to start")
        process.kill()
    box.wait_for(lambda: not running(), "wrk to end")


def test_ab_counts_no_status_of_an_answer_that_it_cut_off(tmp_path):
    percentiles, rows = tmp_path / "percentiles", tmp_path / "rows"
    percentiles.write_text("100,1.0\n")
    rows.write_text("")
    output = (
        "Time taken for tests: 1.0\nComplete requests: 3080\n"
        "Non-2xx responses: 3081\nTotal transferred: 9000\n"
    )

    found = Ab.read(None, SimpleNamespace(files=(percentiles, rows)), output)

    assert found.bad_statuses == 3080
