from dataclasses import replace

from tests.support.advice import POOL, pool, service, worker
from tuner.model.finding import Severity

DROP_IN = "/etc/php/8.2/fpm/pool.d/zz-tuner.conf"


def busy(size_mib, limit=None):
    """PHP-FPM runs in a cgroup of its own, with five children of this size in each pool."""

    def alter(facts):
        children = (worker(size_mib),) * 5
        (fpm,) = facts.fpms
        pools = tuple(replace(each, workers=children) for each in fpm.pools)
        fpm = replace(fpm, pools=pools, service=service(children, limit, "/php"))
        return replace(facts, fpms=(fpm,))

    return alter


class TestFpmSizing:
    RULE = "fpm-sizing"

    def test_fires_on_the_packaged_pool_with_its_spare_servers(self, server):
        host = server(php="fpm")

        assert host.check(self.RULE).items[0].finding.estimate
        assert host.changes(self.RULE) == {
            "pm.max_children": "12",
            "pm.start_servers": "6",
            "pm.min_spare_servers": "2",
            "pm.max_spare_servers": "6",
        }
        assert [file.path for file in host.fix(self.RULE).files] == [DROP_IN]

    def test_spare_memory_raises_nothing_further(self, server):
        small, large = (server(php="fpm", memory=size) for size in ("4G", "256G"))

        assert small.changes(self.RULE) == large.changes(self.RULE)

    def test_quiet_on_a_limit_that_somebody_chose(self, server):
        assert not server(php="fpm", files={POOL: pool(8)}).check(self.RULE).items

    def test_lowers_the_spares_with_the_limit(self, server):
        host = server(php="fpm", files={POOL: pool(50, 5, 5, 35)}, alter=busy(100, "256M"))

        assert host.check(self.RULE).items[0].severity is Severity.CRITICAL
        assert set(host.changes(self.RULE).values()) == {"2"}
        assert len(host.changes(self.RULE)) == 4
        host.fix(self.RULE)

    def test_a_large_limit_with_packaged_spares_grows_too_slowly(self, server):
        host = server(php="fpm", memory="16G", files={POOL: pool(200)})

        changes = host.changes(self.RULE)
        assert "pm.max_children" not in changes
        assert int(changes["pm.min_spare_servers"]) >= 10
        host.fix(self.RULE)

    def test_pools_share_one_budget_and_are_edited_in_their_own_files(self, server):
        shop = "/etc/php/8.2/fpm/pool.d/shop.conf"
        files = {POOL: pool(100, mode="static"), shop: pool(100, name="shop", mode="ondemand")}
        host = server(php="fpm", memory="2G", files=files, alter=busy(40))

        children = [int(decision.value) for decision in host.check(self.RULE).decisions]
        assert len(children) == 2
        assert 1300 < sum(children) * 40 < 1700
        assert [file.path for file in host.fix(self.RULE).files] == [shop, DROP_IN]

    def test_one_of_many_ondemand_pools_must_still_fit_by_itself(self, server):
        sizes = {f"site{n}": 500 if n == 0 else 5 for n in range(12)}
        pools = "".join(pool(size, name=name, mode="ondemand") for name, size in sizes.items())
        handlers = "".join(f"ProxyPass /{x} unix:/run/php/{x}.sock|fcgi://{x}\n" for x in sizes)
        host = server(handlers, php="fpm", memory="1G", files={POOL: pools})

        assert host.changes(self.RULE) == {"pm.max_children": "16"}
        host.fix(self.RULE)

    def test_a_limit_that_is_over_but_tolerated_says_so(self, server):
        plan = server(php="fpm", memory="1700M", files={POOL: pool(50, 5, 5, 35)}).check(self.RULE)

        (item,) = plan.items
        assert (item.severity, item.decisions) == (Severity.INFO, ())
        assert "50 children" in item.finding.title
        assert "The limit stays because" in item.finding.why

    def test_unknown_memory_is_not_guessed(self, server):
        plan = server(php="fpm", memory=None).check(self.RULE)

        assert not plan.items
        assert "--memory" in plan.unchecked[0].reason


class TestProcessMax:
    """The master forks no more children than this, whatever its pools allow."""

    RULE = "fpm-sizing"

    def host(self, server, most, children, **options):
        main = f"process.max = {most}\ninclude=/etc/php/8.2/fpm/pool.d/*.conf\n"
        files = {"/etc/php/8.2/fpm/php-fpm.conf": main, POOL: pool(children)}
        return server(php="fpm", files=files, **options)

    def test_a_pool_that_it_holds_within_memory_is_not_lowered(self, server):
        held, loose = (self.host(server, x, 500, memory="1G", alter=busy(60)) for x in (8, 100))

        assert not held.check(self.RULE).items
        assert int(loose.changes(self.RULE)["pm.max_children"]) < 20

    def test_no_pool_is_raised_past_it(self, server):
        (item,) = self.host(server, 20, 5).check(self.RULE, concurrency=60).items

        assert "no higher than 20 because of process.max 20" in item.finding.why

    def test_it_is_named_where_it_holds_a_pool_back(self, server):
        items = self.host(server, 10, 60).check(self.RULE, concurrency=60).items

        (finding,) = (x.finding for x in items if "process.max" in x.finding.title)
        assert str(finding.evidence[0]) == "/etc/php/8.2/fpm/php-fpm.conf:1"
