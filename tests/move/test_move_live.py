"""The move from mod_php, on real Apache and PHP-FPM."""

import base64
import http.client
import json
import shlex
import sys

import pytest

from tests.apply.hosts import DRIVER, SITE, outcome, tree_state
from tests.support.programs import require
from tuner.rules.catalogue import all_rules

MOVE = ("--with", "mpm-choice", "--only", "mpm-choice", "--memory", "1G", "--cpus", "2")
RESTART = "--allow-restart"
ROOT = "/var/www/html"
SHOW = """<?php
$keys = explode(',', $_GET['keys'] ?? '');
echo json_encode([
    'api' => PHP_SAPI,
    'ini' => array_combine($keys, array_map('ini_get', $keys)),
    'settable' => array_values(array_filter($keys, fn($x) => @ini_set($x, ini_get($x)) !== false)),
    'extensions' => [...array_diff(get_loaded_extensions(), ['apache2handler', 'cgi-fcgi'])],
    'login' => [$_SERVER['PHP_AUTH_USER'] ?? null, $_SERVER['PHP_AUTH_PW'] ?? null],
    'paths' => [$_SERVER['PATH_INFO'] ?? null, $_SERVER['SCRIPT_NAME'], $_SERVER['PHP_SELF']],
    'environment' => getenv('SHOP_DATABASE'),
    'body' => file_get_contents('php://input'),
]);
"""
RUNS = "<?php echo 'it ', 'ran';"
KEYS = (
    "memory_limit,upload_max_filesize,max_input_vars,error_reporting,open_basedir,precision"
    ",max_execution_time,session.name,user_agent,date.timezone,default_socket_timeout"
    ",allow_url_fopen,include_path,expose_php,highlight.string"
)
VHOST = f"""<VirtualHost *:80>
    DocumentRoot {ROOT}
    Alias /tool /srv/tool
    ErrorDocument 404 "the site's own page"
    php_admin_value open_basedir /var/www:/srv
    php_value max_execution_time 77
    php_value allow_url_fopen 0
    <Directory {ROOT}>
        AllowOverride All
    </Directory>
    <Directory {ROOT}/admin>
        php_admin_value memory_limit 300M
        php_value user_agent "say \\"$hi\\"; it's \\\\ odd"
    </Directory>
    <Directory {ROOT}/uploads>
        php_admin_flag engine off
    </Directory>
    <Directory {ROOT}/uploads/trusted>
        php_admin_flag engine on
    </Directory>
    <Location /attachments>
        php_flag engine off
    </Location>
    <Directory /srv/tool>
        Require all granted
        <IfModule mod_php.c>
            php_value max_input_vars 4000
        </IfModule>
    </Directory>
</VirtualHost>
"""
PAGES = ("", "/admin", "/admin/deep", "/blog", "/blog/deep", "/tool/deep", "/linked")
UNRUN = ("/uploads", "/uploads/2024", "/files", "/attachments", "/handlers/none")


@pytest.fixture
def box(sandbox):
    require("php-fpm")
    return sandbox(php="mod_php")


def estate(box):
    """A setting in every scope that mod_php has."""
    php = f"/etc/php/{box.php_version}"
    ini = "upload_max_filesize = 33M\nerror_reporting = E_ALL & ~E_NOTICE\n"
    box.write(f"{php}/apache2/php.ini", ini, append=True)
    box.write(f"{php}/fpm/php.ini", "highlight.string = red\ncgi.fix_pathinfo = 0\n", append=True)
    box.write(f"{php}/fpm/pool.d/www.conf", "php_admin_value[precision] = 3\n", append=True)
    box.path(f"{php}/fpm/conf.d/20-calendar.ini", follow=False).unlink()
    box.write("/etc/apache2/envvars", "export SHOP_DATABASE=shop\n", append=True)
    box.write(
        "/etc/apache2/conf-enabled/php-site.conf",
        "php_value date.timezone Europe/Oslo\nphp_admin_value default_socket_timeout 9\n"
        "MaxSpareServers 12\nMaxRequestWorkers 30\n",
    )
    box.write(SITE, VHOST)
    box.write(f"{ROOT}/admin/.htaccess", "php_value memory_limit 1G\nphp_value precision 9\n")
    box.write(f"{ROOT}/blog/.htaccess", "php_value upload_max_filesize 64M\r\n")
    guarded = "<IfModule mod_php.c>\nphp_value session.name BLOG\n</IfModule>\n"
    box.write(f"{ROOT}/blog/deep/.htaccess", guarded)
    box.write(f"{ROOT}/files/.htaccess", "php_flag engine off")
    box.write(f"{ROOT}/handlers/.htaccess", "AddType application/x-httpd-php .html\n")
    box.write(f"{ROOT}/handlers/page.html", RUNS)
    box.write(f"{ROOT}/handlers/none/.htaccess", "<Files *>\nSetHandler none\n</Files>\n")
    box.write("/srv/elsewhere/.htaccess", "php_value precision 5\n")
    box.link(f"{ROOT}/linked", "/srv/elsewhere")
    for place in PAGES:
        box.write(f"{'/srv' if place.startswith('/tool') else ROOT}{place}/show.php", SHOW)
    for place in (*UNRUN, "/uploads/trusted"):
        box.write(f"{ROOT}{place}/x.php", RUNS)
        box.write(f"{ROOT}{place}/x.phtml", RUNS)


