"""apply and rollback on a running Apache and PHP-FPM."""

import fcntl
import json
import os
import pty
import re
import subprocess
import sys

import psutil
import pytest

from tests.apply.hosts import BURST, DROP_IN, MPM, SITE, etc_state, outcome, pins, saved_plan
from tests.apply.traffic import load
from tests.support.sandbox import ERROR_LOG

SLOW = "<?php $t = microtime(true) + $_GET['s']; while (microtime(true) < $t) usleep(5000); ?>done"
TUNER = (sys.executable, "-m", "tuner")


@pytest.fixture
def box(sandbox):
    running = sandbox()
    running.start()
    return running


@pytest.fixture
def php(sandbox):
    running = sandbox(php="fpm")
    running.write("/var/www/html/slow.php", SLOW)
    running.start()
    return running


def test_apply_again_and_rollback_leave_the_first_tree(php):
    php.run("sh", "-c", f"chmod 640 {MPM}; chgrp www-data {MPM}")
    os.setxattr(php.path(MPM), "user.note", b"kept")
    first, apache = etc_state(php), php.apache_pid

    refused = outcome(php, "apply", *BURST, status=2)
    assert "--allow-restart" in refused["error"]
    assert (etc_state(php), php.apache_pid) == (first, apache)
    assert not php.path("/var/lib/tuner").exists()

    applied = outcome(php, "apply", "--allow-restart", *BURST)
    assert [x["action"] for x in applied["steps"]] == ["reload-php-fpm", "restart"]
    wanted = {change["name"]: change["to"] for change in applied["changes"]}
    assert len(php.status()["Scoreboard"]) == int(wanted["MaxRequestWorkers"])
    path = str(php.path(MPM))
    assert etc_state(php)[path][:-1] == first[path][:-1]
    assert php.path("/var/lib/tuner").stat().st_mode & 0o777 == 0o700
    assert outcome(php, "apply", *BURST)["result"] == "nothing-to-do"

    assert "--allow-restart" in outcome(php, "rollback", status=2)["error"]
    outcome(php, "rollback", "--allow-restart")
    assert etc_state(php) == first
    assert len(php.status()["Scoreboard"]) == 150
    assert php.get("/slow.php?s=0").body == b"done"
    (entry,) = json.loads(php.tuner("history", "--format", "json").stdout)["entries"]
    assert entry["status"] == "rolled-back"


def test_a_reload_plan_loses_no_request_where_a_plain_reload_does(php, tmp_path):
    plan = pins(tmp_path, apache={"Timeout": 77}, php_fpm={"www": {"pm.max_children": 7}})
    paths = ("/", "/", "/slow.php?s=0.4", "/slow.php?s=0.3", "/slow.php?s=0")

    with load(php, *paths) as answers:
        steps = outcome(php, "apply", *plan)["steps"]
        outcome(php, "rollback")
    assert [step["action"] for step in steps] == ["reload-php-fpm", "reload"]
    assert list(answers) == [(200, True)]

    with load(php, *paths) as answers:
        php.wait_for(lambda: sum(answers.values()) > 30)
        php.run("sh", "-c", f"kill -USR2 {php.fpm_pid}")
    assert set(answers) - {(200, True)}


def test_a_printed_reload_says_that_it_cuts_requests_and_its_remedy_works(php, tmp_path):
    plan = pins(tmp_path, php_fpm={"www": {"pm.max_children": 7}})
    main_file = f"/etc/php/{php.php_version}/fpm/php-fpm.conf"

    def said(*args):
        done = php.tuner(*args, *plan)
        return " ".join((done.stdout + done.stderr).split())

    def reload():
        php.write("/var/log/php-fpm.log", "")
        php.run("sh", "-c", f"kill -USR2 {php.fpm_pid}")
        php.wait_for(lambda: "ready to handle" in php.read("/var/log/php-fpm.log"), "the reload")

    assert f"process_control_timeout = 10s in {main_file}" in said("diff")
    own = "[global]\nprocess_control_timeout = 10s\nerror_log = /var/log/php-fpm.log\n"
    php.write(main_file, own, append=True)
    reload()
    with load(php, "/slow.php?s=0.2", "/slow.php?s=0.3") as answers:
        php.wait_for(lambda: sum(answers.values()) > 1)
        reload()
    assert list(answers) == [(200, True)]
    assert "kills" not in (caution := said("diff"))
    assert "cuts short a page that waits in sleep()" in caution


