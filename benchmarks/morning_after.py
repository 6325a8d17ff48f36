"""WordPress on prefork in 512 MiB: an overload, an OOM kill, a restart and a log rotation.

The overload is in turn a crawler on six addresses beside a client that posts to the login page, a
scraper on 10,000 addresses with browsers' agents, and a rush of true visitors. Then plain
`recommend` must tell of it on its first screen. The truth is what the logs and the clock say.
The week before is a generated log of ordinary traffic; all that follows it is real.
"""

from __future__ import annotations

import contextlib
import http.client
import itertools
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks import wordpress_site as site
from benchmarks.results import Result, Target, progress
from tests.probe.logs import weeks
from tests.probe.logs.weeks import BROWSER, GPTBOT
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 512 << 20
QUIET_S, OVERLOAD_S, LONGEST_S = 15, 30, 150
CLIENTS, SCRAPERS = 144, 10_000
TIMEOUT_S = 20
SCREEN_LINES = 24
LOGS = "/var/log/apache2"
FILES = ("/wp-includes/css/dashicons.min.css", "/wp-includes/images/w-logo-blue.png")
GUESSER = "127.0.9.9"
# As a site's plugins do, so that a worker is not far smaller than in real life.
PLUGIN = "<?php $GLOBALS['held'] = str_repeat('x', 6 << 20);\n"


class Overload(NamedTuple):
    send: Callable[[Sandbox, int], None]  # Given the number of the request or the visit.
    kind: str
    names: Sequence[str]  # What the first screen must say, beside the errors and the kill.
    least: int = 0  # How many it sends.


def ask(
    box: Sandbox, client: str, target: str, agent: str, body: str = "", referer: str = ""
) -> bool:
    connection = http.client.HTTPConnection("localhost")
    with contextlib.suppress(OSError, http.client.HTTPException), box.socket() as connection.sock:
        connection.sock.settimeout(TIMEOUT_S)
        connection.sock.bind((client, 0))
        connection.sock.connect(("127.0.0.1", 80))
        headers = {"User-Agent": agent, "Connection": "close"}
        headers |= {"Referer": referer} if referer else {}
        connection.request("POST" if body else "GET", target, body or None, headers)
        response = connection.getresponse()
        response.read()
        return response.status == 200
    return False


def address(number: int) -> str:
    return f"127.1.{number // 250 % 250}.{number % 250 + 1}"


def view(box: Sandbox, number: int, page: str) -> None:
    client, agent = address(number), BROWSER.format(120 + number % 9)
    if ask(box, client, page, agent, referer="https://news.example/"):
        for target in FILES:
            ask(box, client, target, agent, referer=f"http://localhost{page}")


def crawl(box: Sandbox, number: int) -> None:
    if number % 6:
        ask(box, f"127.0.8.{number // 6 % 6 + 1}", f"/?s=word{number}", GPTBOT)
    else:
        ask(box, GUESSER, "/wp-login.php", BROWSER.format(99), "log=admin&pwd=guess")


def scrape(box: Sandbox, number: int) -> None:
    page = f"/post-{number % site.POSTS + 1}/?colour=c{number}"
    ask(box, address(number % SCRAPERS), page, BROWSER.format(120 + number % 9))


OVERLOADS = {
    "crawler": Overload(crawl, "flood", ("GPTBot", GUESSER, "/wp-login.php")),
    "scraper": Overload(scrape, "flood", ("addresses", "colour"), SCRAPERS),
    "rush": Overload(lambda box, number: view(box, number, site.POST), "rush", (site.POST,)),
}


def visit(box: Sandbox, seconds: float) -> None:
    end, numbers = time.time() + seconds, itertools.count(50_000)
    while time.time() < end:
        number = next(numbers)
        view(box, number, f"/post-{number % site.POSTS + 1}/")
        time.sleep(2)


def overload(box: Sandbox, load: Overload) -> None:
    """Until a while after the first kill."""
    latest, numbers = time.time() + LONGEST_S, itertools.count()
    ends: list[float] = []

    def client() -> None:
        for number in numbers:
            if time.time() > (min([latest, *ends]) if number >= load.least else latest):
                return
            load.send(box, number)
            time.sleep(0.05)

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        while not box.oom_kills() and time.time() < latest:
            time.sleep(0.5)
        ends.append(time.time() + OVERLOAD_S)
    for each in clients:
        each.result()


def run(repeats: int) -> Result:
    """Once, whatever `repeats` is: nothing here is timed."""
    results = [_morning(name, load) for name, load in OVERLOADS.items()]
    return Result(
        ["Overload", "Log lines", "Errors", "OOM kills", "Called", "Not on the first screen"],
        [row for row, _ in results],
        [target for _, targets in results for target in targets],
    )


def _morning(name: str, load: Overload) -> tuple[list[str], list[Target]]:
    with Sandbox("prefork", "mod_php", memory_bytes=LIMIT_BYTES) as box:
        site.install(box)
        box.write("/var/lib/wordpress/wp-content/mu-plugins/held.php", PLUGIN)
        week = weeks.ordinary(time.time() - 7 * weeks.DAY, time.time())
        stock_lines = ((at, line.rpartition(" ")[0] + "\n") for at, line in week)
        box.write(f"{LOGS}/access.log.3", weeks.text(stock_lines))
        box.start()
        progress(f"visitors, and then the {name}")
        visit(box, QUIET_S)
        began_at = time.time()
        overload(box, load)
        box.stop()
        log = box.read(f"{LOGS}/access.log").splitlines()
        for kind in ("access", "error"):
            box.run("mv", f"{LOGS}/{kind}.log", f"{LOGS}/{kind}.log.2")
            box.run("gzip", f"{LOGS}/{kind}.log.2")
        box.start()
        screen = box.tuner("recommend").stdout.splitlines()[:SCREEN_LINES]
        incidents = json.loads(box.tuner("recommend", "--format=json").stdout)["incidents"]
        kills = box.oom_kills()
    progress("\n".join(screen))
    errors = sum(line.split('"')[2].split()[0] >= "500" for line in log)
    counted = incidents[0]["errors"] if incidents else 0
    wanted = (*load.names, f"{counted:,} of", "killed MariaDB")
    missing = [x for x in wanted if x not in " ".join(" ".join(screen).split())]
    off_s = abs(incidents[0]["began_at"] - began_at) if incidents else float("inf")
    kinds = [x["kind"] for x in incidents]
    counts = (f"{x:,}" for x in (len(log), errors, kills))
    return [name, *counts, ", ".join(kinds), ", ".join(missing) or "-"], [
        Target(f"{name}: one incident, called a {load.kind}", kinds == [load.kind], "==", 1),
        Target(f"{name}: seconds by which the start is off", off_s, "<=", 60),
        Target(f"{name}: share of the errors counted", counted / max(1, errors), ">=", 0.99),
        Target(f"{name}: facts that the first screen lacks", len(missing), "==", 0),
    ]
