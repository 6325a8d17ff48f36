"""Troubles that people who run Apache have reported, each against the whole of plain advice."""

import json
import os
import time

import pytest

from tests.probe.logs.lines import line
from tests.support.advice import POOL, pool, running, worker
from tests.support.probing import facts_inside
from tests.support.programs import require
from tests.support.sandbox import Sandbox
from tuner.model.budget import APACHE, Basis
from tuner.model.units import MIB

MOD_PHP = {"mpm": "prefork", "php": "mod_php"}
LOG = 'CustomLog /var/log/access.log "%h %l %u %t \\"%r\\" %>s %b \\"%{User-Agent}i\\""\n'
FULL = "[mpm_prefork:error] [pid 1] AH00161: server reached MaxRequestWorkers setting, consider"
VISIT = ("/", "/a.css", "/b.js", "/c.png", "/d.png")
TLS = "<VirtualHost *:443>\nSSLEngine on\n</VirtualHost>\n"


def minutes_ago(layout):
    return time.strftime(layout, time.gmtime(time.time() - 300))


def errors(*lines):
    stamp = minutes_ago("[%a %b %d %H:%M:%S.000001 %Y]")
    return {"/var/log/apache2/error.log": "".join(f"{stamp} {text}\n" for text in lines)}


def requests(a_second, paths=VISIT, agent="Firefox"):
    first_at = time.time() - 360
    lines = (
        line(first_at + n / a_second, paths[n % len(paths)]) for n in range(int(120 * a_second))
    )
    return {"/var/log/access.log": "".join(f'{x[:-1]} "{agent}"\n' for x in lines)}


def advised(host):
    """The configuration is older than the logs."""
    for path in (host.root / "etc").rglob("*"):
        os.utime(path, (1e9, 1e9))
    advice = host.advise()
    return advice, {x.target.name: x.value for x in advice.plan.decisions}


def said(advice):
    return " ".join(f"{x.finding.why} {' '.join(x.finding.steps)}" for x in advice.plan.items)


def test_stock_event_gets_threads_processes_and_a_pool_for_its_load(server):
    changes = server("MaxRequestWorkers 150\n", php="fpm").changes(concurrency=2000)

    assert int(changes["MaxRequestWorkers"]) % int(changes["ThreadsPerChild"]) == 0
    assert {"MaxSpareThreads", "pm.max_children"} <= set(changes)


def test_heavy_pages_queue_instead_of_exhausting_memory(server):
    alter = running([worker(90)] * 12)
    _, changes = advised(server("MaxRequestWorkers 150\n", memory="2G", alter=alter, **MOD_PHP))

    assert 10 <= int(changes["MaxRequestWorkers"]) <= 2048 // 90


@pytest.mark.parametrize(("children", "most"), [([worker(0.2)] * 5, 16), ([worker(12)] * 9, 42)])
def test_a_pod_is_sized_to_its_limit(server, children, most):
    host = server(memory="64G", alter=running(children, "512M"), **MOD_PHP)

    assert most // 2 <= int(advised(host)[1]["MaxRequestWorkers"]) <= most


def test_proxy_timeouts_are_laid_at_the_door_of_a_full_pool(server):
    timeout = (
        "[proxy_fcgi:error] [pid 1:tid 2] (70007)The timeout specified has expired:"
        " [client 203.0.113.9:5] AH01075: Error dispatching request to localhost:8000: (polling)"
    )
    full = "WARNING: [pool www] server reached pm.max_children setting (5), consider raising it"
    files = {
        **errors(*[timeout] * 9),
        "/var/log/php-fpm.log": f"{minutes_ago('[%d-%b-%Y %H:%M:%S]')} {full}\n",
        POOL: pool(5),
    }

    advice, changes = advised(server(php="fpm", files=files))

    assert advice.diagnosis.bottleneck == "php-fpm"
    assert "More Apache workers do not help" in said(advice)
    assert not {"MaxRequestWorkers", "ProxyTimeout"} & set(changes)


def test_a_tomcat_that_hangs_under_load_gets_no_more_apache_workers(server):
    """tests/probe/backends has the same with a real Tomcat."""
    timeout = (
        "[proxy_ajp:error] [pid 2] (70007)The timeout specified has expired:"
        " AH01030: ajp_ilink_receive() can't receive header",
        "[proxy_ajp:error] [pid 2] (70007)The timeout specified has expired:"
        " [client 192.0.2.1:5] AH00878: read response failed from 127.0.0.1:8009 (localhost)",
    )
    files = {
        "/etc/tomcat10/server.xml": '<Server>\n<Connector port="8009" maxThreads="10"/>\n</Server>',
        **errors(FULL, *timeout * 20),
        **requests(10, ("/shop",)),
    }
    config = f"{LOG}MaxRequestWorkers 40\nProxyPass / ajp://localhost:8009/\n"
    host = server(config, mpm="prefork", modules=["proxy", "proxy_ajp"], files=files)

    advice, changes = advised(host)

    assert advice.diagnosis.bottleneck == "backend"
    assert "all 10 threads of Tomcat on port 8009" in advice.diagnosis.sentence
    assert "MaxRequestWorkers" not in {*changes, *host.changes(concurrency=80)}


def test_a_long_keep_alive_stays_behind_a_balancer_that_only_its_checks_show(server):
    files = requests(0.2, ["/health"], "ELB-HealthChecker/2.0")
    host = server(f"KeepAliveTimeout 185\n{LOG}", files=files, **MOD_PHP)

    assert not {"KeepAlive", "KeepAliveTimeout"} & set(host.changes(risky=True))