def shown(box, place=""):
    login = {"Authorization": "Basic " + base64.b64encode(b"ann:secret").decode()}
    response = box.get(f"{place}/show.php/more/path?keys={KEYS}", login)
    assert response.status == 200, (place, response.body, box.read("/var/log/apache2/error.log"))
    page = json.loads(response.body)
    return page.pop("api"), page | {"extensions": sorted(page["extensions"])}


def answers(box):
    paths = [f"{x}/x.{y}" for x in (*UNRUN, "/uploads/trusted") for y in ("php", "phtml")]
    paths += ["/handlers/page.html", "/missing.php", "/uploads/x.php/more", "/index.html"]
    return {path: box.get(path)[::2] for path in paths}


def state(box):
    places = ("/etc/apache2", "/etc/php", "/etc/systemd", "/etc/rc2.d", "/var/www", "/srv")
    return tree_state(*map(box.path, places))


def fpm_masters(box):
    return box.run("pgrep", "-c", "-f", "^php-fpm: master", check=False).stdout.strip()


def chunked_post(box):
    connection = http.client.HTTPConnection("localhost")
    with box.socket() as connection.sock:
        connection.sock.connect(("127.0.0.1", 80))
        connection.request("PUT", "/show.php", iter([b"x" * 40_000] * 3), encode_chunked=True)
        return json.load(connection.getresponse())["body"]


def test_every_scope_is_carried_and_all_is_undone(box):
    estate(box)
    box.start()
    files, pages, others = state(box), {x: shown(box, x)[1] for x in PAGES}, answers(box)
    assert pages["/admin"]["ini"]["memory_limit"] == "300M"
    assert pages["/blog/deep"]["ini"]["upload_max_filesize"] == "64M"
    assert [x for x, (_, body) in others.items() if body == b"it ran"] == [
        "/uploads/trusted/x.php",
        "/uploads/trusted/x.phtml",
        "/handlers/page.html",
    ]

    said = box.tuner("apply", *MOVE, "--yes", RESTART)

    assert "PHP's settings are as they were" in said.stderr
    assert "Could not compare" not in said.stderr
    assert box.status()["ServerMPM"] == "event"
    for place in (*PAGES, *reversed(PAGES)):  # No value may stay in a worker for the next request.
        api, page = shown(box, place)
        if place == "/tool/deep":  # Outside the document root, as the preview says.
            page["settable"].insert(page["settable"].index("precision") + 1, "max_execution_time")
        assert (api, page) == ("fpm-fcgi", pages[place])
    assert "max_execution_time to all of /srv/tool" in " ".join(said.stdout.split())
    assert answers(box) == others
    assert chunked_post(box) == "x" * 120_000
    assert box.get("/blog/.user.ini").status == 403
    assert not list(box.path(ROOT).rglob("tuner-check*"))
    assert outcome(box, "apply", *MOVE, RESTART)["result"] == "nothing-to-do"

    assert outcome(box, "rollback", RESTART)["result"] == "rolled-back"

    assert state(box) == files
    assert fpm_masters(box) == "0"
    assert shown(box, "/admin") == ("apache2handler", pages["/admin"])


def test_a_setting_that_comes_out_differently_undoes_the_move(box, tmp_path):
    """PHP-FPM is running already, as after its package is installed, and must be left so."""
    estate(box)
    box.start()
    box.run(require("php-fpm"), "--daemonize")
    files = state(box)
    box.tuner("generate", "--out", tmp_path, *MOVE)
    plan = (tmp_path / "plan.json").read_text()
    (tmp_path / "plan.json").write_text(plan.replace('= \\"300M', '= \\"30M'))

    failed = outcome(box, "apply", "--plan", tmp_path, *MOVE[:2], RESTART, status=3)

    assert failed["result"] == "undone"
    assert "in http://localhost/admin/, memory_limit was '300M' and is now '30M'" in failed["error"]
    assert state(box) == files
    assert fpm_masters(box) == "1"
    assert shown(box)[0] == "apache2handler"


