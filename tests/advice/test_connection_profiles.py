"""The gateway and mirror profiles hold the connections that they were asked for."""

import contextlib
import re
import subprocess
import sys

import psutil
import pytest

from tests.support import crowd
from tests.support.sandbox import ERROR_LOG
from tuner.model.units import GIB, MIB

pytestmark = pytest.mark.skipif(
    psutil.virtual_memory().total < 12 * GIB, reason="tuner rightly asks for fewer under 12 GiB"
)
CLIENT_PROCESSES = 3


@pytest.fixture
def spawn():
    with contextlib.ExitStack() as processes:

        def start(box, *args):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = box.popen(sys.executable, crowd.__file__, *args, **pipes)
            return processes.enter_context(process)

        yield start


def ask(processes, line="count"):
    for process in processes:
        print(line, file=process.stdin, flush=True)
    return sum(int(process.stdout.readline()) for process in processes)


def tune(box, out, *args):
    box.tuner("generate", "--out", out, *args)
    box.install(out)
    box.start()


def test_a_gateway_has_5000_requests_in_progress(sandbox, spawn, tmp_path):
    box = sandbox(mpm="event")
    box.enable("proxy", "proxy_http")
    box.write("/etc/apache2/conf-enabled/api.conf", "ProxyPass /api http://127.0.0.1:9000/\n")
    backend = spawn(box, "backend", 9000)
    backend.stdout.readline()
    tune(box, tmp_path, "--profile", "api-gateway", "--concurrency", 5000)

    clients = [spawn(box, "clients", 5000, "127.0.1.1", "/api")]

    box.wait_for(lambda: ask([backend]) == 5000, "5000 requests at the backend")
    assert ask(clients) == 0
    ask([backend], "answer")
    box.wait_for(lambda: ask(clients) == 5000, "5000 answers")


@pytest.mark.slow  # It needs most of the machine's TCP memory, which no namespace divides.
@pytest.mark.parametrize("memory", [(), ("--memory", "4G")], ids=["roomy", "4G"])
def test_a_mirror_holds_27000_slow_downloads(sandbox, spawn, tmp_path, memory):
    box = sandbox(mpm="event")
    box.run("truncate", "--size", 100 * MIB, "/var/www/html/big.iso")
    if not memory:  # Spares the test machine 4 GiB of socket buffers.
        box.run("sh", "-c", "echo 4096 16384 16384 > /proc/sys/net/ipv4/tcp_wmem")
    tune(box, tmp_path, "--profile", "static-mirror", "--concurrency", 27000, *memory)

    clients = [
        spawn(box, "clients", 27000 // CLIENT_PROCESSES, f"127.0.1.{n + 1}", "/big.iso")
        for n in range(CLIENT_PROCESSES)
    ]

    box.wait_for(lambda: ask(clients) == 27000, "27000 downloads to begin")
    ask(clients, "again")
    box.wait_for(lambda: ask(clients) == 27000, "every download to go on")
    # Not ConnsAsyncWriting, which a child renews only when its listener wakes.
    box.wait_for(lambda: box.status()["BusyWorkers"] == "1", "event to hold them without a thread")
    established = box.run("ss", "-Htn", "state", "established", "sport = :80").stdout
    assert established.count("\n") >= 27000
    errors = set(re.findall(r":(?:error|crit|alert)\].*?(AH\d+)", box.read(ERROR_LOG)))
    assert errors <= {
        "AH00484",
        "AH10159",
    }  # All threads, or nearly, are busy as the crowd arrives.
    assert ("SendBufferSize" in box.run("grep", "-Rh", "^[A-Z]", "/etc/apache2").stdout) == bool(
        memory
    )
