import pytest

from tests.support.trees import write_tree
from tuner.host.root import RootHost
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.reader import read_config

MAIN = "/etc/httpd.conf"


@pytest.fixture
def read(tmp_path_factory):
    """Read a main file, with others beside it and `Invocation` fields changed at will."""

    def read(text, files=None, host=RootHost, **options):
        root = write_tree(tmp_path_factory.mktemp("root"), {MAIN: text, **(files or {})})
        defaults = {"version": (2, 4, 62), "mpm": "event", "static_modules": ("macro_module",)}
        return read_config(host(str(root)), Invocation(MAIN, "/etc", **{**defaults, **options}))

    return read


@pytest.fixture
def servers(read):
    return lambda *args, **options: VirtualHosts(read(*args, **options))
