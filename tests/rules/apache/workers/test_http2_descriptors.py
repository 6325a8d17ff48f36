"""HTTP/2 streams that each hold a file, against the limit on descriptors."""

import contextlib
import subprocess

from tests.support.programs import require
from tests.support.sandbox import ERROR_LOG

ONE_PROCESS = "StartServers 1\nServerLimit 1\nThreadsPerChild 25\nMaxRequestWorkers 25\n"
CLIENTS, STREAMS = 20, 100
EXHAUSTED = "Too many open files"


@contextlib.contextmanager
def stalled_streams(box):
    """A window of zero keeps every stream open, as a slow link does."""
    load = ("-c", CLIENTS, "-m", STREAMS, "-n", CLIENTS * STREAMS, "-w", 0, "-T", 60)
    url = "http://127.0.0.1/file.bin"
    with box.popen(require("h2load"), *load, url, stdout=subprocess.DEVNULL) as clients:
        try:
            yield
        finally:
            clients.terminate()


def test_the_advised_limit_has_room_for_every_stream(sandbox, tmp_path):
    box = sandbox(mpm="event")
    box.enable("http2")
    box.write("/var/www/html/file.bin", "x" * 200_000)
    box.write("/etc/apache2/conf-enabled/h2.conf", "Protocols h2c http/1.1\n")
    box.write("/etc/apache2/mods-available/mpm_event.conf", ONE_PROCESS)
    box.write("/etc/apache2/envvars", "APACHE_ULIMIT_MAX_FILES='ulimit -n 1024'\n", append=True)
    box.start()
    with stalled_streams(box):
        box.wait_for(lambda: EXHAUSTED in box.read(ERROR_LOG), "descriptors to run out")

    box.tuner("generate", "--only", "open-files", "--out", tmp_path)
    box.install(tmp_path)
    box.stop()
    box.write(ERROR_LOG, "")
    box.start()

    def open_files():
        return box.run("find", "/proc", "-maxdepth", 3, "-lname", "*/file.bin", check=False).stdout

    with stalled_streams(box):
        box.wait_for(lambda: open_files().count("\n") == CLIENTS * STREAMS, "a file for each")
    assert EXHAUSTED not in box.read(ERROR_LOG)
