import pytest

from tests.support import cached_site
from tests.support.advice import SITE
from tests.support.cached_site import Visitor

MODULES = ["cache", "cache_disk", "headers", "rewrite", "setenvif", "dir"]
CACHE = "DocumentRoot /var/www\nCacheEnable disk /\n"
LATE = "CacheQuickHandler Off\n"
COOKIES = "Header always merge Cache-Control private \"expr=-n resp('Set-Cookie')\"\n"
BY_URL = 'RequestHeader set X-Page "expr=%{THE_REQUEST}"\nHeader merge Vary X-Page\n'
VARIABLE = "SetEnvIf Cookie who no-cache\n"
VARY = "Header merge Vary Cookie\n"


def section(name, *lines):
    return "\n".join((f"<{name}>", *lines, f"</{name.split()[0]}>\n"))


def rewrite(rule):
    return section("Directory /var/www", "RewriteEngine On", f"RewriteRule {rule}")


class TestCacheTraps:
    RULE = "cache-traps"

    def titles(self, server, lines, **options):
        host = server(CACHE + lines, php="fpm", modules=MODULES, **options)
        return [item.finding.title for item in host.check(self.RULE).items]

    @pytest.mark.parametrize(
        ("lines", "title"),
        [
            (COOKIES + LATE + rewrite(". /index.php [L]"), "shares one entry"),
            (COOKIES + LATE + "FallbackResource /index.php\n", "shares one entry"),
            (COOKIES + section("Location /staff", "Require ip 10.0.0.0/8"), "past the access"),
            (COOKIES + VARIABLE, "guest's page"),
            (COOKIES + LATE + BY_URL + VARIABLE, "guest's page"),
            (COOKIES + "CacheIgnoreNoLastMod On\n", "cached for everybody"),
            (COOKIES + "CacheStorePrivate On\n", "overrules"),
            ("", "replay"),
        ],
    )
    def test_fires(self, server, lines, title):
        (found,) = self.titles(server, lines)

        assert title in found

    def test_fires_on_a_rewrite_in_htaccess(self, server):
        lines = COOKIES + LATE + section("Directory /var/www", "AllowOverride All")
        files = {"/var/www/.htaccess": "RewriteEngine On\nRewriteRule ^ index.php [L]\n"}

        assert self.titles(server, lines, files=files) == [
            "Every URL shares one entry of the cache"
        ]

    @pytest.mark.parametrize(
        "lines",
        [
            rewrite(". /index.php [L]"),
            LATE + "RewriteRule . /index.php\n",
            LATE + rewrite("(.*) /index.php?q=$1 [L]"),
            LATE + rewrite(". /moved [R=301,L]"),
            LATE + rewrite(". /index.php [L]") + BY_URL,
            LATE + section("Location /staff", "Require ip 10.0.0.0/8"),
            "CacheDisable /staff\n" + section("Directory /var/www/staff", "Require local"),
            section("Directory /srv/other", "Require local"),
            section("Location /status", "SetHandler server-status", "Require local"),
            VARIABLE + VARY,
            LATE + VARIABLE + "RequestHeader set X-In 1 env=no-cache\nHeader merge Vary X-In\n",
        ],
    )
    def test_quiet(self, server, lines):
        assert not self.titles(server, COOKIES + lines)

    def test_fires_on_tuners_own_cache_only_once_a_line_weakens_it(self, server):
        host = server(php="fpm")
        host.apply(only=("page-cache",), remedies=("page-cache",))
        assert not host.check(self.RULE).items

        (host.root / SITE[1:]).write_text("Header always set Cache-Control public\n")

        (item,) = host.check(self.RULE).items
        assert [str(x) for x in item.finding.evidence] == [f"{SITE}:1"]

    def test_quiet_for_plain_files(self, server):
        assert not server(CACHE, modules=MODULES).check(self.RULE).items


@pytest.mark.slow
@pytest.mark.parametrize("is_mended", [False, True])
def test_each_trap_is_real_and_the_advice_mends_it(sandbox, is_mended):
    box = sandbox(php="fpm")
    box.enable("cache", "cache_disk", "headers")
    lines = "CacheEnable disk /\nCacheIgnoreNoLastMod On\n" + VARIABLE
    cached_site.install(
        box, lines + section("Location /staff", "Require expr req_novary('X-In') == '1'")
    )
    quick = "<VirtualHost *:80>\nServerName vhost.test\n"
    text = box.read(cached_site.CONFIG)
    if is_mended:
        text = LATE + COOKIES + BY_URL + VARY + text
    else:
        text = LATE + text.replace(quick, quick + "CacheQuickHandler On\n")
    box.write(cached_site.CONFIG, text)
    box.start()
    rewritten, direct = Visitor(box, "htaccess"), Visitor(box, "vhost")

    sprung = {
        "shares one entry": rewritten.get("/a/").body == rewritten.get("/b/").body,
        "past the access rules": direct.get("/staff", {"X-In": "1"}).status
        == direct.get("/staff").status,
        "the guest's page": direct.get("/c/").body == direct.get("/c/", {"Cookie": "who=ann"}).body,
        "cookie to the next": direct.get("/d/", {"X-Say": "Set-Cookie: a=1"}).headers["Set-Cookie"]
        == direct.get("/d/").headers["Set-Cookie"],
    }
    report = box.tuner("recommend", "--only", "cache-traps").stdout

    assert sprung == dict.fromkeys(sprung, not is_mended)
    assert {trap: trap in report for trap in sprung} == sprung
