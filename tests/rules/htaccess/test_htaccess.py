import os
from dataclasses import replace

import pytest

from tests.support.advice import SITE
from tests.support.trees import Link, write_tree
from tuner.advice.advise import advise
from tuner.formats.snapshot.store import dump_snapshot
from tuner.model.finding import Severity
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.probe.subject import open_subject
from tuner.report.summary import grouped
from tuner.rules.htaccess.allow_override import MOST_TREES_SHOWN

FILE = "/srv/a/.htaccess"
DROP_IN = "/etc/apache2/conf-enabled/zz-tuner.conf"
MODULES = ("rewrite", "headers", "access_compat", "authz_host", "alias", "php", "version")
PERMALINKS = "RewriteEngine On\nRewriteRule . /index.php [L]\n"
# Whoever runs the tests owns their files, and that need not be root.
NAMED = {"htaccess_dirs": ("/srv",)}


def directory(path, text):
    return f"<Directory {path}>\n{text}\n</Directory>\n"


def vhost(root, inside=""):
    return f"<VirtualHost *:80>\nServerName x\nDocumentRoot {root}\n{inside}</VirtualHost>\n"


@pytest.fixture
def site(server):
    def make(text, override="All", more="", files=None, **options):
        config = vhost("/srv/a", directory("/srv/a", f"AllowOverride {override}") + more)
        tree = {"/srv/a/index.html": "", **({} if text is None else {FILE: text}), **(files or {})}
        return server(config, modules=MODULES, files=tree, **options)

    return make


def obstacle(host, **options):
    """Why nothing moves."""
    plan = host.check("allow-override", **{**NAMED, **options})
    assert not plan.decisions
    (item,) = plan.items
    return " ".join(item.finding.steps)


def from_snapshot(host, tmp_path, rule):
    path = tmp_path / "snapshot.json"
    path.write_text(dump_snapshot(host.subject().facts))
    facts = open_subject(Selection(snapshot=str(path))).facts
    return advise(facts, Options(only=(rule,), risky=True, **NAMED)).plan, path.read_text()


