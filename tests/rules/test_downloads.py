import pytest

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

    def test_quiet(self, server):
        assert is_quiet(server(memory="32G"), self.RULE, **MIRROR)
        assert is_quiet(server(memory="256M"), self.RULE, profile="static-mirror")
