from dataclasses import replace

import pytest

from tests.diagnosis.scenes import hit
from tests.rules.runtimes.scenes import application, peak
from tests.support.advice import SITE
from tuner.model.evidence import Effort
from tuner.model.units import MIB

KEY = "wsgi/shop"
LIMITS = "MaxRequestWorkers 150\n"
MOUNT = "WSGIProcessGroup shop\nWSGIScriptAlias / /srv/shop/wsgi.py\n"
TWO = (
    "WSGIDaemonProcess shop\nWSGIDaemonProcess blog\n"
    "WSGIScriptAlias /shop /srv/shop.py process-group=shop\n"
    "WSGIScriptAlias /blog /srv/blog.py process-group=blog\n"
)
TIMEOUTS = hit("wsgi-timeout", "Timeout when reading response headers", pool=KEY)


@pytest.fixture
def shop(server):
    def make(options="", *, text=None, **more):
        text = text or f"WSGIDaemonProcess shop {options}\n{MOUNT}"
        return server(LIMITS + text, modules=["wsgi"], **more)

    return make


class TestWsgiSizing:
    RULE = "wsgi-sizing"

    def test_fires(self, shop):
        host = shop(alter=peak(application(KEY, 1, threads=15)))

        assert host.advise().diagnosis.bottleneck == "wsgi"
        assert host.changes(self.RULE, risky=False) == {"threads": "150"}

    def test_two_groups_that_share_memory_get_no_risky_step_of_a_few_threads(self, shop):
        full = [application(key, 1, mib=100, threads=15) for key in (KEY, "wsgi/blog")]
        for memory in ("1G", "1100M", "1300M"):
            host = shop(text=TWO, memory=memory, alter=peak(*full))
            findings = [x.finding for x in host.check(self.RULE, risky=False).items]

            assert [x.risky for x in findings] == [False, False]

    def test_another_groups_timeouts_do_not_hold_a_full_one_back(self, shop):
        apps = application(KEY, 1, threads=15), application("wsgi/blog", 1, threads=15, used=1)
        host = shop(text=TWO, alter=peak(*apps, hits=[replace(TIMEOUTS, pool="wsgi/blog")]))

        assert int(host.changes(self.RULE, risky=False)["threads"]) > 15

    def test_a_hanging_group_is_not_told_to_grow_for_its_full_queue(self, shop):
        hits = [TIMEOUTS, hit("wsgi-queue", pool=KEY)]
        host = shop(alter=peak(application(KEY, 1, threads=15), hits=hits))
        (item,) = host.check("backend-failures").items

        assert item.finding.steps[0].startswith("Mend the application's own failures")

    def test_quiet(self, shop):
        host = shop(alter=peak(application(KEY, 1, threads=15, used=4)))

        assert not host.check(self.RULE).items
        assert host.advise().diagnosis.bottleneck is None
        assert not shop().check(self.RULE).items

    @pytest.mark.parametrize(
        ("processes", "threads", "cpus", "plain", "risky"),
        [
            (1, 15, 0.95, {}, {"processes": "4"}),  # Pages that compute.
            (2, 15, 1.9, {"processes": "4"}, {"processes": "4"}),
            (1, 15, 0.5, {"threads": "59"}, {"processes": "4", "threads": "37"}),
            (2, 5, 0.05, {"threads": "75"}, {"threads": "75"}),
            (1, 1, 0.005, {}, {"processes": "2", "threads": "75"}),
            (1, 1, 0.95, {}, {"processes": "9"}),
            (4, 1, 0.02, {"processes": "150"}, {"threads": "37"}),
        ],
    )
    def test_a_second_process_or_thread_is_risky(
        self, shop, processes, threads, cpus, plain, risky
    ):
        running = application(KEY, processes, threads=threads, cpus=cpus)
        alter = peak(running, hits=[hit("wsgi-queue", pool=KEY)])
        host = shop(f"processes={processes} threads={threads}", cpus=4, memory="16G", alter=alter)

        assert host.changes(self.RULE, risky=False) == plain
        assert host.changes(self.RULE) == risky

    def test_threads_that_wait_for_a_busy_machine_are_not_computing(self, shop):
        running = replace(application(KEY, 1, threads=15, cpus=0.1), effort=Effort(6, 60))

        assert list(shop(alter=peak(running)).changes(self.RULE, risky=False)) == ["threads"]

    def test_a_few_unused_threads_show_that_it_was_not_full(self, shop):
        host = shop("threads=100", alter=peak(application(KEY, 1, threads=100, used=85)))

        assert host.advise().diagnosis.bottleneck is None

    def test_nothing_grows_while_the_cpus_are_full(self, shop):
        host = shop("processes=2", alter=peak(application(KEY, 2, threads=15, cpus=1.95)))

        assert host.advise().diagnosis.bottleneck == "cpu"
        assert not host.changes(self.RULE)

    def test_whole_processes_go_when_they_do_not_fit(self, shop):
        running = application(KEY, 8, mib=200, threads=5, used=1)
        host = shop("processes=8 threads=5", memory="1G", alter=peak(running))

        assert host.changes(self.RULE, risky=False) == {"processes": "3"}
        host.fix(self.RULE)
        assert "busy worker of wsgi/shop measured" in host.read(SITE)

    def test_only_the_full_group_grows_and_apache_keeps_workers_for_the_other(self, shop):
        groups = application(KEY, 1, threads=15), application("wsgi/blog", 1, threads=15, used=2)
        plan = shop(text=TWO, alter=peak(*groups)).advise().plan
        values = {(x.target.scope, x.target.name): x.value for x in plan.decisions}

        assert values["WSGIDaemonProcess shop", "threads"] == "150"
        assert ("WSGIDaemonProcess blog", "threads") not in values
        assert values["", "MaxRequestWorkers"] == "200"

    def test_a_group_with_unused_threads_is_not_blamed_for_a_full_apache(self, shop):
        alter = peak(application(KEY, 1, threads=15, used=2), hits=[hit("workers")])

        assert shop(alter=alter).advise().diagnosis.bottleneck == "workers"

    @pytest.mark.parametrize(
        ("before", "after"),
        [
            ("shop\n", "shop processes=4 threads=37\n"),
            ("shop threads=15 user=a\r\n", "shop threads=37 user=a processes=4\r\n"),
            (
                'shop \\\n  home="/a threads=2" \\\n  "threads=15" \\\n  processes=1\n',
                'shop \\\n  home="/a threads=2" \\\n  threads=37 \\\n  processes=4\n',
            ),
        ],
    )
    def test_the_rest_of_the_line_stays(self, shop, before, after):
        alter = peak(application(KEY, 1, threads=15, cpus=0.5))
        host = shop(text=f"{MOUNT}WSGIDaemonProcess {before}", cpus=4, alter=alter)
        patch = host.apply(only=(self.RULE,), risky=True)

        assert not patch.by_hand
        assert host.read(SITE).endswith(f"\nWSGIDaemonProcess {after}")

    def test_a_line_that_a_macro_writes_is_left_to_the_administrator(self, server):
        text = f"<Macro Site $n>\nWSGIDaemonProcess $n\n</Macro>\nUse Site shop\n{MOUNT}"
        alter = peak(application(KEY, 1, threads=15))
        patch = server(text, modules=["wsgi", "macro"], alter=alter).patch(only=(self.RULE,))

        assert not patch.files
        assert "a macro writes it" in patch.by_hand[0].reason

    def test_embedded_python_is_in_the_size_of_apaches_workers(self, server):
        host = server("WSGIScriptAlias / /srv/a.py\n", mpm="prefork", modules=["wsgi"], memory="2G")
        budget = host.advise().budget

        assert budget.allocation("apache").consumer.worker_bytes.value == 64 * MIB
        assert int(host.changes("mpm-sizing")["MaxRequestWorkers"]) < 2048 / 64
        assert not budget.blind_spots


