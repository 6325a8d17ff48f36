"""Both ends of long-lived connections, on loopback.

streams.py serve PORT        /ws is a WebSocket, /events an event stream, /poll a long poll
streams.py hold COUNT SECONDS PATH   that many clients stay connected, beside callers of /api
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hashlib
import json
import re
import resource
import sys
import time

API_S = 0.05
API_CALLERS = 10
ARRIVAL_S = 1  # The clients connect over this time, and the callers then begin.
PATIENCE_S = 1  # Of a caller.
UPGRADE = "Upgrade: websocket\r\nConnection: Upgrade\r\n"
KEY = "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455.
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone"
EVENTS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
GONE = (OSError, asyncio.IncompleteReadError, asyncio.TimeoutError)


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(*GONE):
        while head := await reader.readuntil(b"\r\n\r\n"):
            if key := re.search(rb"Sec-WebSocket-Key: (\S+)", head):
                accept = base64.b64encode(hashlib.sha1(key[1] + GUID).digest()).decode()
                headers = f"{UPGRADE}Sec-WebSocket-Accept: {accept}\r\n"
                writer.write(f"HTTP/1.1 101 Switching Protocols\r\n{headers}\r\n".encode())
                await reader.read()
                return
            if b" /events" in head:
                writer.write(EVENTS + b"data: hello\n\n")
            if b" /events" in head or b" /poll" in head:
                await reader.read()
                return
            await asyncio.sleep(API_S)
            writer.write(ANSWER)


async def serve(port: int) -> None:
    await (await asyncio.start_server(answer, "127.0.0.1", port, backlog=4096)).serve_forever()


def request(path: str) -> bytes:
    headers = UPGRADE + KEY if path.startswith("/ws") else "Connection: close\r\n"
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


async def hold(count: int, seconds: float, path: str) -> dict[str, float]:
    """The rate is the callers'. `extra` is the number of clients that were connected at the end."""
    connected: set[int] = set()
    latencies: list[float] = []
    failures: list[None] = []

    async def stay(number: int) -> None:
        await asyncio.sleep(ARRIVAL_S * number / count)
        with contextlib.suppress(*GONE):
            reader, writer = await asyncio.open_connection("127.0.0.1", 80)
            with contextlib.closing(writer):
                writer.write(request(path))
                if (await reader.readuntil(b"\r\n\r\n")).split()[1] in (b"101", b"200"):
                    connected.add(number)
                await reader.read()
        connected.discard(number)

    async def call() -> bool:
        reader, writer = await asyncio.open_connection("127.0.0.1", 80)
        with contextlib.closing(writer):
            writer.write(request("/api"))
            return (await reader.read()).endswith(b"done")

    async def caller() -> None:
        while True:
            began, is_good = time.monotonic(), False
            with contextlib.suppress(*GONE):
                is_good = await asyncio.wait_for(call(), PATIENCE_S)
            if is_good:
                latencies.append(time.monotonic() - began)
            else:
                failures.append(None)
            if time.monotonic() > end:
                return

    clients = [asyncio.create_task(stay(number)) for number in range(count)]
    await asyncio.sleep(ARRIVAL_S)
    start = time.monotonic()
    end = start + seconds
    await asyncio.gather(*(caller() for _ in range(API_CALLERS)))
    result = {
        "rate": len(latencies) / (time.monotonic() - start),
        "p99_ms": 1000 * (sorted(latencies)[int(len(latencies) * 0.99)] if latencies else seconds),
        "failed": len(failures) + count - len(connected),
        "extra": len(connected),
    }
    for client in clients:
        client.cancel()
    return result


if __name__ == "__main__":
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if sys.argv[1] == "serve":
        asyncio.run(serve(int(sys.argv[2])))
    else:
        print(json.dumps(asyncio.run(hold(int(sys.argv[2]), float(sys.argv[3]), sys.argv[4]))))
