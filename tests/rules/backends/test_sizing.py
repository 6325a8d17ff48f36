"""Made-up backends and logs. tests/probe/backends has the real programs."""

from dataclasses import replace

import pytest

from tests.diagnosis.scenes import NOW, hit, logged, traffic
from tests.support.advice import service, worker
from tuner.model.backends import Backend
from tuner.model.evidence import Effort
from tuner.model.setting import Origin, Setting
from tuner.model.traffic import BusyMinute, PathStat
from tuner.model.unknown import Unknown

APP = "ProxyPass / http://127.0.0.1:8000/\n"
MPM = "MaxRequestWorkers 150\n"
MODULES = ("proxy", "proxy_http", "rewrite")
FULL = hit("workers", "AH00484")
RATE, REQUESTS = 50, 3000


def number(name, value, origin=None):
    return Setting(name, str(value), str(value), origin)


def gunicorn(workers=5, threads=1, cpu_ms=0.5, queue=2048, **more):
    return Backend(
        "gunicorn",
        number("workers", workers),
        number("threads", threads),
        number("backlog", queue),
        service([worker(40, cpu_s=2)] * workers),
        Effort(REQUESTS * cpu_ms / 1000),
        **more,
    )


def tomcat(threads=200, **more):
    line = Origin("/etc/tomcat10/server.xml", 9)
    settings = (Setting("", None, "1"), number("maxThreads", threads, line))
    return Backend(
        "Tomcat", *settings, number("acceptCount", 100, line), service([]), Effort(1), **more
    )


@pytest.fixture
def site(server):
    def make(backends, config=APP, hits=(FULL,), path="/page", minute=(), mpm=MPM, **more):
        pages = (PathStat(path, REQUESTS, True),)
        counters = {"backlog": 511, "apache": Effort(0.5), "overflows": more.pop("overflows", 0)}
        alter = logged(*hits, requests=traffic(RATE, busiest=pages), **counters)

        def with_backends(facts):
            facts = alter(facts)
            peak = BusyMinute(NOW - 60, minute, minute) if minute else None
            evidence = replace(facts.evidence, logs=replace(facts.evidence.logs, peak=peak))
            by_port = backends if isinstance(backends, dict) else {"8000": backends}
            return replace(facts, backends=by_port, evidence=evidence)

        return server(mpm + config, modules=MODULES, alter=with_backends, **more)

    return make


def limits(host, **options):
    names = ("MaxRequestWorkers", "workers", "threads", "maxThreads", "pm.max_children")
    changes = host.changes(risky=True, **options)
    return {name: int(changes[name]) for name in names if name in changes}


