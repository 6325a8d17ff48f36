import re
import time

import pytest

from tests.diagnosis.scenes import recorded, sample
from tests.support.advice import SITE
from tests.support.trees import write_tree
from tuner.model.errors import InputError
from tuner.report.text import text_report

NAMED = {"remedies": ("page-cache",)}
OWN = "/etc/apache2/tuner-page-cache.inc"


def site(name="a.test", more=""):
    return f"<VirtualHost *:80>\nServerName {name}\n{more}</VirtualHost>\n"


def log(*requests, user="-", status=200):
    """Of (second, request line)."""
    began = time.time() - 600
    return "".join(
        time.strftime(f"::1 - {user} [%d/%b/%Y:%H:%M:%S +0000] ", time.gmtime(began + second))
        + f'"{request} HTTP/1.1" {status} 5\n'
        for second, request in requests
    )


def logged(server, text, **options):
    config = site(more='CustomLog /var/log/access.log "%h %l %u %t \\"%r\\" %>s %b"\n')
    return server(config, php="fpm", files={"/var/log/access.log": text}, **options)


def planned(host, **options):
    return host.advise(only=("page-cache",), **NAMED, **options).plan


def installed(host, **options):
    return host.apply(only=("page-cache",), **NAMED, **options)


class TestPageCache:
    RULE = "page-cache"

    def test_fires_when_named_and_then_has_nothing_to_change(self, server):
        host = server(site() + site("b.test"), php="fpm")

        assert len(host.check(self.RULE, **NAMED).decisions) == 4
        installed(host)

        assert host.read(SITE).count(f"Include {OWN}") == 2
        assert len({x for x in host.read(SITE).split() if "tuner-site=" in x}) == 2
        assert not planned(host).items

    def test_quiet_without_evidence_even_with_risky(self, server):
        assert not server(site(), php="fpm").check(self.RULE).items

    def test_quiet_on_a_host_with_room_to_spare(self, server):
        host = logged(server, log(*[(n, "GET /") for n in range(300)]))

        assert not host.check(self.RULE).items

    @pytest.mark.parametrize(("pages", "is_offered"), [(5, True), (300, False)])
    def test_it_is_offered_at_full_cpu_if_pages_repeat(self, server, pages, is_offered):
        full = sample((400, 30, 0), (5, 5, 25), runnable=5, php_cpus=1.9, machine_busy_share=1)
        text = log(*[(n // 10, f"GET /{n % pages}/") for n in range(300)])
        host = logged(server, text, alter=recorded(*[full] * 10))
        items = host.check(self.RULE).items

        assert bool(items) == is_offered
        for item in items:
            assert (item.planned, item.decisions, round(item.finding.gain)) == (False, (), 9)
            assert re.search(r"Gain \(estimate\): [^.]*at most", text_report(host.advise(), ()))
            assert "up to 98%" in item.finding.why
            assert "60 s old" in item.finding.price

    def test_it_brings_no_other_finding_about(self, server):
        host = logged(server, log((0, "GET /")))

        def report():
            advice = host.advise(risky=True)
            titles = {x.finding.title for x in advice.plan.items}
            return titles, advice.plan.unchecked, advice.facts.evidence.logs.unread

        before = report()
        installed(host)

        assert report() == before

    def test_a_server_without_virtual_hosts(self, server):
        host = server(php="fpm")
        installed(host)

        assert f"Include {OWN}" in host.read("/etc/apache2/conf-enabled/zz-tuner.conf")
        assert not planned(host).items

    def test_one_site_now_and_another_later(self, server):
        host = server(site() + site("b.test"), php="fpm")
        installed(host, sites=("b.test",))

        assert "Include" not in host.read(SITE).partition("b.test")[0]
        assert [x.target.scope for x in planned(host).decisions] == ["<VirtualHost a.test>"]

    def test_a_new_profile_rewrites_the_file_and_the_sweeper(self, server, tmp_path):
        host = server(site(), php="fpm")
        installed(host)
        (tmp_path / "own.yaml").write_text("cached_page_s: 200\nuncached_paths: [/cart.php]\n")
        installed(host, profile=str(tmp_path / "own.yaml"))

        drop_in = host.read("/etc/apache2/conf-enabled/zz-tuner.conf")
        assert (drop_in.count("GlobalLog"), drop_in.count("-mmin +5 ")) == (1, 1)
        assert "^(?:/cart[.]php)" in host.read(OWN)
        assert "LoadModule cache_module" in host.read(OWN)
        assert not planned(host, profile=str(tmp_path / "own.yaml")).items

    @pytest.mark.parametrize(
        ("lines", "reason"),
        [
            ("CacheEnable disk /", "site.conf:3 belongs to another cache"),
            ("Header always set Cache-Control public", "site.conf:3 hides whether"),
            (
                "<If true>\n<If true>\nHeader unset Vary\n</If>\n</If>",
                "site.conf:5 changes a header",
            ),
            ("ProxyRequests On", "forward proxy"),
        ],
    )
    def test_a_site_that_cannot_have_it(self, server, lines, reason):
        modules = ["headers", "cache", "cache_disk"]
        host = server(site(more=f"{lines}\n") + site("b.test"), php="fpm", modules=modules)

        assert reason in planned(host, sites=("a.test",)).refused[0].reason
        (item,) = planned(host).items
        assert reason in item.finding.steps[0]
        assert {x.target.scope for x in item.decisions} == {"", "<VirtualHost b.test>"}

    def test_a_server_that_cannot_have_it(self, server):
        dormant = "<IfModule mod_cache.c>\nCacheEnable disk /\n</IfModule>\n"

        assert "no application" in planned(server(site())).refused[0].reason
        assert "would switch on" in planned(server(dormant, php="fpm")).refused[0].reason

    def test_a_missing_program_is_named(self, server):
        host = server(site(), php="fpm", files={"/usr/bin/setpriv": ""})

        with pytest.raises(InputError, match="install the package apache2-utils"):
            installed(host)

    def test_the_hit_rate_counts_only_what_a_cache_would_keep(self, server):
        text = log(
            *[(x, "GET /a?token=sesame") for x in (0, 30, 59, 60, 61)],  # A miss at 0 and at 60.
            *[(x, "GET /a?token=other") for x in (0, 100)],
            *[(x, "POST /a") for x in (0, 1)],
            *[(x, "GET /style.css") for x in (0, 1)],
        )
        text += log((0, "GET /b"), (1, "GET /b"), user="ann")
        text += log((0, "GET /c"), (1, "GET /c"), status=404)
        advice = logged(server, text).advise(only=(self.RULE,), **NAMED)

        repeats = advice.facts.evidence.logs.traffic.repeats
        assert (repeats.pages, repeats.hits_within(60), repeats.hits_within(150)) == (13, 3, 5)
        assert "up to 23% of 13" in advice.plan.items[0].finding.why
        assert "sesame" not in repr(advice.facts)


@pytest.mark.parametrize(
    "line",
    [
        "uncached_paths: [cart]",
        "uncached_paths: ['/a\" b']",
        "cached_page_s: 0",
        "cached_pages_directory: /var/cache;reboot",
        "cached_pages_directory: /var/../etc",
    ],
)
def test_a_profile_cannot_write_other_lines(server, tmp_path, line):
    (tmp_path / "own.yaml").write_text(line)

    with pytest.raises(InputError, match=line.partition(":")[0]):
        server().advise(profile=str(tmp_path / "own.yaml"))


def edit(host, text):
    write_tree(host.root, {SITE: text})


class TestAddedSince:
    @staticmethod
    def traps(host):
        return [x.finding.title for x in host.check("cache-traps").items]

    @pytest.mark.parametrize(
        "lines",
        [
            "SetEnvIf Remote_Addr ^10 OFFICE\n",
            "RewriteRule ^ - [L,E=OFFICE:1]\n",
            "<If \"-R '10.0.0.0/8'\">\nSetEnv OFFICE 1\n</If>\n",
            "RequestHeader set X-Office 1 env=inside\n",
        ],
    )
    def test_a_line_that_sorts_visitors_is_named_until_the_next_apply(self, server, lines):
        host = server(site(more="RequestHeader set X-Request-ID %{UNIQUE_ID}e\n"), php="fpm")
        installed(host)
        assert not self.traps(host)
        assert "req_novary:x-request-id" not in host.read(OWN)

        edit(host, host.read(SITE).replace("</VirtualHost>", f"{lines}</VirtualHost>"))
        assert "sorts visitors" in self.traps(host)[0]
        installed(host)
        assert not self.traps(host)

    @pytest.mark.parametrize(("address", "count"), [("*:8080", 1), ("*:80", 0)])
    def test_a_copied_site_needs_its_own_mark_on_another_port(self, server, address, count):
        host = server(site(), php="fpm")
        installed(host)
        text = host.read(SITE)
        edit(host, text + text.replace("*:80", address).replace("a.test", "b.test"))

        assert len(self.traps(host)) == count

    @pytest.mark.parametrize(("test", "count"), [("-R '10.0.0.0/8'", 1), ("-n %{QUERY_STRING}", 0)])
    def test_a_filter_for_some_addresses_gets_past_the_key(self, server, test, count):
        host = server(site(), php="fpm")
        installed(host)
        lines = f'<If "{test}">\n</If>\n<Else>\nSetOutputFilter SUBSTITUTE\n</Else>\n</VirtualHost>'
        edit(host, host.read(SITE).replace("</VirtualHost>", lines))

        assert len(self.traps(host)) == count
