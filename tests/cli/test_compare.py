"""`tuner diff --against`: what has changed since a snapshot."""

import json

import pytest

from tests.support.advice import POOL, SITE, pool
from tests.support.command import tuner
from tests.support.trees import write_tree

SECRET = "SetEnv DB_PASSWORD {}\n"
SHOP = "<VirtualHost *:80>\nServerName shop.example\nTimeout {}\n</VirtualHost>\n"


def rows(done):
    found = json.loads(done.stdout)["differences"]
    return {(x["topic"], x["name"], x["scope"]): (x["old"], x["new"]) for x in found}


@pytest.fixture
def saved(server, tmp_path):
    config = "HostnameLookups On\n" + SECRET.format("first-secret") + SHOP.format(30)
    host = server(config, php="fpm")
    tuner("probe", "--root", host.root, "--output", tmp_path / "old.json")
    return host, tmp_path / "old.json"


def test_what_differs_between_two_snapshots(saved, tmp_path):
    host, old = saved
    new = tmp_path / "new.json"
    changed = {
        SITE: "MaxRequestWorkers 1010\n" + SECRET.format("second-secret") + SHOP.format(90),
        POOL: pool(children=40),
        "/proc/meminfo": "MemTotal: 8388608 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n",
        "/proc/sys/vm/swappiness": "10\n",
    }
    write_tree(host.root, changed)
    tuner("probe", "--root", host.root, "--output", new)

    done = tuner("diff", "--snapshot", new, "--against", old, "--format", "json", "--exit-code")

    found = rows(done)
    assert done.returncode == 1
    assert {key[1:]: value for key, value in found.items() if key[0] == "settings"} == {
        ("MaxRequestWorkers", None): ("400", "1010 (runs as 400)"),
        ("HostnameLookups", None): ("On", "Off"),
        ("pm.max_children", "php8.2-fpm/www"): ("5", "40"),
        ("vm.swappiness", None): ("60", "10"),
        ("Timeout", "<VirtualHost shop.example>"): ("30", "90"),
    }
    assert found["host", "Memory", None] == (4 << 30, 8 << 30)
    assert found["findings", "mpm-clamped", None] == (None, "warning")
    assert found["findings", "hostname-lookups", None][1] is None
    before, after = found["memory", "Left for workers", None]
    assert after > 1.9 * before
    text = tuner("diff", "--root", host.root, "--against", old)
    assert text.returncode == 0
    assert ["Memory", "4", "GiB", "8", "GiB"] in [x.split() for x in text.stdout.splitlines()]
    assert max(map(len, text.stdout.splitlines())) <= 80
    assert "-secret" not in text.stdout + done.stdout


def test_a_host_does_not_differ_from_its_own_snapshot(saved):
    host, old = saved

    done = tuner("diff", "--root", host.root, "--against", old, "--exit-code")

    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Nothing differs.")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--against", "absent.json"), "absent.json"),
        (("--against", "absent.json", "--patch"), "cannot be combined"),
        (("--format", "json"), "needs --against"),
    ],
)
def test_bad_usage(server, words, cause):
    done = tuner("diff", "--root", server().root, *words)

    assert done.returncode == 2
    assert cause in done.stderr
