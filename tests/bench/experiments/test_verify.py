import json
from dataclasses import replace
from types import SimpleNamespace

import click
import pytest

from tests.support.advice import POOL, pool, running
from tests.support.command import tuner
from tests.support.sandbox import Sandbox
from tuner.bench.experiments.contest import contest
from tuner.bench.experiments.model import (
    Conditions,
    Optimization,
    ShadowTrial,
    TrialTiming,
    Verification,
)
from tuner.bench.experiments.reach import ChangedLimit, forking_s
from tuner.bench.experiments.urls import suggested_site
from tuner.bench.experiments.verify import gains_only_on_pages, unfair_load
from tuner.bench.experiments.views.optimize import optimization_lines
from tuner.bench.experiments.views.verify import (
    verification_data,
    verification_lines,
)
from tuner.bench.model import Failures, Trial, Verdict
from tuner.bench.shadow.cgroups import ShadowCgroups
from tuner.bench.shadow.database import crowding, within_connections
from tuner.bench.shadow.limits import contained, needed_bytes, real_limits, unreproduced
from tuner.bench.shadow.model import WHOLE, GroupLimits, NoRoomError
from tuner.bench.shadow.site import answering_hosts, leads_to_real_server, site_of
from tuner.model.change import Activation
from tuner.model.errors import InputError
from tuner.model.neighbours import Neighbour
from tuner.model.options import Options
from tuner.model.plan import Effect
from tuner.model.process import CgroupLimit
from tuner.model.setting import Setting
from tuner.model.units import GIB, MIB

BRIEF = ("--trials", "4", "--duration", "0.6", "--warm-up", "0", "--only", "pinned")


@pytest.fixture(scope="module")
def box():
    with Sandbox("prefork", "fpm") as box:
        box.write("/var/www/html/wait.php", "<?php usleep(50000); echo microtime();")
        yield box


def test_a_deliberately_worse_plan_is_worse(box):
    box.write("/srv/worse.yaml", "pin: {php-fpm: {www: {pm.max_children: 1}}}\n")
    pool = f"/etc/php/{box.php_version}/fpm/pool.d/www.conf"
    box.write(pool, "pm = static\npm.max_children = 8\n", append=True)
    box.write("/etc/apache2/conf-enabled/ready.conf", "StartServers 10\n")
    done = box.tuner(
        *("verify", "/wait.php", "--allow-backends", "--concurrency", "8", *BRIEF),
        *("--profile", "/srv/worse.yaml", "--format", "json"),
        check=False,
    )

    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], report["same_responses"]) == (3, "worse", True)
    assert report["throughput"]["ratio"] < 0.5


def test_a_saved_plan_that_changes_a_response_fails_on_a_url_from_the_log(box):
    line = '127.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET {} HTTP/1.1" 200 5 "-" "-"\n'
    box.write("/var/log/apache2/access.log", "".join(map(line.format, ["/a.txt", "/wait.php"] * 5)))
    box.write("/var/www/html/a.txt", "hello")
    box.write("/srv/pin.yaml", "pin: {apache: {Timeout: 77}}\n")
    box.tuner("generate", "--out", "/srv/out", "--only", "pinned", "--profile", "/srv/pin.yaml")
    plan = box.read("/srv/out/plan.json")
    box.write("/srv/out/plan.json", plan.replace("\\nTimeout 77", "\\nRedirect gone /a.txt"))

    done = box.tuner("verify", "--plan", "/srv/out", check=False)

    assert done.returncode == 3, done.stderr
    assert "http://localhost/a.txt: status 200 became 410" in done.stdout
    assert "Left out: http://localhost/wait.php is served by PHP" in done.stdout


def test_an_empty_plan_runs_nothing(box):
    done = box.tuner("verify", "--only", "pinned")

    assert done.stdout == "The plan is empty, so there is nothing to verify.\n"


def test_a_configuration_that_another_user_owns_is_not_run(box):
    box.write(
        "/srv/theirs/httpd.conf",
        "Listen 127.0.0.1:8080\nErrorLog /dev/null\nPidFile /srv/theirs/pid\n",
    )
    box.write(
        "/srv/theirs/httpd.conf",
        box.read("/etc/apache2/mods-available/mpm_event.load"),
        append=True,
    )
    box.run("chown", "-R", "nobody", "/srv/theirs")
    box.run("apache2", "-f", "/srv/theirs/httpd.conf", user="nobody")
    pid = box.path("/srv/theirs/pid")
    box.wait_for(lambda: pid.exists() and pid.read_text())
    try:
        done = box.tuner("verify", "--pid", pid.read_text().strip(), check=False)
    finally:
        box.run("kill", pid.read_text().strip())

    assert (done.returncode, "another user could have planted" in done.stderr) == (2, True)


