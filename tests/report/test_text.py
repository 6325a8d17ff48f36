import json
from dataclasses import replace

import click

from tests.diagnosis.scenes import hit, logged, traffic, with_php
from tests.support.advice import POOL, pool, worker
from tuner.model.evidence import Effort
from tuner.model.finding import Unchecked
from tuner.report.json_report import report_json
from tuner.report.text import text_report

MARIADB = {"/etc/mysql/mariadb.conf.d/50-server.cnf": "[mysqld]\n"}


def report(advice):
    return " ".join(text_report(advice, ()).split())


def test_only_a_large_reserve_shows_its_arithmetic(server):
    host = server(files=MARIADB, memory="32G")

    assert "configured: MariaDB 639 MiB" in report(host.advise())
    assert "MariaDB 639 MiB, configured: innodb_buffer_pool_size 128 MiB +" in report(
        host.advise(memory_bytes=2 << 30)
    )


def test_a_distant_ceiling_is_not_given_to_the_last_worker(server):
    assert "room for thousands more" in report(server().advise())
    assert "room for 98" in report(server(mpm="prefork", php="mod_php").advise())


def test_unreadable_files_of_one_directory_take_one_line(server):
    advice = server().advise()
    paths = ("/log/a.log", "/log/b.log", "/etc/c")
    unchecked = [Unchecked("x", f"cannot read {p}: permission denied (run as root)") for p in paths]

    text = report(replace(advice, plan=replace(advice.plan, unchecked=tuple(unchecked))))

    assert "x: cannot read 2 files in /log: permission denied (run as root)" in text
    assert "x: cannot read /etc/c: permission denied" in text


def test_says_when_every_finding_is_optional(server):
    host = server("HostnameLookups On\n", mpm="prefork", php="mod_php")

    assert "The rest is optional" in report(host.advise(only=("mpm-choice",), concurrency=9))
    assert "The rest is optional" not in report(host.advise())


def test_full_pools_are_one_finding_with_a_table_and_lead_by_their_gain(server):
    names = [f"site{number}" for number in range(12)]
    config = "".join(f"ProxyPass /{x} unix:/run/php/{x}.sock|fcgi://{x}\n" for x in names)
    pools = "".join(pool(8 if x == "site7" else 5, name=x) for x in names)
    hits = (hit("fpm-children", pool=name) for name in ("site2", "site7"))
    logs = logged(*hits, requests=traffic(60), php=Effort(3))
    alter = with_php(logs, (worker(13),) * 3, only=("site2", "site7"))
    host = server(f"{config}HostnameLookups On\n", php="fpm", files={POOL: pools}, alter=alter)

    advice = host.advise()
    text = click.unstyle(text_report(advice, ()))

    assert "Estimate: about 60 requests a second at the peak, and" in text
    assert text.count("[fpm-sizing") == 1
    assert text.index("site7  ") < text.index("site2  ") < text.index("[hostname-lookups")
    report = json.loads(report_json(advice))
    assert [x["rule"] for x in report["findings"]][:2] == ["fpm-sizing", "hostname-lookups"]
    assert report["prediction"]["requests_per_second"]["current"] == 60
    assert report["prediction"]["next_bottleneck"] == "php-fpm"