def test_an_edit_that_was_never_loaded_is_named_before_and_after_it_breaks_the_site(box, tmp_path):
    edit = "/etc/apache2/conf-enabled/unloaded.conf"
    outcome(box, "apply", *pins(tmp_path, apache={"Timeout": 77}))
    box.write(edit, "<Location />\nRequire all denied\n</Location>\n")

    (note,) = outcome(box, "rollback", "--dry-run")["notes"]
    failed = outcome(box, "apply", *pins(tmp_path, apache={"Timeout": 78}), status=3)

    assert f"take effect too: {edit}. " in note
    assert failed["notes"] == [note]
    assert failed["error"].endswith(f"earlier edits that were loaded too: {edit}")


@pytest.mark.parametrize("activate", ["reload", "restart"])
def test_what_passes_the_test_but_cannot_start_is_rolled_back(box, tmp_path, activate):
    # A host name, since a busy port at an address is refused beforehand.
    plan = saved_plan(box, tmp_path, {DROP_IN: "Listen sandbox.test:8099\n"}, activate=activate)
    first = etc_state(box)

    with box.socket() as squatter:
        squatter.bind(("127.0.1.1", 8099))
        squatter.listen()
        failed = outcome(box, "apply", "--allow-restart", *plan, status=3)

    assert failed["result"] == "undone"
    assert "AH00072" in failed["error"]
    assert etc_state(box) == first
    assert box.get("/").status == 200


def test_a_risky_change_that_opens_a_denied_path_is_rolled_back(sandbox, tmp_path):
    box = sandbox()
    box.write("/var/www/html/private/.htaccess", "Require all denied\n")
    box.write("/var/www/html/private/dump.sql", "secret")
    box.write("/var/www/html/private/index.php", "")
    box.write(SITE, "<Directory /var/www>\nAllowOverride All\n</Directory>\n", append=True)
    box.start()
    opening = {SITE: "<Directory /var/www>\nAllowOverride None\n</Directory>\n"}
    plan = saved_plan(box, tmp_path, opening, risky=["allow-override"])

    assert "add --risky" in outcome(box, "apply", *plan, status=2)["error"]
    failed = outcome(box, "apply", "--risky", *plan, status=3)

    assert "/private/dump.sql gave 403 and now gives 200" in failed["error"]
    assert box.get("/private/dump.sql").status == 403
    requested = box.read("/var/log/apache2/access.log")
    assert "index.php" not in requested
    assert "GET /private/ " not in requested


def test_each_virtual_host_and_given_url_is_checked_over_its_own_protocol(sandbox, tmp_path):
    box = sandbox()
    box.enable("ssl", "socache_shmcb")
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "/etc/k")
    box.run("openssl", "req", "-x509", *key, "-out", "/etc/c", "-subj", "/CN=shop.test")
    tls = "SSLEngine on\nSSLCertificateFile /etc/c\nSSLCertificateKeyFile /etc/k"
    shop = f"ServerName shop.test\nDocumentRoot /var/www/html\n{tls}"
    box.write(SITE, f"<VirtualHost *:443>\n{shop}\n</VirtualHost>\n", append=True)
    box.start()
    closed = "<If \"%{HTTPS} == 'on'\">\nRequire all denied\n</If>\nRedirect 302 /cart /\n"
    plan = saved_plan(box, tmp_path, {DROP_IN: closed})

    error = outcome(box, "apply", *plan, "--check-url", "http://shop.test/cart", status=3)["error"]

    assert "https://shop.test/ gave 200 and now gives 403" in error
    assert "http://shop.test/cart gave 404 and now gives 302" in error
    elsewhere = outcome(box, "apply", *plan, "--check-url", "http://localhost:81/", status=2)
    assert "no such port" in elsewhere["error"]


def test_a_value_that_the_server_ignores_is_rolled_back(box, tmp_path):
    box.write(MPM, "ServerLimit 20\n", append=True)  # Not active: the server still has 16.

    failed = outcome(box, "apply", *pins(tmp_path, apache={"MaxRequestWorkers": 500}), status=3)

    assert "MaxRequestWorkers runs as 400, not 500" in failed["error"]
    assert any("not active yet" in note for note in failed["notes"])


