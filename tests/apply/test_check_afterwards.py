"""What the check after a change covers, and what it says of that."""

import pytest

from tests.apply.hosts import DROP_IN, SITE, etc_state, outcome, pins, saved_plan

ACCESS_LOG = "/var/log/apache2/access.log"
MARK = "<?php touch('/srv/marks/' . md5(__FILE__)); echo 'ran';"
READS_OUTSIDE = "<?php if (!@file_get_contents('/etc/passwd')) http_response_code(500); echo 'ok';"
OVERRIDES = "<Directory /var/www>\nAllowOverride All\n</Directory>\n"


def visit(box, path, visitors=("a", "b"), **options):
    lines = box.read(ACCESS_LOG).count("\n")
    for visitor in visitors:
        assert box.get(path, {"User-Agent": visitor}, **options).status == 200
    box.wait_for(lambda: box.read(ACCESS_LOG).count("\n") >= lines + len(visitors), "the log")


def said(box, *args):
    return " ".join(box.tuner(*args, "--yes").stdout.split())


@pytest.mark.parametrize("page", ["index.php", "report.php"])
def test_a_move_that_breaks_a_page_deep_in_the_tree_is_undone(sandbox, tmp_path, page):
    box = sandbox(php="mod_php")
    box.write(SITE, OVERRIDES, append=True)
    box.write("/var/www/html/a/b/c/.htaccess", "Options -Indexes\n")
    box.write(f"/var/www/html/a/b/c/{page}", READS_OUTSIDE)
    box.start()
    moved = "<Directory /var/www/html/a/b/c>\nphp_admin_value open_basedir /var/www\n</Directory>\n"
    plan = ("--risky", *saved_plan(box, tmp_path, {DROP_IN: moved}, risky=["allow-override"]))
    if page != "index.php":  # Nothing says yet that it is safe to request.
        assert "Not checked: the scripts under http://localhost/a/b/c/." in said(
            box, "apply", *plan
        )
        outcome(box, "rollback")
        assert page not in box.read(ACCESS_LOG)
        visit(box, f"/a/b/c/{page}")

    failed = outcome(box, "apply", *plan, status=3)

    url = f"http://localhost/a/b/c/{page}".removesuffix("index.php")
    assert failed["error"].startswith(f"{url} gave 200 and now gives 500")
    assert box.get(f"/a/b/c/{page}").status == 200


def test_no_script_runs_that_could_do_something(sandbox, tmp_path):
    box = sandbox(php="fpm")
    box.run("mkdir", "-m", "777", "/srv/marks")
    local = "<Location /inner>\nRequire local\n</Location>\n"
    box.write(SITE, OVERRIDES + local, append=True)
    box.write("/var/www/html/office/.htaccess", "Require ip 127.0.0.1\n")
    indexes = ("install", "office", "inner")
    named = ("never", "alone", "query", "posted", "cron")
    for name in (*(f"{x}/index" for x in indexes), *named):
        box.write(f"/var/www/html/{name}.php", MARK)
    box.write("/var/www/html/news.php", "<?php echo 'news';")
    box.write("/var/www/html/shop/index.php", "<?php echo 'shop';")
    box.start()
    visit(box, "/alone.php", "aaa")
    visit(box, "/posted.php", method="POST")
    for path in ("/query.php?a=1", "/cron.php", "/inner/", "/news.php"):
        visit(box, path)
    box.run("sh", "-c", "rm /srv/marks/*")
    plan = saved_plan(box, tmp_path, {DROP_IN: "Timeout 77\n"}, risky=["allow-override"])

    check = outcome(box, "apply", "--risky", *plan)["check"]

    assert not list(box.path("/srv/marks").iterdir())
    assert check["dynamic_urls"] == ["http://localhost/news.php", "http://localhost/shop/"]
    assert check["without_dynamic_page"] == ["http://localhost/office/"]

    outcome(box, "rollback")
    unhandled = '<FilesMatch "\\.php$">\nSetHandler None\n</FilesMatch>\n'
    error = outcome(box, "apply", *saved_plan(box, tmp_path, {SITE: unhandled}), status=3)["error"]
    assert "/news.php gave text/html and now gives" in error


