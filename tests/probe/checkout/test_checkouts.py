"""Repositories, images and fragments, as their authors would check them."""

import json
import subprocess

import pytest

from tests.support.advice import POOL, pool
from tests.support.command import tuner
from tests.support.trees import Link
from tuner.formats.snapshot.store import dump_snapshot
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import MIB
from tuner.model.unknown import Unknown
from tuner.patch.proposal import propose
from tuner.report.summary import caveats

MAIN = "conf/httpd.conf"
ROOT = "/usr/local/apache2"
CLAMPED = "ThreadsPerChild 25\nMaxRequestWorkers 1010\n"
VHOST = "<VirtualHost *:80>\nServerName a\nDocumentRoot /srv/a\n{}</VirtualHost>\n"


def main(text="", modules=("mpm_event", "authz_core"), root=ROOT):
    loads = "".join(f"LoadModule {x}_module modules/mod_{x}.so\n" for x in modules)
    return f"ServerRoot {root}\nListen 80\n{loads}{text}"


def value(advice, name):
    return advice.facts.servers.main.setting(name).effective


def errors(advice):
    return [x.finding.why for x in advice.plan.items if x.rule.id == "config-error"]


def unchecked(advice):
    return {x.rule: x.reason for x in advice.plan.unchecked}


@pytest.mark.parametrize("selection", [{}, {"root": "."}, {"server_root": "."}])
@pytest.mark.parametrize(
    ("config", "include", "file"),
    [
        (MAIN, "conf/extra/a.conf", "conf/extra/a.conf"),
        (MAIN, f"{ROOT}/conf/extra/*.conf", "conf/extra/a.conf"),
        ("apache/httpd.conf", "conf/extra/a.conf", "apache/extra/a.conf"),
        ("httpd.conf", "conf/extra/a.conf", "a.conf"),
    ],
)
def test_an_include_is_found_beside_the_file(checkout, selection, config, include, file):
    advice = checkout(
        {config: main(f"Include {include}\n"), file: "Timeout 7\n"}, config, **selection
    )

    assert (value(advice, "Timeout"), errors(advice)) == ("7", [])
    assert not advice.facts.apache.config.incomplete


def test_the_main_file_is_not_taken_for_a_namesake(checkout):
    advice = checkout({MAIN: main("Include local/httpd.conf\n")})

    assert "it lacks local/httpd.conf" in unchecked(advice)["config-error"]


@pytest.mark.parametrize(
    ("files", "mappings"),
    [
        ({}, {f"{ROOT}/conf/vh": "sites"}),
        (
            {
                "Dockerfile": "FROM httpd\nCOPY conf conf\n"
                "COPY sites/*.conf \\\n $HTTPD_PREFIX/conf/vh/"
            },
            {},
        ),
        (
            {
                "compose.yaml": "services:\n web:\n  volumes:\n"
                f"  - ./conf:{ROOT}/conf:ro\n  - {{source: ./sites, target: {ROOT}/conf/vh}}\n"
            },
            {},
        ),
    ],
)
def test_a_directory_is_found_where_it_is_mapped(checkout, files, mappings):
    tree = {MAIN: main("Include conf/vh/*.conf\n"), "sites/a.conf": "Timeout 7\n", **files}
    facts = checkout(tree, mappings=mappings).facts

    assert facts.place(facts.servers.main.setting("Timeout").origin) == "sites/a.conf:1"


def test_a_file_mapped_to_nothing_is_empty(checkout):
    advice = checkout(
        {MAIN: main("Include made.conf\n")}, mappings={f"{ROOT}/made.conf": "/dev/null"}
    )

    assert value(advice, "Timeout") == "60"


@pytest.mark.parametrize("text", ["services: [", "services: 3", "a: &a [*a]", "\0"])
def test_a_broken_recipe_is_passed_over(checkout, text):
    files = {MAIN: main(), "compose.yml": text, "Dockerfile": f"FROM\nENV\nCOPY 'a\n{text}"}

    assert value(checkout(files), "Timeout") == "60"


