"""What the cache promises, on real Apache, behind each kind of front controller."""

import gzip
import json
import random
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import cached_site
from tests.support.cached_site import FRONT_CONTROLLERS, STORE, Visitor, new_path
from tests.support.sandbox import Sandbox

ALONE = ("--with", "page-cache", "--only", "page-cache")
PROFILE = "harmless_cookies: [seen]\nuncached_paths: [/cart/]\n"
PROFILE += "harmless_headers: [X-Say, X-Status, X-Hold, X-In, X-Office]\n"
BY_A_CDN = dict.fromkeys(
    ("Sec-Fetch-User", "Sec-CH-UA", "Priority", "X-Forwarded-For", "CF-Ray", "X-Amzn-Trace-Id"), "1"
)
RULES = """
ErrorDocument 403 /index.php
SetEnvIf X-Office ^1 INTERNAL
<If "req_novary('X-Office') == 'variable'">
    SetEnv STAFF 1
</If>
<If "req_novary('X-Office') == 'header'">
    RequestHeader set X-Staff 1
</If>
<Location /staff/>
    Require expr req_novary('X-In') == '1'
</Location>
<Location /late-cookie/>
    Header add Set-Cookie late=1
</Location>
<Directory ROOT/careless>
    Header unset Vary
    Header unset Cache-Control
    Header always set Cache-Control public
    RequestHeader unset Cache-Control
</Directory>
"""
SORTING = """RewriteEngine On
RewriteCond expr "req_novary('X-Office') == 'rewrite'"
RewriteRule ^first - [E=OFFICE:1]
RewriteRule ^first /sorted/second [L]
RewriteRule ^second /sorted/page.php [L]
"""
LOGIN_OR_OFFICE = """AuthType Basic
AuthName Staff
AuthUserFile /var/www/own/users
Require valid-user
Require expr req_novary('X-In') == '1'
"""


@pytest.fixture(scope="module", params=["fpm", pytest.param("mod_php", marks=pytest.mark.slow)])
def box(request):
    with Sandbox(php=request.param) as box:
        box.enable("headers")
        cached_site.install(box, RULES)
        for name in FRONT_CONTROLLERS:
            box.write(f"/var/www/{name}/careless/page.php", cached_site.APPLICATION)
            box.write(f"/var/www/{name}/sorted/page.php", cached_site.APPLICATION)
            box.write(f"/var/www/{name}/sorted/.htaccess", SORTING)
            box.write(f"/var/www/{name}/staff.d/page.php", cached_site.APPLICATION)
            box.write(f"/var/www/{name}/staff.d/.htaccess", LOGIN_OR_OFFICE)
        box.write("/var/www/own/users", "ann:{SHA}EfatjsUqKYSrqv18O1FlA3hcIHI=\n")  # "x"
        box.write("/var/www/own/own.yaml", PROFILE)
        box.start()
        box.applied = box.tuner("apply", "--yes", *ALONE, "--profile", "/var/www/own/own.yaml")
        yield box


@pytest.fixture(params=FRONT_CONTROLLERS)
def guest(box, request):
    return Visitor(box, request.param)


def test_apply_has_tried_the_guards(box, guest):
    assert f"serves http://{guest.host}/, and its guards hold" in box.applied.stderr


def test_guests_share_a_page_that_no_browser_may_keep(guest):
    path, page = guest.cached()
    again = guest.get(path, {"Cookie": "_ga=GA1.2; seen=1", "User-Agent": "Other", **BY_A_CDN})

    assert again.body == page
    assert (again.headers["Expires"], again.headers["Cache-Control"]) == ("0", None)
    assert guest.get(path, {"Cache-Control": "max-age=0"}).body != page  # A reload.


def test_urls_hosts_and_schemes_have_entries_of_their_own(guest):
    path = new_path()
    asked = [(path + end, {}) for end in ("", "x", "?a=1", "?a=2", "?A=1")]
    asked += [(path, {"Host": f"{x}.{guest.host}"}) for x in "ab"]
    asked += [(path, {x: "https"}) for x in ("X-Forwarded-Proto", "X-Forwarded-Host", "Origin")]
    asked += [(path, {"X-Office": x}) for x in ("1", "variable", "header")]
    asked.append((path, {"CF-IPCountry": "NO"}))
    pages = [guest.cached(*request)[1] for request in asked]

    assert len(set(pages)) == len(asked)
    assert all(page.startswith(f"{path} ".encode()) for page, (path, _) in zip(pages, asked))


