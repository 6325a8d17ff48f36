"""A fork of the warm Python does what a new Python does."""

import pytest

from tests.support.command import tuner


def seen(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("args", [("diff", "--exit-code"), ("diff", "--memory", "café")])
def test_on_this_machine(server, args):
    args += ("--root", server("HostnameLookups On\n").root)

    cold = tuner(*args, PYTHONHASHSEED="random")

    assert cold.returncode
    assert seen(tuner(*args)) == seen(cold)


def test_in_a_sandbox(sandbox):
    box = sandbox()
    box.write("/etc/apache2/apache2.conf", "HostnameLookups On\n", append=True)
    box.run("sysctl", "net.core.somaxconn=17")
    box.start()
    args = ("recommend", "--format", "json", "--only", "hostname-lookups,listen-backlog")

    report = box.tuner(*args).stdout

    assert f'"pid": {box.apache_pid},' in report
    assert '"rule": "hostname-lookups"' in report
    assert '"current": "17"' in report


def test_as_another_user_elsewhere(sandbox):
    box = sandbox()
    args = ("probe", "--output", "host.json")
    options = {"user": "nobody", "cwd": "/srv", "check": False}

    cold = box.tuner(*args, env={"PYTHONHASHSEED": "random"}, **options)

    assert "permission denied" in cold.stderr
    assert seen(box.tuner(*args, **options)) == seen(cold)
    box.run("chown", "nobody", "/srv")
    box.tuner(*args, **options)
    assert box.path("/srv/host.json").owner() == "nobody"
