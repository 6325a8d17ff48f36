"""The scripts with which `apply` asks PHP for its settings."""

import base64
import json
import sys

import pytest

from tests.move.test_move_live import MOVE, RESTART, ROOT
from tests.support.programs import require
from tuner.apply.storage.journal import Journal
from tuner.apply.storage.strays import noted, remove_strays
from tuner.apply.storage.tree import WritableTree

# Runs before every script: notes the request, and holds it while the test wishes.
WATCH = """<?php
if (strstr($_SERVER['REQUEST_URI'], 'tuner-check-') && isset($_SERVER['PHP_AUTH_PW'])
    && isset($_SERVER['HTTP_USER_AGENT'])) {
    $seen = json_encode([$_SERVER['SCRIPT_NAME'], $_SERVER['PHP_AUTH_PW']]);
    file_put_contents('/var/www/open/seen', "$seen\\n", FILE_APPEND);
    while (file_exists('/var/www/open/hold')) { usleep(5000); clearstatcache(); }
}
"""
APPLY = ("apply", "--yes", RESTART, *MOVE)


@pytest.fixture
def box(sandbox):
    require("php-fpm")
    box = sandbox(php="mod_php")
    box.write("/var/www/open/watch.php", WATCH)
    box.path("/var/www/open").chmod(0o777)
    lines = "php_value auto_prepend_file /var/www/open/watch.php\n"
    for name in ("", "/shop"):
        box.write(f"{ROOT}{name}/index.php", "<?php echo 'A page';")
        lines += f"<Directory {ROOT}{name}>\nphp_value precision {len(name) + 5}\n</Directory>\n"
    box.write("/etc/apache2/conf-enabled/site.conf", lines)
    box.start()
    return box


def scripts(box):
    return list(box.path(ROOT).rglob("tuner-check-*"))


def seen(box):
    path = box.path("/var/www/open/seen")
    return [json.loads(x) for x in path.read_text().splitlines()] if path.exists() else []


def held_apply(box):
    """The id of an apply that waits for its first script."""
    box.write("/var/www/open/hold", "")
    command = (sys.executable, "-m", "tuner", *APPLY)
    pid = box.run("sh", "-c", '"$@" >/dev/null 2>&1 & echo $!', "sh", *command).stdout.strip()
    box.wait_for(lambda: seen(box), "the first script")
    return pid


@pytest.mark.slow
def test_the_preview_tells_of_them_and_each_has_its_own_name_and_password(box):
    done = box.tuner(*APPLY)
    names, passwords = zip(*seen(box))

    assert "tuner-check-*.php" in done.stdout
    assert "settings are as they were, in 2 directories" in done.stderr
    assert (len({x.rpartition("/")[2] for x in names}), len(set(passwords))) == (2, 4)
    assert not scripts(box)


@pytest.mark.slow
def test_a_killed_apply_leaves_none(box):
    box.run("sh", "-c", f"kill -9 {held_apply(box)}")
    box.path("/var/www/open/hold").unlink()

    box.wait_for(lambda: not scripts(box), "the script to go")


@pytest.mark.slow
@pytest.mark.parametrize("command", [("rollback", "--yes"), APPLY])
def test_one_that_a_crash_left_tells_nothing_and_goes_at_the_next_command(box, command):
    pid = held_apply(box)
    box.run("sh", "-c", f"kill -STOP {pid}; kill -9 $(pgrep -P {pid}) {pid}")
    box.path("/var/www/open/hold").unlink()
    (script,) = scripts(box)
    url = seen(box)[0][0]

    for login in (b"tuner:", b"tuner:guess"):
        answer = box.get(url, {"Authorization": f"Basic {base64.b64encode(login).decode()}"})
        assert answer.body.split() == [b"tuner-ran", b"tuner-end"]
        assert "no-store" in answer.headers["Cache-Control"]
    assert script.name in box.tuner(*command).stderr
    assert not scripts(box)


def test_only_noted_scripts_are_removed(tmp_path):
    journal, said = Journal(WritableTree(str(tmp_path)), "/state"), []
    own, other = "tuner-check-0123456789abcdef.php", "index.php"
    for name in (own, other):
        (tmp_path / name).touch()
    with journal.locked():
        crashed = noted(journal, (f"/{own}", f"/{other}", f"/gone/{own}", f"/{other}/{own}"))
        crashed.__enter__()

    remove_strays(journal, said.append)

    assert sorted(x.name for x in tmp_path.iterdir()) == [other, "state"]
    assert said == [f"Removed /{own}, which an interrupted apply had left."]