def test_a_request_that_may_be_somebodys_is_neither_served_nor_kept(guest):
    cached, page = guest.cached()
    for headers in (
        {"Cookie": "who=ann"},
        {"Cookie": "_ga=1; who=ann"},
        {"Cookie": "who=ann", "Cache-Control": "max-stale", "X-Say": "Cache-Control: public"},
        {"Authorization": "Bearer 1", "X-Say": "Cache-Control: public, s-maxage=60"},
        {"X-Api-Key": "1"},
        {"X-SSL-Client-DN": "CN=ann"},
        {"Eppn": "ann", "Affiliation": ""},
        {"X-Requested-With": "XMLHttpRequest"},
        {"X-Original-URL": "/admin"},
        {"Accept": "application/json"},
        {"Cache-Control": "no-storeX", "X-Say": "Cache-Control: max-age=60"},
    ):
        path = new_path()
        assert guest.get(cached, headers).body != page, headers
        assert guest.get(path, headers).body != guest.get(path).body, headers


def test_only_get_and_head_are_answered(guest):
    path, page = guest.cached()

    for method in ("POST", "PUT", "DELETE", "OPTIONS", "PATCH"):
        assert guest.get(path, method=method).body != page
    assert guest.get(path, method="HEAD").status == 200
    assert guest.get(path).body == page


@pytest.mark.parametrize("path", ["", "/careless/page.php?"])
def test_a_response_that_is_not_for_everybody_is_not_kept(guest, path):
    unshared = [
        "Set-Cookie: who=ann",
        "Set-Cookie: who=ann|Cache-Control: public, max-age=60",
        "Cache-Control: private",
        "Cache-Control: No-Store",
        "Cache-Control: no-cache",
        "Cache-Control: max-age=0",
        "Cache-Control: max-age=60, s-maxage=0",
        "Pragma: no-cache",
        "Expires: Thu, 19 Nov 1981 08:52:00 GMT",
    ]
    if not path:  # There, the administrator has called everything public.
        unshared += ["Vary: *", "Content-Type: application/json|ETag: x", "Location: /"]
        unshared.append("Cache-Control: max-age=60|Cache-Control: private")
    for said in unshared:
        url = path + new_path()
        first, second = guest.get(url, {"X-Say": said}), guest.get(url)
        assert second.body != first.body, said
        assert ("Set-Cookie" in first.headers) == ("Set-Cookie" in said)
        assert "Set-Cookie" not in second.headers


def test_a_failure_is_not_kept(guest):
    for status in ("301", "404", "500", "503"):
        path = new_path()
        assert guest.get(path, {"X-Status": status}).status == int(status)
        assert guest.get(path).status == 200


def test_a_cookie_that_apache_adds_keeps_the_page_out(box):
    guest = Visitor(box, "vhost")  # Elsewhere, the Location no longer matches after the rewrite.
    path, said = "/late-cookie" + new_path(), {"X-Say": "Cache-Control: max-age=60"}

    assert guest.get(path, said).body != guest.get(path, said).body


def test_a_directorys_own_header_lines_do_not_undo_the_guards(guest):
    path, page = guest.cached(f"/careless/page.php?{new_path()}")

    assert guest.get(path, {"Cookie": "who=ann"}).body.split()[1] == b"ann"
    assert guest.get(path, {"Origin": "https://other.test"}).body != page


def test_access_rules_run_on_a_cached_page(guest):
    path, page = guest.cached("/staff" + new_path(), {"X-In": "1"})
    refused = guest.get(path)

    assert refused.status == 403
    assert refused.body != page  # Though the same script makes the error page.


def test_a_login_in_htaccess_is_asked_for_though_the_office_has_the_page_cached(guest):
    path, page = guest.cached(f"/staff.d/page.php?{new_path()}", {"X-In": "1"})
    own = guest.get(path, {"Authorization": "Basic YW5uOng="})

    assert (own.status, guest.get(path).status) == (200, 401)
    assert own.body != page


def test_a_variable_from_before_two_rewrites_keeps_pages_apart(box):
    guest, path = Visitor(box, "htaccess"), f"/sorted/first{new_path()}"

    assert guest.cached(path, {"X-Office": "rewrite"})[1] != guest.cached(path)[1]


