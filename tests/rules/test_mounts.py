import pytest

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