@pytest.mark.parametrize(("command", "option"), [("verify", "--root"), ("optimize", "--snapshot")])
def test_a_copy_of_a_host_is_refused(tmp_path, command, option):
    done = tuner(command, option, tmp_path)

    assert (done.returncode, f"cannot be made with {option}" in done.stderr) == (2, True)


HOSTS = """Listen 80
Listen 8080
<VirtualHost *:80>
ServerName first.test
</VirtualHost>
<VirtualHost _default_:80>
ServerName second.test
ServerAlias *.second.test
</VirtualHost>
<VirtualHost 192.0.2.1:80>
ServerName own.test
</VirtualHost>
"""


@pytest.mark.parametrize(
    ("url", "name", "sharing"),
    [
        ("/", "first.test", 2),
        ("http://WWW.second.test/", "second.test", 2),
        ("http://other.test/", "first.test", 2),
        ("http://own.test/", "own.test", 1),
        ("http://192.0.2.1/", "own.test", 1),
        ("http://own.test:8080/", "the main server", 0),
    ],
)
def test_a_url_leads_to_the_virtual_host_that_httpd_would_choose(server, url, name, sharing):
    servers = server(HOSTS).subject().facts.servers

    found = answering_hosts(site_of([url], servers), servers)

    assert (found.server.name, len(found.vhosts)) == (name, sharing)


@pytest.mark.parametrize(
    "urls", [["page"], ["ftp://a/"], ["http://a:x/"], ["http://a:81/"], ["http://a/", "http://b/"]]
)
def test_bad_urls_are_refused(server, urls):
    servers = server(HOSTS).subject().facts.servers

    with pytest.raises(InputError):
        answering_hosts(site_of(urls, servers), servers)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ProxyPass / http://localhost/", True),
        ("RewriteRule ^/(.*) http://127.0.0.1:8080/$1 [L,P]", True),
        ("RewriteRule ^/(.*) http://127.0.0.1:8080/$1 [R]", False),
        ("ProxyPass / http://127.0.0.1:3000/", False),
        ("ProxyPass / unix:/run/app.sock|http://localhost/", False),
    ],
)
def test_a_proxy_line_that_leads_back_is_recognised(server, line, expected):
    servers = server(f"{HOSTS}{line}\n").subject().facts.servers
    (found,) = servers.find(line.split()[0])

    assert leads_to_real_server(found.directive, servers) is expected


def holding(label, need, *, limit=None, cgroup=True):
    real = {WHOLE: GroupLimits(limit), "apache": GroupLimits()}
    cgroups = ShadowCgroups({"memory": "/any"} if cgroup else {})
    return contained(label, {"apache": need}, real, cgroups, GIB, 4 * GIB)[0][WHOLE].memory_bytes


def test_a_shadow_is_held_to_the_real_limit_or_to_what_can_be_spared():
    assert holding("current", 5 * GIB, limit=512 * MIB) == 512 * MIB
    assert holding("current", 5 * GIB) == holding("recommended", MIB) == GIB


@pytest.mark.parametrize(
    ("label", "need", "options"),
    [
        ("recommended", 5 * GIB, {}),
        ("current", 2 * GIB, {}),  # It fits the machine, so to starve it would be unfair.
        ("current", 5 * GIB, {"cgroup": False}),
        ("current", 600 * MIB, {"limit": 512 * MIB, "cgroup": False}),
    ],
)
def test_refuses_where_the_memory_is_lacking(label, need, options):
    with pytest.raises(NoRoomError, match="may need"):
        holding(label, need, **options)


