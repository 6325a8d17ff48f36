import pytest

from tests.support.probing import facts_of
from tuner.formats.snapshot.store import dump_snapshot
from tuner.probe.runtimes.web_gateway import parse_gateway

INI = "/opt/gateway/bin/CSP.ini"
LOAD = "LoadModule csp_module_sa /opt/gateway/bin/CSPa24.so\n"


def ini(system="", iris=""):
    return (
        f"[SYSTEM]\n{system}\n[SYSTEM_INDEX]\nIRIS=Enabled\nOLD=Disabled\n"
        f"[IRIS]\nIp_Address=10.9.8.7\nPassword=hunter2\n{iris}\n"
        "[OLD]\nMaximum_Server_Connections=1\n"
    )


class TestGatewayConnections:
    RULE = "gateway-connections"

    def test_fires_for_the_workers_that_tuner_recommends(self, server):
        host = server(LOAD, files={INI: ini()})

        patch = host.patch(concurrency=5000)

        values = {x.decision.target.name: x.decision.value for x in patch.by_hand}
        assert values["MAX_CONNECTIONS"] == host.changes(concurrency=5000)["MaxRequestWorkers"]
        assert INI not in [file.path for file in patch.files]

    def test_fires_for_a_servers_own_limit(self, server):
        host = server(LOAD, files={INI: ini(iris="maximum_server_connections = 50")})

        (decision,) = host.check(self.RULE).decisions

        assert (decision.value, str(decision.change.current.origin)) == ("400", f"{INI}:9")
        assert "Server Access > IRIS" in decision.change.by_hand

    @pytest.mark.parametrize("files", [{}, {INI: "junk"}, {INI: ini("MAX_CONNECTIONS=hunter2")}])
    def test_what_cannot_be_read_is_not_passed(self, server, files):
        (unchecked,) = server(LOAD, files=files).check(self.RULE).unchecked

        assert INI in unchecked.reason
        assert "hunter2" not in unchecked.reason

    @pytest.mark.parametrize("config", [LOAD, ""])
    def test_quiet(self, server, config):
        plan = server(config, files={INI: ini(iris="Maximum_Server_Connections=")}).check(self.RULE)

        assert not plan.items
        assert not plan.unchecked


class TestGatewayTimeouts:
    RULE = "gateway-timeouts"

    def test_fires(self, server):
        text = ini("Server_Response_Timeout=900", "Server_Response_Timeout=600")

        plan = server(LOAD + "Timeout 300\n", files={INI: text}).check(self.RULE)

        changes = {x.target.scope: x.value for x in plan.decisions}
        assert changes == {"[SYSTEM]": "300", "[IRIS]": "300"}
        assert all(item.finding.risky for item in plan.items)

    @pytest.mark.parametrize(("apache_s", "gateway_s"), [(900, 900), (30, 60)])
    def test_quiet(self, server, apache_s, gateway_s):
        files = {INI: ini(f"Server_Response_Timeout={gateway_s}")}

        assert not server(f"{LOAD}Timeout {apache_s}\n", files=files).check(self.RULE).items


def test_a_snapshot_holds_no_password_or_address(server):
    snapshot = dump_snapshot(server(LOAD, files={INI: ini()}).subject().facts)

    assert "MAX_CONNECTIONS" in snapshot
    assert "hunter2" not in snapshot
    assert "10.9.8.7" not in snapshot


def test_a_file_saved_on_windows_reads_alike():
    text = ini("MAX_CONNECTIONS=64")

    assert parse_gateway("\ufeff" + text.replace("\n", "\r\n"), INI) == parse_gateway(text, INI)


def test_the_corpus_root(shared):
    gateway = facts_of(root=str(shared / "corpus/roots/debian-webgateway")).gateway

    assert gateway.file == "/opt/webgateway/bin/CSP.ini"
    assert [each.name for each in gateway.servers] == ["LOCAL"]
    assert (gateway.most_connections.number, gateway.response_timeout.origin.line) == (1024, 5)


@pytest.mark.parametrize(
    ("sample", "directory"),
    [("dockerfile", "/home/irisowner/webgateway/bin"), ("balancer", "/opt/gateway/bin")],
)
def test_the_corpus_samples(server, shared, sample, directory):
    samples = shared / "corpus/samples/webgateway"
    files = {f"{directory}/CSP.ini": (samples / "one-to-many-CSP.ini").read_text()}

    host = server(LOAD + (samples / f"{sample}-CSP.conf").read_text(), files=files)

    assert [each.name for each in host.subject().facts.gateway.servers] == ["IRIS1", "IRIS2"]
