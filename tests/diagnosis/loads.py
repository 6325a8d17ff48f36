"""Loads for a sandbox, each of which stops by itself, and tuner's view of the server."""

import contextlib
import json
import subprocess
import sys

POOL = "/etc/php/{}/fpm/pool.d/www.conf"
PAGES = {
    "wait.php": "<?php usleep(75000); echo 'ok';",
    "cpu.php": "<?php for ($i = 0, $s = ''; $i < 30000; $i++) { $s = md5($s); } echo $s;",
    "big.php": "<?php $s = str_repeat('x', (20 << 20) + rand(1, 9)); usleep(50000); echo $s[5];",
    "slow.php": "<?php usleep(1100000); echo 'ok';",
    "small.txt": "x" * 2048,
}
# Each client fetches a file, then sits on its connection until the server closes it.
BROWSERS = """
import socket, sys, threading, time
end = time.monotonic() + float(sys.argv[2])
def browse():
    while time.monotonic() < end:
        with socket.create_connection(("127.0.0.1", 80)) as server:
            server.sendall(b"GET /small.txt HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
            while server.recv(65536):
                pass
for _ in range(int(sys.argv[1])):
    threading.Thread(target=browse, daemon=True).start()
time.sleep(float(sys.argv[2]))
"""
# Each fetches a file, and leaves its end open whatever the server does.
NEVER_CLOSING = """
import socket, sys, time
held = [socket.create_connection(("127.0.0.1", 80)) for _ in range(int(sys.argv[1]))]
for client in held:
    client.sendall(b"GET /small.txt HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
time.sleep(float(sys.argv[2]))
"""
# All connect at once, faster than any server accepts. Prints how many were served.
BURST = """
import resource, selectors, socket, sys, time
count = int(sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (count + 64,) * 2)
waiting, served, end = selectors.DefaultSelector(), 0, time.monotonic() + float(sys.argv[2])
for _ in range(count):
    client = socket.socket()
    client.setblocking(False)
    client.connect_ex(("127.0.0.1", 80))
    waiting.register(client, selectors.EVENT_WRITE)
while waiting.get_map() and time.monotonic() < end:
    for key, events in waiting.select(0.1):
        if events & selectors.EVENT_WRITE and key.events == selectors.EVENT_WRITE:
            key.fileobj.send(b"GET /small.txt HTTP/1.0\\r\\n\\r\\n")
            waiting.modify(key.fileobj, selectors.EVENT_READ)
        else:
            served += bool(key.fileobj.recv(65536))
            waiting.unregister(key.fileobj)
            key.fileobj.close()
print(served)
"""
# Each asks for a large file through a tiny buffer, and never reads it.
DOWNLOADS = """
import resource, selectors, socket, sys, time
count = int(sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (count + 64,) * 2)
waiting, held, end = selectors.DefaultSelector(), [], time.monotonic() + float(sys.argv[2])
for _ in range(count):
    held.append(client := socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.setblocking(False)
    client.connect_ex(("127.0.0.1", 80))
    waiting.register(client, selectors.EVENT_WRITE)
while time.monotonic() < end:
    for key, _ in waiting.select(0.1):
        waiting.unregister(key.fileobj)
        key.fileobj.send(b"GET /large.iso HTTP/1.0\\r\\n\\r\\n")
"""


def start(box, mpm_settings="", *, config=""):
    for name, text in PAGES.items():
        box.write(f"/var/www/html/{name}", text)
    if mpm_settings:
        box.write(f"/etc/apache2/mods-available/mpm_{box.mpm}.conf", mpm_settings)
    if config:
        box.write("/etc/apache2/apache2.conf", config, append=True)
    box.start()
    return box


def prefork(workers):
    return (
        f"StartServers {workers}\nMinSpareServers 1\nMaxSpareServers {workers}\n"
        f"MaxRequestWorkers {workers}\n"
    )


def clients(page, count, seconds=60):
    return ("ab", "-q", "-r", "-t", seconds, "-n", 10**6, "-c", count, f"http://127.0.0.1/{page}")


def script(text, *args):
    return (sys.executable, "-ISc", text, *args)


@contextlib.contextmanager
def running(box, argv):
    with box.popen(*argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as load:
        try:
            yield load
        finally:
            load.kill()


def record(box, path, seconds=2):
    return box.tuner("watch", "--duration", seconds, "--interval", 0.4, "--output", path)


def recommend(box, *options):
    return json.loads(box.tuner("recommend", "--format", "json", *options).stdout)


def changes(report):
    return {
        change["name"]: change["recommended"]
        for finding in report["findings"]
        for change in finding["changes"]
    }
