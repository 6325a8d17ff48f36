import pytest

from tests.support.advice import running
from tests.support.kernels import contained, linux
from tests.support.serving import found, is_quiet

MIRROR = {"profile": "static-mirror", "concurrency": 27000}


class TestEventConnections:
    RULE = "event-connections"

    @pytest.mark.parametrize("memory", ["4G", "32G"])
    def test_fires_and_the_whole_plan_settles(self, server, memory):
        host = server("MaxRequestWorkers 150\n", memory=memory)

        changes = host.changes(**MIRROR)
        assert int(changes["AsyncRequestWorkerFactor"]) * int(changes["MaxRequestWorkers"]) > 27000
        host.apply(**MIRROR)
        assert is_quiet(host, self.RULE, **MIRROR)

    def test_never_admits_more_than_memory_holds(self, server):
        changes = server("MaxRequestWorkers 150\n", memory="1G").changes(**MIRROR)

        admitted = int(changes["AsyncRequestWorkerFactor"]) * int(changes["MaxRequestWorkers"])
        assert admitted * (37 + 16) * 1024 < 1 << 30

    def test_quiet(self, server):
        assert is_quiet(server(), self.RULE, concurrency=5000)
        assert is_quiet(server(mpm="worker"), self.RULE, **MIRROR)


class TestSendBuffer:
    RULE = "send-buffer"

    def test_fires_and_says_what_it_costs(self, server):
        host = server(memory="4G")

        assert host.changes(self.RULE, **MIRROR) == {"SendBufferSize": "16384"}
        assert (
            "100 ms away may get as little as 1.3 Mbit/s" in found(host, self.RULE, **MIRROR)[0].why
        )
        host.fix(self.RULE, **MIRROR)

    @pytest.mark.parametrize(("ram", "cap"), [("64G", "32768"), ("24G", "16384"), ("8G", "32768")])
    def test_in_a_container_it_fits_tcp_memory_too_if_any_does(self, server, ram, cap):
        host = server(memory=ram, alter=lambda x: contained(running([], "4G")(x)))

        assert host.changes(self.RULE, **MIRROR) == {"SendBufferSize": cap}

    def test_quiet(self, server):
        assert is_quiet(server(memory="32G"), self.RULE, **MIRROR)
        assert is_quiet(server(memory="256M"), self.RULE, profile="static-mirror")


class TestTcpMemory:
    RULE = "tcp-memory"
    KEY = "net.ipv4.tcp_mem"
    DEFAULT = "47000 62666 94000"  # Of 4 GiB.

    def test_fires_within_memory_and_settles(self, server):
        host = linux(server, live={self.KEY: self.DEFAULT})

        low, pressure, limit = map(int, host.changes(**MIRROR)[self.KEY].split())
        assert low < pressure < limit
        assert 27000 * 64 << 10 < limit * 4096 < 3 << 30
        host.apply(**MIRROR)
        assert is_quiet(host, self.RULE, **MIRROR)

    def test_keeps_a_higher_running_value(self, server):
        host = linux(server, f"{self.KEY} = {self.DEFAULT}\n", {self.KEY: "700000 800000 900000"})

        assert host.changes(self.RULE, **MIRROR) == {self.KEY: "700000 800000 900000"}

    def test_a_container_is_told_what_its_host_needs(self, server):
        (finding,) = found(linux(server, alter=contained), self.RULE, **MIRROR)

        assert not finding.changes
        assert f"host, {self.KEY} should be at least" in finding.steps[0]

    def test_larger_pages_are_not_guessed_at(self, server):
        plan = linux(server, live={self.KEY: "2937 3916 5874"}).check(self.RULE, **MIRROR)

        assert (len(plan.items), len(plan.unchecked)) == (0, 1)

    def test_quiet(self, server):
        host = linux(server, live={self.KEY: self.DEFAULT})

        assert is_quiet(host, self.RULE, profile="static-mirror")
        assert is_quiet(host, self.RULE, profile="static-mirror", concurrency=1000)