def test_a_head_a_range_or_the_applications_own_encoding_spoils_no_page(guest):
    packed = {"Accept-Encoding": "br", "X-Say": "Content-Encoding: br"}
    for method, headers in (("HEAD", {}), ("GET", {"Range": "bytes=2-5"}), ("GET", packed)):
        path = new_path()
        guest.get(path, headers, method=method)
        after = guest.get(path)

        assert (after.status, after.headers["Content-Encoding"]) == (200, None)
        assert after.body.startswith(f"{path} guest ".encode())


def test_a_cookie_that_comes_with_not_modified_is_not_kept(guest):
    path, page = guest.cached(new_path() + "?h[]=ETag:%221%22")
    reload = {"Cache-Control": "max-age=0"}

    if guest.box.php == "fpm":
        assert guest.get(path, reload).body == page  # The application answered 304.
    else:  # It is never asked for a 304, since asking again would crash mod_php.
        assert guest.get(path, {**reload, "If-None-Match": '"1"'}).body != page
    own = guest.get(path, {**reload, "X-Say": "Set-Cookie: who=ann"})
    after = guest.get(path)

    assert (own.status, own.body.split()[0]) == (200, path.encode())
    assert (after.status, after.headers["Set-Cookie"]) == (200, None)


@pytest.mark.slow
def test_no_page_is_mixed_up_under_load(guest):
    paths = [new_path() + "?h[]=Vary:Accept-Language" * (x % 2) for x in range(4)]
    paths += [new_path() for _ in range(8)]

    def visit(seed):
        choose = random.Random(seed).choice
        for _ in range(150):
            path, who = choose(paths), choose(("guest", "guest", "ann", "bob"))
            headers = {"Cookie": f"who={who}"} if who != "guest" else {}
            headers["Cache-Control"] = choose(("max-age=0", "", ""))
            assert guest.get(path, headers).body.decode().split()[:2] == [path, who]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(visit, range(8)))


def test_vary_keeps_pages_apart(guest):
    path = new_path() + "?h[]=Vary:Accept-Language&pad=500"
    pages = {x: guest.cached(path, {"Accept-Language": x})[1] for x in ("de", "fr")}
    packed = guest.get(path, {"Accept-Language": "de", "Accept-Encoding": "gzip"})

    assert pages["de"] != pages["fr"]
    assert gzip.decompress(packed.body).startswith(path.encode())
    assert {x: guest.get(path, {"Accept-Language": x}).body for x in pages} == pages


def test_files_status_pages_and_the_profiles_paths_go_round(guest):
    assert "X-Cache" not in guest.get("/style.css").headers
    status = ["/server-status"] * (guest.host == "fallback.test")  # A rewrite would take it.
    for path in ("/cart/1", "/%63art/1", *status):
        assert "X-Cache" not in guest.get(path).headers, path


@pytest.mark.slow
def test_while_an_entry_is_refilled_the_others_get_the_old_one(box, guest):
    path = new_path() + "?h[]=Cache-Control:max-age=2"
    _, page = guest.cached(path)
    box.run(
        "sh", "-c", "rm -rf /var/www/held /var/www/released; mkdir -m 777 /var/www/held; sleep 2"
    )
    held = box.path("/var/www/held")
    # After a directory's rewrite there are two locks: the URL's, and the script's.
    refills = 2 if guest.host in ("htaccess.test", "directory.test") else 1

    with ThreadPoolExecutor(8) as pool:
        asked = [pool.submit(guest.get, path, {"X-Hold": "1"}) for _ in range(8)]
        box.wait_for(lambda: sum(x.done() for x in asked) + len(list(held.iterdir())) == 8)
        box.write("/var/www/released", "")

    assert 1 <= sum(x.result().body != page for x in asked) <= refills


def cached_with(sandbox, profile):
    box = sandbox(php="fpm")
    cached_site.install(box)
    box.write("/var/www/own/own.yaml", profile)
    box.start()
    box.tuner("apply", "--yes", *ALONE, "--profile", "/var/www/own/own.yaml")
    return box


@pytest.mark.slow
def test_the_store_is_bounded_and_old_pages_go(sandbox):
    box = cached_with(sandbox, "cached_pages_size: 4M\n")
    guest = Visitor(box, "htaccess")

    def used_bytes():
        return int(box.run("du", "-sB1", STORE, check=False).stdout.split()[0])

    for pad in (0, 100_000):
        for number in range(100 if pad else 600):
            guest.get(f"/?pad={pad}&n={number}")
        box.wait_for(lambda: used_bytes() <= 4 << 20, "the sweeper")
    path, _ = guest.cached()
    files = ("find", STORE, "-type", "f")
    box.run(*files, "-exec", "touch", "-cd", "3 minutes ago", "{}", "+", check=False)
    box.wait_for(lambda: not box.run(*files, check=False).stdout, "the sweeper")
    assert guest.get(path).headers["X-Cache"].startswith("MISS")


