import subprocess

import pytest

from tests.support.programs import require

ROOT = "DocumentRoot /srv/www\n"


def fstab(options, kind="ext4"):
    return {"/etc/fstab": f"UUID=1 / ext4 noatime 0 1\nUUID=2\t/srv  {kind}  {options}\t0 2\n"}


class TestNoatime:
    RULE = "noatime"

    def test_fires_and_patches_only_the_options(self, server):
        host = server(ROOT, files=fstab("nodev,relatime,x-keep"))

        host.fix(self.RULE)
        assert host.read("/etc/fstab").endswith("\nUUID=2\t/srv  ext4  nodev,x-keep,noatime\t0 2\n")

    def test_without_risky_it_is_only_a_commented_snippet(self, server):
        patch = server(ROOT, files=fstab("defaults")).patch(only=(self.RULE,))

        snippet = patch.snippets["fstab.snippet"]
        assert not patch.files
        assert "# UUID=2 /srv ext4 defaults,noatime\n" in snippet
        assert all(line.startswith("#") for line in snippet.splitlines())

    @pytest.mark.parametrize("files", [fstab("noatime"), fstab("ro"), fstab("rw", "nfs")])
    def test_quiet(self, server, files):
        assert not server(ROOT, files=files).check(self.RULE).items


class TestMountOptions:
    RULE = "mount-options"

    @pytest.mark.parametrize(
        ("kind", "options", "wanted", "activate"),
        [
            ("ext4", "nodev,sync", "nodev", "remount"),
            ("ext4", "data=journal", "defaults", "none"),
            ("xfs", "noatime,logbufs=2", "noatime", "none"),
            ("xfs", "nobarrier,inode64", "inode64", "remount"),
        ],
    )
    def test_fires(self, server, kind, options, wanted, activate):
        host = server(ROOT, files=fstab(options, kind), sysctls={"kernel.osrelease": "5.14.0"})

        (decision,) = host.check(self.RULE).decisions
        assert (decision.value, decision.change.activate.value) == (wanted, activate)
        host.fix(self.RULE)

    def test_a_feature_in_fstab_is_critical(self, server):
        (item,) = server(ROOT, files=fstab("dir_index")).check(self.RULE).items

        assert item.severity.value == "critical"

    def test_shares_one_line_with_noatime(self, server):
        host, both = server(ROOT, files=fstab("sync,nodev,dir_index")), (self.RULE, "noatime")

        assert host.changes(only=both, risky=True) == {"options": "nodev,noatime"}
        assert host.changes("noatime") == {"options": "sync,nodev,dir_index,noatime"}
        assert host.patch(only=both).snippets["fstab.snippet"].count("# UUID=2") == 1

    def test_findmnt_accepts_the_patched_file(self, server, tmp_path):
        root = tmp_path / "my site"
        root.mkdir()
        target = str(root).replace(" ", "\\040")
        line = f"/dev/null {target} ext4 sync,dir_index 0 0\n"
        host = server(f'DocumentRoot "{root}"\n', files={"/etc/fstab": line})
        host.apply(only=(self.RULE, "noatime"), risky=True)

        findmnt = [require("findmnt"), "--tab-file", host.root / "etc/fstab"]
        verified = subprocess.run(
            [*findmnt, "--verify"], capture_output=True, text=True, check=False
        )
        assert verified.returncode == 0, verified.stdout
        listed = subprocess.check_output([*findmnt, "-no", "TARGET,OPTIONS"], text=True)
        assert listed.rsplit(maxsplit=1) == [str(root), "noatime"]

    @pytest.mark.parametrize(
        "files",
        [fstab("defaults"), fstab("logbufs=8", "xfs"), fstab("sync,async"), fstab("sync", "nfs")],
    )
    def test_quiet(self, server, files):
        assert not server(ROOT, files=files).check(self.RULE).items
