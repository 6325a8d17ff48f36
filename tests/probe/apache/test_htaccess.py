import os

import pytest

from tests.support.probing import facts_of, facts_of_tree
from tests.support.programs import unavailable
from tests.support.trees import Link, write_tree
from tuner.model.unknown import Unknown
from tuner.probe.apache.htaccess import scan as access_files

MAIN = "/etc/apache2/apache2.conf"
SITE = {MAIN: "DocumentRoot /www/html\n<Directory />\nAllowOverride None\n</Directory>\n"}
TENANT = 12345


def paths(scan):
    return [file.path for file in scan.files]


def give_away(path):
    if os.geteuid() != 0:
        unavailable("only root can give a file to another user")
    os.chown(path, TENANT, TENANT, follow_symlinks=False)


def test_finds_files_above_and_below_even_where_they_are_ignored(tmp_path):
    names = ["/.htaccess", "/www/.htaccess", "/www/html/.htaccess", "/www/html/a/b/.htaccess"]
    files = {**SITE, **dict.fromkeys([*names, "/www/other/.htaccess"], "Require all denied\n")}
    (scan,) = facts_of_tree(tmp_path, files).access_scans

    assert (scan.root, paths(scan), scan.incomplete) == ("/www/html", names, ())
    assert scan.files[-1].directives[0].args == ("all", "denied")


def test_other_names_and_other_trees(tmp_path):
    text = (
        "AccessFileName .acl\nAlias /a /alias\nAlias /off /off\n"
        "<Directory /off>\nAllowOverride None\n</Directory>\n"
        "<Directory /home/*/web>\nAllowOverride All\n</Directory>\n"
    )
    names = ["/alias/.acl", "/alias/.htaccess", "/off/.acl", "/home/ann/web/.acl"]
    scans = facts_of_tree(tmp_path, {MAIN: text, **dict.fromkeys(names, "")}).access_scans

    assert [paths(scan) for scan in scans] == [["/alias/.acl"], ["/home/ann/web/.acl"]]


def test_follows_no_link_and_reads_nothing_odd(tmp_path):
    files = {
        **SITE,
        "/private/.htaccess": "Secret\n",
        "/www/html/out": Link("/private"),
        "/www/html/a/.htaccess": Link("/private/.htaccess"),
        "/www/html/b/.htaccess": "#" * (access_files.MAX_ACCESS_FILE_BYTES + 1),
        "/www/html/c/.htaccess": "<Files x>\n",
    }
    os.mkfifo(write_tree(tmp_path, files) / "www/html/.htaccess")
    (tmp_path / "private").chmod(0o700)
    facts = facts_of(root=str(tmp_path))
    (scan,) = facts.access_scans

    for file, word in zip(scan.files, ["FIFO", "link", "limit", "not closed"]):
        assert word in file.directives.reason
        assert file.directives in facts.unread
    assert len(scan.files) == 4
    assert "/www/html/out is a link" in scan.incomplete[0].reason


@pytest.mark.parametrize(
    ("path", "change", "read", "writable"),
    [
        ("etc/app", os.stat, True, False),
        ("etc/app", give_away, True, True),
        ("etc/app/rules", give_away, True, True),
        ("etc/app/rules", lambda path: path.chmod(0o640), False, True),
        ("www/html/.htaccess", give_away, False, True),
    ],
)
def test_follows_roots_link_to_a_public_file(tmp_path, path, change, read, writable):
    if os.geteuid() != 0:
        unavailable("only root can make a link of root's")
    files = {
        "/etc/app/rules": "Require all denied\n",
        "/www/html/.htaccess": Link("/etc/app/rules"),
    }
    change(write_tree(tmp_path, {**SITE, **files}) / path)
    ((file,),) = (scan.files for scan in facts_of(root=str(tmp_path)).access_scans)

    assert (not isinstance(file.directives, Unknown), file.writable_by_app) == (read, writable)


@pytest.mark.parametrize("open_up", [give_away, lambda path: path.chmod(0o777)])
def test_refuses_a_hard_link_to_another_users_file(tmp_path, open_up):
    write_tree(tmp_path, {**SITE, "/secret": "Secret\n", "/www/html/index.html": ""})
    os.link(tmp_path / "secret", tmp_path / "www/html/.htaccess")
    open_up(tmp_path / "www/html")
    (scan,) = facts_of(root=str(tmp_path)).access_scans

    assert isinstance(scan.files[0].directives, Unknown)
    assert scan.writable_by_app


def test_a_document_root_may_be_a_link_but_not_a_tenants_to_others_files(tmp_path):
    files = {**SITE, "/www/html": Link("/releases/5"), "/releases/5/.htaccess": ""}
    (scan,) = facts_of_tree(tmp_path, files).access_scans
    assert paths(scan) == ["/www/html/.htaccess"]

    give_away(tmp_path / "www/html")
    (scan,) = facts_of(root=str(tmp_path)).access_scans
    assert (paths(scan), len(scan.incomplete), scan.writable_by_app) == ([], 1, False)


@pytest.mark.parametrize("bound", ["MAX_DIRECTORIES", "MAX_ENTRIES"])
def test_a_large_tree_does_not_starve_a_small_one(tmp_path, monkeypatch, bound):
    monkeypatch.setattr(access_files, bound, 10)
    files = {
        MAIN: "DocumentRoot /big\n<VirtualHost *>\nDocumentRoot /small\n</VirtualHost>\n",
        "/small/a/b/.htaccess": "",
        **{f"/big/{n}/file": "" for n in range(30)},
    }
    big, small = facts_of_tree(tmp_path, files).access_scans

    assert "limit" in big.incomplete[0].reason
    assert (paths(small), small.incomplete) == (["/small/a/b/.htaccess"], ())
