"""The load that `verify` picks by itself, on a small PHP host behind a redirect to HTTPS."""

import json
import sys

import pytest

from benchmarks import sites
from tests.support.sandbox import Sandbox
from tuner.model.units import MIB

SITE = f"""<VirtualHost *:80>
    ServerName blog.test
    Redirect /away https://elsewhere.test/
    Redirect permanent / https://blog.test/
</VirtualHost>
<VirtualHost *:443>
    ServerName blog.test
    DocumentRoot /var/www/html
    {sites.TLS}
</VirtualHost>
"""
BRIEF = ("--trials", 2, "--duration", 0.3, "--warm-up", 0, "--only", "pinned")
LINE = '127.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET {} HTTP/1.1" 200 5 "-" "-"\n'


@pytest.fixture(scope="module")
def box():
    with Sandbox("prefork", "mod_php", memory_bytes=400 * MIB) as box:
        sites.certificate(box)
        box.write("/etc/apache2/sites-enabled/000-default.conf", SITE)
        box.write("/var/www/html/page.php", sites.page(held_mib=12, wait_ms=20))
        files = [f"/{number}.css" for number in range(6)]
        for file in files:
            box.write(f"/var/www/html{file}", "a {}")
        requests = map(LINE.format, [*files, *files, "/page.php"])
        box.write("/var/log/apache2/other_vhosts_access.log", "".join(requests))
        yield box


def verify(box, workers, *args):
    """Within the host's own memory, as on a machine of that size."""
    box.write("/srv/plan.yaml", f"pin: {{apache: {{MaxRequestWorkers: {workers}}}}}\n")
    command = (sys.executable, "-m", "tuner", "verify", *BRIEF, "--profile", "/srv/plan.yaml")
    return box.run(*command, *args, check=False, limited=True, timeout=300)


def test_it_follows_the_redirect_and_says_once_that_no_telling_load_fits(box):
    done = verify(box, 100, "--allow-backends", "--format", "json")

    report = json.loads(done.stdout)
    assert report["load"]["urls"][:2] == ["https://blog.test/page.php", "https://blog.test/0.css"]
    assert report["load"]["clients_basis"] == "the most that fit in memory"
    assert 1 < report["load"]["clients"] < 400 / 12
    assert "Followed the redirect from http://blog.test to https://blog.test." in report["notes"]
    # Trials this short may all fail on a busy machine, which is then all that it reports.
    assert report["error"] or done.stdout.count("No load that would test it fits") == 1
    assert box.oom_kills() == 0


def test_it_raises_the_load_to_pass_the_changed_limit(box):
    box.write("/var/www/html/a.txt", "a")
    load = json.loads(verify(box, 56, "/a.txt", "--format", "json").stdout)["load"]

    assert (load["clients"], load["clients_basis"]) == (70, "enough to pass MaxRequestWorkers 56")


def test_a_given_load_that_does_not_fit_is_not_answered_with_a_useless_one(box):
    done = verify(box, 100, "/page.php", "--allow-backends", "--concurrency", 120)

    assert done.returncode == 2
    assert "no load that passes MaxRequestWorkers 100 fits" in done.stderr
    assert "--concurrency" not in done.stderr


def test_each_url_that_cannot_be_tested_gets_a_short_line(box):
    done = verify(box, 100, "/away", "/away/too")

    assert done.returncode == 2
    assert done.stderr.splitlines() == [
        "http://blog.test/away redirects to https://elsewhere.test/, which this run cannot follow.",
        "http://blog.test/away/too redirects to https://elsewhere.test//too, which this run cannot"
        " follow.",
        "tuner: name a URL or a path that this Apache answers with 2xx",
    ]
