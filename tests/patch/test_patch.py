import subprocess

import pytest

from tests.support.advice import MAIN, SITE
from tests.support.programs import require
from tests.support.trees import Link
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.patch.proposal import propose
from tuner.patch.unified import unified_diff

RULE = "hostname-lookups"
COMMENT = b"# tuner: Was On. Workers waited for DNS."
PUPPET = "# This file is managed by Puppet.\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\thostnamelookups\t On \n# end", b"\t%s\n\thostnamelookups\t Off \n# end"),
        (b"# caf\xe9\r\nHostnameLookups On\r\n", b"# caf\xe9\r\n%s\r\nHostnameLookups Off\r\n"),
        (b"HostnameLookups On", b"%s\nHostnameLookups Off"),
        (b"\xef\xbb\xbfHostnameLookups On\n", b"\xef\xbb\xbf%s\nHostnameLookups Off\n"),
        (b'HostnameLookups \\\n  "On"\nTimeout 9\n', b"%s\nHostnameLookups Off\nTimeout 9\n"),
        (b"Hostname\\\nLookups On\n", b"%s\nHostnameLookups Off\n"),
        (b"# a\rb \x0c\nHostnameLookups On\n", b"# a\rb \x0c\n%s\nHostnameLookups Off\n"),
    ],
)
def test_an_edit_keeps_every_other_byte_and_patch_agrees(server, before, after):
    path = "/etc/apache2/sites-available/caf\u00e9 site.conf"
    link = Link("../sites-available/caf\u00e9 site.conf")
    host = server(files={path: before, "/etc/apache2/sites-enabled/a.conf": link})

    patch = host.patch(only=(RULE,))
    assert [(file.path, file.after) for file in patch.files] == [(path, after % COMMENT)]
    diff = unified_diff(patch.files)
    subprocess.run([require("patch"), "-sp1", "-d", host.root], input=diff, check=True)
    assert (host.root / path[1:]).read_bytes() == after % COMMENT


@pytest.mark.parametrize(
    ("path", "written"),
    [
        (SITE, "/etc/apache2/conf-enabled/zz-tuner.conf"),
        ("/etc/apache2/conf-enabled/zzz.conf", "/etc/apache2/sites-enabled/zz-tuner.conf"),
        ("/etc/apache2/sites-enabled/zzz.conf", MAIN),
    ],
)
def test_a_managed_line_is_overridden_from_where_it_wins(server, path, written):
    host = server(files={path: PUPPET + "HostnameLookups On\n"})

    assert [file.path for file in host.fix(RULE).files] == [written]


def test_a_line_that_a_macro_writes_is_overridden_in_place_of_the_macro(server):
    config = "<Macro Dns>\nHostnameLookups On\n</Macro>\n<VirtualHost *>\nUse Dns\n</VirtualHost>\n"
    host = server(config, modules=["macro"])

    host.fix(RULE)
    assert host.read(SITE).startswith(config.removesuffix("</VirtualHost>\n"))
    assert host.read(SITE).endswith("    HostnameLookups Off\n</VirtualHost>\n")


def test_a_managed_virtual_host_is_named_and_left_alone(server):
    host = server(PUPPET + "<VirtualHost *>\nHostnameLookups On\n</VirtualHost>\n")

    patch = host.patch(only=(RULE,))
    assert not patch.files
    assert "managed by Puppet" in patch.by_hand[0].reason


def test_a_file_that_two_hosts_include_is_edited_once(server):
    config = "<VirtualHost *>\nInclude common.conf\n</VirtualHost>\n" * 2
    host = server(config, files={"/etc/apache2/common.conf": "HostnameLookups On\n"})

    assert host.fix(RULE).files[0].after == COMMENT + b"\nHostnameLookups Off\n"


def test_a_line_keeps_its_variable(server):
    host = server("Define DNS On\nHostnameLookups ${DNS}\n")

    patch = host.patch(only=(RULE,), risky=True)

    assert not patch.files
    assert [x.reason for x in patch.by_hand] == [f"set DNS=Off at {SITE}:1"]


def test_a_second_edit_replaces_the_first_comment(server):
    host = server("MaxRequestWorkers 250\n", mpm="prefork", php="mod_php", memory="6G")

    host.fix("mpm-sizing")
    host.fix("mpm-sizing", memory_bytes=4 << 30)
    assert host.read(SITE).count("Was ") == 1


def test_a_change_that_the_command_line_would_override_is_not_written(server):
    selection = Selection(root=str(server().root), after=("HostnameLookups On",))

    patch = propose(selection, Options(only=(RULE,))).patch
    assert not patch.files
    assert "would override it" in patch.by_hand[0].reason