def test_the_site_of_a_changed_pool_is_checked_among_many(sandbox, tmp_path):
    box = sandbox(php="fpm")
    pool = "user = www-data\nlisten = /run/php/shop.sock\nlisten.owner = www-data\npm = static\n"
    pool = f"[shop]\n{pool}pm.max_children = 2\n"
    box.write(f"/etc/php/{box.php_version}/fpm/pool.d/shop.conf", pool)
    handler = 'SetHandler "proxy:unix:/run/php/shop.sock|fcgi://shop"'
    own = f"ServerName shop.test\nDocumentRoot /var/www/shop\n<Files *.php>\n{handler}\n</Files>"
    hosts = [*(f"ServerName s{n}.test" for n in range(25)), own]
    box.write(
        SITE, "".join(f"<VirtualHost *:80>\n{x}\n</VirtualHost>\n" for x in hosts), append=True
    )
    box.write("/var/www/shop/index.html", "static")
    page = "<?php if (shell_exec('grep -rx \"pm.max_children = 3\" /etc/php')) throw new Error();"
    box.write("/var/www/shop/cart/index.php", page)
    box.start()

    def plan(children):
        return pins(tmp_path, php_fpm={"shop": {"pm.max_children": children}})

    check = outcome(box, "apply", *plan(4))["check"]
    assert check["dynamic_urls"] == ["http://shop.test/cart/"]
    assert check["omitted"] == ["7 more sites"]
    failed = outcome(box, "apply", *plan(3), status=3)
    assert failed["error"].startswith("http://shop.test/cart/ gave 200 and now gives 500")


@pytest.mark.parametrize("status", [500, pytest.param(503, marks=pytest.mark.slow)])
def test_a_site_that_was_failing_is_not_passed(sandbox, tmp_path, status):
    box = sandbox(php="fpm")
    box.path("/var/www/html/index.html").unlink(missing_ok=True)
    box.write("/var/www/html/index.php", f"<?php http_response_code({status});")
    box.start()
    failing = f"not checked: http://localhost/ ({status} before, {status} now)."

    applied = said(box, "apply", *pins(tmp_path, apache={"Timeout": 77}))
    check = outcome(box, "rollback")["check"]

    assert f"Failing before the change, so {failing}" in applied
    assert "Not checked: whether any page works." in applied
    assert check["urls"] == []
    assert check["failing"] == [
        {"url": "http://localhost/", "status_before": status, "status_after": status}
    ]


def test_a_full_disk_is_reported_as_it_is(sandbox, tmp_path):
    box = sandbox()
    box.start()
    box.run("mkdir", "/srv/state")
    box.run("mount", "-t", "tmpfs", "-o", "size=256k,mode=700", "tmpfs", "/srv/state")
    state, plan = ("--state-dir", "/srv/state"), pins(tmp_path, apache={"Timeout": 77})
    first, results = etc_state(box), set()

    def leave_free(pages):
        fill = f"cat /dev/zero >/srv/state/fill; truncate -s -{pages * 4096} /srv/state/fill"
        box.run("sh", "-c", fill)

    def attempt(*args):
        done = box.tuner(*args, *state, "--yes", check=False)
        assert (
            "did not finish" not in done.stdout + done.stderr + box.tuner("history", *state).stdout
        )
        return done

    for pages in range(20):
        leave_free(pages)
        done = attempt("apply", *plan)
        if not done.returncode:
            break
        assert "no space left" in done.stderr
        assert etc_state(box) == first
        results.add("nothing was changed" in done.stderr)
    assert results == {True, False}
    applied = etc_state(box)

    leave_free(0)
    refused = attempt("rollback")
    assert (refused.returncode, etc_state(box)) == (3, applied)
    assert "nothing was changed" in refused.stderr

    leave_free(4)
    assert (attempt("rollback").returncode, etc_state(box)) == (0, first)
