import json
import subprocess

import pytest

from tests.probe.machines import copied, sample
from tests.support.programs import require
from tests.support.trees import Link
from tuner.model.unknown import Unknown
from tuner.probe.system.fstab import parse_fstab
from tuner.probe.system.mounts import read_mounts

TABLE = """\
1 0 8:1 / / rw,relatime - ext4 /dev/sda1 rw,errors=remount-ro
2 1 8:2 / /srv/old rw - xfs /dev/sda2 rw
3 1 8:3 / /srv rw,noatime shared:1 master:2 - xfs /dev/sda3 rw
4 1 0:40 / /my\\040share rw - cifs //10.1.2.3/x rw,username=ann,addr=10.1.2.3,vers=3.1.1
5 1 8:1 /var/log /var/log rw,nosuid,relatime - ext4 /dev/sda1 rw
"""


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/srv/site/", "/srv"),
        ("/srvx", "/"),
        ("/srv/../etc", "/"),
        pytest.param("/srv/old/site", "/srv", id="hidden by a later mount"),
        pytest.param("/var/www/site", "/my share", id="through a link"),
        pytest.param("/var/log/a.log", "/", id="bound onto itself"),
    ],
)
def test_the_mount_under_a_path(tmp_path, path, target):
    host = copied(tmp_path, {"/proc/7/mountinfo": TABLE, "/var/www": Link("/my share")})

    (mount,) = read_mounts(host, [path], [path, "|logger"], 7)

    assert (mount.target, mount.document_roots, mount.logs) == (target, (path,), (path,))


def test_a_link_among_very_many_paths(tmp_path):
    host = copied(tmp_path, {"/proc/7/mountinfo": TABLE, "/srv/last": Link("/my share")})
    plain = tuple(f"/srv/{number}" for number in range(1000))

    mounts = read_mounts(host, [*plain, "/srv/last"], [], 7)

    held = {mount.target: mount.document_roots for mount in mounts}
    assert held == {"/srv": plain, "/my share": ("/srv/last",)}


def test_credentials_and_addresses_are_left_out(tmp_path):
    fstab = "//10.1.2.3/x /my\\040share cifs user=ann,password=73,,571,noatime 0 0\n"
    host = copied(tmp_path, {"/proc/self/mountinfo": TABLE, "/etc/fstab": fstab})

    (mount,) = read_mounts(host, ["/my share"], [], None)

    assert (mount.options, mount.fstab.options) == (("rw", "vers=3.1.1"), ("noatime",))
    assert (mount.fstab.source, mount.fstab.redacted) == ("(remote)", True)


def test_a_copied_tree_has_only_fstab(tmp_path):
    fstab = (
        "\ufeffUUID=1 / ext4 defaults 0 1\r\n"
        "nas:/x /mnt/nas/ nfs4 hard\r\n"
        "/mnt/nas/www\t/var/www\tnone\tbind 0 0\r\n"
        "/dev/sdb /var/log xfs noauto 0 0"
    )

    root, www = read_mounts(
        copied(tmp_path, {"/etc/fstab": fstab}), ["/var/www/a"], ["/var/log/a"], None
    )

    assert (root.logs, root.fstab.source, root.fstab.redacted) == (("/var/log/a",), "UUID=1", False)
    assert (www.type, www.fstab.origin.line) == ("nfs4", 3)
    assert isinstance(www.options, Unknown)


def test_no_table_at_all_is_unknown(tmp_path):
    assert isinstance(read_mounts(copied(tmp_path, {}), ["/var/www"], [], None), Unknown)


def test_fstab_samples_read_as_findmnt_reads_them(shared):
    findmnt = require("findmnt")
    paths = sorted((shared / "corpus/samples/fstab").iterdir())
    for path in paths:
        real = subprocess.run(
            [findmnt, "--json", "--fstab", "--tab-file", path], capture_output=True
        )
        if "broken" in path.name and not real.stdout:  # Newer versions refuse the whole file.
            continue
        expected = [
            (row["target"].rstrip("/") or "/", row["fstype"], "noatime" in row["options"])
            for row in json.loads(real.stdout)["filesystems"]
        ]

        entries = parse_fstab(path.read_text(), str(path))

        assert [(e.target, e.type, "noatime" in e.options) for e in entries] == expected, path
    assert paths


@pytest.mark.parametrize(
    ("name", "path", "kind", "atime"),
    [
        ("mountinfo", "/var/www", "ext3", "noatime"),
        ("mountinfo", "/home/user/www", "ext4", "noatime"),
        ("mountinfo", "/mnt/sounds", "cifs", "relatime"),
        ("mountinfo", "/dev/hugepages/x", "hugetlbfs", "relatime"),
        ("mountinfo_btrfs", "/var/cache/x", "btrfs", "noatime"),
        ("mountinfo_btrfs", "/var/www", "btrfs", "relatime"),
    ],
)
def test_mountinfo_samples(shared, tmp_path, name, path, kind, atime):
    host = copied(tmp_path, {"/proc/self/mountinfo": sample(shared, f"proc/util-linux-{name}")})

    (mount,) = read_mounts(host, [path], [], None)

    assert (mount.type, atime in mount.options) == (kind, True)
    assert "192.168" not in repr(mount)
