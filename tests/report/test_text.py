from dataclasses import replace

from tuner.model.finding import Unchecked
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

    assert "The rest is optional" in report(host.advise(only=("mpm-choice",)))
    assert "The rest is optional" not in report(host.advise())
