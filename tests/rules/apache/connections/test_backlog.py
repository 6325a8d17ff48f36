from dataclasses import replace

SOMAXCONN = "net.core.somaxconn"


class TestListenBacklog:
    RULE = "listen-backlog"

    def test_fires_when_the_kernel_cuts_the_queue(self, server):
        host = server(sysctls={SOMAXCONN: 128})

        assert host.changes(self.RULE) == {SOMAXCONN: "4096"}
        assert host.check(self.RULE).decisions[0].change.activate.value == "restart"
        assert [x.path for x in host.fix(self.RULE).files] == ["/etc/sysctl.d/zz-tuner.conf"]

    def test_raises_all_three_for_a_burst_without_cookies(self, server):
        host = server(sysctls={"net.ipv4.tcp_syncookies": 0})

        names = ("ListenBacklog", SOMAXCONN, "net.ipv4.tcp_max_syn_backlog")
        assert host.changes(self.RULE, concurrency=5000) == dict.fromkeys(names, "8192")
        host.fix(self.RULE, concurrency=5000)

    def test_never_persists_less_than_the_live_value(self, server):
        host = server(sysctls={SOMAXCONN: 65535}, files={"/etc/sysctl.conf": f"{SOMAXCONN}=128\n"})

        host.fix(self.RULE)
        assert host.read("/etc/sysctl.conf").endswith(f"\n{SOMAXCONN}=65535\n")

    def test_a_container_sets_it_through_its_runtime(self, server):
        def contained(facts):
            return replace(facts, system=replace(facts.system, container="docker"))

        patch = server(sysctls={SOMAXCONN: 128}, alter=contained).patch(only=(self.RULE,))

        assert not patch.files
        assert "--sysctl" in patch.by_hand[0].reason

    def test_quiet_with_the_defaults(self, server):
        assert not server().check(self.RULE, concurrency=400).items
