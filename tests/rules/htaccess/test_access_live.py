"""On real Apache, neither a move of .htaccess files nor its rollback widens access."""

import json
import os
import shutil

import pytest

from tests.support.programs import unavailable
from tests.support.sandbox import Sandbox
from tuner.probe.apache.htaccess.scan import MAX_DIRECTORIES

ROOT = "/srv/site/html"
SITES = "/etc/apache2/sites-enabled/000-default.conf"
DROP_IN = "/etc/apache2/sites-enabled/zz-tuner.conf"
GUARD = f"{ROOT}/private/.htaccess"
DENY, GRANT = "Require all denied\n", "Require all granted\n"
MOVE = ("--risky", "--only=allow-override", "--move-htaccess=/srv")
WATCH = ("--only=htaccess-ignored", "--only=htaccess-changed")
WWW_DATA = 33
CONFIG = f"""DocumentRoot {ROOT}
Alias /extra /srv/extra
<Directory {ROOT}>
AllowOverride All
Require all granted
</Directory>
<Directory /srv/extra>
AllowOverride All
Require all granted
</Directory>
"""


@pytest.fixture(scope="module")
def running():
    if os.geteuid() != 0:
        unavailable("only root can give a file to another user")
    with Sandbox(php="mod_php") as box:
        box.write(f"/etc/php/{box.php_version}/apache2/conf.d/99.ini", "open_basedir=/srv\n")
        box.start()
        yield box


@pytest.fixture
def box(running):
    box = running
    box.run("sh", "-c", f"rm -rf /srv/* /var/lib/tuner {DROP_IN}")
    box.write(SITES, CONFIG)
    for page in (f"{ROOT}/index.html", f"{ROOT}/private/a.txt", "/srv/extra/a.txt"):
        box.write(page, "text")
    box.write(GUARD, DENY)
    box.restart()
    return box


def move(box, *more):
    done = box.tuner("apply", "--yes", "--no-activate", *MOVE, *more)
    box.restart()
    return done


def is_moved(box):
    return box.path(DROP_IN).exists() and GUARD.rpartition("/")[0] in box.read(DROP_IN)


def obstacle(box):
    """Why the tree stays, once an apply has left it alone."""
    said = move(box).stdout
    assert not is_moved(box)
    return " ".join(said.split())


def check(box):
    done = box.tuner("check", *WATCH, check=False)
    return done.returncode, done.stdout


def refused_rollback(box, *flags):
    done = box.tuner("rollback", "--yes", *flags, check=False)
    assert done.returncode == 3, done.stdout
    assert box.get("/private/a.txt").status == 403
    return " ".join(done.stderr.split())


def test_a_rollback_needs_the_files_as_they_were_copied(box):
    box.write(f"{ROOT}/private/inner/a.txt", "text")
    box.tuner("apply", "--yes", *MOVE)

    box.path(GUARD).unlink()
    assert f"{GUARD} was deleted" in refused_rollback(box)
    assert f"{GUARD} was deleted" in refused_rollback(box, "--force")
    box.write(GUARD, GRANT)
    assert f"{GUARD} has changed" in refused_rollback(box)
    box.write(GUARD, "# Put back\n" + DENY)
    box.write(f"{ROOT}/private/inner/.htaccess", GRANT)
    assert "inner/.htaccess is ignored now" in refused_rollback(box)

    box.write(f"{ROOT}/private/inner/.htaccess", DENY)
    box.tuner("rollback", "--yes")
    assert not is_moved(box)
    assert box.get("/private/a.txt").status == 403


def test_an_older_copy_comes_back_only_when_that_is_allowed(box):
    box.write(GUARD, GRANT)
    move(box)
    box.write(GUARD, DENY)
    move(box, "--only=htaccess-changed")

    assert "older copy" in refused_rollback(box)
    box.path(GUARD).unlink()
    assert "was deleted" in refused_rollback(box)
    box.tuner("rollback", "--yes", "--no-activate", "--allow-exposure")
    box.restart()
    assert box.get("/private/a.txt").status == 200


def test_a_rollback_notices_that_the_files_would_not_be_read(box):
    box.write("/srv/extra/.htaccess", DENY)  # So that the whole move is in the drop-in.
    move(box)
    box.write(SITES, CONFIG.replace("All\n", "None\n"))

    assert "AllowOverride has changed" in refused_rollback(box)
    box.write(SITES, CONFIG + "AccessFileName .acl\n")
    assert "AccessFileName has changed" in refused_rollback(box)


def test_a_copy_that_is_more_public_than_its_file_is_reported(box):
    move(box)
    box.path("/srv/site").chmod(0o750)
    status, text = check(box)
    assert (status, "private .htaccess file is public" in text) == (1, True)

    box.path(DROP_IN).chmod(0o600)
    assert check(box)[0] == 0


@pytest.mark.parametrize(
    ("path", "mode"), [("/srv/site", 0o750), (f"{ROOT}/private", 0o750), (GUARD, 0o604)]
)
def test_a_secret_behind_a_directory_or_a_group_stays_there(box, path, mode):
    box.write(GUARD, "SetEnv DB_PASSWORD hunter2222\n")
    box.tuner("generate", *MOVE, "--out=/srv/earlier")
    os.chown(box.path(path), 0, WWW_DATA if mode == 0o750 else 1)
    box.path(path).chmod(mode)

    stale = box.tuner("apply", "--yes", "--risky", "--plan=/srv/earlier", check=False)
    assert "changed since the plan" in stale.stderr
    assert "not everybody may read" in obstacle(box)
    box.tuner("generate", *MOVE, "--out=/srv/out")
    found = box.run("grep", "-rl", "hunter2222", "/etc/apache2", "/srv/out", check=False)
    assert (found.returncode, found.stdout) == (1, "")