class TestAllowOverride:
    RULE = "allow-override"

    def test_fires_and_moves_the_rules_only_when_risky(self, site):
        host = site(PERMALINKS)

        assert not host.check(self.RULE, risky=False, **NAMED).decisions
        assert "no longer change" in host.check(self.RULE, **NAMED).items[0].finding.why
        host.fix(self.RULE, **NAMED)
        assert "\nAllowOverride None\n" in host.read(SITE)
        assert "    RewriteRule . /index.php [L]\n" in host.read(SITE)
        assert not host.advise(only=(self.RULE, "htaccess-ignored", "htaccess-changed")).plan.items

    def test_every_tree_is_checked_though_few_are_listed(self, server):
        def vhost(n):
            grant = (
                f"<Directory /s/{n:03}>\nAllowOverride {'All' if n < 230 else 'None'}\n</Directory>"
            )
            return f"<VirtualHost *>\nDocumentRoot /s/{n:03}\n{grant}\n</VirtualHost>\n"

        files = {f"/s/{n:03}/x": "" for n in range(240)}
        plan = server("".join(map(vhost, range(240))), files=files).check(self.RULE, risky=False)

        assert "on for 30 more trees" in plan.items[-1].finding.steps[0]

    def test_fires_where_it_is_unset_and_there_is_no_file(self, server):
        main = "/etc/apache2/apache2.conf"
        host = server("DocumentRoot /srv/a\n", files={"/srv/a/x": ""})
        write_tree(host.root, {main: host.read(main).replace("AllowOverride None", "")})

        host.fix(self.RULE)
        assert "<Directory /srv/a>\n    AllowOverride None\n" in host.read(DROP_IN)

    def test_quiet_when_off_not_served_or_shared_hosting(self, site, server):
        unserved = server(directory("/srv/a", "AllowOverride All"), files={FILE: PERMALINKS})

        assert not site(None, "None").check(self.RULE).items
        assert not unserved.check(self.RULE).items
        assert not site(PERMALINKS).check(self.RULE, profile="shared-hosting", **NAMED).items

    @pytest.mark.parametrize(
        "text",
        [
            "Include /etc/shadow",
            '"Include" /etc/shadow',
            "Inc\\\nlude /etc/shadow",
            "LoadModule x_module /tmp/x.so",
            "Define A b",
            "Use M",
            'CustomLog "|/bin/sh" common',
            "RewriteMap m prg:/bin/sh",
            "Header set X ${APACHE_RUN_USER}",
            "Header set X a\\ \nHeader set Y b",
            "Header set X a\rInclude b",
            'Header set X "expr=%{file:/etc/shadow}"',
            "<If \"file('/etc/shadow') == 'x'\">\n</If>",
            "</Directory>\n<Directory />",
            "<Directory />\n</Directory>",
            "<IfModule mod_rewrite.c>\nInclude /x\n</IfModule>",
            "<IfDefine X>\n</IfDefine>",
            "<Files a>\nAllowOverride All\n</Files>",
            "php_admin_value open_basedir /",
            "php_value open_basedir /",
            "php_value error_log /etc/x",
            "php_flag error_log on",
            "php_flag session.save_path on",
            "php_flag extension.unknown on",
            "php_value session.name 0",
            "ExpiresActive On",  # Its module is not loaded.
            "Require valid-user",  # Nor is this one's provider.
            "RewriteRule ( -",
            "RewriteRule a b [NOPE]",
            "RewriteCond a -f [NC]",
            "Options Indexes -MultiViews",
            "Require not ip 10.0.0.1",
            "Require ip 10.0.0.300",
            "<Else>\n</Else>",
            b"\xef\xbb\xbfRewriteEngine On",
        ],
    )
    def test_a_hostile_or_broken_file_is_never_copied(self, site, text):
        assert f"{FILE}:" in obstacle(site(text))

    @pytest.mark.parametrize(
        ("override", "text", "moves"),
        [
            ("FileInfo", PERMALINKS, True),
            ("AuthConfig Limit", PERMALINKS, False),
            ("Options", "Options -Indexes", True),
            ("Options", "Options -MultiViews", False),
            ("Options=Indexes", "Options +ExecCGI", False),
            ("None\nAllowOverrideList RewriteEngine RewriteRule", PERMALINKS, True),
            ("None\nAllowOverrideList RewriteEngine", PERMALINKS, False),
        ],
    )
    def test_no_more_than_is_permitted_today(self, site, override, text, moves):
        host = site(text, override)

        if moves:
            host.fix(self.RULE, **NAMED)
        else:
            assert "AllowOverride does not allow in that file" in obstacle(host)

    def test_a_section_for_an_absent_module_stays_only_if_it_is_safe(self, site):
        absent = "<IfModule mod_expires.c>\nExpiresActive On\n</IfModule>\n"
        host = site(absent + "<IfModule mod_x.c>\nInclude /x\n</IfModule>\n")

        host.fix(self.RULE, **NAMED)
        assert "ExpiresActive On" in host.read(SITE)
        assert "Include" not in host.read(SITE)

    def test_a_file_that_the_application_can_write_must_be_named(self, site):
        host = site(PERMALINKS)
        (host.root / FILE[1:]).chmod(0o666)

        assert "--move-htaccess" in obstacle(host, htaccess_dirs=("/srv/ab", "/srv/a/b", "."))
        host.fix(self.RULE, htaccess_dirs=("/srv/a/",))

    def test_a_private_file_is_not_published(self, site):
        host = site("Header set X secret")
        (host.root / FILE[1:]).chmod(0o640)

        assert "not everybody may read" in obstacle(host)

    @pytest.mark.parametrize(
        ("files", "more", "reason"),
        [
            ({"/srv/a/up": Link("/srv/b"), "/srv/b/x": ""}, "", "is a link"),
            ({"/srv/a/[x]/.htaccess": PERMALINKS}, "", "cannot name"),
            ({"/srv/a/x\nInclude y/.htaccess": "Require all denied"}, "", "cannot name"),
            ({}, directory("/srv/a/*/x", "AllowOverride All"), "wildcard"),
        ],
    )
    def test_what_else_keeps_a_tree_as_it_is(self, site, files, more, reason):
        assert reason in obstacle(site(PERMALINKS, more=more, files=files))

    def test_a_neighbour_under_the_same_line_keeps_its_overrides(self, server):
        config = directory("/srv", "AllowOverride All") + vhost("/srv/a") + vhost("/srv/b")
        files = {
            FILE: PERMALINKS,
            "/srv/b/.htaccess": "Action a b",
            "/srv/.htaccess": "Deny from x",
        }
        host = server(config, modules=MODULES, files=files)

        host.fix(self.RULE, **NAMED)
        assert host.read(SITE) == config
        assert host.read(DROP_IN).count("<Directory /srv/a>") == 2
        assert "Deny" not in host.read(DROP_IN)
        assert "Leave overrides on for /srv/b" in obstacle(host)

    def test_deleting_the_drop_in_undoes_the_whole_move(self, server):
        config = "DocumentRoot /srv/a\n" + directory("/srv/a", "AllowOverride All")
        host = server(config, files={FILE: "Require all denied"})

        assert [file.path for file in host.fix(self.RULE, **NAMED).files] == [DROP_IN]

    def test_a_line_that_other_hosts_include_is_not_edited(self, server):
        common = directory("/srv/a", "AllowOverride All")
        config = vhost("/srv/a", "Include x.conf\n") + vhost("/srv/b", "Include x.conf\n")
        host = server(
            config, modules=MODULES, files={FILE: PERMALINKS, "/etc/apache2/x.conf": common}
        )

        host.fix(self.RULE, **NAMED)
        assert host.read("/etc/apache2/x.conf") == common

    def test_only_the_first_access_file_name_counts(self, site):
        host = site(
            "Include x", more="AccessFileName .acl .htaccess\n", files={"/srv/a/.acl": PERMALINKS}
        )

        host.fix(self.RULE, **NAMED)
        assert "RewriteRule" in host.read(SITE)

    @pytest.mark.parametrize(
        ("text", "moves"), [("Deny from all", True), ("<If true>\n</If>", False)]
    )
    def test_apache_2_2(self, site, text, moves):
        def alter(facts):
            modules = tuple(x for x in facts.apache.config.modules if x != "access_compat_module")
            config = replace(facts.apache.config, version=(2, 2, 34), modules=modules)
            return replace(facts, apache=replace(facts.apache, config=config))

        assert bool(site(text, alter=alter).check(self.RULE, **NAMED).decisions) == moves

    def test_many_hosts_give_one_finding_and_all_move(self, server):
        roots = [f"/srv/{n}" for n in range(MOST_TREES_SHOWN + 5)]
        config = "".join(vhost(x, directory(x, "AllowOverride All")) for x in roots)
        host = server(config, files={f"{root}/x": "" for root in roots[1:]})

        (shown,) = grouped(host.check(self.RULE, risky=False, profile="general"))
        assert "on for 4 more trees" in shown.finding.steps[0]
        assert len(host.check(self.RULE, profile="general").decisions) == len(roots) - 1

    def test_a_snapshot_gives_the_finding_and_no_block(self, site, tmp_path):
        plan, text = from_snapshot(site("Header set X-Key hunter2222"), tmp_path, self.RULE)

        assert len(plan.decisions) == 2
        assert all("on the host" in x.change.by_hand for x in plan.decisions)
        assert "hunter2222" not in text


