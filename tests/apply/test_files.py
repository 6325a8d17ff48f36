"""apply and rollback where no server runs: roots, saved plans, staging and odd files."""

import json
import os
import sys
from functools import partial

import pytest

from tests.apply.hosts import DROP_IN, MPM, SITE, etc_state, outcome, pins, saved_plan, tree_state
from tests.support import advice, command
from tests.support.trees import write_tree
from tuner.apply.history import unfinished_notice
from tuner.apply.model import FileRecord
from tuner.apply.storage.files import put_in_place
from tuner.apply.storage.tree import WritableTree
from tuner.host.root import RootHost

DNS = ("--only", "hostname-lookups")
WITHOUT_MOUNTS = ("setpriv", "--bounding-set=-sys_admin", sys.executable, "-m", "tuner")


def tuner(*args, status=0):
    done = command.tuner(*args)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def root(server):
    return server("HostnameLookups On\n").root


def site(root):
    return root / advice.SITE[1:]


def test_a_root_keeps_its_own_journal_and_gets_its_bytes_back(root):
    site(root).write_bytes(b"# caf\xe9\r\nHostnameLookups On")
    os.link(site(root), root / "etc/twin")
    first = tree_state(root / "etc")

    assert "needs --yes" in tuner("apply", "--root", root, *DNS, status=2)
    assert tree_state(root / "etc") == first
    assert not (root / "var/lib/tuner/journal/000001").exists()
    tuner("apply", "--yes", "--root", root, *DNS)
    assert (root / "etc/twin").read_bytes().endswith(b"HostnameLookups Off")
    assert (root / "var/lib/tuner/journal/000001/0.before").stat().st_mode & 0o777 == 0o600
    assert unfinished_notice(RootHost(str(root))) is None
    tuner("rollback", "--yes", "--root", root)

    assert tree_state(root / "etc") == first


def test_an_edit_is_overwritten_only_with_force_and_is_kept(root, tmp_path):
    where, first = ("--yes", "--root", root, "--state-dir", tmp_path), site(root).read_text()
    tuner("apply", *where, *DNS)
    site(root).write_text("Timeout 9\n")

    assert "changed after apply 1" in tuner("rollback", *where, status=3)
    assert site(root).read_text() == "Timeout 9\n"
    tuner("rollback", "--force", *where)

    assert site(root).read_text() == first
    assert (tmp_path / "journal/000001/0.edited").read_text() == "Timeout 9\n"


def test_a_saved_plan_is_refused_once_any_file_has_changed(root, tmp_path):
    site(root).write_bytes(b"# caf\xe9\nHostnameLookups On\nIncludeOptional /etc/apache2/zz*\n")
    tuner("generate", "--root", root, "--out", tmp_path, *DNS)
    apply = ("apply", "--yes", "--root", root, "--plan", tmp_path / "plan.json")
    assert (tmp_path / "plan.json").stat().st_mode & 0o777 == 0o600

    (added := site(root).with_name("zz.conf")).write_text("Timeout 9\n")
    assert "zz.conf; make the plan again" in tuner(*apply, status=2)
    added.unlink()
    tuner(*apply)

    assert site(root).read_bytes() == (tmp_path / advice.SITE[1:]).read_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"format": 2}, "has format 2 and this tuner reads 1"),
        ({"effects": [1]}, "plan is damaged at 'effects.0'"),
        ({"tuner": "journal"}, "not a tuner plan"),
        ({"files": [{"path": "/etc/../x", "before": None, "after": ""}]}, "not a plain"),
        ({"files": [{"path": "/etc/cron.d/x", "before": None, "after": ""}]}, "not a file of"),
    ],
)
def test_a_damaged_plan_is_refused(root, tmp_path, damage, cause):
    tuner("generate", "--root", root, "--out", tmp_path, *DNS)
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | damage))

    assert cause in tuner("apply", "--yes", "--root", root, "--plan", plan, status=2)


def test_generate_removes_an_earlier_runs_files_and_no_others(root, tmp_path):
    tuner("generate", "--root", root, "--out", tmp_path, *DNS)
    (tmp_path / "notes").write_text("mine")

    tuner("generate", "--root", root, "--out", tmp_path, "--only", "mpm-clamped")

    assert sorted(os.listdir(tmp_path)) == ["fstab.snippet", "notes", "plan.json"]