def test_nothing_of_this_machine_is_mixed_in(checkout):
    text = "Include ports.conf\nInclude /etc/passwd\nInclude out.conf\n"
    config = "etc/apache2/apache2.conf"
    files = {
        config: main(text, root="/etc/apache2"),
        "etc/apache2/out.conf": Link("/etc/passwd"),
        "etc/php/8.1/fpm/pool.d/www.conf": pool(),
    }
    advice = checkout(files, config)
    facts = advice.facts

    assert facts.apache.config.files == ("/etc/apache2/apache2.conf",)
    assert isinstance(advice.capacity.memory_bytes, Unknown)
    assert (facts.neighbours, facts.apache.binary, facts.apache.others) == ((), None, ())
    # A pool is read though its php-fpm.conf is not here.
    assert [(x.name, [y.name for y in x.pools]) for x in facts.fpms] == [("php8.1-fpm", ["www"])]


def test_all_that_a_copy_lacks_is_one_note(checkout):
    lacking = "".join(f"Include no{n}.conf\nCustomLog ${{V{n}}}/a common\n" for n in range(19))
    advice = checkout({MAIN: main(f"{lacking}Options -Indexes FollowSymLinks\n")})

    assert errors(advice) == [
        "The cause: every option on the line needs a + or -, or none may have one."
    ]
    (note,) = (x for x in caveats(advice)["Could not check"] if "no0" in x or "V0" in x)
    assert "no2.conf and 16 more" in note
    assert "${V2} and 16 more" in note


@pytest.mark.parametrize("line", ["Include conf.modules.d", "IncludeOptional mods-enabled"])
def test_what_a_copy_lacks_is_not_absent(checkout, line):
    text = f"{line}/*.load\nHeader set A b\n<IfModule a.c>\nTimeout 1\n</IfModule>\nKeepAlive Off\n"
    advice = checkout({MAIN: main(text, modules=(), root="/etc/httpd")})

    assert isinstance(advice.facts.apache.config.mpm, Unknown)
    assert isinstance(value(advice, "Timeout"), Unknown)
    assert value(advice, "KeepAlive") == "Off"
    assert not {"config-error", "slow-clients"} & {x.rule.id for x in advice.plan.items}
    assert "incomplete" in unchecked(advice)["slow-clients"]


def test_php_without_its_scan_directory_may_have_opcache(server):
    plan = server(php="fpm", files={"/etc/php/8.2/fpm/php.ini": ""}).check("opcache")

    assert not plan.items
    assert "/etc/php/8.2/fpm/conf.d" in plan.unchecked[0].reason


def test_what_needs_the_sites_files_is_listed_as_unchecked(checkout):
    text = "DocumentRoot /srv/a\n<Directory /srv/a>\nAllowOverride All\n</Directory>\n"
    advice = checkout({MAIN: main(text)}, options={"risky": True})

    assert {"compression", "expiry-headers", "allow-override"} <= set(unchecked(advice))


@pytest.mark.parametrize("name", ["mpm.conf", "httpd.conf"])
def test_a_lone_block_names_the_mpm(checkout, name):
    advice = checkout({name: f"<IfModule mpm_worker_module>\n{CLAMPED}</IfModule>\n"}, name)

    assert (advice.facts.apache.config.mpm, value(advice, "MaxRequestWorkers")) == ("worker", "400")
    assert "fragment" in unchecked(advice)["config-error"]


def test_a_lone_virtual_host_gets_no_line_of_the_server(checkout):
    options = {"memory_bytes": 2048 * MIB, "cpus": 2, "concurrency": 2000, "risky": True}
    advice = checkout(
        {"a.conf": VHOST.format("ProxyPass / http://b/\n")}, "a.conf", options, mpm="event"
    )

    assert "fragment" in unchecked(advice)["config-error"]
    assert not propose(Selection(config="a.conf", mpm="event"), Options(**options)).patch.files


def test_a_dll_means_windows(checkout):
    facts = checkout(
        {MAIN: 'ServerRoot "."\nLoadModule php7_module "php/php7apache2_4.dll"\n'}
    ).facts

    assert (facts.system.os, facts.apache.config.mpm) == ("windows", "winnt")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("KeepAliveTimout 5", "did you mean KeepAliveTimeout?"),
        ("Header set A b", "Header needs headers_module"),
        ("ProxyTimeout soon", "ProxyTimeout takes a number above 0, not 'soon'"),
    ],
)
def test_a_mistake_fails_the_build(checkout, line, cause):
    (why,) = errors(checkout({MAIN: main(f"{line}\n", ("mpm_event", "authz_core", "proxy"))}))
    done = tuner("recommend", "--config", MAIN, "--only", "config-error", "--fail-on", "warning")

    assert cause in why
    assert not why.endswith("?.")
    assert done.returncode == 1


