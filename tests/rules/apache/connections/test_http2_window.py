import pytest

from tests.support.programs import require
from tests.support.serving import found, is_quiet, vhost

H2 = "Protocols h2 http/1.1\n"
REPORTED = f"{H2}H2WindowSize 131072\n"
MODULES = ["http2", "dav"]


class TestHttp2Window:
    RULE = "http2-window"

    def test_fires_on_the_report_of_slow_uploads(self, server):
        host = server(REPORTED, modules=MODULES)

        assert found(host, self.RULE)[0].estimate
        assert host.changes() == {"H2WindowSize": str(4 << 20)}  # 100 Mbit/s, 100 ms.
        host.fix(self.RULE)

    def test_the_profile_gives_bandwidth_and_delay(self, server, tmp_path):
        profile = tmp_path / "near.yaml"
        profile.write_text("extends: general\nclient_mbit_s: 50\nclient_rtt_ms: 40\n")
        changes = server(REPORTED, modules=MODULES).changes(self.RULE, profile=str(profile))

        assert changes == {"H2WindowSize": str(512 << 10)}

    def test_memory_bounds_it(self, server):
        host = server(REPORTED, modules=MODULES, memory="512M")

        assert host.changes(self.RULE) == {"H2WindowSize": str(640 << 10)}
        host.fix(self.RULE)

    @pytest.mark.parametrize(
        "sign",
        ["<Location /d>\nDav On\n</Location>\n", "LimitRequestBody 5000000000\n", REPORTED],
    )
    def test_each_sign_of_uploads_in_a_virtual_host(self, server, sign):
        server(H2 + vhost(sign), modules=MODULES).fix(self.RULE)

    @pytest.mark.parametrize(
        ("config", "mpm"),
        [
            (H2, "event"),
            ("H2WindowSize 131072\n", "event"),
            (REPORTED, "prefork"),
            (f"{H2}H2WindowSize 2000000\n", "event"),
            (f"{H2}H2WindowSize 16384\nLimitRequestBody 1000000\n", "event"),
            (f"{REPORTED}RemoteIPHeader X-Forwarded-For\n", "event"),
        ],
    )
    def test_quiet(self, server, config, mpm):
        assert is_quiet(server(config, mpm=mpm, modules=[*MODULES, "remoteip"]), self.RULE)


@pytest.mark.slow
def test_clients_are_offered_the_advised_window(sandbox, tmp_path):
    box = sandbox(mpm="event", memory_bytes=4 << 30)
    box.enable("http2")
    box.write("/etc/apache2/conf-enabled/h2.conf", "Protocols h2c http/1.1\nH2WindowSize 131072\n")
    box.start()
    box.tuner("generate", "--only", "http2-window", "--out", tmp_path)
    box.install(tmp_path)
    box.restart()

    frames = box.run(require("nghttp"), "-nv", "http://127.0.0.1/").stdout
    assert f"SETTINGS_INITIAL_WINDOW_SIZE(0x04):{4 << 20}" in frames