def test_an_upload_cannot_turn_the_engine_on_or_lift_a_limit(box):
    estate(box)
    box.write(f"{ROOT}/blog/.user.ini", "auto_prepend_file = /nonexistent\n")
    box.start()
    outcome(box, "apply", *MOVE, RESTART)
    handler = f"proxy:unix:/run/php/php{box.php_version}-fpm.sock|fcgi://localhost"
    box.write(f"{ROOT}/uploads/.htaccess", f'<If "true">\nSetHandler "{handler}"\n</If>\n')
    box.write(f"{ROOT}/admin/deep/.htaccess", "SetEnv PHP_ADMIN_VALUE default_socket_timeout=1\n")

    assert box.get("/uploads/x.php").status == 500
    assert shown(box, "/admin/deep")[1]["ini"]["default_socket_timeout"] == "9"
    assert shown(box, "/blog")[1]["ini"]["upload_max_filesize"] == "64M"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["patch", "generate", "plan"])
def test_the_other_ways_install_the_same(box, tmp_path, way):
    estate(box)
    box.start()
    page = shown(box, "/admin")[1]
    box.tuner("generate", "--out", tmp_path, *MOVE)
    if way == "plan":
        box.write(f"{ROOT}/new/.htaccess", "php_value precision 3\n")
        stale = outcome(box, "apply", "--plan", tmp_path, *MOVE[:2], RESTART, status=2)
        assert "since the plan was made" in stale["error"]
        box.path(f"{ROOT}/new/.htaccess").unlink()
        outcome(box, "apply", "--plan", tmp_path, *MOVE[:2], RESTART)
    else:
        if way == "patch":
            diff = shlex.join((sys.executable, "-m", "tuner", "diff", "--patch", *MOVE))
            box.run("sh", "-c", f"{diff} | patch -p1 --batch")
        else:
            box.install(tmp_path)
            box.run("sh", tmp_path / "remove-links.sh")
        box.run(require("php-fpm"), "--daemonize")
        box.restart()

    assert shown(box, "/admin") == ("fpm-fcgi", page)
    assert not box.tuner("diff", "--patch", *MOVE).stdout


@pytest.mark.slow
def test_verify_runs_the_moved_site_on_a_shadow(box):
    estate(box)
    page = "<?php echo ini_get('memory_limit'), ini_get('precision');"
    box.write(f"{ROOT}/admin/same.php", page)
    box.start()
    files = state(box)
    brief = ("--trials", "4", "--duration", "0.3", "--warm-up", "0", "--concurrency", "4")

    done = box.tuner(
        *("verify", "/admin/same.php", "--allow-backends", *MOVE, *brief, "--format", "json"),
        check=False,
    )

    report = json.loads(done.stdout)
    assert report["same_responses"], report
    assert report["throughput"]
    assert state(box) == files
    assert fpm_masters(box) == "0"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["kill", "fail"])
def test_it_is_undone_from_a_break_at_any_write(sandbox, mode):
    box = sandbox("worker")

    assert int(box.run(*DRIVER, mode, "apply", *MOVE, timeout=600).stdout) >= 8


@pytest.mark.slow
@pytest.mark.parametrize("at_once", [False, True], ids=["one after the other", "in one command"])
def test_the_other_remedies_build_on_it(box, at_once):
    estate(box)
    box.start()
    files, pages, others = state(box), {x: shown(box, x)[1] for x in ("", "/admin")}, answers(box)
    more = [
        word for x in all_rules() if x.is_remedy and x.id != MOVE[1] for word in ("--with", x.id)
    ]
    plans = [(*MOVE, *more)] if at_once else [MOVE, (*MOVE[2:], *more)]

    for plan in plans:
        outcome(box, "apply", *plan, RESTART)

    assert {x: shown(box, x)[1] for x in pages} == pages
    assert answers(box) == others
    # Anonymous, and with a query: these take the slow lane.
    assert box.get("/uploads/x.php?a=1").body == RUNS.encode()
    assert json.loads(box.get(f"/admin/show.php?keys={KEYS}").body)["ini"] == pages["/admin"]["ini"]
    for _ in plans:
        outcome(box, "rollback", RESTART)
    assert state(box) == files


@pytest.mark.slow
def test_an_engine_that_is_off_but_for_one_directory(box):
    box.write(f"/etc/php/{box.php_version}/apache2/php.ini", "engine = Off\n", append=True)
    on = f"<Directory {ROOT}/app>\nphp_admin_flag engine on\n</Directory>\n"
    box.write("/etc/apache2/conf-enabled/app.conf", on)
    box.enable("userdir")
    for place in ("", "/app"):
        box.write(f"{ROOT}{place}/x.php", RUNS)
    box.start()

    outcome(box, "apply", *MOVE, RESTART)

    assert [box.get(x).body for x in ("/x.php", "/app/x.php")] == [RUNS.encode(), b"it ran"]