@pytest.mark.slow
def test_a_page_is_kept_no_longer_than_the_profile_says(sandbox):
    box = cached_with(sandbox, "cached_page_s: 3\n")
    guest = Visitor(box, "htaccess")
    pages = dict(guest.cached(x) for x in ("/a/", "/a/?h[]=Cache-Control:max-age=9999"))
    box.run("sleep", "3")

    assert all(guest.get(path).body != page for path, page in pages.items())


@pytest.mark.slow
def test_ports_tls_and_client_certificates(sandbox):
    box = sandbox(php="fpm")
    box.enable("ssl", "socache_shmcb", "http2")
    box.write("/var/www/html/index.php", cached_site.APPLICATION)
    box.path("/var/www/own").mkdir()
    box.run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a.test"),
        *("-keyout", "/var/www/own/key", "-out", "/var/www/own/certificate"),
    )
    tls = "SSLEngine On\nSSLCertificateFile /var/www/own/certificate\n"
    tls += "SSLCertificateKeyFile /var/www/own/key\nSSLVerifyClient optional_no_ca\n"
    tls += "Protocols h2 http/1.1\n"
    sites = (
        f"<VirtualHost *:{port}>\nServerName a.test\nDocumentRoot /var/www/html\n"
        f"DirectoryIndex index.php\n{tls * (port == 443)}</VirtualHost>\n"
        for port in (80, 81, 443)
    )
    box.write(cached_site.CONFIG, "Listen 81\n" + "".join(sites))
    box.start()
    applied = box.tuner("apply", "--yes", *ALONE)

    def page(url, *options):
        return box.run(
            "curl", "-sk", "--noproxy", "*", "-H", "Host: a.test:81", *options, url
        ).stdout

    urls = ("http://127.0.0.1/", "http://127.0.0.1:81/", "https://127.0.0.1/")
    pages = [page(url) for url in urls]
    signed = ("--cert", "/var/www/own/certificate", "--key", "/var/www/own/key")

    assert applied.stderr.count("guards hold") == 3
    assert len(set(pages)) == 3
    assert [page(url) for url in urls] == pages
    assert page(urls[2], *signed) != pages[2]
    assert page(f"{urls[2]}?a", *signed) != page(f"{urls[2]}?a")

    # HTTP/2 puts Host after every other header.
    keyed = ("--http2", "-H", "X-Api-Key: ann", "-H", "X-Trace;", "-w", "%{http_version}")
    assert page(f"{urls[2]}?b", *keyed).endswith("2")
    assert page(f"{urls[2]}?c", *keyed)[:-1] != page(f"{urls[2]}?c")


@pytest.mark.slow
def test_apply_with_a_large_page_and_with_one_that_cannot_be_kept(sandbox):
    box = sandbox(php="fpm")
    cached_site.install(box)
    box.write("/var/www/vhost/index.php", "<?php echo str_repeat('x', 900000);")
    box.write("/var/www/directory/index.php", "<?php echo str_repeat('x', 2000000);")
    box.write("/var/www/fallback/index.php", "<?php session_start();")
    box.start()
    said = " ".join(box.tuner("apply", "--yes", *ALONE).stderr.split())

    assert "http://vhost.test/, and its guards hold" in said
    assert re.search(r"directory.test/ was kept[^.]*too large", said)
    assert re.search(r"fallback.test/ was kept[^.]*sets a cookie", said)


@pytest.mark.slow
def test_an_application_behind_mod_proxy(sandbox):
    box = sandbox(php="fpm")
    box.enable("proxy_http")
    cached_site.install(box)
    backend = box.read(cached_site.CONFIG).replace("*:80", "*:81")
    front = "<VirtualHost *:80>\nServerName front.test\nProxyPass / http://127.0.0.1:81/\n"
    box.write(cached_site.CONFIG, f"Listen 81\n{backend}{front}</VirtualHost>\n")
    box.start()
    applied = box.tuner("apply", "--yes", *ALONE, "--site", "front.test")
    guest = Visitor(box, "front")
    path, page = guest.cached()

    assert "http://front.test/, and its guards hold" in applied.stderr
    assert guest.get(path, {"Cookie": "who=ann"}).body != page
    for said in ("Set-Cookie: a=1", "Cache-Control: private"):
        path = f"{new_path()}?h[]={said.replace(' ', '')}"
        assert guest.get(path).body != guest.get(path).body


