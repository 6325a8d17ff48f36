"""Browsers, inside a sandbox. They stop by themselves, and print one line of JSON.

browsers.py readers URL COUNT SECONDS       five requests on one connection, 2 to 8 s of reading
browsers.py callers URL COUNT SECONDS       request after request, timed once all have arrived
browsers.py visitors URL A_SECOND SECONDS PATH...   the page, then its files over six connections
"""

from __future__ import annotations

import asyncio
import itertools
import json
import random
import resource
import ssl
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from urllib.parse import urlsplit

FILES_IN_A_PAGE = 5
CONNECTIONS = 6
ARRIVAL_S = 3  # Callers arrive over this time, and get a second more to finish their handshakes.
PATIENCE_S = 5  # A visitor gives up on a page after this long.

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Link = list[Streams]  # Empty while it is closed.


class Crowd:
    """What is still waiting at the end counts at its age, so a latency is a lower bound."""

    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)
        self.tls = None
        if self.url.scheme == "https":  # The sandbox's certificate is self-signed.
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        self.requests_s: list[float] = []
        self.pages_s: list[float] = []
        self.left_open: list[Link] = []
        self.served = self.failed = 0

    async def readers(self, count: float, seconds: float) -> None:
        tasks = [asyncio.ensure_future(self.read(random.Random(n))) for n in range(round(count))]
        await end_after(seconds, tasks)

    async def callers(self, count: float, seconds: float) -> None:
        async def call(after_s: float) -> None:
            await asyncio.sleep(after_s)
            await self.fetch_all([], itertools.repeat(self.url.path))

        tasks = [asyncio.ensure_future(call(ARRIVAL_S * n / count)) for n in range(round(count))]
        await asyncio.sleep(ARRIVAL_S + 1)
        self.served, self.requests_s = 0, []
        await end_after(seconds, tasks)

    async def read(self, chance: random.Random) -> None:
        link: Link = []
        await asyncio.sleep(chance.uniform(0, 5))
        while True:
            began = time.monotonic()
            try:
                await self.fetch_all(link, iter([self.url.path] * FILES_IN_A_PAGE))
            finally:
                self.pages_s.append(time.monotonic() - began)
            await asyncio.sleep(chance.uniform(2, 8))

    async def visitors(self, a_second: float, seconds: float, *files: str) -> None:
        chance = random.Random(0)
        arrivals = [(n + chance.random()) / a_second for n in range(round(a_second * seconds))]
        await asyncio.gather(*(self.visit(after_s, files) for after_s in arrivals))

    async def visit(self, after_s: float, files: tuple[str, ...]) -> None:
        links: list[Link] = [[] for _ in range(CONNECTIONS)]

        async def view() -> None:
            await self.fetch_all(links[0], iter([self.url.path]))
            wanted = iter(files)
            await asyncio.gather(*(self.fetch_all(link, wanted) for link in links))

        await asyncio.sleep(after_s)
        began = time.monotonic()
        try:
            await asyncio.wait_for(view(), PATIENCE_S)
            self.left_open += links
        except asyncio.TimeoutError:
            self.failed += 1
            for link in links:
                close(link)
        self.pages_s.append(time.monotonic() - began)

    async def fetch_all(self, link: Link, paths: Iterator[str]) -> None:
        for path in paths:
            began = time.monotonic()
            try:
                # As a browser does, try once more if the server had closed an idle connection.
                status = (link and await self.fetch(link, path)) or await self.fetch(link, path)
            finally:
                self.requests_s.append(time.monotonic() - began)
            self.served += status == 200
            self.failed += status != 200

    async def fetch(self, link: Link, path: str) -> int:
        port = 443 if self.tls else 80
        request = (
            f"GET {path} HTTP/1.1\r\nHost: {self.url.netloc}\r\nConnection: keep-alive\r\n\r\n"
        )
        return await exchange(
            link, lambda: asyncio.open_connection(self.url.hostname, port, ssl=self.tls), request
        )

    def summary(self, seconds: float) -> dict[str, float]:
        return {
            "rate": self.served / seconds,
            "p99_ms": sorted(self.requests_s)[int(len(self.requests_s) * 0.99)] * 1000,
            "page_ms": statistics.median(self.pages_s or [0]) * 1000,
            "failed": self.failed,
        }


async def end_after(seconds: float, tasks: list[asyncio.Task[None]]) -> None:
    await asyncio.sleep(seconds)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def exchange(link: Link, connect: Callable[[], Awaitable[Streams]], request: str) -> int:
    """The status, or 0 without a whole answer."""
    try:
        link[:] = link or [await connect()]
        reader, writer = link[0]
        writer.write(request.encode())
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await read_body(reader, head)
    except (OSError, asyncio.IncompleteReadError):
        close(link)
        return 0
    if b"\nconnection: close" in head:
        close(link)
    return int(head.split()[1])


async def read_body(reader: asyncio.StreamReader, head: bytes) -> None:
    if b"\ncontent-length: " in head:
        await reader.readexactly(int(head.split(b"\ncontent-length: ")[1].split()[0]))
        return
    while size := int(await reader.readuntil(b"\r\n"), 16):
        await reader.readexactly(size + 2)
    await reader.readexactly(2)


def close(link: Link) -> None:
    for _, writer in link:
        writer.close()
    link.clear()


def main(kind: str, url: str, count: str, seconds: str, *files: str) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    crowd = Crowd(url)
    play = getattr(crowd, kind)
    asyncio.run(play(float(count), float(seconds), *files))
    print(json.dumps(crowd.summary(float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
