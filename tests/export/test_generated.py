"""What tuner generates, put to the real Apache and PHP-FPM."""

import json
import os
import shutil
from itertools import product

import pytest

from tests.support.programs import require
from tests.support.trees import write_tree
from tuner.advice.advise import advise
from tuner.advice.profiles import shipped_profiles
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import parse_size
from tuner.patch.proof import proven_patch
from tuner.probe.subject import open_subject

SERVERS = [("prefork", "mod_php"), ("worker", "fpm"), ("event", "fpm")]
# FULL_MATRIX=1 takes every power of two instead.
MEMORY = ["256M", "1G", "8G", "256G"]
CPUS = [1, 4, 64]
if os.environ.get("FULL_MATRIX"):
    MEMORY, CPUS = [f"{256 << n}M" for n in range(11)], [1 << n for n in range(7)]


def copy_of(box, root):
    for directory in ("etc/apache2", "etc/php"):
        shutil.copytree(box.path(f"/{directory}"), root / directory, symlinks=True)
    return Selection(root=str(root))


def put(patch, write, *, undo=False):
    for file in patch.files:
        write(file.path, (file.before or b"") if undo else file.after)


@pytest.mark.parametrize(("mpm", "php"), SERVERS)
def test_every_size_and_profile_passes_without_a_new_warning(sandbox, tmp_path, mpm, php):
    box = sandbox(mpm=mpm, php=php)
    selection = copy_of(box, tmp_path)
    stock, warnings, seen = open_subject(selection), box.configtest(), set()

    for memory, cpus, profile in product(MEMORY, CPUS, shipped_profiles()):
        options = Options(profile, parse_size(memory), cpus)
        advice = advise(stock.facts, options)
        assert not advice.plan.conflicts, options
        assert not advice.plan.crashed, options
        values = frozenset((x.target, x.value) for x in advice.plan.decisions)
        if values in seen:
            continue
        seen.add(values)
        patch = proven_patch(stock, advice)
        assert [x for x in patch.by_hand if not x.decision.change.by_hand] == [], options
        put(patch, box.write)
        put(patch, lambda path, data: write_tree(tmp_path, {path: data}))
        assert box.configtest() == warnings, options
        again = advise(open_subject(selection).facts, options).plan
        assert [x for x in again.decisions if not x.change.by_hand] == [], options
        put(patch, box.write, undo=True)
        put(patch, lambda path, data: write_tree(tmp_path, {path: data}), undo=True)
    assert len(seen) > 3


@pytest.mark.parametrize(("mpm", "php"), SERVERS)
@pytest.mark.parametrize(
    "args", [["--memory", "256M"], ["--memory", "16G", "--cpus", "1", "--concurrency", "450"]]
)
def test_the_servers_start_and_report_the_recommended_values(sandbox, tmp_path, mpm, php, args):
    box = sandbox(mpm=mpm, php=php)
    report = json.loads(box.tuner("recommend", "--format", "json", *args).stdout)
    wanted = {x["name"]: x["recommended"] for f in report["findings"] for x in f["changes"]}
    box.tuner("generate", "--out", tmp_path, *args)

    box.run(require("patch"), "-p1", "-d", "/", input=box.tuner("diff", "--patch", *args).stdout)
    for path in tmp_path.glob("etc/**/*.conf"):
        assert box.path(f"/{path.relative_to(tmp_path)}").read_bytes() == path.read_bytes()
    assert (box.path("/etc/apache2/mods-enabled") / f"mpm_{mpm}.conf").is_symlink()
    box.start()
    assert len(box.status()["Scoreboard"]) == int(wanted["MaxRequestWorkers"])
    if php == "fpm":
        tested = box.run(box.php_fpm, "-tt").stderr
        assert f"pm.max_children = {wanted['pm.max_children']}\n" in tested
    assert box.tuner("diff", "--exit-code", *args, check=False).returncode == 0
