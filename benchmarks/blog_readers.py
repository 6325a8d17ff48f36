"""A blog's visitors and its bots, inside a sandbox. They stop by themselves, and print JSON.

blog_readers.py URL POSTS SECONDS arrivals A_SECOND FILE...   new visitors, at an even rate
blog_readers.py URL POSTS SECONDS loop COUNT FILE...          view after view; one in 20 is a search
blog_readers.py URL POSTS SECONDS searches A_SECOND           new visitors who only search
blog_readers.py URL POSTS SECONDS bots COUNT                  what no cache can answer

A view is a page, then its files over six connections. The nth post is asked for 1/n as often as
the first. Bots send a browser's headers and no cookie, each from an address of its own.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import random
import ssl
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from benchmarks.browsers import CONNECTIONS, Link, close, end_after, exchange

PATIENCE_S = 6
SEARCH_EVERY = 20
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/126.0 Safari/537.36"
LOGIN = "log=admin&pwd=guess"
CALL = "<methodCall><methodName>system.listMethods</methodName></methodCall>"


class Readers:
    def __init__(self, url: str, posts: int) -> None:
        self.url, self.chance = urlsplit(url), random.Random(0)
        self.posts = range(1, posts + 1)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # The certificate is self-signed.
        self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        self.times_s: list[float] = []  # One that failed counts as the whole patience.
        self.outcomes: Counter[str] = Counter()
        self.left_open: list[Link] = []

    def post(self) -> str:
        (number,) = self.chance.choices(self.posts, [1 / n for n in self.posts])
        return f"/post-{number}/"

    def search(self) -> str:
        return f"/?s=words+{self.chance.randrange(10**6)}"

    async def arrivals(self, seconds: float, a_second: float, files: Sequence[str]) -> None:
        async def visit(number: int) -> None:
            await asyncio.sleep((number + self.chance.random()) / a_second)
            links: list[Link] = [[] for _ in range(CONNECTIONS)]
            self.left_open += links
            await self.view(links, number, self.post() if files else self.search(), files)

        await asyncio.gather(*map(visit, range(round(a_second * seconds))))

    searches = arrivals

    async def loop(self, seconds: float, count: float, files: Sequence[str]) -> None:
        end = time.monotonic() + seconds  # A cancel alone can be lost in `wait_for`.
        turns = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(1))

        async def read(number: int) -> None:
            links: list[Link] = [[] for _ in range(CONNECTIONS)]
            for turn in turns:
                page = self.post() if turn % SEARCH_EVERY else self.search()
                await self.view(links, number, page, files)

        await end_after(seconds, [asyncio.ensure_future(read(n)) for n in range(round(count))])

    async def bots(self, seconds: float, count: float, files: Sequence[str]) -> None:
        async def ask(number: int) -> None:
            link: Link = []
            while time.monotonic() < end:
                target, body = self.chance.choice(
                    [
                        (self.search(), ""),
                        (f"{self.post()}?x={self.chance.randrange(10**9)}", ""),
                        ("/wp-login.php", LOGIN),
                        ("/xmlrpc.php", CALL),
                    ]
                )
                try:
                    asking = self.fetch(link, f"127.0.9.{number % 250 + 1}", target, body)
                    self.outcomes[str(await asyncio.wait_for(asking, PATIENCE_S))] += 1
                except asyncio.TimeoutError:
                    self.outcomes["timeout"] += 1
                    close(link)

        end = time.monotonic() + seconds
        await end_after(seconds, [asyncio.ensure_future(ask(n)) for n in range(round(count))])

    async def view(self, links: list[Link], number: int, page: str, files: Sequence[str]) -> None:
        client, statuses = f"127.0.1.{number % 250 + 1}", set()

        async def fetch_all(link: Link, targets: Iterator[str]) -> None:
            for target in targets:
                # As a browser does, try once more if the server had closed an idle connection.
                again = link and await self.fetch(link, client, target, referred=True)
                statuses.add(again or await self.fetch(link, client, target, referred=True))

        async def whole() -> None:
            await fetch_all(links[0], iter([page]))
            wanted = iter(files)
            await asyncio.gather(*(fetch_all(link, wanted) for link in links))

        began, outcome = time.monotonic(), "timeout"
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(whole(), PATIENCE_S)
            outcome = str(max(statuses - {200}, default=200))
        self.outcomes[outcome] += 1
        self.times_s.append(time.monotonic() - began if outcome == "200" else PATIENCE_S)
        for link in links if outcome == "timeout" else ():
            close(link)

    async def fetch(
        self, link: Link, client: str, target: str, body: str = "", *, referred: bool = False
    ) -> int:
        lines = [f"{'POST' if body else 'GET'} {target} HTTP/1.1", f"Host: {self.url.netloc}"]
        lines += [f"User-Agent: {AGENT}", "Accept: text/html,*/*", "Accept-Encoding: gzip"]
        lines += [f"Referer: {self.url.geturl()}/"] * referred
        if body:
            lines += ["Content-Type: application/x-www-form-urlencoded"]
            lines += [f"Content-Length: {len(body)}"]
        return await exchange(
            link,
            lambda: asyncio.open_connection(
                self.url.hostname, 443, ssl=self.tls, local_addr=(client, 0)
            ),
            "\r\n".join([*lines, "", body]),
        )


def main(url: str, posts: str, seconds: str, kind: str, count: str, *files: str) -> None:
    readers = Readers(url, int(posts))
    asyncio.run(getattr(readers, kind)(float(seconds), float(count), files))
    median_ms = statistics.median(readers.times_s or [0]) * 1000
    print(json.dumps({"outcomes": readers.outcomes, "median_ms": median_ms}))


if __name__ == "__main__":
    main(*sys.argv[1:])
