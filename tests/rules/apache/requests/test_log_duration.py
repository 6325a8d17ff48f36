import json
from dataclasses import replace

import pytest

from tuner.httpd.semantics.access_logs import access_logs
from tuner.httpd.semantics.log_format import COMMON
from tuner.model.traffic import Logs, Traffic

NAMED = f"LogFormat '{COMMON}' mine\n"
IN_A_HOST = "<VirtualHost *:80>\n{}</VirtualHost>\n".format


def with_traffic(requests):
    logs = Logs(Traffic(("/l/a",), requests, 0, peak_requests_per_second=requests // 100))
    return lambda facts: replace(facts, evidence=replace(facts.evidence, logs=logs))


class TestLogDuration:
    RULE = "log-duration"

    @pytest.mark.parametrize(
        "config",
        [
            NAMED + "CustomLog /l/a mine\n",
            NAMED + IN_A_HOST("CustomLog /l/a mine\n") * 2,
            IN_A_HOST(NAMED + "CustomLog /l/a mine\n"),
            IN_A_HOST("TransferLog /l/a\n"),
            NAMED + "LogFormat mine\nTransferLog /l/a\n",
        ],
    )
    def test_fires_and_appends_the_duration(self, server, config):
        host = server(config)

        host.fix(self.RULE)

        assert {log.format for log in access_logs(host.subject().facts.servers)} == {f"{COMMON} %D"}

    def test_fires_with_real_traffic_but_stays_out_of_the_plan(self, server):
        plan = server("TransferLog /l/a\n", alter=with_traffic(5000)).check(self.RULE, risky=False)

        assert "5,000" in plan.items[0].finding.why
        assert not plan.decisions

    @pytest.mark.parametrize(
        "config", ["CustomLog /l/a '%t %r'\n", """LogFormat '{"t":"%t"}' j\nCustomLog /l/a j\n"""]
    )
    def test_an_inline_or_json_format_is_left_to_the_operator(self, server, config):
        (item,) = server(config).check(self.RULE).items

        assert not item.decisions
        assert "site.conf:1" in item.finding.steps[0]

    def test_quiet_on_a_quiet_host(self, server):
        host = server("TransferLog /l/a\n", alter=with_traffic(50))

        assert not host.check(self.RULE, risky=False).items

    @pytest.mark.parametrize("config", ["", "TransferLog /l/a\nCustomLog /l/b '%t %{ms}T'\n"])
    def test_quiet_where_there_is_nothing_to_add(self, server, config):
        assert not server(config).check(self.RULE).items

    def test_the_real_server_then_logs_durations(self, sandbox, tmp_path):
        box = sandbox()
        box.tuner("generate", "--risky", "--only", self.RULE, "--out", tmp_path)
        box.install(tmp_path)
        box.start()
        box.get("/")
        box.stop()

        report = json.loads(box.tuner("logs", "--format", "json").stdout)

        assert (report["timed_requests"], report["peak_concurrency"]) == (1, 1)
