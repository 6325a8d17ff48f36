import os
import socket

import pytest

from tests.support.trees import Link, write_tree
from tuner.host.live import LiveHost
from tuner.host.overlay import OverlayHost
from tuner.host.root import RootHost
from tuner.host.view import HostView
from tuner.model.unknown import Unknown

TREE = {
    "/etc/passwd": "inside",
    "/etc/absolute": Link("/etc/passwd"),
    "/etc/climbing": Link("../../../../../etc/passwd"),
    "/etc/chain": Link("absolute"),
    "/etc/loop": Link("loop"),
    "/etc/masked": Link("/dev/null"),
    "/alias": Link("etc"),
}
NAMES = ["/etc/absolute", "/etc/climbing", "/etc/chain", "/../../etc/passwd", "/alias/passwd"]


@pytest.fixture
def root(tmp_path):
    return RootHost(str(write_tree(tmp_path, TREE)))


@pytest.mark.parametrize("path", NAMES)
def test_links_and_dots_stay_inside_the_root(root, path):
    assert root.read_text(path) == "inside"
    assert root.real_path(path) == HostView(root).real_path(path) == "/etc/passwd"
    assert isinstance(root.read_bytes(path, follow=False), Unknown)


def test_absent_differs_from_unreadable(root, tmp_path):
    os.mkfifo(tmp_path / "fifo")

    assert root.read_bytes("/nothing") is None
    assert root.read_bytes("/etc/masked") == b""
    for path in ("/fifo", "/etc", "/etc/loop", "/a\0b"):
        assert isinstance(root.read_bytes(path), Unknown)
    assert "limit" in root.read_bytes("/etc/passwd", limit_bytes=3).reason
    assert "device" in LiveHost().read_bytes("/dev/zero").reason


def test_an_overlay_shows_through_links_and_in_listings(root):
    host = OverlayHost(root, {"/etc/chain": b"new", "/alias/d/added": b"more"})

    assert host.read_text("/etc/passwd") == host.read_text("/etc/climbing") == "new"
    assert [entry.name for entry in host.list_dir("/etc/d")] == ["added"]
    assert host.is_file("/etc/d/added")
    assert root.read_text("/etc/passwd") == "inside"


def test_listeners_show_their_queue():
    with socket.create_server(("127.0.0.1", 0), backlog=7) as server:
        address = server.getsockname()
        with socket.create_connection(address):
            listeners = LiveHost().listeners()
        assert (address[1], 7, 1, os.fstat(server.fileno()).st_ino, 0) in listeners