def test_the_estimate_has_modsecurity_and_the_applications_of_modules(server):
    def needed(config="", module="dir", sizes=None):
        facts = server(f"MaxRequestWorkers 400\n{config}", modules=[module]).subject().facts
        return needed_bytes(facts, (), 200, sizes, {})["apache"]

    rules = "".join(f'SecRule ARGS "@rx a" "id:{n},deny"\n' for n in range(1, 801))
    guarded = needed(f"SecRuleEngine On\nSecRequestBodyAccess On\n{rules}", "security2")
    rails = ("PassengerMaxPoolSize 4\n", "passenger")

    assert guarded - needed() == 400 * 672 * 1024
    assert needed(*rails, {"passenger": 250 * MIB}) - needed() == 1000 * MIB
    assert needed(*rails) == needed()  # Without backends, no request reaches it.


def test_says_which_limit_it_cannot_reproduce():
    notes = unreproduced({WHOLE: GroupLimits(GIB, cpus=2)}, (), ShadowCgroups({"memory": "/any"}))

    assert list(notes) == ["Not reproduced: the CPU limit, since no cgroup can be made here."]


def beside_mariadb(facts):
    limits, allowed = (CgroupLimit("/web", GIB),), Setting("max_connections", None, "151")
    database = Neighbour("MariaDB", "mysql", 200 * MIB, None, "", allowed, limits)
    return replace(running([], "1G")(facts), neighbours=(database,))


def test_a_shadow_does_without_the_memory_of_a_database_in_the_real_cgroup(server):
    facts = server(alter=beside_mariadb).subject().facts

    assert real_limits(facts, Options(), ())[WHOLE].memory_bytes == GIB - 200 * MIB


def test_a_shadow_leaves_the_real_site_half_of_the_connections(server):
    many = server(mpm="prefork", php="mod_php", alter=beside_mariadb)
    few = server(php="fpm", alter=beside_mariadb).advise()

    assert within_connections(many.advise(), 200, "seen")[0] == 75
    assert within_connections(many.advise(concurrency=200), 200, "given") == (200, "given")
    assert "151 of MariaDB's 151" in crowding(many.advise(concurrency=200), 200)
    assert (within_connections(few, 200, "seen")[0], crowding(few, 200)) == (200, "")


def test_two_sides_that_serve_nothing_are_not_called_alike():
    nothing = ShadowTrial(Trial(64, 1, 0, 0, failures=Failures(timeout=64)), 0)
    found = Verification((), contest=contest(lambda: nothing, lambda: nothing, 4))
    report = verification_data(found)

    assert (found.failed, report["verdict"]) == (True, None)
    assert "256 requests failed" in report["error"]
    assert "Verdict" not in "".join(verification_lines(found))


def test_the_report_names_the_changes_that_it_tried():
    effects = [Effect("apache", f"D{n}", "", None, "1", Activation.NONE) for n in range(10)]
    conditions = Conditions(("/",), False, 8, "given", "wrk", TrialTiming(1, 0))

    first, *_ = verification_lines(Verification((effects[0], *effects), conditions))

    assert first == "The plan: D0 1, D1 1, D2 1, D3 1, D4 1, D5 1, D6 1, D7 1, and 2 more."


def run(rate=100, p99=10, failed=0, kills=0):
    return ShadowTrial(Trial(8, 1, 1000, rate, p99_ms=p99, failures=Failures(failed)), kills)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (run(), run(103), Verdict.SAME),
        (run(), run(200), Verdict.BETTER),
        (run(), run(200, p99=50), Verdict.WORSE),
        (run(), run(200, kills=1), Verdict.WORSE),
        (run(), run(200, failed=50), Verdict.WORSE),
        (run(failed=300), run(p99=50), Verdict.BETTER),
        (run(kills=2), run(300, failed=50), Verdict.BETTER),
    ],
)
def test_verdict(a, b, verdict):
    assert contest(lambda: a, lambda: b, 3).verdict is verdict


def reported(a_runs, b_runs):
    result = contest(iter(a_runs).__next__, iter(b_runs).__next__, len(a_runs))
    return " ".join(" ".join(verification_lines(Verification((), contest=result))).split())


def test_a_verdict_says_what_decided_it_and_what_did_not():
    text = reported([run(failed=8), run(), run()], [run(70), run(86), run(106)])

    assert "With the plan 0 requests failed (0.0%), against 8 (0.3%) without it." in text
    assert "The 0.86× in throughput is within the noise" in text
    assert "Failed 8 0 better" in text
    assert "no measurable difference" not in text