@pytest.mark.slow
def test_visitors_who_leave_are_no_errors_and_a_failing_page_is(sandbox):
    box = sandbox(php="fpm")
    cached_site.install(box)
    box.write("/var/www/vhost/fatal.php", "<?php undefined();")
    box.start()
    box.tuner("apply", "--yes", *ALONE, "--site", "vhost.test")
    guest, log = Visitor(box, "vhost"), "/var/log/apache2/access.log"
    path, _ = guest.cached("/?pad=30000")

    def leave():
        with box.socket() as connection:
            connection.connect(("127.0.0.1", 80))
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: vhost.test\r\n\r\n".encode())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return box.read(log).count('" 500 ') >= 50

    box.wait_for(leave, "mod_cache to log the lost connections")
    assert guest.get("/fatal.php").status == 500
    box.wait_for(lambda: "fatal.php" in box.read(log), "the log")
    report = box.tuner("recommend").stdout

    assert "down now" not in report
    assert "server-errors" not in report
    assert json.loads(box.tuner("logs", "--format=json").stdout)["statuses"]["500"] == 1


def files_of(box):
    return box.run("sh", "-c", "find /etc /var/cache/apache2 -printf '%p %l %m\\n' | sort").stdout


@pytest.mark.slow
def test_a_saved_plan_verify_and_rollback(sandbox):
    box = sandbox(php="fpm")
    cached_site.install(box)
    box.start()
    before, text = files_of(box), box.read(cached_site.CONFIG)
    box.tuner("generate", "--out", "/var/www/own/out", *ALONE)
    box.write("/var/www/htaccess/slow.php", "<?php usleep(50000); echo 'The same page';")
    brief = ("--trials", "3", "--duration", "1s", "--warm-up", "1s", "--concurrency", "4")
    url = "http://htaccess.test/slow.php"
    verified = box.tuner("verify", *ALONE, *brief, "--allow-backends", url, check=False)
    assert files_of(box) == before
    box.tuner("apply", "--yes", "--plan", "/var/www/own/out", "--with", "page-cache")
    guest = Visitor(box, "htaccess")
    path, page = guest.cached()
    box.tuner("rollback", "--yes")

    assert "The responses are the same" in verified.stdout, verified.stdout + verified.stderr
    assert guest.get(path).body != page
    box.wait_for(lambda: files_of(box) == before, "the sweeper to remove the store")
    assert box.read(cached_site.CONFIG) == text
    assert "tuner-pages" not in box.run("ps", "-eww", "-o", "args").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "broken", "said"),
    [
        ("CacheQuickHandler Off", "CacheQuickHandler On", "the page cache"),
        (r"SetEnvIfExpr .{1,3}\(-z", "#", "with an unknown cookie"),
        (r"%\{THE_REQUEST\}\\\\n.*?X-Tuner-Page\}", "", "another page's entry"),
        (r"-n resp\('Set-Cookie'\)", "false", "sets a cookie"),
        (r"CacheRoot /var/cache", "CacheRoot /usr", "keeps nothing"),
        ("timeout 10 cat", "exec sleep 5", "sweeper"),
    ],
)
def test_apply_undoes_a_cache_whose_guard_fails(sandbox, pattern, broken, said):
    box = sandbox(php="fpm")
    cached_site.install(box)
    box.start()
    text = box.read(cached_site.CONFIG)
    box.tuner("generate", "--out", "/var/www/own/out", *ALONE, "--site", "htaccess.test")
    plan, edits = re.subn(pattern, broken, box.read("/var/www/own/out/plan.json"))
    box.write("/var/www/own/out/plan.json", plan)
    done = box.tuner(
        "apply", "--yes", "--plan", "/var/www/own/out", "--with", "page-cache", check=False
    )

    assert edits
    assert done.returncode == 3, done.stderr
    assert said in " ".join(done.stderr.split())
    assert box.read(cached_site.CONFIG) == text
    assert "X-Cache" not in Visitor(box, "htaccess").get("/").headers
