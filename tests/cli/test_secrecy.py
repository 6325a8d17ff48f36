"""No login or expression reaches an output, and no output is more open than its source."""

import json
import os
import stat

import pytest

from tests.support.command import tuner
from tuner.model.secrecy import shown_diff, without_login

SECRET = "hunter2x"
LOGINS = (
    f"u:123/{SECRET}",
    f"u:{SECRET}/",
    f"u:1234/{SECRET}/",
    f"{SECRET}/x",
    f"u/x:{SECRET}",
    f"[u]:{SECRET}",
    f"u:a@{SECRET}",
    f"u:a?{SECRET}",
    f"u:a#{SECRET}",
    f"u:a {SECRET}",
    f"u:a'{SECRET}",
    f"u:a|{SECRET}",
    f"u:{SECRET}://a",
    f":{SECRET}",
)
SITE = "/etc/apache2/conf-enabled/secret.conf"
CONFIG = "".join(
    f'ProxyPass /e{n} "http://{login}@app.test/" timeout=900\n' for n, login in enumerate(LOGINS)
)
CONFIG += f"""
ProxyPassMatch ^/p/(.*)$ fcgi://u:{SECRET}@127.0.0.1:9000/$1 enablereuse=on
<Proxy "http://u:123/{SECRET}@app.test/">
    HostnameLookups On
</Proxy>
<ProxyMatch "^http:\\/\\/u:{SECRET}@app">
    HostnameLookups On
</ProxyMatch>
<If "%{{HTTP:X}} == '{SECRET}'">
    HostnameLookups On
    LogLevel debug
</If>
<ElseIf "%{{REMOTE_HOST}} == '{SECRET}'">
    HostnameLookups Double
</ElseIf>
<VirtualHost *:80>
    ServerName http://u:{SECRET}@shop.test
    DocumentRoot /srv/shop
    HostnameLookups On
    CustomLog /var/log/apache2/shop.log "%h %t" "expr=%{{HTTP:X}} == '{SECRET}'"
    <Directory /srv/shop>
        AllowOverride All
        Require expr "%{{HTTP:X}} != '{SECRET}'"
    </Directory>
</VirtualHost>
"""
ACCESS = f"""SetEnv DB_PASSWORD {SECRET}
<If "%{{HTTP:X}} == '{SECRET}'">
    Require all denied
</If>
Header set X-A b "expr=%{{HTTP:X}} == '{SECRET}'"
RewriteEngine on
RewriteCond %{{HTTP:X}} ={SECRET}
RewriteRule ^a$ http://u:123/{SECRET}@app.test/ [R]
"""


def test_no_report_holds_a_login_or_an_expression(sandbox, tmp_path):
    box = sandbox(php="fpm")
    box.enable("proxy_http", "headers", "rewrite")
    box.write(SITE, CONFIG.replace('"http://', '"HTTP://', 1))
    box.write("/srv/shop/.htaccess", ACCESS)
    box.tuner("probe", "--output", tmp_path / "web.json")
    forms = ("text", "json", "markdown", "html")
    commands = [
        *(("recommend", "--risky", "--format", form) for form in forms),
        *(("fleet", "recommend", "--snapshots", tmp_path, "--format", x) for x in forms[:2]),
        ("fleet", "recommend", "--snapshots", tmp_path, "--format", "html"),
        ("apply", "--risky", "--dry-run", "--format", "json"),
        ("diff", "--risky"),
        ("check",),
        ("probe",),
    ]
    said = {x: box.tuner(*x, check=False) for x in commands}

    assert SECRET not in (tmp_path / "web.json").read_text()
    for command, done in said.items():
        assert done.stdout, (command, done.stderr)
        assert [x for x in (done.stdout + done.stderr).splitlines() if SECRET in x] == [], command
    findings = json.loads(said[commands[1]].stdout)["findings"]
    scopes = {change["scope"] for finding in findings for change in finding["changes"]}
    assert {"<If ...>", "<Proxy http://app.test/>"} <= scopes


@pytest.mark.parametrize("login", LOGINS)
@pytest.mark.parametrize("start", ["http://", "HTTPS://", "//", r"^http:\/\/", "unix:/a|fcgi://"])
def test_a_login_goes_however_it_is_spelt(start, login):
    url = f"{start}{login}@app.test/"

    assert without_login(url) in (f"{start}app.test/", f"{start}redacted.example")
    assert SECRET not in "".join(shown_diff([f'+ProxyPass / "{url}" max=5']))


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("u:123/pw@app.test", "app.test"),
        ("http:/u:pw@app.test", "http:/app.test"),
        ("http://app/?to=a@b&key=pw", "http://redacted.example"),
        ("http://localhost/x/http://u:pw@app/", "http://localhost/x/http://app/"),
        ("proxy:unix:/run/php@8.sock|fcgi://localhost/srv/a@b/", None),
        ("http://127.0.0.1:3000/@vite/", None),
        ("shmcb:/run/a@b(512)", None),
        ("/srv/a@b", None),
    ],
)
def test_only_the_login_goes(given, kept):
    assert without_login(given) == (kept or given)


def test_a_diff_for_reading_keeps_its_shape():
    lines = [*(f"+{x}" for x in ACCESS.splitlines()), "-<If a == \\", f"- '{SECRET}'>", "+A b"]

    assert list(shown_diff(lines)) == [
        "+SetEnv DB_PASSWORD ...",
        "+<If ...>",
        "+    Require all denied",
        "+</If>",
        "+Header set X-A b expr=...",
        "+RewriteEngine on",
        "+RewriteCond ...",
        "+RewriteRule ^a$ http://app.test/ [R]",
        "-<If ...>",
        "-...",
        "+A b",
    ]


def mode_of(path):
    return stat.S_IMODE(path.lstat().st_mode)


def test_every_written_file_is_private_even_where_an_open_one_was(server, tmp_path):
    root = ("--root", server("HostnameLookups On\n").root, "--memory", "2G", "--cpus", "2")
    (tmp_path / "hosts").mkdir()
    assert tuner("probe", *root[:2], "--output", tmp_path / "hosts/web.json").returncode == 0
    path = tmp_path / "out"
    for command in (
        *(("recommend", *root, "--format", x) for x in ("text", "json", "markdown", "html")),
        ("probe", *root[:2]),
        ("fleet", "recommend", "--snapshots", tmp_path / "hosts", "--format", "html"),
        ("balancer", "--server-name", "a.test", "--backend", "192.0.2.1", *root),
    ):
        path.write_text("old")
        path.chmod(0o666)
        with path.open() as earlier_reader:
            done = tuner(*command, "--output", path)
            assert (done.returncode, earlier_reader.read()) == (0, "old"), done.stderr
        assert (mode_of(path), path.read_text() != "old") == (0o600, True), command

    assert tuner("recommend", *root, "--output", os.devnull).returncode == 0
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)
    assert tuner("generate", *root, "--target", "ansible", "--out", tmp_path).returncode == 0
    role = tmp_path / "roles/tuner"
    assert mode_of(role) == 0o700
    assert {mode_of(x) for x in role.rglob("*") if x.is_file()} == {0o600}


def test_metrics_are_readable_and_name_the_pool_of_a_private_file(sandbox, tmp_path):
    box = sandbox(php="fpm")
    box.path(f"/etc/php/{box.php_version}/fpm/pool.d").chmod(0o750)
    path = tmp_path / "tuner.prom"

    box.tuner("check", "--prometheus", path, check=False)

    assert mode_of(path) == 0o644
    assert '/www"' in path.read_text()