def test_two_applies_at_once_do_not_interleave(box, tmp_path):
    first, plans = etc_state(box), []
    for timeout_s in (77, 88):
        (directory := tmp_path / str(timeout_s)).mkdir()
        plans.append(saved_plan(box, directory, {SITE: f"Timeout {timeout_s}\n"}))

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    both = [box.popen(*TUNER, "apply", "--yes", *plan, **quiet) for plan in plans]
    statuses = [each.wait() for each in both]

    assert statuses.count(0) == 1
    assert box.read(SITE).count("Timeout") == 1
    with box.path("/var/lib/tuner/journal/lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another apply" in outcome(box, "rollback", status=3)["error"]
    outcome(box, "rollback")
    assert etc_state(box) == first


def test_without_permission_nothing_is_written(box, tmp_path):
    box.run("chown", "nobody", MPM, os.path.dirname(MPM))  # One file of the two is not enough.
    first = etc_state(box)

    refused = outcome(box, "apply", "--allow-restart", *BURST, status=3, user="nobody")

    assert "no permission to write" in refused["error"]
    assert etc_state(box) == first
    assert not box.path("/var/lib/tuner").exists()


def test_no_activate_and_its_rollback_need_no_outage(box):
    apache, first = box.apache_pid, etc_state(box)

    applied = outcome(box, "apply", "--no-activate", *BURST)
    assert (applied["activated"], applied["manual_steps"][-1]["action"]) == (False, "restart")
    assert box.read(ERROR_LOG).count("resuming normal") == 1
    assert [step["action"] for step in outcome(box, "rollback")["steps"]] == ["reload"]
    assert (box.apache_pid, etc_state(box)) == (apache, first)


def test_the_outage_is_a_question_of_its_own(box):
    first = etc_state(box)
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)

    with box.popen(*TUNER, "apply", *BURST, **streams) as applying:
        os.close(terminal)
        screen = b""
        for question, answer in ((b"changes?", b"y\n"), (b"Go on?", b"n\n")):
            while question not in screen:
                screen += os.read(keyboard, 4096)
            os.write(keyboard, answer)
    os.close(keyboard)

    assert (applying.returncode, etc_state(box)) == (3, first)
    added = re.search(rb"\+\s*MaxRequestWorkers", screen).start()
    assert added < screen.index(b"estimate") < screen.index(b"changes?")


def test_a_restart_by_script_keeps_apache_in_its_cgroup(sandbox):
    box = sandbox(tasks=5000)
    box.start()
    before = box.read(f"/proc/{box.apache_pid}/cgroup")

    outcome(box, "apply", "--allow-restart", *BURST)

    assert box.read(f"/proc/{box.apache_pid}/cgroup") == before


def test_more_workers_than_the_task_limit_are_refused(sandbox, tmp_path):
    box = sandbox(tasks=200)
    box.start()

    refused = outcome(box, "apply", *pins(tmp_path, apache={"MaxRequestWorkers": 300}), status=3)

    assert refused["result"] == "refused"
    assert "TasksMax allows 200" in refused["error"]


def test_in_a_container_it_writes_the_files_and_says_what_to_restart(sandbox, tmp_path):
    box = sandbox()
    start = ". /etc/apache2/envvars"
    first_process = ("sh", "-c", f"{start}; exec apache2 -DFOREGROUND")
    apart = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
    with box.popen(*apart, *first_process) as container:
        try:
            box.wait_for(lambda: len(psutil.Process(container.pid).children(True)) > 2)
            first, apache = etc_state(box), psutil.Process(container.pid).children(True)[1]
            inner = box.run("pgrep", "--oldest", "--exact", "apache2").stdout.strip()
            enter = ("nsenter", f"--target={inner}", "--pid", "--mount", *TUNER)
            plan = pins(tmp_path, apache={"Timeout": 77})

            inside = box.run(*enter, "apply", "--yes", *plan).stdout
            assert "Restart the container" in inside
            assert "Timeout 77" in box.read("/etc/apache2/apache2.conf")
            box.run(*enter, "rollback", "--yes")

            # From outside the sandbox, its files are those of a container too.
            outside = [*TUNER, "apply", "--yes", "--pid", str(apache.pid), *map(str, plan)]
            assert b"Restart the container" in subprocess.check_output(outside)
            assert "Timeout 77" in box.read("/etc/apache2/apache2.conf")
            subprocess.check_output([*TUNER, "rollback", "--yes", "--pid", str(apache.pid)])
            assert etc_state(box) == first
            assert box.read(ERROR_LOG).count("resuming normal") == 1
        finally:
            container.kill()
