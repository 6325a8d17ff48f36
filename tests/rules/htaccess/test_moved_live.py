"""Real Apache answers alike before and after its .htaccess files move."""

import base64
import json
import os

import pytest

WWW = "/var/www"
SITES = "/etc/apache2/sites-enabled/sites.conf"
PAGES = (
    *("index.php", "index.html", "api.php", "cron.php", "a.css", "a.js", "a.svgz", "a.png"),
    *("a.woff2", "composer.json", "db.sql", "robots.txt", "notes.txt", ".env", ".git/config"),
    *("x.bak", "core/install.php", "core/lib/x.php", "media/a.png", "list/a.txt", "css_a.css"),
    *("css_a.css.gz", ".well-known/acme/t"),
)
URLS = ("", "a/permalink", "a/permalink/", "list", "list/", "api/rest", "install.php", ".htaccess")
HEADERS = (
    {},
    {"Accept-Encoding": "gzip", "Origin": "http://a:1", "User-Agent": "MSIE 8"},
    {"Authorization": "Basic " + base64.b64encode(b"ann:secret").decode()},
)
SCRIPT = (
    "<?php echo __FILE__, $_SERVER['REQUEST_URI'],"
    " @$_SERVER['HTTP_AUTHORIZATION'], ini_get('max_execution_time');"
)

NESTED = {
    "": (
        "Options +Indexes -MultiViews\nHeader add X-Level top\nRewriteEngine On\n"
        "RewriteRule ^old\\ name$ a.css [L]\nRewriteRule '^q\"(.*)' /a.js?$1 [R=302,NE]\n"
        "RewriteRule ^back\\\\\\\\slash a.js [L]\n"
        'ErrorDocument 404 "no \\"such\\" caf\udce9"\r\nRedirect 301 /gone /a.css\n'
        "<If \"%{QUERY_STRING} =~ /^x=\\d+/ && !(%{HTTP_HOST} == 'b')\">\n"
        'Header set X-If "a  b"\n</If>\n<Else>\nHeader set X-Else 1\n</Else>\n'
        "<IfModule mod_absent.c>\nInclude /etc/passwd\n</IfModule>\n"
        "<IfModule !mod_absent.c>\nHeader set X-Kept \\\n  yes\n</IfModule>"
    ),
    "list/": "Options -Indexes\nHeader add X-Level list\n",
    "media/": "RewriteEngine On\nRewriteBase /media/\nRewriteRule ^thumb$ a.png [L]\n",
    "core/": "RewriteEngine On\nRewriteOptions Inherit\nRewriteRule ^in$ install.php\n",
    "core/lib/": "Require all denied\n",
    "my files/": (
        'AuthType Basic\nAuthName "My files"\nAuthUserFile /var/www/users\n'
        "<RequireAll>\nRequire valid-user\nRequire not ip 10.1\n</RequireAll>\n"
    ),
    "caf\udce9/": "<LimitExcept POST>\nOrder allow,deny\nAllow from 10.0.0.0/8\n</LimitExcept>\n",
    "off/": "Require all denied\n",  # Ignored before, and so after.
    "off/on/": "Header add X-Level on\n",
}
NESTED_URLS = (
    *("old%20name", "q%22z", "gone", "a.css?x=1", "media/thumb", "media/old%20name", "core/in"),
    *("core/old%20name", "my%20files/", "caf%E9/", "off/", "off/on/", "back%5C%5Cslash"),
)


def put(box, path, text):
    box.write(path, text.encode("utf-8", "surrogateescape"))
    os.utime(box.path(path), (0, 0))  # A file gets a weak ETag in its first second.


def site(box, name, files):
    for page in PAGES:
        put(box, f"{WWW}/{name}/{page}", SCRIPT if page.endswith(".php") else page * 40)
    for directory, text in files.items():
        put(box, f"{WWW}/{name}/{directory}.htaccess", text)


def vhost(name, root, inside=""):
    lines = f"ServerName {name}\nDocumentRoot {WWW}/{root}\n{inside}"
    return f"<VirtualHost *:80>\n{lines}</VirtualHost>\n"


def grant(path, value="All", more=""):
    return f"<Directory {WWW}{path}>\nAllowOverride {value}\n{more}</Directory>\n"