class TestWsgiGroups:
    RULE = "wsgi-groups"

    def test_fires(self, shop):
        """A field report: every request times out, and no line sets the application group."""
        text = f"<VirtualHost *:80>\nWSGIDaemonProcess shop\n{MOUNT}</VirtualHost>\n"
        host = shop(text=text, alter=peak(application(KEY, 1, threads=15), hits=[TIMEOUTS]))
        (item,) = host.check(self.RULE).items

        assert "Timeout when reading response headers" in item.finding.why
        assert item.finding.risky
        assert not host.changes(self.RULE, risky=False)
        assert not {"threads", "processes", "MaxRequestWorkers"} & set(host.changes(risky=True))
        host.fix(self.RULE)
        assert "    WSGIApplicationGroup %{GLOBAL}\n</VirtualHost>" in host.read(SITE)

    def test_quiet(self, shop):
        assert not shop().check(self.RULE).items

    def test_two_applications_are_not_put_in_one_interpreter(self, shop):
        text = f"WSGIDaemonProcess shop\n{MOUNT}WSGIScriptAlias /blog /srv/blog.py\n"
        (item,) = shop(text=text, alter=peak(hits=[TIMEOUTS])).check(self.RULE).items

        assert not item.decisions
        assert "WSGIApplicationGroup %{GLOBAL}" in item.finding.steps[0]

    @pytest.mark.parametrize(
        ("section", "is_used"),
        [("Directory /srv/shop", True), ("Location /", True), ("Location /other", False)],
    )
    def test_a_group_that_nothing_uses(self, shop, section, is_used):
        text = (
            "WSGIDaemonProcess shop\nWSGIScriptAlias / /srv/shop/wsgi.py\n"
            f"<{section}>\nWSGIProcessGroup shop\n</{section.split()[0]}>\n"
        )

        assert bool(shop(text=text).check(self.RULE).items) != is_used


def test_a_stuck_group_gets_a_shorter_queue(shop):
    alter = peak(application(KEY, 1, threads=15), hits=[TIMEOUTS, hit("workers")])
    host = shop(text=TWO, alter=alter)

    assert host.changes("tenant-limits") == {"listen-backlog": "97", "connect-timeout": "1"}
    assert not host.changes("tenant-limits", risky=False)
    host.fix("tenant-limits")
