"""Drift and hidden lines, in a copied tree. tests/apply/test_afterwards.py has a real server."""

import json
import os

import pytest

from tests.apply.hosts import DROP_IN, pins
from tests.support.advice import POOL, SITE, pool
from tests.support.command import tuner
from tests.support.serving import ROOT, styles
from tests.support.trees import write_tree
from tuner.subsystems.drop_in_notes import PROMISE

MANAGED = "# Managed by Puppet\n"
POOL_DROP_IN = "/etc/php/8.2/fpm/pool.d/zz-tuner.conf"
SYSCTLS = "/etc/sysctl.d/60-team.conf"
ENTRY = "var/lib/tuner/journal/000001/entry.json"


def run(host, *words):
    done = tuner(*words, "--root", host.root)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def apply(host, directory, **values):
    run(host, "apply", "--yes", *pins(directory, **values))


def report(host, *words):
    return json.loads(run(host, "recommend", "--format", "json", "--only", "drift", *words))


def whys(host, *words):
    return [finding["why"] for finding in report(host, *words)["findings"]]


def edit(host, path, old, new):
    assert old in host.read(path)
    write_tree(host.root, {path: host.read(path).replace(old, new)})


class TestDrift:
    RULE = "drift"

    def test_fires_once_for_a_purged_file(self, server, tmp_path):
        host = server()
        apply(host, tmp_path, apache={"Timeout": 77, "KeepAliveTimeout": 3})
        (host.root / DROP_IN[1:]).unlink()

        (why,) = whys(host)

        assert why.startswith(f"{DROP_IN}, which apply 1 wrote, is gone")
        assert "Timeout 77" in why
        assert "applied, with drift" in run(host, "history")
        (entry,) = json.loads(run(host, "history", "--format", "json"))["entries"]
        assert entry["status"] == "applied"
        assert [(x["cause"], x["file"]) for x in entry["drift"]] == [("file-gone", DROP_IN)]

        write_tree(host.root, {SITE: "Timeout 77\nKeepAliveTimeout 3\n"})
        assert not whys(host)

    def test_fires_for_a_later_line_and_an_edit_unless_pinned(self, server, tmp_path):
        host, later = server(php="fpm"), "/etc/apache2/sites-enabled/a.conf"
        apply(host, tmp_path, apache={"Timeout": 77}, php_fpm={"www": {"pm.max_children": 9}})
        write_tree(host.root, {later: "\nTimeout 300\n"})
        edit(host, POOL_DROP_IN, "max_children = 9", "max_children = 7")

        edited, overridden = sorted(whys(host), reverse=True)

        assert overridden == f"Apply 1 set Timeout 77, but {later}:2 is read later, and sets 300."
        assert f"pm.max_children 9 in php8.2-fpm/www, but {POOL_DROP_IN}:" in edited
        assert whys(host, *pins(tmp_path, apache={"Timeout": 300})[:2]) == [edited]

    def test_fires_for_a_line_that_is_no_tunable(self, server):
        host = server(ROOT, files=styles(), modules=("deflate", "filter", "setenvif"))
        run(host, "apply", "--yes", "--risky", "--only", "compression")
        assert not whys(host)
        edit(host, DROP_IN, "AddOutputFilterByType", "# AddOutputFilterByType")

        (why,) = whys(host)

        assert why == f"{DROP_IN} no longer has the AddOutputFilterByType line that apply 1 wrote."

    def test_fires_once_for_a_kernel_value_that_is_back_in_its_file(self, server, tmp_path):
        host = server(files={SYSCTLS: "vm.swappiness = 30\n"})
        apply(host, tmp_path, sysctl={"vm.swappiness": 10})
        assert not whys(host)
        write_tree(host.root, {SYSCTLS: "vm.swappiness = 30\n"})

        assert whys(host) == [f"Apply 1 set vm.swappiness 10, but {SYSCTLS}:1 sets 30 now."]

    def test_quiet_after_a_later_apply_and_its_rollback(self, server, tmp_path):
        host = server()
        apply(host, tmp_path, apache={"Timeout": 77})
        apply(host, tmp_path, apache={"Timeout": 88})
        assert not whys(host)
        run(host, "rollback", "--yes")
        assert not whys(host)
        edit(host, DROP_IN, "Timeout 77", "Timeout 88")
        assert whys(host)[0].startswith("Apply 1 set Timeout 77")

    def test_quiet_when_a_pool_is_removed(self, server, tmp_path):
        shop = POOL.replace("www.conf", "shop.conf")
        host = server(php="fpm", files={shop: pool(name="shop")})
        apply(host, tmp_path, php_fpm={"shop": {"pm.max_children": 9}})
        (host.root / shop[1:]).unlink()

        assert not whys(host)

    def test_an_old_journal_is_read_and_a_damaged_one_stops_no_advice(self, server, tmp_path):
        host = server()
        apply(host, tmp_path, apache={"Timeout": 77})
        entry = json.loads((host.root / ENTRY).read_text())
        del entry["expectation"]
        (host.root / ENTRY).write_text(json.dumps(entry))
        (host.root / DROP_IN[1:]).unlink()
        assert whys(host)

        (host.root / ENTRY).write_text("{")
        (unchecked,) = report(host)["unchecked"]
        assert ENTRY in unchecked["reason"]


