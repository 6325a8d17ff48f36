"""Threads that sleep as idle ones do, but in the middle of a request."""

import contextlib

from tuner.formats.recording import RECORDING

PROXY = """ProxyPass /pooled http://127.0.0.1:9000/ max=1
ProxyPass /tunnel http://127.0.0.1:9001/ upgrade=websocket
"""
UPGRADE = "Upgrade: websocket\r\nConnection: Upgrade\r\n"


def test_tunnels_and_waits_for_a_pooled_connection_are_busy(sandbox, tmp_path):
    box, path = sandbox(mpm="event"), tmp_path / "recording.json"
    box.enable("proxy", "proxy_http", "http2")  # mod_http2 brings idle threads of its own.
    box.write("/etc/apache2/conf-enabled/proxy.conf", f"{PROXY}KeepAliveTimeout 300\n")
    box.start()

    def busy():
        box.tuner("watch", "--duration", 0.1, "--interval", 0.1, "--no-status", "--output", path)
        return RECORDING.load(str(path)).timeline[-1].apache.busy

    with contextlib.ExitStack() as sockets:

        def ask(url_path, headers=""):
            client = sockets.enter_context(box.socket())
            client.connect(("127.0.0.1", 80))
            client.sendall(f"GET {url_path} HTTP/1.1\r\nHost: a\r\n{headers}\r\n".encode())
            return client

        silent, tunnelling = (sockets.enter_context(box.socket()) for _ in range(2))
        for backend, port in ((silent, 9000), (tunnelling, 9001)):
            backend.bind(("127.0.0.1", port))
            backend.listen()
        for _ in range(4):  # Event holds these without a thread.
            assert ask("/").recv(12) == b"HTTP/1.1 200"
        for _ in range(5):
            client, far_end = ask("/tunnel", UPGRADE), sockets.enter_context(tunnelling.accept()[0])
            far_end.recv(4096)
            far_end.sendall(f"HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}\r\n".encode())
            assert client.recv(12) == b"HTTP/1.1 101"
        box.wait_for(lambda: busy() == 5, "the tunnels to count")

        for _ in range(9):
            ask("/pooled")
        box.wait_for(lambda: busy() == 5 + 9, "the waits for the pool to count")
