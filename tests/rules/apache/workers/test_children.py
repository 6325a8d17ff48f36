import subprocess
from dataclasses import replace

import pytest

from tests.support.programs import require
from tests.support.serving import found, is_quiet
from tuner.model.process import Cgroup, CgroupLimit

UNIT = "/lib/systemd/system/apache2.service"
GATEWAY = {"profile": "api-gateway", "concurrency": 5000}


def unit(lines=""):
    return {UNIT: f"[Service]\nExecStart=/usr/sbin/apachectl start\n{lines}"}


class TestChildChurn:
    RULE = "child-churn"

    @pytest.mark.parametrize(("mpm", "wanted"), [("prefork", "1000"), ("event", "10000")])
    def test_fires(self, server, mpm, wanted):
        host = server("MaxRequestsPerChild 20\n", mpm=mpm)

        assert host.changes(self.RULE) == {"MaxConnectionsPerChild": wanted}
        host.fix(self.RULE)

    def test_risky_where_it_may_contain_a_leak(self, server):
        host = server("MaxConnectionsPerChild 20\n", mpm="prefork", php="mod_php")

        assert found(host, self.RULE)[0].risky

    @pytest.mark.parametrize("limit", [0, 4000])
    def test_quiet(self, server, limit):
        assert is_quiet(server(f"MaxConnectionsPerChild {limit}\n"), self.RULE)


class TestScoreboardRoom:
    RULE = "scoreboard-room"

    def test_fires(self, server):
        host = server("MaxConnectionsPerChild 10000\n")

        assert host.changes(self.RULE) == {"ServerLimit": "32"}
        host.fix(self.RULE)

    def test_quiet_where_event_would_not_use_the_slots(self, server):
        def old(facts):
            config = replace(facts.apache.config, version=(2, 4, 6))
            apache = replace(facts.apache, config=config)
            return replace(facts, apache=apache)

        assert is_quiet(server("MaxConnectionsPerChild 10000\n", alter=old), self.RULE)

    @pytest.mark.parametrize("config", ["", "MaxConnectionsPerChild 9000\nMaxRequestWorkers 150\n"])
    def test_quiet(self, server, config):
        assert is_quiet(server(config), self.RULE)


class TestTaskLimit:
    RULE = "task-limit"

    @pytest.mark.parametrize(
        ("lines", "names"),
        [
            ("", {"TasksMax"}),
            ("TasksMax=4915\nLimitNPROC=4096\n", {"TasksMax", "LimitNPROC"}),
        ],
    )
    def test_fires_for_the_recommended_workers(self, server, lines, names):
        host = server(files=unit(lines), memory="16G")

        assert host.changes(self.RULE, **GATEWAY) == dict.fromkeys(names, "11264")
        host.fix(self.RULE, **GATEWAY)

    def test_systemd_accepts_the_drop_in(self, server, tmp_path):
        host = server(files=unit("LimitNPROC=100\n"), memory="16G")
        (file,) = host.fix(self.RULE, **GATEWAY).files
        path = tmp_path / "web.service"
        path.write_bytes(b"[Service]\nExecStart=/bin/true\n" + file.after)

        command = [require("systemd-analyze"), "verify", path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)

        assert "web.service" not in done.stderr

    def test_a_container_limit_is_raised_by_hand(self, server):
        def limited(facts):
            cgroup = Cgroup(2, "/pod", tasks=CgroupLimit("/pod", 1024))
            return replace(facts, apache=replace(facts.apache, starting_cgroup=cgroup))

        (decision,) = server(memory="16G", alter=limited).check(self.RULE, **GATEWAY).decisions

        assert "--pids-limit" in decision.change.by_hand
        assert int(decision.value) > 5000

    def test_counts_the_threads_of_http2(self, server):
        assert is_quiet(server(files=unit("TasksMax=600\n")), self.RULE)
        assert found(server(files=unit("TasksMax=600\n"), modules=["http2"]), self.RULE)

    def test_quiet(self, server):
        assert is_quiet(server(files=unit()), self.RULE)
        assert is_quiet(
            server(files=unit("TasksMax=infinity\n"), memory="16G"), self.RULE, **GATEWAY
        )
