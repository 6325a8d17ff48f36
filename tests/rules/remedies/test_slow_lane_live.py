"""The slow lane on real Apache and PHP-FPM."""

import json
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import pytest

from tests.support.sandbox import Sandbox

ROOT = "/var/www/html"
LANE = ("--with", "slow-lane", "--only", "slow-lane")
# A child's title names its pool. With `hold`, the page waits until that file is gone.
PAGE = f"""<?php
while (isset($_GET['hold']) && file_exists('{ROOT}/hold')) {{ usleep(20000); clearstatcache(); }}
echo trim(explode('pool ', file_get_contents('/proc/self/cmdline'))[1]), ' ', getenv('SECRET'), ' ',
    ini_get($_GET['ini'] ?? 'upload_max_filesize');  // OPcache would share a constant's value.
"""
OWN = "env[SECRET] = of-$pool\nphp_admin_value[upload_max_filesize] = 7M\n"
SITE = f"""
<Directory {ROOT}>
    AllowOverride All
</Directory>
<Directory {ROOT}/uploads>
    <FilesMatch "[.]php$">
        SetHandler none
    </FilesMatch>
</Directory>
"""
REWRITE = "RewriteEngine On\nRewriteRule ^post/(.*) index.php?title=$1 [QSA,L]\n"
MAIN, IN_LANE = "www of-www 7M", "www-slow-lane of-www 7M"


def site(box):
    box.enable("rewrite")
    box.write(f"/etc/php/{box.php_version}/fpm/pool.d/www.conf", OWN, append=True)
    box.write("/etc/apache2/conf-enabled/site.conf", SITE)
    box.path(f"{ROOT}/index.html").unlink(missing_ok=True)
    for name, text in (("index.php", PAGE), ("uploads/up.php", PAGE), (".htaccess", REWRITE)):
        box.write(f"{ROOT}/{name}", text)


def files(box):
    return box.run("sh", "-c", "find /etc/apache2 /etc/php -type f -exec md5sum {} + | sort").stdout


def answer(box, target, method="GET", **headers):
    return box.get(target, headers, method=method).body.decode()


def test_it_sorts_requests_sheds_a_flood_and_is_undone():
    with Sandbox("event", "fpm") as box:
        site(box)
        box.start()
        before = files(box)
        box.tuner("apply", "--yes", *LANE)

        for target in ("/", "/post/one", "/?", "/?utm_source=mail&gclid=1"):
            assert answer(box, target) == MAIN, target
        for target in ("/?s=x", "/index.php?s=x", "/post/one?x", "/index.php/a?utm_source=m&s=x"):
            assert answer(box, target) == IN_LANE, target
        assert answer(box, "/", "POST") == answer(box, "/?s=x", Cookie="_ga=1") == IN_LANE
        for name in ("Cookie", "Authorization", "X-Api-Key"):
            assert answer(box, "/post/one?s=x", **{name: "who=me"}) == MAIN, name
        assert answer(box, "/uploads/up.php?s=x") == PAGE  # Where PHP was off, it stays off.

        box.write(f"{ROOT}/hold", "")
        with ThreadPoolExecutor(60) as pool:
            bots = [pool.submit(box.get, "/?hold") for _ in range(60)]
            try:
                refused = next(as_completed(bots)).result()
                visitors = answer(box, "/"), answer(box, "/?s=x", Cookie="who=me")
            finally:
                box.path(f"{ROOT}/hold").unlink()
        assert (refused.status, refused.headers["Retry-After"]) == (503, "30")
        assert visitors == (MAIN, MAIN)
        assert {x.result().status for x in bots} == {200, 503}

        report = json.loads(box.tuner("recommend", "--format=json", "--concurrency=300").stdout)
        assert not {"backend-failures", "slow-lane", "drift"} & {
            x["rule"] for x in report["findings"]
        }
        assert not any(x["errors"] for x in report["incidents"])
        scopes = {x["scope"] for found in report["findings"] for x in found["changes"]}
        assert f"php{box.php_version}-fpm/www" in scopes
        assert not any("slow-lane" in (scope or "") for scope in scopes)

        with ThreadPoolExecutor(1) as pool:
            undoing, statuses = pool.submit(box.tuner, "rollback", "--yes", "--format=json"), set()
            while not undoing.done():
                with suppress(ConnectionError):  # event may drop one as it reloads.
                    statuses.add(box.get("/?s=x").status)
                time.sleep(0.05)
        steps = json.loads(undoing.result().stdout)["steps"]
        assert [x["action"] for x in steps] == ["reload", "reload-php-fpm"]
        assert statuses <= {200}
        assert files(box) == before
        box.wait_for(lambda: answer(box, "/?s=x") == MAIN, "the old configuration")


SECOND = """
<VirtualHost *:80>
    ServerName {name}.test
    DocumentRoot /var/www/html
    <FilesMatch "[.]php$">
        SetHandler "proxy:unix:/run/php/{name}.sock|fcgi://localhost/"
    </FilesMatch>
</VirtualHost>
"""
POOL = """[{name}]
user = www-data
listen = /run/php/$pool.sock
listen.owner = www-data
pm = ondemand
pm.max_children = 4
env[SECRET] = of-$pool
"""


@pytest.mark.slow
def test_each_site_keeps_its_own_pool_and_a_stale_copy_is_renewed():
    with Sandbox("event", "fpm") as box:
        site(box)
        pools = f"/etc/php/{box.php_version}/fpm/pool.d"
        for name in "abc":
            box.write(f"/etc/apache2/sites-enabled/{name}.conf", SECOND.format(name=name))
            box.write(f"{pools}/{name}.conf", POOL.format(name=name))
        box.start()
        chosen = (*LANE, "--site", "a.test,b.test")
        box.tuner("apply", "--yes", *chosen)

        for _ in range(10):
            found = [answer(box, "/?s=x", Host=f"{name}.test") for name in "abc"]
            assert found == ["a-slow-lane of-a 2M", "b-slow-lane of-b 2M", "c of-c 2M"]
        box.write(f"{pools}/a.conf", "php_admin_value[upload_max_filesize] = 9M\n", append=True)
        assert "other settings than its site" in box.tuner("recommend").stdout
        box.tuner("apply", "--yes", *chosen)
        assert answer(box, "/?s=x", Host="a.test") == "a-slow-lane of-a 9M"
        assert box.read(f"{pools}/a.conf").count("slow lane") == 1


@pytest.mark.slow
def test_verify_runs_a_lane_of_its_own():
    with Sandbox("event", "fpm") as box:
        site(box)
        status = "strpos(file_get_contents('/proc/self/cmdline'), 'lane') ? 202 : 200"
        box.write(f"{ROOT}/which.php", f"<?php http_response_code({status});")
        box.start()
        done = box.tuner("verify", "/which.php?s=x", "--allow-backends", *LANE, check=False)

        assert done.returncode == 3
        assert "202" in done.stdout
        assert box.get("/which.php?s=x").status == 200
