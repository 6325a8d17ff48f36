"""Copies as public repositories have them: of /etc itself, without links, or as templates."""

import click
import pytest

from tests.support.trees import write_tree
from tuner.advice.pipeline import probe_and_advise
from tuner.host.root import RootHost
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.probe.checkout.placing import checkout_host
from tuner.report.text import text_report

CONFIG = "apache2/apache2.conf"
DEBIAN = {
    CONFIG: "IncludeOptional mods-enabled/*.load\nIncludeOptional sites-enabled/*.conf\nListen 80\n"
}
MOD_PHP = {
    "apache2/mods-enabled/all.load": "LoadModule mpm_prefork_module mod_mpm_prefork.so\n"
    "LoadModule php_module /usr/lib/apache2/modules/libphp8.1.so\n"
}
SITE = {"apache2/sites-available/a.conf": "<VirtualHost *:80>\nServerName a\n</VirtualHost>\n"}


def words(advice):
    return " ".join(click.unstyle(text_report(advice, ())).split())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def test_a_root_that_is_etc_itself_is_read_as_etc(tmp_path):
    ini = {"php/8.1/apache2/php.ini": "memory_limit = 200M\n"}
    write_tree(tmp_path, {**DEBIAN, **MOD_PHP, **SITE, **ini, "fstab": ""})
    link(tmp_path / "apache2/sites-enabled/a.conf", "/etc/apache2/sites-available/a.conf")

    facts = probe_and_advise(Selection(root=str(tmp_path)), Options())[1].facts

    assert not facts.apache.config.incomplete
    assert len(facts.servers.vhosts) == 1
    assert facts.apache.php_ini["memory_limit"].value == "200M"


def test_sites_without_their_links_are_mentioned(checkout):
    assert "sites-available is not read" in words(checkout({**DEBIAN, **MOD_PHP, **SITE}, CONFIG))


def test_sites_that_are_known_to_be_disabled_are_no_gap(checkout):
    files = {**DEBIAN, **MOD_PHP, **SITE, "apache2/sites-enabled/.keep": ""}

    assert not checkout(files, CONFIG).facts.apache.config.incomplete


@pytest.mark.parametrize("php", ["php5", "php7.4", "php8.2"])
def test_a_link_without_its_target_still_names_the_module(checkout, tmp_path, php):
    for name in ("mpm_prefork.load", f"{php}.load"):
        link(tmp_path / "apache2/mods-enabled" / name, f"../mods-available/{name}")

    config = checkout(DEBIAN, CONFIG).facts.apache.config

    assert (config.mpm, config.mpm_assumed, config.has_mod_php) == ("prefork", False, True)
    assert config.incomplete


@pytest.mark.parametrize("line", ["@@LoadModule@@", "__MODULES__", "%%EXTRA%%", "$MORE_LINES"])
def test_a_placeholder_for_whole_lines_is_no_error(checkout, line):
    text = f'ServerRoot "@@ServerRoot@@"\nListen @@Port@@\n{line}\nInclude @conf@/extra/a.conf\n'

    advice = checkout({"httpd.conf.in": text}, "httpd.conf.in")

    assert not advice.facts.apache.config.problems
    assert "httpd.conf.in is a template" in advice.facts.apache.config.incomplete


@pytest.mark.parametrize("has_list", [False, True])
def test_a_server_root_in_common_does_not_make_a_file_this_machines(tmp_path, has_list):
    files = {
        "home/httpd.conf": "ServerRoot /etc/apache2\nInclude conf.modules.d/*.conf\n",
        f"etc/apache2/{'conf.modules.d' if has_list else 'mods-enabled'}/a.conf": "",
    }
    write_tree(tmp_path, files)

    found = checkout_host(RootHost(str(tmp_path)), Selection(config="/home/httpd.conf"))

    assert (found is None) is has_list


def test_a_copy_is_offered_no_command_that_could_only_fail(checkout):
    report = words(checkout({**DEBIAN, **MOD_PHP}, CONFIG))

    assert "It cannot be made yet" in report
    assert "--with mpm-choice" not in report


def test_what_only_the_host_has_is_not_listed_as_unchecked(checkout):
    files = {
        **MOD_PHP,
        CONFIG: DEBIAN[CONFIG] + 'CustomLog "|/bin/cat" common\n',
        "tuned/active_profile": "balanced\n",
    }

    advice = checkout(files, CONFIG)

    assert "tuned profile" in str(advice.facts.unread)
    assert "tuned profile" not in words(advice)
    assert "tuner logs" not in words(advice)


@pytest.mark.parametrize(("library", "is_windows"), [("php7.dll", True), ("libphp7.so", False)])
def test_a_dll_in_an_included_file_means_windows(checkout, library, is_windows):
    files = {
        "conf/httpd.conf": 'ServerRoot "/xampp-7/apache"\nInclude "conf/extra/php.conf"\n',
        "conf/extra/php.conf": f'LoadModule php7_module "/xampp-7/php/{library}"\n',
    }

    assert (checkout(files).facts.apache.config.mpm == "winnt") is is_windows
