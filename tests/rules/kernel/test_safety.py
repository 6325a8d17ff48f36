"""What holds for every kernel setting that tuner emits, and that real programs accept them."""

from pathlib import Path

import pytest

from tests.support.kernels import CONF, PASTED, contained, counters, linux, profile
from tests.support.programs import require
from tuner.advice.advise import advise
from tuner.model.options import Options
from tuner.model.unknown import known
from tuner.resources import data_directory

PROFILES = sorted(path.stem for path in Path(data_directory("profiles")).glob("*.yaml"))
HARMFUL = {
    "vm.swappiness": lambda x: x > 60,
    "vm.page-cluster": lambda x: x > 5,
    "vm.vfs_cache_pressure": lambda x: x == 0,
    "vm.min_free_kbytes": lambda x: x > 2 * 1024 * 1024 * 0.06,
    "net.ipv4.tcp_tw_recycle": lambda x: x != 0,
    "net.ipv4.tcp_syncookies": lambda x: x != 1,
    "net.ipv4.tcp_max_orphans": lambda x: x < 8192,
    "net.ipv4.tcp_wmem": lambda x: x < 4 << 20,
    "net.ipv4.tcp_rmem": lambda x: x < 4 << 20,
}
CEILINGS = ("max", "maxconn", "backlog", "orphans", "mem", "mem_default")
PER_NETWORK = ("net.core.somaxconn", "net.ipv4.tcp_", "net.ipv4.ip_")
BUSY = counters(packets=10**6, backlog_drops=5000, orphans=15000, allocation_failures=2)


def last(text):
    return int(text.split()[-1])


def per_network(key):
    return key.startswith(PER_NETWORK) and not key.endswith(("max_orphans", "tcp_mem"))


def assert_safe(host):
    plain = host.subject().facts
    live = known(plain.sysctls.live)
    for facts in (plain, BUSY(plain), contained(BUSY(plain))):
        for name in PROFILES:
            load = None if facts is plain else 27000
            plan = advise(facts, Options(profile=name, concurrency=load, risky=True)).plan
            assert not plan.crashed
            assert not [x for x in plan.conflicts if x.target.kind == "sysctl"]
            for each in (x for x in plan.decisions if x.target.kind == "sysctl" and x.value):
                key, value = each.target.name, last(each.value)
                assert key in live
                assert not (key in HARMFUL and HARMFUL[key](value)), key
                if key.endswith(CEILINGS):
                    assert value >= max(last(live[key]), last(each.change.was)), key
                if facts.system.container:
                    assert ("runtime" if per_network(key) else "host") in each.change.by_hand


@pytest.mark.parametrize("conf", ["", PASTED])
def test_no_profile_emits_harm(server, conf):
    assert_safe(linux(server, conf, memory="2G", swap="1G"))


@pytest.mark.parametrize("dump", ["centos7", "ubuntu18"])
def test_no_profile_emits_harm_on_the_corpus(server, shared, dump):
    samples = shared / "corpus/samples/sysctl"
    pairs = (
        x.partition(" = ") for x in (samples / f"{dump}-sysctl-a.txt").read_text().splitlines()
    )
    groups = ("vm", "fs", "net.core", "net.ipv4", "net.netfilter", "kernel")
    live = {key: value for key, _, value in pairs if key.rpartition(".")[0] in groups}
    files = [*sorted(samples.glob("*.conf")), *shared.glob("corpus/roots/*/etc/sysctl.conf")]

    stock = server(sysctls=live, memory="2G").advise().plan
    assert {x.target.name for x in stock.decisions if x.target.kind == "sysctl"} <= {
        "net.core.somaxconn"
    }
    for conf in (PASTED, *(path.read_text() for path in files)):
        assert_safe(server(sysctls=live, files={CONF: conf}, memory="2G"))


def test_every_pasted_line_is_mended_in_one_run(server):
    host = linux(server, PASTED, memory="2G")

    host.apply()
    assert not set(PASTED.splitlines()) & set(host.read(CONF).splitlines())
    assert not [x for x in host.advise().plan.decisions if x.target.kind == "sysctl"]


def test_the_kernel_accepts_every_value(server, sandbox, tmp_path):
    require("sysctl")
    chosen = profile(tmp_path, "extends: static-mirror\nclient_mbit_s: 1000\nclient_rtt_ms: 100")
    host = linux(server, PASTED, memory="2G", alter=BUSY)
    host.apply(profile=chosen, concurrency=27000)
    text = host.read(CONF) + host.read("/etc/sysctl.d/zz-tuner.conf")
    lines = [line for line in text.splitlines() if line and line[0] != "#"]
    values = {x.partition("=")[0].strip().replace("/", "."): x for x in lines}
    own = {key: line for key, line in values.items() if per_network(key)}
    assert len(own) >= 7
    assert len(values) - len(own) >= 7

    # Only the keys of the sandbox's own network namespace are written.
    box = sandbox()
    box.write("/etc/own.conf", "".join(f"{line}\n" for line in own.values()))
    assert not box.run("sysctl", "-p", "/etc/own.conf").stderr
    for key, line in values.items():
        words, path = line.partition("=")[2].split(), Path("/proc/sys", key.replace(".", "/"))
        if key in own:
            assert box.run("sysctl", "-n", key).stdout.split() == words
        elif path.exists() or not key.startswith("net."):  # A container hides the host's.
            assert len(path.read_text().split()) == len(words)
            assert all(map(str.isdigit, words))


def test_a_stock_kernel_with_no_load_named_gets_no_advice(server):
    host = linux(server)

    assert not [x for x in host.advise().plan.decisions if x.target.kind == "sysctl"]