def answers(box, hosts, urls):
    found = {}
    for host in hosts:
        for url in urls:
            for number, headers in enumerate(HEADERS):
                status, sent, body = box.get(f"/{url}", {"Host": host, **headers})
                # These two tell the time.
                kept = [(k, "" if k in ("Date", "Expires") else v) for k, v in sent.items()]
                found[host, url, number] = status, kept, body
    return found


def findings(box):
    only = [f"--only={x}" for x in ("allow-override", "htaccess-ignored", "htaccess-changed")]
    report = json.loads(box.tuner("recommend", "--format", "json", *only).stdout)
    assert not report["unchecked"]
    return [finding["rule"] for finding in report["findings"]]


def move(box, out, hosts, urls):
    """The answers, which are the same afterwards, even once the files say something else."""
    warnings = box.configtest()
    box.start()
    before = answers(box, hosts, urls)
    box.tuner("generate", "--risky", "--only", "allow-override", "--out", out)
    box.install(out)
    assert box.configtest() == warnings
    box.restart()
    assert answers(box, hosts, urls) == before
    left = findings(box)
    for path in box.path(WWW).rglob(".htaccess"):
        path.write_text("Nonsense\n")
    assert answers(box, hosts, urls) == before
    return {key[:2]: value[0] for key, value in before.items() if not key[2]}, left


@pytest.fixture
def box(sandbox):
    box = sandbox(php="mod_php")
    box.enable("rewrite", "headers", "expires")
    return box


def test_the_files_of_real_applications(box, shared, tmp_path):
    samples = sorted((shared / "corpus/samples/htaccess").glob("*.htaccess"))
    for sample in samples:
        site(box, sample.stem, {"": sample.read_text(), "media/": "Options -Indexes\n"})
    names = [sample.stem for sample in samples]
    box.write(SITES, "".join(vhost(x, x, grant(f"/{x}")) for x in names))

    statuses, left = move(box, tmp_path, names, PAGES + URLS)

    assert not left
    assert {statuses[x, "a/permalink"] for x in names if x != "h5bp"} == {200}
    assert statuses["drupal", "composer.json"] == statuses["h5bp", "db.sql"] == 403
    assert statuses["magento-openmage", "cron.php"] == statuses["wordpress", ".htaccess"] == 403
    assert 500 not in statuses.values()


def test_a_directory_with_wildcards_in_its_name(box, tmp_path):
    denied = ("up[1]/", "a*/", "up[1]/q?/")
    site(box, "w", {"": NESTED["media/"], **dict.fromkeys(denied, "Require all denied\n")})
    for name in (*denied, "up1/", "ab/"):
        put(box, f"{WWW}/w/{name}x.txt", "x")
    box.write(SITES, vhost("w", "w", grant("/w")))
    urls = ("up%5B1%5D/x.txt", "a*/x.txt", "up%5B1%5D/q%3F/x.txt", "up1/x.txt", "ab/x.txt")

    statuses, left = move(box, tmp_path, ["w"], urls)

    assert not left
    assert list(statuses.values()) == [403, 403, 403, 200, 200]


@pytest.mark.parametrize("own", ["", "Header add X-Level vhost\n"], ids=["main", "apart"])
def test_nested_files_in_a_tree_that_two_hosts_share(box, tmp_path, own):
    site(box, "n", NESTED)
    box.write(f"{WWW}/users", "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n")
    inside = f"<Directory {WWW}/n>\n{own}</Directory>\n" if own else ""
    deeper = grant("/n/off", "None") + grant("/n/off/on", "None", "AllowOverrideList Header\n")
    top = grant("/", more="Header add X-Level main\n")
    box.write(SITES, vhost("a", "n", inside) + vhost("b", "n") + top + deeper)

    statuses, left = move(box, tmp_path, "ab", PAGES + URLS + NESTED_URLS)

    assert left == ["htaccess-ignored"]
    wanted = {"old%20name": 200, "q%22z": 302, "gone": 301, "media/thumb": 200, "list/": 403}
    wanted |= {"media/old%20name": 404, "core/lib/x.php": 403, "my%20files/": 401, "off/": 200}
    assert {url: statuses["a", url] for url in wanted} == wanted
    assert statuses["b", "caf%E9/"] == 403
