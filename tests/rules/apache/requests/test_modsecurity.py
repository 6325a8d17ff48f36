"""ModSecurity's memory, CPU time and stores."""

import json
import re
from pathlib import Path

import pytest

from benchmarks import modsecurity, modsecurity_site
from tests.diagnosis.scenes import logged, traffic
from tests.support.programs import require
from tests.support.serving import found, is_quiet, vhost
from tuner.model.evidence import Effort
from tuner.model.traffic import PathStat
from tuner.model.units import GIB, KIB, MIB

RULES = "".join(f'SecRule ARGS "@rx a" "id:{n},phase:2,deny"\n' for n in range(1, 801))
BODIES = "SecRequestBodyAccess On\nSecResponseBodyAccess On\n"
DATA, AUDIT_LOG = "/var/cache/modsecurity", "/var/log/apache2/modsec_audit.log"
FILES = f"SecDataDir {DATA}\nSecAuditLog {AUDIT_LOG}\n"
ON = f"SecRuleEngine On\n{BODIES}{FILES}{RULES}"
PHASES = {"p1": 400, "p2": 2500, "p3": 9, "p4": 7000, "p5": 100}
NATIVE = "Stopwatch2: 1 2; combined=3, " + ", ".join(f"{x}={us}" for x, us in PHASES.items())


@pytest.fixture
def guarded(server):
    return lambda config=ON, **host: server(config, modules=["security2"], **host)


def busy(rate, cpu_ms, path="/site.css"):
    """A minute of requests for one path, on a server that has had no others."""
    is_page = "." not in path
    requests = traffic(rate, dynamic=is_page, busiest=(PathStat(path, rate * 60, is_page),))
    return logged(requests=requests, apache=Effort(rate * 60 * cpu_ms / 1000))


def thread_kib(host):
    return host.advise().budget.allocation("apache").consumer.worker_bytes.value // KIB


@pytest.mark.parametrize(
    ("config", "kib"),
    [
        (ON, 104 + 224 + 448),
        (f"SecRuleEngine DetectionOnly\n{RULES}", 104 + 224),
        (f"SecRuleEngine Off\n{RULES}" + vhost("SecRuleEngine On\n"), 104 + 224),
        (f"{ON}SecRuleEngine Off\n", 104),
        (RULES, 104),
        ("SecRuleEngine On\n", 104),
    ],
    ids=["bodies", "detection", "one site", "turned off", "default", "no rules"],
)
def test_a_thread_is_sized_for_what_is_inspected(guarded, config, kib):
    assert thread_kib(guarded(config)) == kib


def test_a_stated_load_is_not_given_more_threads_than_fit(guarded):
    changes = guarded(f"MaxRequestWorkers 150\n{ON}", memory="512M").changes(concurrency=600)

    assert 150 < int(changes["MaxRequestWorkers"]) * 809 * KIB / MIB < 420


def test_small_memory_is_not_wasted_on_large_processes(guarded):
    host = guarded(f"MaxRequestWorkers 150\n{ON}", memory="256M")
    allocation = host.advise(concurrency=600).budget.allocation("apache")

    assert allocation.ceiling - 25 < allocation.workers <= allocation.ceiling


class TestModSecurityCost:
    RULE = "modsecurity-cost"

    def test_fires_on_full_cpus_with_the_gain_and_the_price(self, guarded):
        (finding,) = found(guarded(alter=busy(2200, 0.82)), self.RULE)

        assert finding.severity == "warning"
        assert "95% of the 0.82 ms" in finding.why
        assert re.search(r"about 5\.2 times.*gives up the inspection", finding.steps[0])
        assert re.search("SecResponseBodyAccess Off.*gives up", finding.steps[1])

    def test_no_exemption_is_ever_planned(self, guarded):
        changes = guarded(alter=busy(2200, 0.82)).changes(risky=True)

        assert not [name for name in changes if name.lower().startswith("sec")]

    def test_time_that_nothing_else_explains_is_its_own(self, guarded):
        (finding,) = found(guarded(alter=busy(50, 31, "/api")), self.RULE)

        assert "99% of the 31 ms" in finding.why
        assert not any("styles" in step for step in finding.steps)

    @pytest.mark.parametrize(
        "entry",
        [NATIVE, json.dumps({"stopwatch": PHASES}, separators=",:")],
        ids=["native", "json"],
    )
    def test_the_audit_log_times_the_rules(self, guarded, entry):
        (finding,) = found(guarded(files={AUDIT_LOG: f"{entry}\n" * 8}), self.RULE)

        assert "about 3 ms of CPU for each request (by its audit log)" in finding.why

    def test_quiet_on_an_idle_server(self, guarded):
        assert is_quiet(guarded(alter=busy(5, 0.82)), self.RULE, risky=False)

    def test_quiet_where_php_has_the_cpu(self, guarded):
        host = guarded(alter=busy(40, 48, "/page"), mpm="prefork", php="mod_php")

        assert is_quiet(host, self.RULE, risky=False)

    def test_quiet_with_the_engine_off(self, guarded):
        assert is_quiet(guarded(RULES, alter=busy(2200, 0.82)), self.RULE)


