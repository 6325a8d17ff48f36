"""The commands that tuner prints, pasted into a shell."""

import re
import sys

import pytest

from tests.apply.hosts import BURST, pins

TUNER = (sys.executable, "-m", "tuner")


def printed(box, *args):
    done = box.tuner("diff", *args)
    return re.findall(r"^ {7}(\S.*)", (done.stdout + done.stderr).rpartition("  1. ")[2], re.M)


def paste(box, lines, shell="sh"):
    return box.run(shell, input="\n".join(lines) + "\n", check=False).returncode


@pytest.mark.parametrize("shell", ["sh", pytest.param("bash", marks=pytest.mark.slow)])
def test_the_stop_and_start_leaves_apache_up_and_so_do_broken_files(sandbox, shell):
    box = sandbox()
    # A logger that lingers makes the stop outlast its command, as a busy server does.
    logger = "CustomLog \"|$trap '' TERM; cat >/dev/null; sleep 1\" common\n"
    box.write("/etc/apache2/conf-enabled/slow.conf", logger)
    box.start()
    old, lines = box.apache_pid, printed(box, *BURST)

    assert paste(box, lines, shell) == 0
    box.wait_for(lambda: box.apache_pid not in (old, None), "the start")
    assert box.get("/").status == 200

    box.write("/etc/apache2/conf-enabled/slow.conf", "Nonsense\n")
    assert paste(box, lines, shell) != 0
    assert box.get("/").status == 200


def test_servers_started_by_hand_get_no_systemctl_and_a_reload_that_can_be_repeated(
    sandbox, tmp_path
):
    box = sandbox(php="fpm")
    box.write("/var/www/html/a.php", "done")
    box.start()
    box.path("/run/systemd/system").mkdir(parents=True)  # systemd runs, and has units for both.
    log = f"/var/log/php{box.php_version}-fpm.log"

    assert "systemctl" not in " ".join(printed(box, *BURST))
    box.tuner("generate", "--target", "ansible", "--out", tmp_path / "out", *BURST)
    (variables,) = (tmp_path / "out").glob("roles/*/vars/main.yml")
    assert "apache2ctl" in variables.read_text()
    assert "systemctl" not in variables.read_text()

    lines = printed(box, *pins(tmp_path, php_fpm={"www": {"pm.max_children": 7}}))
    for starts in (2, 3):
        assert paste(box, lines) == 0
        box.wait_for(lambda: box.read(log).count("ready to handle") == starts, "the reload")  # noqa: B023
    box.write(f"/etc/php/{box.php_version}/fpm/pool.d/www.conf", "nonsense = 1\n", append=True)
    assert paste(box, lines) != 0
    assert box.get("/a.php").body == b"done"


@pytest.mark.parametrize("first_process", ["exec apache2", "apache2ctl"])
def test_nothing_that_is_printed_ends_a_container(sandbox, first_process):
    box = sandbox("prefork", "mod_php")
    script = f". /etc/apache2/envvars; {first_process} -DFOREGROUND; exit"
    apart = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
    with box.popen(*apart, "sh", "-c", script) as container:
        try:
            count = ("pgrep", "--count", "--exact", "apache2")
            box.wait_for(lambda: int(box.run(*count, check=False).stdout) > 2)
            inner = box.run("pgrep", "--oldest", "--exact", "apache2").stdout.strip()
            enter = ("nsenter", f"--target={inner}", "--pid", "--mount", *TUNER)
            runs = [
                box.run(*enter, *args, check=False)
                for args in (("diff", *BURST), ("diff", "--with", "mpm-choice", *BURST))
            ]
        finally:
            container.kill()

    diff, advice = (" ".join((done.stdout + done.stderr).split()) for done in runs)
    assert "a short outage" in diff
    assert "a short outage" in advice
    assert not re.search(r"ctl stop|-k stop|apache2\S* restart|restart apache2", diff + advice)