def test_a_snapshot_is_refused():
    assert "run this on the host" in tuner("apply", "--yes", "--snapshot", "host.json", status=2)


@pytest.mark.parametrize("staging", ["copy", "namespace"])
def test_the_staged_files_go_through_the_real_tests(sandbox, tmp_path, staging):
    box = sandbox(php="fpm")
    run = partial(box.run, *WITHOUT_MOUNTS) if staging == "copy" else box.tuner
    box.write(SITE, "IncludeOptional /etc/apache2/conf-enabled/*.more\n", append=True)
    first, pool = etc_state(box), f"/etc/php/{box.php_version}/fpm/pool.d/zz-tuner.conf"
    option, path = saved_plan(box, tmp_path, {})
    plan = json.loads(path.read_text())

    for name, text, said in [
        ("/etc/apache2/conf-enabled/a.more", "LogLevel nonsense\n", "test of Apache would fail"),
        (DROP_IN, "MaxRequestWorkers 1010\n", "new warning: AH00513"),
        (pool, "[www]\npm.max_children = 2\n", "-fpm would fail"),
    ]:
        files = [{"path": name, "before": None, "after": text}]
        path.write_text(json.dumps(plan | {"files": files}))
        done = run("apply", "--yes", option, path, check=False)
        assert (done.returncode, said in done.stderr) == (3, True), done.stderr
    assert etc_state(box) == first
    assert not box.path("/var/lib/tuner").exists()

    good = pins(tmp_path, apache={"Timeout": 77}, php_fpm={"www": {"pm.max_children": 7}})
    assert run("apply", "--yes", *good).stderr.count("pass the test") == 2
    assert (box.apache_pid, box.fpm_pid) == (None, None)


def test_a_tree_anywhere_with_a_mounted_file_and_a_directory_that_is_read_whole(sandbox):
    box, modules = sandbox(), "/usr/lib/apache2/modules"
    main = f"LoadModule mpm_event_module {modules}/mod_mpm_event.so\nErrorLog /srv/log\n"
    box.write("/srv/a b/httpd.conf", f'{main}Listen 81\nInclude "/srv/a b/parts"\n')
    box.write("/srv/a b/parts/dns", "")
    box.write("/srv/real", "HostnameLookups On\n")
    box.run("mount", "--bind", "/srv/real", "/srv/a b/parts/dns")

    outcome(box, "apply", "--config", "/srv/a b/httpd.conf", *DNS)
    assert box.read("/srv/real").endswith("HostnameLookups Off\n")
    (record,) = json.loads(box.read("/var/lib/tuner/journal/000001/entry.json"))["files"]
    assert os.path.dirname(record["scratch"]) == "/srv/a b"
    outcome(box, "rollback")

    assert box.read("/srv/real") == "HostnameLookups On\n"


def test_more_logs_than_descriptors_are_refused(sandbox, tmp_path):
    box = sandbox()
    box.write("/etc/apache2/envvars", "APACHE_ULIMIT_MAX_FILES='ulimit -n 64'\n", append=True)
    box.start()
    plan = saved_plan(box, tmp_path, {MPM: "CustomLog /var/log/apache2/x common\n" * 70})

    assert "limit of 64 descriptors" in outcome(box, "apply", *plan, status=3)["error"]


def test_a_temporary_file_outside_a_private_directory_is_private(tmp_path, monkeypatch):
    write_tree(tmp_path, {"/etc/private/site.conf": "old"})
    (tmp_path / "etc/private").chmod(0o700)
    modes, rename = [], WritableTree.rename

    def noting_rename(tree, source, path):
        modes.append(tree.attributes(source).mode)
        rename(tree, source, path)

    monkeypatch.setattr(WritableTree, "rename", noting_rename)
    tree, path = WritableTree(str(tmp_path)), "/etc/private/site.conf"
    put_in_place(tree, [(FileRecord(path, "/etc/.tuner-0.tmp", tree.attributes(path)), b"new")])

    assert (modes, tree.attributes(path).mode, tree.read(path)) == ([0o600], 0o644, b"new")
