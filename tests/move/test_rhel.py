"""The move as a patch for the RHEL layout, which Debian's own programs then run."""

from tests.apply.hosts import tree_state
from tests.move.hosts import RHEL
from tests.support.command import tuner
from tests.support.programs import require
from tests.support.trees import write_tree

PAGE = "<?php echo PHP_SAPI, ' ', ini_get('memory_limit'), ' ', ini_get('precision'), ' '"
PAGE += ", ini_get('session.save_path'), ' ', ini_get('error_log');"


def test_the_patch_gives_event_and_the_same_values(sandbox, tmp_path):
    write_tree(tmp_path, RHEL)
    done = tuner("diff", "--patch", "--root", tmp_path, "--with", "mpm-choice", "--memory", "1G")
    assert done.returncode == 0, done.stderr
    assert done.stderr.index("systemctl restart php-fpm") < done.stderr.index("restart httpd")

    box = sandbox()
    for path, text in RHEL.items():
        if not path.startswith("/usr/"):
            box.write(path, text)
    box.link("/etc/httpd/modules", "/usr/lib/apache2/modules")
    box.write("/var/www/html/index.php", PAGE)
    box.run("mkdir", "/run/php-fpm")
    box.run("patch", "-p1", "--batch", input=done.stdout)
    fpm = (require("php-fpm"), "--daemonize", "-y", "/etc/php-fpm.conf", "-c", "/etc/php.ini")
    box.run(*fpm, env={"PHP_INI_SCAN_DIR": "/etc/php.d"})
    box.run("/usr/sbin/apache2", "-f", "/etc/httpd/conf/httpd.conf")
    box.wait_for(lambda: "resuming normal" in box.read("/var/log/apache2/error.log"))

    assert box.get("/").body == b"fpm-fcgi 99M 7 /var/lib/php/session "
    assert "mpm_event:notice" in box.read("/var/log/apache2/error.log")
    unit = box.path("/etc/systemd/system/multi-user.target.wants/php-fpm.service", follow=False)
    assert str(unit.readlink()) == "/usr/lib/systemd/system/php-fpm.service"


def test_a_copied_tree_is_changed_and_restored(tmp_path):
    write_tree(tmp_path, RHEL)
    places = [tmp_path / name for name in ("etc", "var/www")]
    first = tree_state(*places)

    assert tuner("apply", "--root", tmp_path, "--with", "mpm-choice", "--yes").returncode == 0
    assert (
        "\nLoadModule mpm_event" in (tmp_path / "etc/httpd/conf.modules.d/00-mpm.conf").read_text()
    )
    assert tuner("rollback", "--root", tmp_path, "--yes").returncode == 0
    assert tree_state(*places) == first
