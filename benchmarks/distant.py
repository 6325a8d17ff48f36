"""A long path, inside a sandbox.

distant.py RTT_MS                keeps the path open, for other clients
distant.py RTT_MS SECONDS PATH   one fast download over it; prints its Mbit/s

The path is a TUN device that sends each packet back late, with its addresses swapped. So a
connection to FAR arrives at this namespace's own server, as if it came from there.
"""

from __future__ import annotations

import fcntl
import os
import select
import socket
import struct
import subprocess
import sys
import time
from collections import deque

DEVICE, NEAR, FAR = "distant", "192.0.2.1", "192.0.2.2"
TUNSETIFF, IFF_TUN_NO_PI = 0x400454CA, 0x1001
QUEUE_PACKETS = 20_000  # The device must not drop what the client could have taken.


def open_path() -> int:
    """The device goes when its descriptor is closed."""
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", DEVICE.encode(), IFF_TUN_NO_PI))
    subprocess.run(["ip", "address", "add", NEAR, "peer", FAR, "dev", DEVICE], check=True)
    subprocess.run(["ip", "link", "set", DEVICE, "up", "qlen", str(QUEUE_PACKETS)], check=True)
    return device


def waiting_packets(device: int) -> list[bytes]:
    """IPv4 ones, turned round. Swapping the addresses leaves the checksums right."""
    packets = []
    try:
        while True:
            packet = os.read(device, 2048)
            if packet[0] >> 4 == 4:
                packets.append(packet[:12] + packet[16:20] + packet[12:16] + packet[20:])
    except BlockingIOError:
        return packets


def relay(rtt_s: float) -> None:
    device = open_path()
    on_the_way: deque[tuple[float, bytes]] = deque()
    while True:
        wait_s = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        select.select([device], [], [], wait_s)
        carry(device, on_the_way, time.monotonic(), rtt_s)


def carry(device: int, on_the_way: deque[tuple[float, bytes]], now: float, rtt_s: float) -> None:
    on_the_way.extend((now + rtt_s / 2, packet) for packet in waiting_packets(device))
    while on_the_way and on_the_way[0][0] <= now:
        os.write(device, on_the_way.popleft()[1])


def download(rtt_s: float, seconds: float, path: str) -> float:
    """Over the second half, once slow start is over."""
    device, client = open_path(), socket.socket()
    client.setblocking(False)
    client.connect_ex((FAR, 80))
    own = client.fileno()
    request = f"GET {path} HTTP/1.0\r\n\r\n".encode()
    on_the_way: deque[tuple[float, bytes]] = deque()
    began, counted_bytes = time.monotonic(), 0
    while (now := time.monotonic() - began) < seconds:
        readable, writable, _ = select.select([device, own], [own] * bool(request), [], 0.001)
        carry(device, on_the_way, now, rtt_s)
        if writable:
            request = request[client.send(request) :]
        if own in readable:
            data = client.recv(1 << 22)
            if not data:
                sys.exit(f"{path} ended after {now:.1f} s")
            counted_bytes += len(data) * (now >= seconds / 2)
    return counted_bytes * 8 / (seconds / 2) / 1e6


if __name__ == "__main__":
    if len(sys.argv) == 2:
        relay(float(sys.argv[1]) / 1000)
    print(download(float(sys.argv[1]) / 1000, float(sys.argv[2]), sys.argv[3]))
