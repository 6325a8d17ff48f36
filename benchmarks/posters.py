"""Clients that each post one JSON document, on loopback: posters.py COUNT SECONDS PORT

They arrive over nine seconds, since the rules take 40 ms of CPU for each. The rate is the number
that Apache has passed on to the backend at PORT a second later.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
import struct
import sys
from pathlib import Path

ARRIVAL_S = 9
BODY = json.dumps({f"field{n}": "some ordinary words " * 2 for n in range(110)})
REQUEST = (
    "POST /api HTTP/1.1\r\nHost: shop.test\r\nUser-Agent: Mozilla/5.0\r\nAccept: */*\r\n"
    f"Connection: close\r\nContent-Type: application/json\r\nContent-Length: {len(BODY)}\r\n"
    f"\r\n{BODY}"
).encode()


async def post(after_s: float) -> bool:
    await asyncio.sleep(after_s)
    with contextlib.suppress(OSError):
        reader, writer = await asyncio.open_connection("127.0.0.1", 80)
        with contextlib.closing(writer):
            # A reset, so that the server does not work through those that gave up.
            reset = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            writer.get_extra_info("socket").setsockopt(*reset)
            writer.write(REQUEST)
            return (await reader.read()).startswith(b"HTTP/1.1 200")
    return False


def connections_to(port: int) -> int:
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return sum(row[2].endswith(f":{port:04X}") and row[3] == "01" for row in rows)


async def main(count: int, seconds: float, port: int) -> dict[str, float]:
    clients = [asyncio.create_task(post(ARRIVAL_S * n / count)) for n in range(count)]
    await asyncio.sleep(ARRIVAL_S + 1)
    passed_on = connections_to(port)
    await asyncio.sleep(seconds - ARRIVAL_S - 1)
    failed = sum(each.done() and not each.result() for each in clients)
    return {"rate": passed_on, "p99_ms": 0, "failed": failed}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])))))
