import re
import shutil
import subprocess

import pytest

from tests.support.advice import POOL, pool
from tests.support.command import tuner


@pytest.mark.parametrize(
    ("config", "options", "args", "status", "first_line"),
    [
        ("", {}, [], 0, "TUNER OK - no warnings | critical=0;;;0 warning=0;;;0"),
        ("HostnameLookups On\n", {}, [], 1, "TUNER WARNING - Workers wait for DNS"),
        ("", {"memory": "32M"}, [], 2, "TUNER CRITICAL - 32 MiB is too little"),
        ("", {"memory": None}, [], 3, "TUNER UNKNOWN - could not check"),
        ("<Directory /a|b>\n", {}, [], 3, "TUNER UNKNOWN - /etc/apache2/site.conf:1"),
        ("", {}, ["--memory", "banana"], 3, "TUNER UNKNOWN - Invalid value"),
    ],
)
def test_nagios_codes(server, config, options, args, status, first_line):
    done = tuner("check", "--root", server(config, **options).root, *args)

    assert done.returncode == status
    assert done.stdout.startswith(first_line)
    assert done.stdout.count("|") <= 1


def test_the_textfile_is_valid_readable_and_never_stale(server, tmp_path):
    host, path = server(php="fpm", files={POOL: pool(name="a\\b")}), tmp_path / "tuner.prom"

    tuner("check", "--root", host.root, "--prometheus", path)
    text = path.read_text()
    assert 'tuner_workers_limit{pool="php8.2-fpm/a\\\\b"} 5\n' in text
    assert all(re.fullmatch(r"# .+|\w+(\{.+\})? [\d.]+", line) for line in text.splitlines())
    assert path.stat().st_mode & 0o777 == 0o644
    if promtool := shutil.which("promtool"):
        subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    tuner("check", "--root", tmp_path / "gone", "--prometheus", path)
    assert path.read_text().endswith("gauge\ntuner_status 3\n")
