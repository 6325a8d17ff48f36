"""Every layout, found from its files alone."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.probing import facts_of, facts_of_tree
from tests.support.programs import require
from tests.support.trees import Link
from tuner.model.apache import State
from tuner.model.errors import InputError
from tuner.model.size_notes import size_note
from tuner.model.unknown import Unknown
from tuner.probe.apache.command_line import Arguments, parse_arguments
from tuner.probe.apache.discovery.binary import parse_build
from tuner.probe.apache.discovery.layouts import SCHEMES
from tuner.probe.managed import owner_in_header

DEBIAN = "/etc/apache2/apache2.conf"
RHEL = "/etc/httpd/conf/httpd.conf"
OHS = "/u01/oracle/user_projects/domains/d/config/fmwconfig/components/OHS/instances/ohs1"
EVENT = "LoadModule mpm_event_module m.so\n"


def value(facts, name):
    return facts.servers.main.setting(name).value


def test_the_corpus_needs_no_option_but_the_root(shared):
    paths = sorted((shared / "corpus/expected").glob("*.json"))
    assert paths
    for path in paths:
        expected = json.loads(path.read_text())
        facts = facts_of(root=str(shared / "corpus/roots" / path.stem))
        config = facts.apache.config
        settings = {name: facts.servers.main.setting(name) for name in expected["settings"]}

        assert (config.main_file, config.mpm) == (expected["main_config"], expected["mpm"])
        assert config.mpm_assumed != expected.get("mpm_known", True), path.stem
        assert len(facts.servers.vhosts) == expected["vhosts"], path.stem
        assert config.version == ((2, 2) if "httpd_version" in expected["args"] else (2, 4))
        assert expected["settings"] == {
            name: {"value": each.value, "file": each.origin.file, "line": each.origin.line}
            for name, each in settings.items()
        }


@pytest.mark.parametrize(
    ("name", "main_file", "marker", "drop_in"),
    [
        ("debian", DEBIAN, "/etc/apache2/httpd.conf", "/etc/apache2/conf-enabled"),
        ("rhel", RHEL, None, "/etc/httpd/conf.d"),
        ("arch", RHEL, "/etc/arch-release", "/etc/httpd/conf/conf.d"),
        ("suse", "/etc/apache2/httpd.conf", "/etc/apache2/uid.conf", "/etc/apache2/conf.d"),
        ("gentoo", "/etc/apache2/httpd.conf", "/etc/gentoo-release", "/etc/apache2/modules.d"),
        ("alpine", "/etc/apache2/httpd.conf", "/etc/alpine-release", "/etc/apache2/conf.d"),
        ("custom", "/etc/apache2/httpd.conf", None, "/etc/apache2/conf.d"),
        ("freebsd", "/usr/local/etc/apache24/httpd.conf", None, "/usr/local/etc/apache24/Includes"),
        ("upstream", "/usr/local/apache2/conf/httpd.conf", None, None),
        ("bitnami", "/opt/bitnami/apache/conf/httpd.conf", None, "/opt/bitnami/apache/conf/vhosts"),
        ("xampp", "/opt/lampp/etc/httpd.conf", None, None),
        ("cpanel", "/etc/apache2/conf/httpd.conf", RHEL, "/etc/apache2/conf.d/includes"),
        ("ohs", f"{OHS}/httpd.conf", None, f"{OHS}/moduleconf"),
        ("windows", "/Apache24/conf/httpd.conf", None, None),
        ("custom", "/srv/my web/conf/httpd.conf", None, None),
        ("debian", "/apache2.conf", "/envvars", "/conf-enabled"),
    ],
)
def test_layouts(tmp_path, name, main_file, marker, drop_in):
    facts = facts_of_tree(tmp_path, {main_file: "Timeout 7\n", marker or "/unrelated": ""})
    apache = facts.apache

    assert (apache.layout.name, apache.config.main_file) == (name, main_file)
    assert (apache.state, value(facts, "Timeout")) == (State.COPIED, "7")
    assert drop_in is None or str(Path(apache.layout.drop_ins[0]).parent) == drop_in


def test_a_windows_tree_anywhere_is_known_by_its_drive_letter(tmp_path):
    text = 'Define SRVROOT "D:/web"\nServerRoot "${SRVROOT}"\nInclude conf\\more.conf\n'
    facts = facts_of_tree(
        tmp_path, {"/web/conf/httpd.conf": text, "/web/conf/more.conf": "Timeout 7"}
    )

    assert (facts.system.os, facts.apache.config.mpm) == ("windows", "winnt")
    assert value(facts, "Timeout") == "7"


def test_two_trees_in_unknown_places_need_a_choice(tmp_path):
    with pytest.raises(InputError, match=r"/a/httpd.conf, /b/httpd.conf.*--config"):
        facts_of_tree(tmp_path, {"/a/httpd.conf": "", "/b/httpd.conf": ""})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": "/nope.conf"}, "/nope.conf: no such file inside the root"),
        ({"config": "/etc"}, "directory"),
        ({"server_root": "/nope"}, "no such directory"),
        ({"pid": 1}, "--pid cannot be used with --root"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        facts_of_tree(tmp_path, {DEBIAN: ""}, **options)


def test_options_say_what_the_files_do_not(tmp_path):
    files = {RHEL: "<IfDefine X>\nInclude more.conf\n</IfDefine>\n", "/r/more.conf": "Timeout ${T}"}
    options = {"defines": ("X",), "env": {"T": "3"}, "mpm": "worker", "version": (2, 4, 6)}
    facts = facts_of_tree(tmp_path, files, server_root="/r", **options)

    assert (value(facts, "Timeout"), facts.apache.config.mpm) == ("3", "worker")
    assert (facts.apache.config.version, facts.apache.version_assumed) == ((2, 4, 6), False)


def test_a_second_debian_instance(tmp_path):
    envvars = Path(require("apache2ctl")).parents[2] / "etc/apache2/envvars"
    files = {
        DEBIAN: "",
        "/etc/apache2-shop/apache2.conf": "PidFile ${APACHE_PID_FILE}\n",
        "/etc/apache2-shop/envvars": envvars.read_text(),
    }
    facts = facts_of_tree(tmp_path, files, config="/etc/apache2-shop/apache2.conf")

    assert facts.servers.main.own("pidfile")[0].text.endswith("/apache2-shop/apache2.pid")
    assert facts.apache.layout.service == "apache2@shop"
    assert "APACHE_CONFDIR=/etc/apache2-shop" in facts.apache.layout.reload_command
    assert facts_of(root=str(tmp_path)).apache.config.main_file == DEBIAN


def test_suse_gets_its_arguments_from_sysconfig(tmp_path, shared):
    sysconfig = (shared / "corpus/samples/sysconfig/opensuse-apache2").read_text()
    files = {
        "/etc/sysconfig/apache2": f"{sysconfig}\nAPACHE_MPM=worker\nAPACHE_SERVER_FLAGS='-D SSL'\n"
        "APACHE_CONF_INCLUDE_FILES='local.conf absent.conf'\n",
        "/etc/apache2/httpd.conf": "Timeout 1\n<IfDefine !SYSCONFIG>\nKeepAlive Off\n</IfDefine>\n",
        "/etc/apache2/local.conf": "<IfDefine SSL>\nTimeout 2\n</IfDefine>\n",
    }
    facts = facts_of_tree(tmp_path, files)
    config = facts.apache.config

    assert (config.mpm, config.has_module("reqtimeout"), config.problems) == ("worker", True, ())
    assert (value(facts, "Timeout"), value(facts, "KeepAlive")) == ("2", None)


def test_a_unit_that_runs_httpd_itself_decides_alone(tmp_path):
    files = {
        RHEL: "<IfDefine UNIT>\nTimeout ${T}\n</IfDefine>\nKeepAliveTimeout ${K}\n",
        "/etc/sysconfig/httpd": "K=9\n",
        "/usr/lib/systemd/system/httpd.service": "[Service]\nExecStart=/usr/sbin/httpd $OPTIONS\n",
        "/etc/systemd/system/httpd.service.d/a.conf": "[Service]\nEnvironment=OPTIONS=-DUNIT T=4\n"
        "LimitNOFILE=infinity\n",
    }
    facts = facts_of_tree(tmp_path, files)
    limit = facts.apache.open_files

    assert value(facts, "Timeout") == "4"
    assert isinstance(value(facts, "KeepAliveTimeout"), Unknown)
    assert (limit.set_by, limit.setting.effective) == ("systemd", "unlimited")


@pytest.mark.parametrize(
    ("envvars", "limit"),
    [
        ("", "8192"),
        ("APACHE_ULIMIT_MAX_FILES='ulimit -n 65536'", "65536"),
        ("APACHE_ULIMIT_MAX_FILES=true", None),
    ],
)
def test_debians_script_beats_the_units_limit(tmp_path, envvars, limit):
    unit = "[Service]\nExecStart=/usr/sbin/apachectl start\nLimitNOFILE=99\n"
    files = {
        DEBIAN: "",
        "/etc/apache2/envvars": envvars,
        "/lib/systemd/system/apache2.service": unit,
    }
    effective = facts_of_tree(tmp_path, files).apache.open_files.setting.effective

    assert effective == limit if limit else isinstance(effective, Unknown)


@pytest.mark.parametrize(
    ("files", "version", "mpm"),
    [
        ({RHEL: "MaxClients 5\n"}, (2, 4), "prefork"),
        ({RHEL: "", "/etc/redhat-release": "CentOS release 6.10 (Final)"}, (2, 2), "prefork"),
        (
            {RHEL: "LockFile x", "/etc/sysconfig/httpd": "HTTPD=/usr/sbin/httpd.worker"},
            (2, 2),
            "worker",
        ),
        (
            {
                DEBIAN: EVENT,
                "/var/lib/dpkg/status": "Package: apache2\nStatus: install ok installed\n"
                "Priority: optional\nVersion: 2.4.29-1ubuntu4\n",
            },
            (2, 4, 29),
            "event",
        ),
    ],
)
def test_the_version_without_a_binary(tmp_path, files, version, mpm):
    config = facts_of_tree(tmp_path, files).apache.config

    assert (config.version, config.mpm) == (version, mpm)


def test_a_module_that_a_line_loads_is_not_taken_for_built_in(tmp_path):
    text = "<IfModule logio_module>\nTimeout 1\n</IfModule>\nLoadModule logio_module m.so\n"

    assert value(facts_of_tree(tmp_path, {"/web/httpd.conf": text}), "Timeout") is None


@pytest.mark.parametrize(
    "scheme", [each for each in SCHEMES if each.os_ids], ids=lambda each: each.name
)
def test_a_fresh_install_takes_advice_in_a_drop_in(tmp_path, scheme):
    facts = facts_of_tree(tmp_path, {"/etc/os-release": f'ID=x\nID_LIKE="y {scheme.os_ids[0]}"\n'})
    apache = facts.apache
    assert (apache.state, apache.layout.name, apache.config.problems) == (
        State.ABSENT,
        scheme.name,
        (),
    )
    assert {facts.managed[path] for path in apache.config.files} == {"the package"}

    again = facts_of_tree(tmp_path, {apache.layout.drop_ins[0]: "MaxRequestWorkers 50\n"})
    assert (again.apache.state, value(again, "MaxRequestWorkers")) == (State.ABSENT, "50")


def test_managed_files(tmp_path):
    files = {
        DEBIAN: "Include sites-enabled/*\nInclude plesk.conf.d/*\n",
        "/etc/apache2/sites-enabled/a": Link("../sites-available/a"),
        "/etc/apache2/sites-available/a": "# Ansible managed\n",
        "/etc/apache2/sites-enabled/own": "# Mine\n",
        "/etc/apache2/plesk.conf.d/server.conf": "",
        "/etc/apache2/envvars": "\n# This file is managed by Puppet\n",
        "/etc/fstab": "# DO NOT EDIT\n",
        "/usr/lib/sysctl.d/a.conf": "",
    }
    facts = facts_of_tree(tmp_path, files)

    assert facts.apache.layout.panel == "Plesk"
    assert facts.managed == {
        "/etc/apache2/sites-enabled/a": "Ansible",
        "/etc/apache2/sites-available/a": "Ansible",
        "/etc/apache2/plesk.conf.d/server.conf": "Plesk",
        "/etc/apache2/envvars": "Puppet",
        "/etc/fstab": "a generator",
        "/usr/lib/sysctl.d/a.conf": "the package",
    }


@pytest.mark.parametrize(
    ("header", "owner"),
    [
        ("\ufeff# Generated by Chef for web1\r\n", "Chef"),
        ("; File managed by Salt at <salt://php/www.conf>.\n", "Salt"),
        (
            "#ATTENTION!\n#\n#DO NOT MODIFY THIS FILE BECAUSE IT WAS GENERATED AUTOMATICALLY",
            "a generator",
        ),
        ("# Do NOT simply read the instructions in here\n", None),
        ("# The Puppet master's virtual host\n", None),
        ("# Certificates for chef.example.com are managed by hand\n", None),
        ("# Written by tuner. Edits will be overwritten.\n", None),
        ("Timeout 5\n# DO NOT EDIT\n", None),
    ],
)
def test_headers(header, owner):
    assert owner_in_header(header.encode()) == owner


def test_a_size_is_remembered_beside_the_winning_line(tmp_path):
    files = {
        DEBIAN: f"{EVENT}# tuner: {size_note('apache', 1 << 20)}\nMaxClients 25\nInclude b\n",
        "/etc/apache2/b": f"# tuner: {size_note('apache', 2 << 20)}\nMaxRequestWorkers 50\n",
    }

    assert facts_of_tree(tmp_path, files).remembered_bytes == {"apache": 2 << 20}


def test_the_command_line():
    words = ["-fa", "-k", "-d", "-DX", "-D", "Y", "-Tf", "b", "-C", "A 1", "-cB 2", "-d"]

    assert parse_arguments(words) == Arguments("b", "", ("X", "Y"), ("A 1",), ("B 2",))


@given(st.dictionaries(st.integers(0, 63) | st.integers(-2000, -1), st.integers(0, 255)))
def test_a_damaged_binary_gives_no_error(damage):
    data = bytearray(Path(require("apache2")).read_bytes())
    for position, byte in damage.items():
        data[position] = byte

    assert parse_build(bytes(data)).version[0] == 2


def test_xampp_starts_with_php(tmp_path):
    text = "<IfDefine PHP>\nLoadModule php_module modules/libphp.so\n</IfDefine>\n"

    assert facts_of_tree(tmp_path, {"/opt/lampp/etc/httpd.conf": text}).apache.config.has_mod_php


def test_oracle_variables_follow_from_the_path(tmp_path):
    home = "/u01/oracle/user_projects/domains/d/config/fmwconfig/components/OHS/instances/ohs1"
    root = "${ORACLE_INSTANCE}/config/fmwconfig/components/${COMPONENT_TYPE}/instances"
    text = f"DocumentRoot {root}/${{COMPONENT_NAME}}/htdocs\n"
    facts = facts_of_tree(tmp_path, {f"{home}/httpd.conf": text})

    assert facts.servers.main.document_root == f"{home}/htdocs"