class TestModSecurityStore:
    RULE = "modsecurity-store"

    def with_store(self, host, size_bytes):
        (host.root / DATA[1:]).mkdir(parents=True)
        with (host.root / DATA[1:] / "ip.pag").open("wb") as file:
            file.truncate(size_bytes)
        return host

    def test_fires_on_the_report_of_workers_that_stall(self, guarded):
        (finding,) = found(self.with_store(guarded(), 18 * GIB), self.RULE)

        assert f"{DATA}/ip.pag is 18 GiB" in finding.why
        assert finding.severity == "critical"

    def test_quiet_on_a_small_store(self, guarded):
        assert is_quiet(self.with_store(guarded(), 8 * MIB), self.RULE)

    def test_quiet_where_no_rule_opens_it(self, guarded):
        assert is_quiet(self.with_store(guarded(FILES), 18 * GIB), self.RULE)


def findings(box, *options):
    report = json.loads(box.tuner("recommend", "--format", "json", *options).stdout)
    return {each["rule"]: each for each in report["findings"]}


@pytest.mark.slow
def test_the_real_module(sandbox):
    box, host = sandbox(mpm="event"), {"Host": modsecurity_site.HOST}
    modsecurity_site.install(box)
    box.write("/var/www/html/site.css", "p { color: red }\n")
    box.start()
    for _ in range(10):
        assert box.get("/?a=<script>", host).status == 403
    store = f"{modsecurity_site.DATA}/www-data-ip.pag"
    box.run("truncate", "-s", "70M", store)
    audit_log = "/var/log/apache2/modsec_audit.log"
    box.wait_for(lambda: box.read(audit_log).count("Stopwatch2") == 10, "the audit log")

    said = findings(box, "--risky")
    assert store in said["modsecurity-store"]["why"]
    assert "by its audit log" in said["modsecurity-cost"]["why"]

    box.run("sh", "-c", f"rm {modsecurity_site.DATA}/*")
    url = "http://127.0.0.1/site.css"
    box.run(require("ab"), "-q", "-k", "-c", 4, "-n", 3000, "-H", "Host: shop.test", url)
    said = findings(box, "--risky")
    assert "modsecurity-store" not in said
    assert int(re.search(r"(\d+)% of the", said["modsecurity-cost"]["why"])[1]) >= 50


@pytest.mark.slow
def test_the_exemption_in_the_manual_covers_only_static_files(sandbox):
    page = (Path(__file__).parents[4] / "docs/modsecurity.md").read_text()
    box = sandbox(mpm="event")
    modsecurity_site.install(box)
    box.write("/etc/modsecurity/static.conf", re.search(r"(?s)```apache\n(.*?)```", page)[1])
    box.write("/var/www/html/css/site.min.css", "p { color: red }\n")
    box.start()

    def status(path, method="GET"):
        headers = {"Host": modsecurity_site.HOST, "Cookie": "a=<script>"}
        return box.get(path, headers, method=method).status

    assert status("/css/site.min.css") == 200
    refused = ("/index.html", "/css/site.min.css?a=b", "/index.php/site.css", "/index.php.css")
    assert {*map(status, refused), status("/css/site.min.css", "POST")} == {403}


@pytest.mark.slow
def test_the_limit_for_a_stated_load_survives_it(sandbox, tmp_path):
    box = sandbox(mpm="event", memory_bytes=modsecurity.LIMIT_BYTES)
    modsecurity.site(box)
    box.start()
    assert "modsecurity-cost" in findings(box, "--concurrency", 600)
    box.tuner("generate", "--concurrency", 600, "--out", tmp_path)
    box.install(tmp_path)
    box.restart()

    assert modsecurity.load(box, 300, modsecurity.BACKEND_S + 5).failed == 0
    assert box.oom_kills() == 0