class TestIgnored:
    RULE = "htaccess-ignored"

    @pytest.mark.parametrize(
        ("text", "severity"),
        [
            ("Require all denied", Severity.CRITICAL),
            ("Deny from all", Severity.CRITICAL),
            ("Order allow,deny", Severity.CRITICAL),
            ("Order allow,deny\nAllow from 10.", Severity.CRITICAL),
            ("<RequireAll>\nRequire not ip 10.\n</RequireAll>", Severity.CRITICAL),
            (
                "<IfModule authz_core_module>\n<Files a>\nRequire ip 10.\n</Files>\n</IfModule>",
                Severity.CRITICAL,
            ),
            ("RewriteRule ^vendor/ - [F,L]", Severity.CRITICAL),
            ("RedirectMatch 404 /\\.git", Severity.CRITICAL),
            (PERMALINKS, Severity.WARNING),
            ("Header set X y", Severity.INFO),
        ],
    )
    def test_fires_also_from_a_snapshot(self, site, tmp_path, text, severity):
        host = site(text, "None")

        for plan in (host.check(self.RULE), from_snapshot(host, tmp_path, self.RULE)[0]):
            assert [(x.severity, x.finding.evidence[0].file) for x in plan.items] == [
                (severity, FILE)
            ]
            assert not plan.decisions

    @pytest.mark.parametrize(
        ("text", "more", "severities"),
        [
            ("Require all denied", "RedirectMatch 403 ^/g/", []),
            ("Require all denied", "Redirect gone /g", []),
            ("Require all denied", "<Location /g>\nRedirect 404\n</Location>", []),
            ("Require ip 10.", "RewriteEngine On\nRewriteRule ^/G(/.*)?$ - [NC,F]", []),
            ("<Files a.sql>\nDeny from all\n</Files>", "RedirectMatch 404 \\.sql$", []),
            ("<Files *.sql>\nDeny from all\n</Files>", "RedirectMatch 404 \\.sql$", ["warning"]),
            ("Require all denied", "RedirectMatch 403 ^/g/(?!public)", ["warning"]),
            (
                "Require all denied",
                "RewriteEngine On\nRewriteCond %{HTTPS} off\nRewriteRule ^/g/ - [G]",
                ["warning"],
            ),
            (
                "Require all denied",
                "RewriteEngine On\nRewriteRule ^/g/a - [L]\nRewriteRule ^/g/ - [F]",
                ["warning"],
            ),
            ("Require all denied", "RewriteRule ^/g/ - [F]", ["critical"]),
            ("Require all denied", "RedirectMatch 403 ^/g/$", ["critical"]),
            ("Require all denied", "Redirect 403 /gg", ["critical"]),
            ("Require all denied", "RedirectMatch 404 /\\.git", ["critical"]),
        ],
    )
    def test_a_refusing_redirect_counts(self, site, tmp_path, text, more, severities):
        host = site(None, "None", more + "\n", {"/srv/a/g/.htaccess": text})

        for plan in (host.check(self.RULE), from_snapshot(host, tmp_path, self.RULE)[0]):
            assert [item.severity for item in plan.items] == severities

    def test_an_incomplete_search_is_listed_once_as_unchecked(self, server):
        links = {f"/srv/{name}/up": Link("/etc") for name in "abc"}
        config = "".join(vhost(f"/srv/{name}") for name in "abc")

        (unchecked,) = server(config, files=links).check(self.RULE).unchecked
        assert "/srv/a/up is a link" in unchecked.reason
        assert "2 more trees" in unchecked.reason

    def test_fires_for_what_nonfatal_skips(self, site):
        plan = site("Deny from all", "FileInfo Nonfatal=Override").check(self.RULE)

        assert plan.items[0].severity is Severity.CRITICAL

    def test_fires_where_a_deeper_section_lifts_the_same_rule(self, site):
        more = directory("/srv", "Require ip 10.") + directory("/srv/a", "Require all granted")

        assert site("Require ip 10.", "None", more).check(self.RULE).items

    @pytest.mark.parametrize(
        ("text", "more"),
        [
            ("# Nothing", ""),
            ("Require all granted\nOrder allow,deny\nAllow from all", ""),
            ("<IfModule !mod_authz_core.c>\nDeny from all\n</IfModule>", ""),
            ("Require ip 10.1", directory("/srv/a", "Require ip 10.1")),
            ("Order deny,allow\nDeny from all", directory("/srv", "Require all denied")),
            ("Require ip 10.1", "<Location />\nRequire all denied\n</Location>\n"),
            (
                "<Files a.ini>\nDeny from all\n</Files>",
                "<Files ~ \\.ini$>\nRequire all denied\n</Files>\n",
            ),
            ("Require all denied", "Redirect permanent / https://example.org/\n"),
            (PERMALINKS, directory("/srv/a", PERMALINKS)),
        ],
    )
    def test_quiet(self, site, text, more):
        assert not site(text, "None", more).check(self.RULE).items

    def test_an_alias_is_judged_in_the_hosts_that_inherit_it(self, server):
        alias, files = "Alias /a /srv/a\n", {FILE: "Require all denied"}
        reading = vhost("/srv/b", directory("/srv/a", "AllowOverride AuthConfig"))

        assert not server(alias + reading, files=files).check(self.RULE).items
        assert server(alias + reading + vhost("/srv/c"), files=files).check(self.RULE).items

    def test_quiet_where_it_is_read_or_above_what_is_served(self, site):
        host = site("Deny from all", files={"/srv/.htaccess": "Deny from all"})

        assert not host.check(self.RULE).items


