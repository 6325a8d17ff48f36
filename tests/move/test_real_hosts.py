"""The move of a real WordPress, and under real systemd."""

import json
import re
from pathlib import Path

import pytest

from benchmarks import wordpress_site, wordpress_tls
from tests.apply.hosts import etc_state, outcome, tree_state
from tests.support.booted import Booted

MOVE = ("--with", "mpm-choice", "--allow-restart")
FPM = "php8.2-fpm"


@pytest.mark.slow
def test_wordpress_is_offered_the_move_after_a_peak_and_gives_the_same_pages(sandbox):
    box = sandbox(php="mod_php", memory_bytes=1 << 30)
    wordpress_tls.site(box)
    box.write("/etc/wordpress/htaccess", "\nphp_value upload_max_filesize 64M\n", append=True)
    # Here /usr is read-only, which it is on no real host.
    box.run(
        "sh",
        "-c",
        f"cp -a {wordpress_site.ROOT} /srv && mount --bind /srv/wordpress {wordpress_site.ROOT}",
    )
    box.start()
    files, paths = etc_state(box), ("/", wordpress_site.POST, "/?s=words", "/wp-json/", "/nothing/")

    def pages():
        answers = (box.get(path, {"Host": "127.0.0.1"}) for path in paths)
        return [
            (x.status, re.sub(rb"wp-container-\d+|[0-9a-f]{10,}", b"", x.body)) for x in answers
        ]

    before = pages()
    wordpress_tls.visits(box, 8, 10)
    findings = json.loads(box.tuner("recommend", "--format", "json").stdout)["findings"]
    (offer,) = (x for x in findings if x["rule"] == "mpm-choice")
    assert "--with mpm-choice" in offer["remedy"]["command"]

    done = box.tuner("apply", *MOVE, "--yes")

    assert "PHP's settings are as they were" in done.stderr
    assert "mpm_event:notice" in box.read("/var/log/apache2/error.log")
    assert pages() == before
    assert "64M" in box.read(f"{wordpress_site.ROOT}/.user.ini")
    assert outcome(box, "rollback", MOVE[-1])["result"] == "rolled-back"
    assert etc_state(box) == files
    assert pages() == before


@pytest.mark.slow
def test_the_unit_is_enabled_and_started_and_then_neither():
    def state():
        units = [box.show(FPM, name) for name in ("ActiveState", "UnitFileState")]
        return units, tree_state(*(box.path(f"/etc/{x}") for x in ("apache2", "php", "systemd")))

    def page():
        fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1/a.php').read())"
        return box.run("python3", "-c", fetch).stdout.strip()

    with Booted() as box:
        for name in ("php8.2.load", "php8.2.conf"):
            path = f"/etc/apache2/mods-available/{name}"
            box.write(path, Path(path).read_bytes())
        box.run("systemctl", "disable", "--now", FPM)
        # Both are this machine's, since PHP's defaults differ between releases.
        for program in ("/usr/lib/apache2/modules/libphp8.2.so", "/usr/sbin/php-fpm8.2"):
            box.write(program, Path(program).read_bytes())
        box.write("/var/www/html/a.php", "<?php echo PHP_SAPI;")
        box.run("cp", "-a", "/etc/php/8.2/fpm", "/etc/php/8.2/apache2")
        box.run("sh", "-c", "a2dismod mpm_event && a2enmod php8.2 && systemctl restart apache2")
        first = state()
        assert page() == "b'apache2handler'"

        box.tuner("apply", *MOVE, "--only", "mpm-choice", "--yes")

        assert page() == "b'fpm-fcgi'"
        assert box.show(FPM, "ActiveState") == "active"
        assert box.run("systemctl", "is-enabled", FPM).stdout == "enabled\n"

        box.tuner("rollback", MOVE[-1], "--yes")

        assert page() == "b'apache2handler'"
        assert state() == first