def test_a_verdict_names_the_gain_that_it_overrules():
    text = reported([run()] * 3, [run(200, p99=50)] * 3)

    assert "With the plan p99 is 5.00× as long, although throughput is 2.00×." in text


def test_a_p99_that_is_only_the_length_of_the_trial_decides_nothing():
    a, b = (
        ShadowTrial(Trial(64, s, 100, 20, p99_ms=s * 1000, failures=Failures(timeout=30)), 0)
        for s in (6, 4)
    )

    text = reported([a] * 3, [b] * 3)

    assert "Verdict: no measurable difference" in click.unstyle(text)
    assert ("p99 does not count" in text, "better" in text) == (True, False)


@pytest.mark.parametrize(
    ("mpm", "config", "seconds"),
    [("prefork", "", 7), ("prefork", "StartServers 80\n", 0), ("event", "", 0)],
)
def test_the_warm_up_allows_for_prefork_to_start_its_children(server, mpm, config, seconds):
    side = SimpleNamespace(facts=server(config, mpm=mpm).subject().facts)

    assert forking_s(side, 75) == seconds


@pytest.mark.parametrize(
    ("candidate", "why"),
    [
        (run(200, failed=5), "0.5% of its requests failed."),
        (run(200, kills=1), "It had 3 OOM kills."),
        (run(102), "It did not serve clearly more requests."),
    ],
)
def test_optimize_says_why_its_best_candidate_was_not_confirmed(candidate, why):
    conditions = Conditions(("/",), False, 8, "given", "wrk", TrialTiming(1, 0))
    result = contest(run, lambda: candidate, 3)
    found = Optimization(conditions, None, (), None, result, False, True, None)

    assert f"  {why}" in optimization_lines(found, None)


def test_one_client_past_a_limit_does_not_test_it():
    limit = ChangedLimit(74, "MaxRequestWorkers")

    assert not limit.is_passed_by(75)
    assert limit.is_passed_by(limit.telling_clients)


def test_without_a_url_the_load_goes_to_the_site_whose_pool_changes(server):
    sites = (
        "<VirtualHost *:80>\nServerName other.test\n"
        "SetHandler proxy:unix:/run/php/other.sock|fcgi://other\n</VirtualHost>\n"
        "<VirtualHost *:80>\nServerName shop.test\n"
        "SetHandler proxy:unix:/run/php/www.sock|fcgi://localhost\n</VirtualHost>\n"
    )
    host = server(sites, php="fpm", files={POOL: pool(children=900)})

    def chosen(**options):
        return suggested_site(host.advise(**options), allow_backends=True).host

    assert chosen(risky=True) == "shop.test"
    assert chosen(only=("drift",)) == "other.test"


@pytest.mark.parametrize(
    ("php", "words"), [("mod_php", "not the memory that they save"), (None, "")]
)
def test_static_files_are_no_fair_test_of_fewer_large_workers(server, php, words):
    advice = server("MaxRequestWorkers 150\n", mpm="prefork", php=php, memory="1G").advise()
    effects = [Effect.of(x) for x in advice.plan.decisions]

    said = unfair_load(advice, effects, allow_backends=False)

    assert words in said
    assert ("--allow-backends" in said) == bool(words)


@pytest.mark.parametrize(
    ("is_unfair", "kills", "verdict"), [(False, 0, "worse"), (True, 0, None), (True, 1, "worse")]
)
def test_a_load_that_cannot_test_the_plan_does_not_condemn_it(is_unfair, kills, verdict):
    result = contest(run, lambda: run(50, kills=kills), 3)
    found = Verification((), contest=result, is_unfair=is_unfair)
    text = click.unstyle(" ".join(verification_lines(found)))

    assert (verification_data(found)["verdict"], found.failed) == (verdict, bool(verdict))
    assert f"Verdict: {verdict or 'none'}." in text


@pytest.mark.parametrize(
    ("php", "kinds", "is_unfair"),
    [("mod_php", "apache", True), ("fpm", "php-fpm", True), ("fpm", "apache php-fpm", False)],
)
def test_static_files_still_judge_a_change_to_apache_beside_php(server, php, kinds, is_unfair):
    advice = server("MaxRequestWorkers 150\n", mpm="prefork", php=php, memory="1G").advise()
    effects = [x for x in map(Effect.of, advice.plan.decisions) if x.kind in kinds.split()]

    assert gains_only_on_pages(advice, effects) == is_unfair
