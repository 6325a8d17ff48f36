"""Copies of whole servers: no advice that their other files refute, and no finding twice."""

import pytest

from tests.rules.test_files_only import RHEL, whole
from tests.support.advice import pool
from tests.support.trees import write_tree
from tuner.advice.pipeline import probe_and_advise
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.setting import Origin
from tuner.model.units import GIB
from tuner.move.draft import Draft

PHP = "LoadModule php7_module modules/libphp7.so\n"
SITE = "DocumentRoot /srv\n<Directory /srv>\nAllowOverride {}\n</Directory>\n"
SIZE = {"memory_bytes": 4 * GIB, "cpus": 2}


@pytest.fixture
def advise(tmp_path_factory):
    def advice(files, **options):
        root = tmp_path_factory.mktemp("copy")
        write_tree(root, files)
        result = probe_and_advise(Selection(root=str(root)), Options(**options))[1]
        assert not result.plan.crashed
        return result

    return advice


def shown(advice):
    return {x.rule.id for x in advice.plan.items if not x.is_minor}


def folded(advice):
    return {x.rule.id for x in advice.plan.items if x.is_minor}


@pytest.mark.parametrize(
    ("hosts", "is_a_name"),
    [("None", False), ("127.0.0.1 # localhost", False), ("example.org # ours", True)],
)
def test_only_a_host_name_is_to_be_replaced(advise, hosts, is_a_name):
    files = whole(f"<Directory /srv>\nAllow from {hosts}\n</Directory>\n", ("access_compat",))
    assert ("hidden-dns" in shown(advise(files))) == is_a_name


@pytest.mark.parametrize(
    ("options", "is_in_front"),
    [
        ('DAEMON_OPTS="-a :80 \\\n -T localhost:6082"', True),
        ("VARNISH_LISTEN_PORT=80", True),
        ('# DAEMON_OPTS="-a :80"\nDAEMON_OPTS="-a :8080"', False),
    ],
)
def test_varnish_on_port_80_holds_the_idle_connections(advise, options, is_in_front):
    text = whole(mpm="prefork")[RHEL].replace("Listen 80", "Listen 81")
    advice = advise({RHEL: text, "etc/sysconfig/varnish": options})
    assert ("keepalive" in shown(advice)) != is_in_front


def test_suse_without_sysconfig_has_the_modules_of_its_last_start(advise):
    files = {
        "etc/apache2/httpd.conf": "Listen 80\nInclude /etc/apache2/server-tuning.conf\n",
        "etc/apache2/server-tuning.conf": "",
        "etc/apache2/sysconfig.d/loadmodule.conf": "LoadModule php_module /lib/mod_php8.so\n",
    }
    assert advise(files).facts.apache.config.has_mod_php


def test_a_link_that_leads_nowhere_is_named_and_not_its_directory(tmp_path):
    write_tree(
        tmp_path, {**whole("IncludeOptional conf.d/*.conf\n"), "etc/httpd/conf.d/a.conf": ""}
    )
    (tmp_path / "etc/httpd/conf.d/b.conf").symlink_to("/usr/share/b.conf")
    advice = probe_and_advise(Selection(root=str(tmp_path)), Options())[1]
    assert advice.facts.apache.config.incomplete.endswith("it lacks conf.d/b.conf")


@pytest.mark.parametrize(
    ("allowed", "rule"), [("All", "allow-override"), ("None", "htaccess-ignored")]
)
def test_what_is_only_tidy_in_htaccess_files_is_folded(advise, allowed, rule):
    files = {**whole(SITE.format(allowed)), "srv/.htaccess": "AddDefaultCharset UTF-8\n"}
    assert rule in folded(advise(files)) - shown(advise(files))


def test_an_oversized_database_is_one_finding(advise):
    files = {**whole(PHP, mpm="prefork"), "etc/my.cnf": "[mysqld]\ninnodb_buffer_pool_size=8G\n"}
    assert shown(advise(files, **SIZE)) & {"memory-exhausted", "neighbour-memory"} == {
        "neighbour-memory"
    }
    assert "memory-exhausted" in shown(advise(files, skip=("neighbour-memory",), **SIZE))


def test_a_stock_redis_is_folded(advise):
    files = {**whole(), "etc/redis/redis.conf": "port 6379\n"}
    assert "neighbour-memory" in folded(advise(files, **SIZE))


@pytest.mark.parametrize(("connections", "is_short"), [(151, False), (20, True)])
def test_workers_that_memory_does_not_hold_open_no_connections(advise, connections, is_short):
    files = whole(f"{PHP}MaxRequestWorkers 200\n", mpm="prefork")
    files["etc/my.cnf"] = f"[mysqld]\nmax_connections={connections}\n"
    assert ("database-connections" in shown(advise(files, **SIZE))) == is_short


def test_a_placeholder_is_not_zero_bytes(advise):
    files = {**whole(PHP, mpm="prefork"), "etc/php.ini": "memory_limit = $LIMIT\n"}
    reasons = " ".join(x.reason for x in advise(files, **SIZE).plan.unchecked)
    assert "memory_limit is a placeholder" in reasons


def test_lines_that_stop_the_move_for_one_cause_are_one_obstacle():
    draft = Draft(None, None)
    for origin in (Origin("/a", 3), Origin("/a", 8), Origin("/a", 8), Origin("/b", 1)):
        draft.refuse(origin, "why")
    assert draft.obstacles == ["/a:3, 8, /b:1: why"]


def test_the_move_is_not_promised_where_diff_would_refuse_it(advise):
    types = "AddType application/x-httpd-php .php\n"
    types += "<Directory /srv>\nForceType text/plain\n</Directory>\n"
    files = {
        **whole(PHP + types, ("mime",), mpm="prefork"),
        "etc/php-fpm.conf": "include=/etc/php-fpm.d/*.conf\n",
        "etc/php-fpm.d/www.conf": pool(5, mode="static"),
    }
    (offer,) = (x for x in advise(files).plan.items if x.rule.id == "mpm-choice")
    (named,) = (
        x for x in advise(files, remedies=("mpm-choice",)).plan.items if x.rule.id == "mpm-choice"
    )
    assert "may undo this type" in offer.finding.obstacle
    assert named.finding.obstacle.startswith(offer.finding.obstacle)


@pytest.mark.parametrize("version", [None, 239, 252])
def test_an_oom_policy_needs_a_systemd_that_is_known_to_have_one(advise, version):
    files = {**whole(), "etc/systemd/system/httpd.service": "[Service]\nType=notify\n"}
    if version:
        files[f"usr/lib/systemd/libsystemd-shared-{version}.so"] = ""
    assert ("oom-policy" in shown(advise(files))) == (version == 252)


def test_an_xdebug_with_no_mode_may_be_version_2(advise):
    files = {**whole(PHP, mpm="prefork"), "etc/php.ini": "zend_extension=xdebug.so\n"}
    (finding,) = (x.finding for x in advise(files, only=("xdebug",)).plan.items)
    assert "xdebug.mode" not in finding.why
    assert "With Xdebug 3" in finding.steps[0]


def test_modsecurity_is_not_blamed_for_a_database_that_takes_everything(advise):
    rules = 'SecRuleEngine On\nSecRule ARGS "x" "id:1,deny"\n'
    files = whole(rules, ("security2",))
    files["etc/my.cnf"] = "[mysqld]\ninnodb_buffer_pool_size=8G\n"
    found = shown(advise(files, **SIZE))
    assert "neighbour-memory" in found
    assert "modsecurity-cost" not in found
    assert "modsecurity-cost" in shown(advise(files, risky=True, **SIZE))
