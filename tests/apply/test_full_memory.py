"""An apply must not be what a nearly full server is killed for."""

import pytest

from tests.apply.hosts import etc_state, outcome, pins
from tests.support.trees import write_tree
from tuner.apply.checks import memory_room
from tuner.apply.checks.memory_room import SLACK_BYTES, MemoryRoom, MemoryShortError
from tuner.host.root import RootHost
from tuner.model.units import MIB
from tuner.probe.system.free_memory import free_bytes

WORKER_BYTES = 20 * MIB
# PHP keeps what a request took, for the next one.
PAGE = "<?php for ($n = 0; $n < 640; $n++) $held[] = str_repeat(chr($n), 65500); echo 'A page';"


class Draining:
    """A server that frees this much a second, on a clock that only sleeping moves."""

    def __init__(self, monkeypatch, bytes_per_s):
        self.now_s, self.said = 0, []
        monkeypatch.setattr(memory_room, "time", self)
        self.room = MemoryRoom(
            lambda: int(self.now_s * bytes_per_s), WORKER_BYTES, self.said.append
        )

    def sleep(self, seconds):
        self.now_s += seconds


def test_a_request_waits_for_as_long_as_room_is_coming(monkeypatch):
    server = Draining(monkeypatch, 2 * MIB)

    with server.room.for_a_request(or_fail=True):
        assert server.now_s * 2 * MIB == pytest.approx(WORKER_BYTES + SLACK_BYTES, abs=MIB)
    assert len(server.said) == 1


def test_room_that_is_not_coming_is_waited_for_once(monkeypatch):
    server = Draining(monkeypatch, 0)

    server.room.wait(WORKER_BYTES, or_fail=False)
    with pytest.raises(MemoryShortError):
        server.room.wait(WORKER_BYTES, or_fail=True)
    assert server.now_s == pytest.approx(memory_room.STALLED_S, abs=0.2)


@pytest.mark.parametrize(
    "files",
    [
        {"memory.stat": "anon 60\nfile 900\nshmem 20\npagetables 15\nkernel_stack 5\n"},
        {
            "memory.stat": "rss 9\nshmem 20\ntotal_cache 900\ntotal_rss 60\ntotal_shmem 20\n",
            "memory.kmem.usage_in_bytes": "20\n",
            "cgroup.procs": "7\n",
        },
    ],
)
def test_cached_files_are_room_and_page_tables_are_not(tmp_path, files):
    host = RootHost(str(write_tree(tmp_path, {f"/group/{x}": text for x, text in files.items()})))

    assert free_bytes(host, {"/group": 1000}, with_swap=True) == 900


def after_a_peak(box):
    """Sixty idle children, of which two have run the page."""
    box.write("/var/www/html/index.php", PAGE)
    box.path("/var/www/html/index.html").unlink(missing_ok=True)
    box.write("/etc/apache2/conf-enabled/peak.conf", "StartServers 60\n")
    box.start()
    box.wait_for(lambda: len(box.run("pgrep", "apache2").stdout.split()) > 60, "the children")
    assert box.get("/").body == box.get("/").body == b"A page"


@pytest.mark.slow
def test_its_own_requests_do_not_grow_idle_children_until_one_is_killed(sandbox, tmp_path):
    box = sandbox(php="mod_php", memory_bytes=400 * MIB)
    after_a_peak(box)
    urls = [f"--check-url=/?page={n}" for n in range(8)]

    done = outcome(box, "apply", "--yes", *urls, *pins(tmp_path, apache={"Timeout": 77}))

    assert (done["result"], box.oom_kills()) == ("applied", 0)


@pytest.mark.slow
def test_with_no_room_only_a_change_that_alters_no_answer_goes_unchecked(sandbox, tmp_path):
    box = sandbox(php="mod_php", memory_bytes=64 * MIB)
    box.start()
    before = etc_state(box)

    move = ("--with", "mpm-choice", "--only", "mpm-choice", "--memory", "1G", "--allow-restart")
    refused = outcome(box, "apply", "--yes", *move, status=3)
    assert (refused["result"], etc_state(box)) == ("refused", before)
    assert "memory is free" in refused["error"]

    done = outcome(box, "apply", "--yes", *pins(tmp_path, apache={"Timeout": 77}))
    assert (done["result"], box.oom_kills()) == ("applied", 0)
    assert "memory" in done["check"]["omitted"][0]