@pytest.mark.parametrize("traffic", [0, 8])
def test_slow_handshakes_under_light_traffic_free_the_workers_of_idle_clients(server, traffic):
    files = errors(FULL) | (requests(traffic) if traffic else {})
    host = server(f"MaxRequestWorkers 150\n{TLS}{LOG}", modules=["ssl"], files=files, **MOD_PHP)

    _, changes = advised(host)

    assert changes.get("KeepAliveTimeout") == "1" or changes.get("KeepAlive") == "Off"
    assert "MaxRequestWorkers" not in changes


@pytest.mark.parametrize(
    ("paths", "name", "value"), [(VISIT, "KeepAlive", "Off"), (["/post/"], "KeepAliveTimeout", "1")]
)
def test_a_popular_post_on_a_small_machine_gets_less_keep_alive(server, paths, name, value):
    config = f"MaxRequestWorkers 20\nKeepAliveTimeout 15\n{LOG}"
    files = errors(FULL) | requests(8, paths)

    _, changes = advised(server(config, memory="512M", files=files, **MOD_PHP))

    assert changes == {name: value}


def test_the_php_image_is_told_to_load_opcache(server):
    files = {"/usr/local/etc/php/conf.d/docker-php-ext-sodium.ini": "extension=sodium\n"}

    assert "zend_extension=opcache" in said(advised(server(files=files, **MOD_PHP))[0])


@pytest.mark.parametrize(
    "text",
    [
        "PHP Warning:  mysqli_real_connect(): (HY000/1040): Too many connections in /a.php",
        "PHP Fatal error:  Uncaught PDOException: SQLSTATE[HY000] [1040] Too many connections",
    ],
)
def test_too_many_connections_raise_nothing_and_point_to_slow_queries(server, text):
    files = errors(FULL, *[f"[php:error] [pid 2] [client 203.0.113.9:5] {text}"] * 5)
    files["/etc/my.cnf"] = "[mysqld]\nmax_connections = 100\n"
    host = server("MaxRequestWorkers 150\n", memory="32G", files=files, **MOD_PHP)

    advice, _ = advised(host)

    assert advice.diagnosis.bottleneck == "database"
    assert "slow queries" in said(advice)
    assert "raise max_connections" not in said(advice).lower()
    assert "MaxRequestWorkers" not in host.changes(concurrency=500)


def test_with_no_child_to_measure_the_size_is_a_labelled_estimate(server):
    host = server("User shop\nMaxRequestWorkers 150\n", memory="1G", alter=running([]), **MOD_PHP)

    advice, _ = advised(host)

    size = advice.budget.allocation(APACHE).consumer.worker_bytes
    assert (size.basis, size.value) == (Basis.ASSUMED, 32 * MIB)
    assert [x.finding.estimate for x in advice.plan.items if x.rule.id == "mpm-sizing"] == [True]


OWN_TREE = """LoadModule mpm_worker_module /usr/lib/apache2/modules/mod_mpm_worker.so
ServerName own
Listen 127.0.0.1:7080
PidFile /run/own.pid
ErrorLog /run/own.log
User nobody
Group nogroup
StartServers 1
MaxRequestWorkers 75
"""


@pytest.fixture(scope="module")
def box():
    with Sandbox() as made:
        yield made


@pytest.mark.parametrize(
    ("program", "config"),
    [
        pytest.param("/srv/sbin/httpd", "/etc/apache2/conf/httpd.conf", id="cPanel"),
        pytest.param("/srv/bitnami/bin/httpd.bin", "/srv/bitnami/conf/httpd.conf", id="Bitnami"),
        pytest.param("/srv/sbin/httpd-worker", "/etc/apache2/httpd.conf", id="SUSE"),
    ],
)
def test_any_server_is_found_from_its_process_without_a_pid_file(box, program, config):
    box.write(config, OWN_TREE)
    box.run("install", "-D", require("apache2"), program)
    box.run(program, "-f", config)
    pid_file = box.path("/run/own.pid")
    box.wait_for(lambda: pid_file.exists() and pid_file.read_text().strip())
    pid = int(pid_file.read_text())
    try:
        box.wait_for(lambda: box.path(f"/proc/{pid}/task/{pid}/children").read_text())
        pid_file.unlink()

        facts = facts_inside(box)
    finally:
        box.run("kill", pid)
        box.wait_for(lambda: not box.path(f"/proc/{pid}").exists())

    apache = facts.apache
    assert (apache.binary, apache.config.main_file) == (program, config)
    assert apache.service.parent.pid == pid
    assert facts.servers.main.setting("MaxRequestWorkers").number == 75


@pytest.mark.slow
def test_another_locale_gives_the_same_advice(sandbox):
    box = sandbox("prefork", "mod_php", memory_bytes=512 * MIB)
    box.start()
    german = dict.fromkeys(("LANG", "LC_ALL"), "de_DE.UTF-8") | {"LANGUAGE": "de"}

    first, second = (
        json.loads(box.tuner("recommend", "--format", "json", env=env).stdout)
        for env in ({}, german)
    )

    assert first["findings"]
    assert [x["changes"] for x in first["findings"]] == [x["changes"] for x in second["findings"]]
    assert (first["host"], first["apache"]) == (second["host"], second["apache"])