class TestChanged:
    RULE = "htaccess-changed"

    def moved(self, site, then, override="All"):
        host = site(PERMALINKS, override)
        host.fix("allow-override", **NAMED)
        write_tree(host.root, {FILE: then})
        return host

    def test_fires_and_refreshes_the_copy(self, site, tmp_path):
        host = self.moved(site, "Require all denied\n")

        assert host.check(self.RULE, **NAMED).items[0].severity is Severity.CRITICAL
        assert from_snapshot(host, tmp_path, self.RULE)[0].decisions[0].change.by_hand
        assert not host.check("htaccess-ignored").items
        host.fix(self.RULE, **NAMED)
        assert "Rewrite" not in host.read(SITE)
        assert host.read(SITE).count("A copy of") == host.read(SITE).count("all denied") == 1

    @pytest.mark.parametrize("text", ["Include /x", "Options +ExecCGI"])
    def test_a_refresh_is_checked_like_the_first_move(self, site, text):
        plan = self.moved(site, text, "FileInfo").check(self.RULE, **NAMED)

        assert not plan.decisions
        assert f"{FILE}:1" in plan.items[0].finding.steps[0]

    def test_quiet_after_a_new_comment_an_edit_of_the_copy_or_deletion(self, site):
        host = self.moved(site, "# New\r\n" + PERMALINKS.replace("\n", "\r\n"))
        write_tree(host.root, {SITE: host.read(SITE).replace("index.php", "app.php")})

        assert not host.check(self.RULE).items
        assert not host.check("htaccess-ignored").items
        os.remove(host.root / FILE[1:])
        assert not host.check(self.RULE).items