class TestHiddenLine:
    RULE = "hidden-line"

    def install(self, host, directory, **values):
        """As a patch would: there is no journal."""
        host.apply(profile=str(pins(directory, **values)[1]), only=("pinned",))

    def test_fires(self, server, tmp_path):
        host = server(MANAGED + "ServerLimit 64\nMaxRequestWorkers 400\n")
        self.install(host, tmp_path, apache={"MaxRequestWorkers": 800})
        assert not host.check(self.RULE).items
        edit(host, SITE, "400", "1200")

        (item,) = host.check(self.RULE).items

        assert item.finding.why.startswith(f"{SITE}:3 sets 1200")
        assert item.finding.why.endswith("tuner's 800 still wins.")
        checked = tuner("check", "--root", host.root, "--only", self.RULE)
        assert checked.returncode == 1
        assert f"delete {item.finding.evidence[1]}" in checked.stdout
        edit(host, SITE, "1200", "800")
        assert not host.check(self.RULE).items

    @pytest.mark.parametrize(
        ("path", "old", "new"),
        [
            (SITE, "KeepAlive On", "Timeout 20"),
            (SITE, "ThreadsPerChild 25", "ThreadsPerChild 50"),
            (POOL, "max_children = 5", "max_children = 50"),
            (SYSCTLS, "= 30", "= 20"),
        ],
    )
    def test_fires_after_a_second_plan_only_for_a_new_line(self, server, tmp_path, path, old, new):
        config = MANAGED + "KeepAlive On\nThreadsPerChild 25\nMaxRequestWorkers 1010\n"
        host = server(config, php="fpm", files={SYSCTLS: MANAGED + "vm.swappiness = 30\n"})
        for n in (1, 2):
            self.install(
                host,
                tmp_path,
                apache={"Timeout": 70 + n, "MaxRequestWorkers": 400 + 100 * n},
                php_fpm={"www": {"pm.max_children": 10 * n}},
                sysctl={"vm.swappiness": n},
            )
            assert not host.check(self.RULE).items
        edit(host, path, old, new)

        (item,) = host.check(self.RULE).items

        assert item.finding.evidence[0].file == path

    def test_quiet_for_an_older_drop_in_that_was_applied_twice(self, server):
        text = "# tuner: Was 77. Pinned by the profile.\nTimeout 88\n"
        host = server("Timeout 300\n", files={DROP_IN: text})
        os.utime(host.root / SITE[1:], (0, 0))
        assert not host.check(self.RULE).items

        write_tree(host.root, {DROP_IN: f"# {PROMISE}\n{text}"})
        assert host.check(self.RULE).items

    def test_giving_way_to_the_newer_line_is_no_warning(self, server, tmp_path):
        host = server(MANAGED + "Timeout 300\n")
        apply(host, tmp_path, apache={"Timeout": 77})
        edit(host, SITE, "300", "20")
        edit(host, DROP_IN, "Timeout 77\n", "")

        assert [x["severity"] for x in report(host)["findings"]] == ["info"]
