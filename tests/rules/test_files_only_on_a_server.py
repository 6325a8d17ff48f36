"""What the rules that need no traffic say of a setting is what the real programs do with it."""

import pytest

pytestmark = pytest.mark.slow

SITE = "/etc/apache2/sites-enabled/000-default.conf"
LIMIT = "<VirtualHost *:80>\nDocumentRoot /var/www/html\n{}</VirtualHost>\n"
# Two seconds of CPU time, which is what max_execution_time counts.
LOOP = """<?php
do { for ($n = 0; $n < 1e6; $n++); } while (getrusage()["ru_utime.tv_sec"] < 2);
echo "finished";"""


@pytest.mark.parametrize(
    ("seconds", "line"), [(0, ""), (-1, ""), (1, ""), (0, "php_value max_execution_time 1\n")]
)
def test_php_time_limit_speaks_only_where_a_loop_runs_on(sandbox, seconds, line):
    box = sandbox("prefork", "mod_php")
    ini = f"/etc/php/{box.php_version}/apache2/conf.d/99-site.ini"
    box.write(ini, f"max_execution_time = {seconds}\n")
    box.write(SITE, LIMIT.format(line))
    box.write("/var/www/html/loop.php", LOOP)
    box.start()

    is_reported = "[php-time-limit" in box.tuner("recommend", "--only", "php-time-limit").stdout

    assert is_reported is (box.get("/loop.php").body == b"finished")
    assert is_reported is (seconds <= 0 and not line)


@pytest.mark.parametrize(("mpm", "workers"), [("prefork", 2), ("event", 25)])
def test_few_workers_speaks_only_where_httpd_runs_so_few(sandbox, mpm, workers):
    box = sandbox(mpm)
    box.write("/etc/apache2/conf-enabled/few.conf", "MaxRequestWorkers 2\n")
    box.start()

    is_reported = "[few-workers" in box.tuner("recommend", "--only", "few-workers").stdout

    assert len(box.status()["Scoreboard"]) == workers
    assert is_reported is (workers == 2)
