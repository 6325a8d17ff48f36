"""recommend, diff, generate and apply carry one plan, with --risky and without."""

import json
import re

import pytest

from tests.apply.hosts import tree_state
from tests.probe.logs.lines import T0, TIMED, line
from tests.support.advice import POOL, pool
from tests.support.command import tuner

LOG = "/var/log/apache2/access.log"
SITES = [f"site{number}" for number in range(60)]
MOD_PHP = {"mpm": "prefork", "php": "mod_php", "memory": "1G"}
STOCK = "MaxRequestWorkers 150\n"
TRAFFIC = {LOG: "".join(line(T0 + number, took_s=0.01) for number in range(200))}
HOSTS = {
    "a fresh install": (STOCK, MOD_PHP),
    "a guess after traffic": (f"{STOCK}CustomLog {LOG} '{TIMED}'\n", {**MOD_PHP, "files": TRAFFIC}),
    "a chosen limit": ("MaxRequestWorkers 60\n", MOD_PHP),
    "60 pools without traffic": (
        STOCK + "".join(f"ProxyPass /{x} unix:/run/php/{x}.sock|fcgi://{x}\n" for x in SITES),
        {"php": "fpm", "memory": "2G", "files": {POOL: "".join(pool(name=x) for x in SITES)}},
    ),
}


@pytest.mark.parametrize("risky", [(), ("--risky",)])
@pytest.mark.parametrize("name", HOSTS)
def test_every_command_changes_the_same_files(server, tmp_path, name, risky):
    config, options = HOSTS[name]
    root = server(config, **options).root
    how = ("--root", root, "--only", "mpm-sizing,fpm-sizing,fpm-mode", *risky)
    before = tree_state(root / "etc")

    findings = json.loads(tuner("recommend", "--format", "json", *how).stdout)["findings"]
    patched = set(re.findall(r"^\+\+\+ b(/\S+)", tuner("diff", "--patch", *how).stdout, re.M))
    tuner("generate", "--out", tmp_path, *how)
    assert tuner("apply", "--yes", *how).returncode == 0

    generated = {f"/{x.relative_to(tmp_path)}" for x in tmp_path.glob("etc/**/*") if x.is_file()}
    changed = tree_state(root / "etc").items()
    applied = {x[len(str(root)) :] for x, now in changed if len(now) > 3 and before.get(x) != now}
    assert patched == generated == applied
    assert all((root / x[1:]).read_bytes() == (tmp_path / x[1:]).read_bytes() for x in applied)
    assert findings
    assert bool(applied) == any(x["planned"] for x in findings) == bool(risky or "fresh" in name)
