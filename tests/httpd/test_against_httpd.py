"""The real httpd is the judge."""

import http.client
import itertools
import os
import random
import re
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.httpd.differential import built, differential, run
from tests.httpd.generator import load
from tests.httpd.standard_table import installed_directives
from tests.support.programs import require
from tuner.host.live import LiveHost
from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.standard import DIRECTIVES
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.reader import read_config
from tuner.httpd.syntax.words import split_words

FOLDERS = ("a", "a/b", "a/b/c", "x", "x/b")
SECTIONS = (
    *("Directory /", "Directory {}", "Directory {}/a/", "Directory {}/a/b", "Directory {}/*/b"),
    *("Directory {}/[a-c]", "Directory {}//x/../a/b/c", "Directory ~ /b/", "DirectoryMatch ^{}/a"),
    *("DirectoryMatch c/$", "Directory {}/a*/?/c"),
)
OPTIONS = ("+Indexes", "-Indexes", "Indexes", "None", "All", "ExecCGI", "+ExecCGI", "All -Indexes")
OVERRIDES = ("AllowOverride None", "AllowOverride All", "AllowOverrideList Options", "")


@pytest.fixture(scope="module")
def apache2():
    return require("apache2")


def test_random_trees_read_as_httpd_reads_them(apache2):
    kinds, disagreements = differential(apache2, trees=120, seed=0)

    assert not disagreements, "\n".join(disagreements)
    assert min(kinds["refused"], kinds["accepted"], kinds["accepted, with clamping"]) >= 5


def test_words_split_as_httpd_splits_them(apache2, tmp_path):
    texts = ("".join(each).strip() for each in itertools.product("a \\\"'", repeat=5))
    # Define shows a word after httpd has unquoted it.
    single = [text for text in texts if len(words := split_words(text)) == 1 and words[0]]
    lines = [f"Define V{n} {text} " for n, text in enumerate(single)]
    (tmp_path / "c").write_text("\n".join([load("mpm_event"), "ErrorLog /dev/null", *lines, ""]))

    _, dump, errors = run(apache2, "-t", "-D", "DUMP_RUN_CFG", "-d", str(tmp_path), "-f", "c")

    theirs = re.findall(r"^Define: V\d+=(.*)$", dump, re.M)
    assert theirs == [split_words(line.strip())[2] for line in lines], errors


def test_each_listed_directive_belongs_to_the_module_that_httpd_says(apache2):
    owners = {}
    for identifier, names in installed_directives(apache2).items():
        for name in names:
            owners.setdefault(name, set()).add(identifier)
    listed = [(name, module) for module, names in DIRECTIVES.items() for name in names.split()]

    assert sum(name in owners for name, _ in listed) > 500
    assert [pair for pair in listed if pair[1] not in owners.get(pair[0], pair)] == []


def random_server(rng, top):
    lines = [f"Options {rng.choice(OPTIONS)}"] * (rng.random() < 0.3)
    lines += rng.sample(("KeepAliveTimeout 7", "KeepAliveTimeout 0", "MaxKeepAliveRequests 9"), 1)
    for opening in rng.sample(SECTIONS, 4):
        body = [f"Options {each}" for each in rng.sample(OPTIONS, rng.randrange(3))]
        body.append(rng.choice(OVERRIDES))
        lines += [f"<{opening.format(top)}>", *body, f"</{opening.split()[0]}>"]
    return lines


@contextmanager
def serving(apache2, top, port):
    command = [apache2, "-d", str(top), "-f", "httpd.conf", "-D", "FOREGROUND"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                time.sleep(0.02)
            yield
        finally:
            process.terminate()


def get(port, name, folder):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", f"/{folder}/", headers={"Host": name, "Connection": "keep-alive"})
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


@pytest.mark.parametrize("seed", range(3))
def test_directories_merge_and_hosts_inherit_as_in_a_running_httpd(apache2, seed):
    rng = random.Random(seed)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    # pytest's own directory is closed to the user that httpd's children become.
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        lines = [*map(load, ("mpm_prefork", "authz_core", "dir", "autoindex")), "ServerName main"]
        lines += [f"Listen 127.0.0.1:{port}", "ErrorLog log", "PidFile pid", f"DocumentRoot {top}"]
        lines += ["User #65534", "Group #65534"] * (os.geteuid() == 0)
        lines += ["DefaultRuntimeDir .", *random_server(rng, top), "KeepAliveTimeout 4"]
        for n in range(25):
            lines += [
                "<VirtualHost *>",
                f"ServerName h{n}",
                *random_server(rng, top),
                "</VirtualHost>",
            ]
        (top / "httpd.conf").write_text("\n".join(lines))
        for folder in FOLDERS:
            (top / folder).mkdir()
        servers = VirtualHosts(
            read_config(LiveHost(), Invocation("httpd.conf", name, *built(apache2)))
        )

        with serving(apache2, top, port):
            for host, folder in itertools.product(servers.vhosts, FOLDERS):
                ours = directory_config(host, f"{top}/{folder}")
                listing = get(port, host.name, folder)
                assert (listing.status == 200) == ("indexes" in ours.options), (host, folder)
                (top / folder / ".htaccess").write_text("Nonsense\n")
                assert (get(port, host.name, folder).status == 500) == ours.reads_htaccess
                (top / folder / ".htaccess").unlink()

                timeout, most = re.findall(r"\d+", listing.getheader("Keep-Alive"))
                assert most == host.setting("MaxKeepAliveRequests").effective
                # Without a line of its own, a host advertises one value and uses another.
                if host.own("KeepAliveTimeout"):
                    assert timeout == host.setting("KeepAliveTimeout").effective