@pytest.mark.parametrize(
    "files",
    [
        {MAIN: main("Header set A b\nJkMount /a b\n", ("mpm_event", "authz_core", "jk"))},
        {MAIN: main("Header set A b\n", modules=())},
        {MAIN: main("Header set A b\nIncludeOptional conf.d/*.conf\n")},
        {MAIN: main("Header set A b\n"), "Dockerfile": "COPY conf /a\nRUN a2enmod headers\n"},
        {MAIN: main("{% if a %}\nKeepAlive {{ b }}\nHeader set A b\n{% endif %}\nListen @PORT@\n")},
    ],
)
def test_what_cannot_be_known_is_said_and_is_no_error(checkout, files):
    advice = checkout(files)

    assert not errors(advice)
    assert "config-error" in unchecked(advice)


def test_a_variable_gets_the_new_value(checkout):
    files = {
        MAIN: main("MaxRequestWorkers ${MAX_WORKERS}\n", ("mpm_prefork", "authz_core", "php")),
        "Dockerfile": "FROM httpd:2.4.58\nENV MAX_WORKERS=250\nCOPY conf conf\n",
    }
    checkout(files)
    options = ("--config", MAIN, "--memory", "1G", "--cpus", "2", "--risky", "--only", "mpm-sizing")
    report = json.loads(tuner("recommend", *options, "--format", "json").stdout)
    (change,) = (x for x in report["findings"][0]["changes"] if x["variable"])

    assert report["apache"]["version"] == "2.4.58"
    assert change["by_hand"] == f"set MAX_WORKERS={change['recommended']} at Dockerfile:2"
    assert not tuner("diff", "--patch", *options).stdout


def test_a_pools_variable_gets_the_new_value(server):
    host = server(php="fpm", memory="1G", files={POOL: pool(children="${CHILDREN}")})
    selection = Selection(root=str(host.root), env={"CHILDREN": "900"})
    patch = propose(selection, Options(risky=True, only=("fpm-sizing",))).patch

    assert not patch.files
    assert any(x.reason.startswith("set CHILDREN=") for x in patch.by_hand)


def test_a_snapshot_of_a_checkout_keeps_no_secret(checkout):
    files = {
        MAIN: main("Include conf/${API_KEY}.conf\nTimeout ${WAIT}\n"),
        "Dockerfile": "FROM httpd\nENV API_KEY=hunter2222 DB_PASSWORD=hunter3333\nCOPY conf conf\n",
    }

    assert "hunter" not in dump_snapshot(checkout(files).facts)


def test_a_managed_value_names_its_manager(server):
    host = server("# Managed by Puppet\nHostnameLookups On\n")
    done = tuner("recommend", "--root", host.root, "--only", "hostname-lookups", "--format", "json")

    assert json.loads(done.stdout)["findings"][0]["changes"][0]["managed_by"] == "Puppet"


def test_the_patch_applies_at_the_top_and_apply_refuses(checkout, tmp_path):
    checkout({MAIN: main("Include conf/a.conf\n"), "conf/a.conf": "HostnameLookups On\n"})
    patch = tuner("diff", "--patch", "--risky", "--config", MAIN).stdout
    subprocess.run(["patch", "-sp1"], input=patch, text=True, check=True)
    refused = tuner("apply", "--yes", "--config", MAIN)

    assert (tmp_path / "conf/a.conf").read_text().endswith("HostnameLookups Off\n")
    assert (refused.returncode, "diff --patch" in refused.stderr) == (2, True)


def test_an_image_gets_its_files_at_the_servers_paths(checkout, tmp_path):
    checkout({MAIN: main("HostnameLookups On\n")})
    tuner("generate", "--risky", "--config", MAIN, "--target", "container", "--out", "out")

    assert f'"{ROOT}/{MAIN}"' in (tmp_path / "out/Dockerfile.snippet").read_text()


@pytest.mark.parametrize("options", [("--config", f"web/{MAIN}"), ("--root", "web")])
def test_sarif_names_lines_from_the_top_of_the_checkout(checkout, options):
    files = {f"web/{MAIN}": main("Include conf/a*.conf\n"), "web/conf/a b.conf": "\nKeepAlive 7\n"}
    checkout(files, f"web/{MAIN}")
    log = json.loads(tuner("recommend", *options, "--format", "sarif").stdout)
    (run,) = log["runs"]
    result = next(x for x in run["results"] if x["ruleId"] == "config-error")

    assert (log["version"], result["level"]) == ("2.1.0", "warning")
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == "config-error"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "web/conf/a%20b.conf", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 2},
    }
