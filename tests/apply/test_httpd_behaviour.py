"""What apply must know of httpd's reloads, starts and error log."""

import pytest

from tests.apply.hosts import outcome, pins
from tests.support.serving import vhost
from tuner.apply.checks import error_logs
from tuner.probe.apache.tls_keys import key_with_a_prompt

LOCKED = "-----BEGIN ENCRYPTED PRIVATE KEY-----\n"
OLD_LOCKED = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n"


def test_a_reload_that_keeps_the_old_server_limit_is_noticed_without_mod_status(sandbox, tmp_path):
    box = sandbox()
    box.run("rm", "/etc/apache2/mods-enabled/status.load", "/etc/apache2/mods-enabled/status.conf")
    box.start()
    box.write("/etc/apache2/conf-enabled/slots.conf", "ServerLimit 40\n")

    plan = pins(tmp_path, apache={"MaxRequestWorkers": 500})
    undone = outcome(box, "apply", "--no-logs", *plan, status=3)

    assert "MaxRequestWorkers runs as 400, not 500" in undone["error"]


def test_a_server_that_could_not_start_again_is_not_stopped(sandbox, tmp_path):
    box = sandbox()
    box.enable("ssl", "socache_shmcb")
    box.write("/srv/key", LOCKED)
    box.write("/etc/apache2/conf-enabled/key.conf", "SSLCertificateKeyFile /srv/key\n")
    box.start()
    apache, plan = box.apache_pid, pins(tmp_path, apache={"ServerLimit": 20})

    refused = outcome(box, "apply", "--allow-restart", *plan, status=3)
    assert box.apache_pid == apache
    outcome(box, "apply", "--no-activate", *plan)
    box.restart()  # No host uses the key, so this sandbox can.
    apache = box.apache_pid
    kept = outcome(box, "rollback", "--allow-restart", status=3)

    assert all("passphrase of /srv/key" in x["error"] for x in (refused, kept))
    assert box.apache_pid == apache


@pytest.mark.parametrize(("mark", "new"), [("[client ::1:5] ", 0), ("[remote ::1:5] ", 0), ("", 1)])
def test_a_visitor_cannot_fail_a_change_over_any_protocol(tmp_path, mark, new):
    log = tmp_path / "error.log"
    marks = error_logs.mark([str(log)])
    log.write_text(f"[core:alert] [pid 1] {mark}/a/.htaccess: Invalid command 'x'\n")

    assert len(error_logs.new_failures(marks)) == new


@pytest.mark.parametrize(
    ("dialog", "key", "asks"),
    [
        ("", LOCKED, True),
        ("SSLPassPhraseDialog exec:/usr/share/apache2/ask-for-passphrase\n", OLD_LOCKED, True),
        ("SSLPassPhraseDialog exec:/usr/local/bin/from-vault\n", LOCKED, False),
        ("", "-----BEGIN PRIVATE KEY-----\n", False),
    ],
)
def test_which_keys_need_a_person_at_a_start(server, dialog, key, asks):
    config = dialog + vhost("SSLCertificateKeyFile /srv/key\n")
    subject = server(config, modules=["ssl"], files={"/srv/key": key}).subject()

    assert key_with_a_prompt(subject.host, subject.facts.servers) == ("/srv/key" if asks else None)
