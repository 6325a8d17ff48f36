"""Many connections on loopback: `crowd.py backend PORT` or `crowd.py clients N SOURCE PATH`.

Each line on standard input asks for a count. It ends with its input, or after a minute.
"""

import contextlib
import resource
import select
import signal
import socket
import struct
import sys
import time

LIFETIME_S = 60
ETHERNET_SEGMENT = 1448  # Loopback's own 64 KiB segments would swell every buffer.
RECEIVE_BYTES = 4096
RESET = struct.pack("ii", 1, 0)
BATCH = 100


def backend(port):
    """Counts the requests that it holds. After the line `answer`, it answers them all."""
    listener = socket.create_server(("127.0.0.1", int(port)), backlog=4096)
    poll, accepted, held = select.epoll(), {}, []
    poll.register(listener, select.EPOLLIN)
    poll.register(sys.stdin, select.EPOLLIN)
    print(0, flush=True)
    while True:
        for descriptor, _ in poll.poll():
            if descriptor == listener.fileno():
                connection = listener.accept()[0]
                accepted[connection.fileno()] = connection
                poll.register(connection, select.EPOLLIN)
            elif descriptor in accepted:
                poll.unregister(descriptor)
                if accepted[descriptor].recv(RECEIVE_BYTES).startswith(b"GET "):
                    held.append(accepted[descriptor])
            elif line := sys.stdin.readline():
                for connection in held if line == "answer\n" else ():
                    connection.send(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
                print(len(held), flush=True)
            else:
                return


def clients(count, source, path):
    """Counts the connections that were answered 200; after `again`, those that got more since."""
    connections = []
    for number in range(int(count)):
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BYTES)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, ETHERNET_SEGMENT)
        connection.bind((source, 10_000 + number))
        connection.connect(("127.0.0.1", 80))
        connection.send(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        connection.setblocking(False)
        connections.append(connection)
        if number % BATCH == 0:
            time.sleep(0.01)
    waiting, expected = connections, b"HTTP/1.1 200"
    for line in sys.stdin:
        if line == "again\n":
            waiting, expected = connections, b""
        waiting = [each for each in waiting if not _received(each, expected)]
        print(len(connections) - len(waiting), flush=True)


def _received(connection, start):
    with contextlib.suppress(OSError):
        data = connection.recv(16 * RECEIVE_BYTES)
        return bool(data) and data.startswith(start)
    return False


if __name__ == "__main__":
    signal.alarm(LIFETIME_S)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    {"backend": backend, "clients": clients}[sys.argv[1]](*sys.argv[2:])