class TestBackendSizing:
    RULE = "backend-sizing"

    @pytest.mark.parametrize(
        "config",
        [
            APP,
            "ProxyPassMatch ^/(.*)$ http://localhost:8000$1\n",
            "<Location /page>\nProxyPass http://127.0.0.1:8000/\n</Location>\n",
            "RewriteEngine On\nRewriteRule ^/pa(.*) http://127.0.0.1:8000%{REQUEST_URI} [P,L]\n",
            "<Proxy balancer://a>\nBalancerMember http://[::1]:8000\n</Proxy>\n"
            "ProxyPass / balancer://a/\n",
        ],
    )
    def test_fires_with_threads_for_pages_that_wait(self, site, config):
        host = site(gunicorn(), config)

        (item,) = host.check(self.RULE).items

        (decision,) = item.decisions
        assert (decision.target.kind, decision.target.name) == ("gunicorn", "threads")
        assert decision.change.by_hand == f"start gunicorn with `--threads {decision.value}`"
        assert item.finding.risky
        assert host.advise().diagnosis.bottleneck == "backend"
        # Apache gets as many as feed it, in whole processes.
        assert 150 < 5 * int(decision.value) > limits(host)["MaxRequestWorkers"] - 64

    def test_pages_that_compute_get_processes(self, site):
        assert limits(site(gunicorn(workers=1, cpu_ms=17), cpus=4)) == {"workers": 10}

    def test_one_process_with_many_threads_gets_one_for_each_cpu(self, site):
        assert limits(site(gunicorn(workers=1, threads=200, cpu_ms=19), cpus=4)) == {"workers": 4}

    def test_nothing_grows_while_the_backend_fills_the_cpus(self, site):
        host = site(gunicorn(cpu_ms=38))

        assert host.advise().diagnosis.bottleneck == "cpu"
        assert limits(host) == {}

    def test_memory_bounds_the_threads(self, site):
        assert 1 < limits(site(gunicorn(), memory="384M"))["threads"] < 384 / 5 / 2

    def test_a_backend_with_room_grows_with_apache(self, site):
        host = site(tomcat())

        assert host.advise().diagnosis.bottleneck == "workers"
        assert 600 < limits(host)["maxThreads"] <= limits(host)["MaxRequestWorkers"]

    def test_apache_stays_while_requests_to_the_backend_fail(self, site):
        host = site(tomcat(10), hits=(FULL, hit("backend-timeout", "AH01030")))

        assert host.advise().diagnosis.bottleneck == "backend"
        assert list(limits(host, concurrency=600)) == ["maxThreads"]

    def test_apache_stays_where_a_longer_queue_would_time_out(self, site):
        assert list(limits(site(gunicorn(), f"{APP}ProxyTimeout 5\n"))) == ["threads"]

    def test_a_stated_load_sizes_it(self, site):
        assert limits(site(tomcat(), hits=()), concurrency=600)["maxThreads"] == 600

    def test_a_burst_and_then_a_level_rate_show_a_queue(self, site):
        assert limits(site(gunicorn(), hits=(), minute=(130, 50, 50, 49, 51, 50, 50, 50, 20)))
        assert not limits(site(gunicorn(), hits=(), minute=(130, 50, 41, 58, 47, 62, 44, 53, 20)))

    def test_tomcats_own_threads_show_that_it_was_full(self, site):
        full, short = (site(tomcat(50, started_on_demand=x), hits=()).advise() for x in (50, 49))

        assert (full.diagnosis.bottleneck, short.diagnosis.bottleneck) == ("backend", None)

    def test_the_paths_tell_two_backends_apart(self, site):
        backends = {"8000": tomcat(), "8001": gunicorn()}
        config = f"ProxyPass /api/ http://127.0.0.1:8001/\n{APP}"

        assert set(limits(site(backends, config, path="/api/a"))) == {
            "threads",
            "MaxRequestWorkers",
        }

    def test_a_pool_of_php_that_logged_nothing_did_not_hold_them(self, site):
        assert set(limits(site(gunicorn(), php="fpm"))) == {"threads", "MaxRequestWorkers"}

    @pytest.mark.parametrize(
        ("backends", "words"),
        [
            ({"8000": gunicorn(changed_at=NOW + 60)}, "restarted or changed since"),
            ({"8000": gunicorn(is_pending=True)}, "edited and not restarted"),
            (
                {"8000": replace(gunicorn(), threads=Setting("threads", None, Unknown("hidden")))},
                "could not read",
            ),
            ({"8000": Unknown("it is not visible", "run as root")}, "could not read"),
            ({"8000": gunicorn(), "8001": tomcat()}, "do not show which"),
        ],
    )
    def test_nothing_grows_on_a_doubt(self, site, backends, words):
        site_on = "<VirtualHost *:80>\nProxyPass / http://127.0.0.1:{}/\n</VirtualHost>\n"
        host = site(backends, "".join(map(site_on.format, backends)))

        diagnosis = host.advise().diagnosis

        assert (diagnosis.bottleneck, limits(host)) == ("backend", {})
        assert words in diagnosis.sentence

    def test_a_remote_backend_is_taken_to_have_room_and_the_report_says_so(self, site):
        host = site({}, "ProxyPass / http://app.example:8000/\n")

        (unchecked,) = host.check(self.RULE).unchecked

        assert list(limits(host)) == ["MaxRequestWorkers"]
        assert "app.example:8000 has room" in unchecked.reason

    def test_a_backend_without_the_peaks_pages_is_not_blamed(self, site):
        host = site(gunicorn(cpu_ms=500), "ProxyPass /admin/ http://127.0.0.1:8000/\n")

        assert host.advise().diagnosis.bottleneck == "workers"
        assert list(limits(host)) == ["MaxRequestWorkers"]

    def test_a_log_without_durations_leaves_a_small_backend_open(self, site):
        (unchecked,) = site(gunicorn(), hits=()).check(self.RULE).unchecked

        assert "it was, if pages take 100 ms or more" in unchecked.reason

    def test_a_standby_member_takes_no_share(self, site):
        members = "BalancerMember http://127.0.0.1:8000\nBalancerMember http://spare status=+H\n"
        config = f"<Proxy balancer://a>\n{members}</Proxy>\nProxyPass / balancer://a/\n"

        assert "threads" in limits(site(gunicorn(), config))

    def test_quiet(self, site):
        plan = site(gunicorn(threads=20), hits=()).check(self.RULE)

        assert not plan.items
        assert not plan.unchecked


class TestBackendQueue:
    RULE = "backend-queue"

    def test_fires_after_an_overflow(self, site):
        host = site(gunicorn(queue=100, dropped=40), hits=(), overflows=40)

        assert host.changes(self.RULE) == {"backlog": "150"}

    def test_stays_within_the_kernels_bound(self, site):
        host = site(gunicorn(queue=100), sysctls={"net.core.somaxconn": 128})

        assert host.changes(self.RULE) == {"backlog": "128"}

    @pytest.mark.parametrize("backend", [gunicorn(queue=100, dropped=40), gunicorn()])
    def test_quiet(self, site, backend):
        assert not site(backend, hits=()).check(self.RULE).items
