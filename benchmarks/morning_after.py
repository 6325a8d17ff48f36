"""WordPress on prefork in 512 MiB: visitors, a flood, an OOM kill, a restart and a log rotation.

A crawler on six addresses searches the site, and one more address posts to the login page. Then
plain `recommend` must tell of it on its first screen. The truth is what the logs and the clock say.
"""

from __future__ import annotations

import contextlib
import http.client
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import wordpress_site as site
from benchmarks.results import Result, Target, progress
from tests.probe.logs.weeks import BROWSER, GPTBOT
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 512 << 20
QUIET_S, FLOOD_S, LONGEST_FLOOD_S = 40, 30, 150
CRAWLERS, GUESSERS = 120, 24
TIMEOUT_S = 20
SCREEN_LINES = 24
LOGS = "/var/log/apache2"
FILES = ("/wp-includes/css/dashicons.min.css", "/wp-includes/images/w-logo-blue.png")
GUESSER = "127.0.9.9"
# As a site's plugins do, so that a worker is not far smaller than in real life.
PLUGIN = "<?php $GLOBALS['held'] = str_repeat('x', 6 << 20);\n"


def ask(box: Sandbox, client: str, target: str, agent: str, body: str | None = None) -> None:
    connection = http.client.HTTPConnection("localhost")
    with contextlib.suppress(OSError, http.client.HTTPException), box.socket() as connection.sock:
        connection.sock.settimeout(TIMEOUT_S)
        connection.sock.bind((client, 0))
        connection.sock.connect(("127.0.0.1", 80))
        headers = {"User-Agent": agent, "Connection": "close"}
        connection.request("POST" if body else "GET", target, body, headers)
        connection.getresponse().read()


def visit(box: Sandbox, seconds: float) -> None:
    end, numbers = time.time() + seconds, itertools.count(1)
    while time.time() < end:
        number = next(numbers)
        for target in (f"/post-{number % site.POSTS + 1}/", *FILES):
            ask(box, f"127.0.1.{number % 250 + 1}", target, BROWSER.format(126))
        time.sleep(0.5)


def flood(box: Sandbox) -> None:
    """Until a while after the first kill."""
    ends, numbers = [time.time() + LONGEST_FLOOD_S], itertools.count()

    def bot(place: int) -> None:
        while time.time() < min(ends):
            if place < CRAWLERS:
                ask(box, f"127.0.8.{place % 6 + 1}", f"/?s=word{next(numbers)}", GPTBOT)
            else:
                ask(box, GUESSER, "/wp-login.php", BROWSER.format(99), "log=admin&pwd=guess")
            time.sleep(0.05)

    with ThreadPoolExecutor(CRAWLERS + GUESSERS) as pool:
        bots = [pool.submit(bot, place) for place in range(CRAWLERS + GUESSERS)]
        while not box.oom_kills() and time.time() < ends[0]:
            time.sleep(0.5)
        ends.append(time.time() + FLOOD_S)
    for each in bots:
        each.result()


def run(repeats: int) -> Result:
    """Once, whatever `repeats` is: nothing here is timed."""
    with Sandbox("prefork", "mod_php", memory_bytes=LIMIT_BYTES) as box:
        site.install(box)
        box.write("/var/lib/wordpress/wp-content/mu-plugins/held.php", PLUGIN)
        box.start()
        progress("visitors, and then the flood")
        visit(box, QUIET_S)
        began_at = time.time()
        flood(box)
        box.stop()
        log = box.read(f"{LOGS}/access.log")
        for name in ("access", "error"):
            box.run("mv", f"{LOGS}/{name}.log", f"{LOGS}/{name}.log.2")
            box.run("gzip", f"{LOGS}/{name}.log.2")
        box.start()
        screen = box.tuner("recommend").stdout.splitlines()[:SCREEN_LINES]
        incidents = json.loads(box.tuner("recommend", "--format=json").stdout)["incidents"]
        kills = box.oom_kills()
    progress("\n".join(screen))
    errors = sum(line.split('"')[2].split()[0] >= "500" for line in log.splitlines())
    wanted = ("GPTBot", GUESSER, "/wp-login.php", f"{errors:,} of", "killed MariaDB")
    missing = [x for x in wanted if x not in " ".join(" ".join(screen).split())]
    off_s = abs(incidents[0]["began_at"] - began_at) if incidents else float("inf")
    return Result(
        header=["Log lines", "Errors", "OOM kills", "Not on the first screen"],
        rows=[[f"{len(log.splitlines()):,}", f"{errors:,}", str(kills), ", ".join(missing) or "-"]],
        targets=[
            Target("incidents", len(incidents), "==", 1),
            Target("seconds by which the start is off", off_s, "<=", 60),
            Target("facts that the first screen lacks", len(missing), "==", 0),
        ],
    )
