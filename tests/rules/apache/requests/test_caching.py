import pytest

from tests.support.serving import ROOT, found, is_quiet, styles, vhost
from tests.support.trees import Link

MODULES = ["cache", "cache_disk", "expires", "headers"]
CACHE = "CacheEnable disk /\nCacheRoot /var/cache/web\n"


class TestExpiryHeaders:
    RULE = "expiry-headers"

    def test_fires_only_when_asked(self, server):
        host = server(ROOT, files=styles(), modules=MODULES)

        assert is_quiet(host, self.RULE, risky=False)
        assert b"<FilesMatch" in host.fix(self.RULE).files[0].after

    @pytest.mark.parametrize("own", [0, 12])
    def test_fires_for_an_alias_too(self, server, own):
        files = {**styles(), **styles(own, "/var/lib/content"), "/var/lib/content/index.php": ""}
        icons = "Alias /icons /usr/share/apache2/icons\n"
        files |= styles(root="/usr/share/apache2/icons")
        host = server(
            f"{ROOT}Alias /content /var/lib/content\n{icons}", files=files, modules=MODULES
        )

        after = host.fix(self.RULE).files[0].after

        assert after.count(b"<Directory") == 2
        assert b"<Directory /var/lib/content>" in after

    def test_fires_for_an_alias_that_the_lifetime_of_the_root_misses(self, server):
        config = f"{ROOT}Alias /c /var/c\n<Directory /srv/www>\nExpiresActive On\n</Directory>\n"
        host = server(config, files=styles() | styles(root="/var/c"), modules=MODULES)

        assert [x.target.scope for x in host.check(self.RULE).decisions] == ["<Directory /var/c>"]

    @pytest.mark.parametrize("line", ["ExpiresActive Off", "Header set Cache-Control no-store"])
    def test_quiet(self, server, line):
        assert is_quiet(server(f"{ROOT}{line}\n", files=styles(), modules=MODULES), self.RULE)


class TestDiskCache:
    RULE = "disk-cache"

    def test_fires_on_a_deep_tree(self, server):
        host = server(vhost(CACHE + "CacheDirLevels 5\n"), modules=MODULES)

        assert host.changes(self.RULE) == {"CacheDirLevels": "2", "CacheDirLength": "1"}
        host.fix(self.RULE)

    def test_fires_without_a_root(self, server):
        host = server("CacheEnable disk /\n", modules=MODULES)

        assert "CacheRoot" in found(host, self.RULE)[0].why

    def test_fires_where_a_line_of_the_module_ends_inheritance(self, server):
        host = server(CACHE + vhost("CacheEnable disk /a\nCacheMaxFileSize 9\n"), modules=MODULES)

        assert "inherits no CacheRoot" in found(host, self.RULE)[0].why

    @pytest.mark.parametrize(
        "config",
        [
            CACHE,
            "CacheDirLevels 5\n",
            "CacheDirLevels 5\n" + vhost(CACHE),
            CACHE + vhost("CacheEnable disk /a\n"),
        ],
    )
    def test_quiet(self, server, config):
        assert is_quiet(server(config, modules=MODULES), self.RULE)


class TestCacheCleaner:
    RULE = "cache-cleaner"

    def test_fires(self, sandbox):
        box = sandbox(mpm="event")
        box.enable("cache", "cache_disk")
        box.write("/etc/apache2/conf-enabled/cache.conf", "CacheEnable disk /\n")
        box.run("find", "/etc", "-type", "l", "-name", "*htcacheclean*", "-delete")

        assert "Nothing cleans" in box.tuner("recommend", "--only", self.RULE).stdout

    def test_a_copied_tree_is_unchecked(self, server):
        files = {"/etc/cron.d/cache": "# 0 * * * * root htcacheclean\n"}

        assert server(CACHE, modules=MODULES, files=files).check(self.RULE).unchecked

    @pytest.mark.parametrize(
        "files",
        [
            {"/etc/cron.d/cache": "0 * * * * root htcacheclean -p /var/cache/web -l 1G\n"},
            {"/etc/systemd/system/multi-user.target.wants/htcacheclean.service": Link("/gone")},
        ],
    )
    def test_quiet(self, server, files):
        assert is_quiet(server(CACHE, modules=MODULES, files=files), self.RULE)
