import json

import pytest

from tuner.host.root import RootHost
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.htaccess import read_access_file
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.reader import read_config
from tuner.model.errors import InputError


def read_root(shared, expected, name):
    args = expected["args"]
    invocation = Invocation(
        expected["main_config"],
        args.get("server_root", "/"),
        version=tuple(map(int, args.get("httpd_version", "2.4").split("."))),
        static_modules=tuple(f"{short}_module" for short in args.get("builtin_modules", ())),
        defines=tuple(args.get("defines", ())),
        env=args.get("env", {}),
        default_mpm=None if expected.get("mpm_known", True) else expected["mpm"],
        windows="drive" in args,
    )
    return read_config(RootHost(str(shared / "corpus/roots" / name)), invocation)


def test_every_real_tree_gives_the_expected_values_files_and_lines(shared):
    paths = sorted((shared / "corpus/expected").glob("*.json"))
    assert paths
    for path in paths:
        expected = json.loads(path.read_text())
        config = read_root(shared, expected, path.stem)
        servers = VirtualHosts(config)

        written = {
            name: {"value": s.value, "file": s.origin.file, "line": s.origin.line}
            for name, s in servers.tunables().items()
            if s.value is not None and name != "EnableMMAP"  # The corpus does not list it.
        }
        assert written == expected["settings"], path.stem
        assert (config.mpm, len(servers.vhosts)) == (expected["mpm"], expected["vhosts"]), path.stem
        fatal = [problem for problem in config.problems if problem.fatal]
        assert len(fatal) == ("would refuse" in expected["notes"]), (path.stem, fatal)


@pytest.mark.parametrize("kind", ["apache-syntax", "apache-defaults"])
def test_every_sample_is_read_or_refused_with_its_line(shared, kind):
    folder = shared / "corpus/samples" / kind
    samples = [path for path in folder.rglob("*") if path.is_file() and ".conf" in path.name]
    assert samples
    for path in samples:
        try:
            invocation = Invocation(path.name, "/", static_modules=("ssl_module",))
            config = read_config(RootHost(str(path.parent)), invocation)
        except InputError as error:
            refused = error
        else:
            assert VirtualHosts(config).tunables()
            continue
        assert refused.line, refused
        assert "failing" in str(path), refused


def test_every_htaccess_sample_is_read(shared):
    samples = sorted((shared / "corpus/samples/htaccess").iterdir())
    assert samples
    for path in samples:
        assert read_access_file(path.read_bytes(), path.name)[0]