@pytest.mark.parametrize("closed", ["/etc/apache2/sites-available", SITES])
def test_a_private_configuration_stays_private_in_what_tuner_writes(box, closed):
    box.write(SITES, f"<VirtualHost *:80>\nSetEnv KEY hunter2222\n{CONFIG}</VirtualHost>\n")
    path = box.path(closed)
    before = path.stat().st_mode
    os.chown(path, 0, WWW_DATA)
    path.chmod(before & 0o750)
    try:
        box.tuner("generate", *MOVE, "--out=/srv/out")
        move(box)
        places = ("/etc/apache2", "/srv/out", "/var/lib/tuner")
        holders = box.run("grep", "-rl", "hunter2222", *places).stdout.split()
        assert all(any(x.startswith(place) for x in holders) for place in places)
        assert not box.run("cat", *holders, user="nobody", check=False).stdout
        copies = [x for x in holders if not x.startswith("/etc")]
        assert {box.path(x).stat().st_mode & 0o077 for x in copies} == {0}
    finally:
        os.chown(path, 0, 0)
        path.chmod(before)


def test_one_search_serves_the_plan_its_staleness_and_check(box):
    root = box.path(ROOT)
    for number in range(MAX_DIRECTORIES + 10):
        (root / f"d{number}").mkdir()
    for name in ("first", "second"):
        box.write(f"{ROOT}/z/deep/{name}/a.txt", "text")
    assert "could not check: the search under" in check(box)[1]
    box.tuner("generate", *MOVE, "--out=/srv/out")
    box.write(f"{ROOT}/z/deep/first/.htaccess", DENY)

    stale = box.tuner("apply", "--yes", "--risky", "--plan=/srv/out", check=False)
    assert stale.returncode == 2
    assert "first/.htaccess" in stale.stderr
    move(box)
    assert is_moved(box)
    assert box.get("/z/deep/first/a.txt").status == 403
    status, text = check(box)
    assert (status, "could not check" in text) == (0, False)
    box.write(f"{ROOT}/z/deep/second/.htaccess", DENY)
    assert check(box)[0] == 2


@pytest.mark.parametrize(("tree", "target"), [(ROOT, "/srv/outside"), ("/srv/extra", "private")])
def test_a_directory_linked_in_after_the_move_is_searched(box, tree, target):
    box.write("/srv/outside/.htaccess", DENY)
    box.write("/srv/extra/private/.htaccess", DENY)
    move(box)
    box.run("sed", "-i", "--follow-symlinks", "/# tuner:/d", SITES, DROP_IN)  # The copies tell.
    assert check(box)[0] == 0

    box.link(f"{tree}/shared", target)
    assert check(box)[0] == 2


def test_a_moved_tree_that_cannot_be_searched_is_a_warning(box):
    box.path(GUARD).unlink()
    move(box)
    box.link(f"{ROOT}/dangling", "/srv/later")
    assert check(box)[0] == 0

    box.link(f"{ROOT}/loop", ".")
    status, text = check(box)
    assert (status, "could not be searched" in text) == (1, True)


def test_a_dangling_link_blocks_the_move_and_a_saved_plan(box):
    box.tuner("generate", *MOVE, "--out=/srv/out")
    box.link(f"{ROOT}/uploads", "/srv/not-mounted")

    assert box.tuner("apply", "--yes", "--risky", "--plan=/srv/out", check=False).returncode == 2
    assert "uploads is a link that leads nowhere" in obstacle(box)


def test_a_deleted_file_whose_copy_lets_visitors_in_is_reported(box):
    box.write(f"{ROOT}/private/open/.htaccess", GRANT)
    move(box)
    box.path(GUARD).unlink()
    assert check(box)[0] == 0

    shutil.rmtree(box.path(f"{ROOT}/private/open"))
    status, text = check(box)
    assert (status, "still lets visitors in" in text) == (1, True)


@pytest.mark.parametrize(
    ("line", "moves"),
    [
        ("php_flag open_basedir off", False),
        ("php_flag mail.force_extra_parameters on", False),
        ("php_flag display_errors on\nphp_value memory_limit 77M\nphp_value session.name s", True),
    ],
)
def test_php_has_the_same_settings_afterwards(box, line, moves):
    box.write(f"{ROOT}/.htaccess", f"{line}\n")
    box.write(f"{ROOT}/ini.php", "<?php echo json_encode(ini_get_all(null, false));")
    before = json.loads(box.get("/ini.php").body)

    move(box)
    assert is_moved(box) == moves
    assert json.loads(box.get("/ini.php").body) == before


@pytest.mark.parametrize(
    ("owner", "guarded", "status", "moves"),
    [(0, True, 403, False), (0, False, 403, False), (WWW_DATA, False, 301, True)],
)
def test_a_directory_of_mode_700_keeps_its_status(box, owner, guarded, status, moves):
    box.write(f"{ROOT}/closed/" + (".htaccess" if guarded else "a.txt"), DENY)
    os.chown(box.path(f"{ROOT}/closed"), owner, owner)
    box.path(f"{ROOT}/closed").chmod(0o700)
    assert box.get("/closed").status == status

    move(box)
    assert (is_moved(box), box.get("/closed").status) == (moves, status)
