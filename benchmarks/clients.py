"""Clients that ab cannot play, on loopback. Each stops by itself and prints one line of JSON.

clients.py burst COUNT SECONDS PATH      all connect at once, for one request each
clients.py downloads COUNT SECONDS PATH SOURCE   each reads 4 KiB a second
"""

from __future__ import annotations

import contextlib
import json
import resource
import select
import socket
import struct
import sys
import time

ADDRESS = ("127.0.0.1", 80)
RECEIVE_BYTES = 4096
ETHERNET_SEGMENT = 1448  # Loopback's own 64 KiB segments would swell every buffer.
STILL_SERVED_S = 5  # A download counts if it got data this recently.


def request(path: str, connection: str = "keep-alive") -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: {connection}\r\n\r\n".encode()


def summary(latencies: list[float], served: int, failed: int, seconds: float) -> dict[str, float]:
    p99_s = sorted(latencies)[int(len(latencies) * 0.99)]
    return {"rate": served / seconds, "p99_ms": p99_s * 1000, "failed": failed}


def connecting(poll: select.epoll, client: socket.socket) -> socket.socket:
    client.setblocking(False)
    client.connect_ex(ADDRESS)
    poll.register(client, select.EPOLLOUT | select.EPOLLONESHOT)
    return client


def burst(count: int, seconds: float, path: str) -> dict[str, float]:
    poll, began = select.epoll(), time.monotonic()
    clients = {x.fileno(): x for x in (connecting(poll, socket.socket()) for _ in range(count))}
    latencies, served = [], 0
    while clients and time.monotonic() - began < seconds:
        for descriptor, events in poll.poll(0.1):
            client = clients[descriptor]
            with contextlib.suppress(OSError):
                if events == select.EPOLLOUT:
                    client.send(request(path, "close"))
                    poll.modify(client, select.EPOLLIN | select.EPOLLONESHOT)
                    continue
                served += client.recv(65536).startswith(b"HTTP/1.1 200")
            latencies.append(time.monotonic() - began)
            clients.pop(descriptor).close()
    elapsed = time.monotonic() - began
    return summary(latencies + [elapsed] * len(clients), served, count - served, elapsed)


def downloads(count: int, seconds: float, path: str, source: str) -> dict[str, float]:
    """They arrive over the first four seconds. Its rate is the number still served at the end."""
    poll, began = select.epoll(), time.monotonic()
    clients: dict[int, socket.socket] = {}
    last_data: dict[int, float] = {}
    reading: list[list[int]] = [[] for _ in range(10)]  # One tenth of them each tenth of a second.
    tick = 0
    while (now := time.monotonic() - began) < seconds:
        for number in range(len(clients), min(count, int(count * now / 4))):
            client = socket.socket()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BYTES)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, ETHERNET_SEGMENT)
            client.bind((source, 10_000 + number))
            clients[client.fileno()] = connecting(poll, client)
        for descriptor, _ in poll.poll(0, count):
            with contextlib.suppress(OSError):
                clients[descriptor].send(request(path))
                reading[descriptor % 10].append(descriptor)
        tick += 1
        for descriptor in reading[tick % 10]:
            with contextlib.suppress(OSError):
                if clients[descriptor].recv(RECEIVE_BYTES):
                    last_data[descriptor] = now
        time.sleep(max(0.0, tick / 10 - (time.monotonic() - began)))
    served = sum(now - at < STILL_SERVED_S for at in last_data.values())
    return {"rate": served, "p99_ms": 0, "failed": count - served}


def main(kind: str, count: str, seconds: str, *rest: str) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if kind == "burst":
        result = burst(int(count), float(seconds), *rest)
    else:
        result = downloads(int(count), float(seconds), *rest)
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
