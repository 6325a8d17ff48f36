"""A site's week as an access log, and the incidents that can be laid over it."""

import math
import random
import time

from tuner.httpd.semantics.log_format import COMBINED

DAY = 86400
END = 1_700_006_400  # Midnight.
START = END - 7 * DAY
NIGHT = END - 3 * DAY + 2 * 3600 + 14 * 60 + 20  # When the incidents begin.
CONFIG = f"CustomLog /l/access.log '{COMBINED} %D'\nErrorLog /l/error.log\n"
BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/{}.0 Safari/537.36"
GPTBOT = "Mozilla/5.0 AppleWebKit/537.36 (compatible; GPTBot/1.2; +https://openai.com/gptbot)"


def request(at, client, target, status=200, agent=None, referer="-", took_s=0.05, method="GET"):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(at))
    agent = agent or BROWSER.format(120 + int(at) % 9)
    sent = f'"{method} {target} HTTP/1.1" {status} 5120 "{referer}" "{agent}"'
    return at, f"{client} - - [{stamp}] {sent} {round(took_s * 1e6)}\n"


def address(number):
    return f"198.{18 + number // 65536 % 2}.{number // 256 % 256}.{number % 256}"


def visit(at, number, page, referer="https://search.example/", status=200):
    yield request(at, address(number), page, status, referer=referer)
    for name in ("site.css", "logo.png") * (status == 200):
        yield request(at, address(number), f"/{name}", referer="https://a.example/", took_s=0.001)


def ordinary(start=START, end=END, visits_per_s=0.02, failing=()):
    """Five times as busy in the afternoon as at night. Pages fail in the `failing` periods."""
    chance, at, lines = random.Random(1), start, []
    while True:
        at += chance.expovariate(visits_per_s * (1 - math.cos(at % DAY / DAY * 2 * math.pi) / 1.5))
        if at >= end:
            return lines
        fails = chance.random() < 0.005 or any(x <= at < y for x, y in failing)
        page = f"/post-{chance.randrange(50)}/"
        lines += visit(at, chance.randrange(60_000), page, status=503 if fails else 200)


def times(count, start=NIGHT, seconds=300):
    return ((n, start + n * seconds / count) for n in range(count))


def crawler(count=6000, start=NIGHT, agent=GPTBOT, failing=True):
    """Six addresses search, and one more posts to the login page. Two in three fail."""
    lines = []
    for n, at in times(count, start):
        status = 500 if failing and n % 3 else 200
        if n % 4:
            target = f"/?s=secret{n}&paged={n % 7}"
            lines.append(request(at, f"203.0.113.{n // 4 % 6 + 1}", target, status, agent))
        else:
            login = {"took_s": 2, "method": "POST"}
            lines.append(request(at, "192.0.2.77", "/wp-login.php", status, **login))
    return lines


def scraper(count=10_000):
    return [request(at, address(70_000 + n), f"/shop/?colour=c{n}") for n, at in times(count)]


def rush(count=3000, start=NIGHT):
    link = "https://news.example/"
    visits = (visit(at, 70_000 + n, f"/post-7/?fbclid={n}", link) for n, at in times(count, start))
    return [line for each in visits for line in each]


def text(*groups):
    return "".join(line for _, line in sorted((x for each in groups for x in each), key=_time))


def _time(entry):
    return entry[0]


def error(at, message):
    return f"[{time.asctime(time.gmtime(at))}] [mpm_event:error] [pid 1] {message}\n"


def full(at):
    return error(at, "AH00484: server reached MaxRequestWorkers setting, consider raising it")


def killed(at, name="mariadbd"):
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(at))
    return f"{stamp} web kernel: [5.1] Out of memory: Killed process 812 ({name}) total-vm:9kB\n"
