"""Real Ansible, over a real sshd on a sandbox's loopback, against three Apache trees."""

import json
import os
import stat
import sys

import pytest
import yaml

from tests.support.programs import require
from tuner.fleet.bundle.libraries import OWN_ABI

PORTS = {"web1": 8001, "web2": 8002, "web/3": 8003}
SSH_PORT, CLOSED_PORT = 2222, 2223
# A host's own words reach the report. Ansible would fail on these if it templated them.
ODD_FILE = "{{ undefined }} $(exit 1).conf"
ONLY = ("--only", "hostname-lookups")

MAIN = """\
ServerRoot {tree}
ServerName localhost
Listen 127.0.0.1:{port}
PidFile httpd.pid
ErrorLog error.log
User www-data
Group www-data
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
DocumentRoot /var/www/html
Timeout {timeout}
Include conf.d/*.conf
"""
# Passes every test of the configuration, and answers 403 once it is loaded.
UNLOADED_EDIT = "<Location />\nRequire all denied\n</Location>\n"
OLD_PYTHON = "#!/bin/sh\necho tuner-python 0 3 6 cpython-36m-x86_64-linux-gnu\nexit 1\n"
# As hardening guides have it: no ordinary user's directory may hold a program.
NOEXEC = """
for place in /tmp /var/tmp /srv/unpacked /srv/deploy; do
    mount -t tmpfs -o noexec,nosuid,mode=1777 tmpfs $place || exit
done
mount -t devpts -o ptmxmode=666,gid=5 devpts /dev/pts || exit  # sudo needs a terminal.
chown deploy /srv/deploy && chmod 700 /srv/deploy && exec "$@"
"""
SUDOERS = "Defaults env_reset,use_pty,requiretty,umask=0077\ndeploy ALL=(ALL) ALL\n"
PASSWORD = "only in this sandbox"


def tree(name):
    return f"/srv/{PORTS[name]}"


def start_apache(box, name):
    main = f"{tree(name)}/httpd.conf"
    timeout = 45 if name == "web2" else 60
    box.write(main, MAIN.format(tree=tree(name), port=PORTS[name], timeout=timeout))
    box.write(f"{tree(name)}/conf.d/{ODD_FILE}", "HostnameLookups On\n")
    box.run(require("apache2"), "-d", tree(name), "-f", main, "-k", "start")


def start_sshd(box, *wrapper):
    """Returns the variables that point Ansible at it, and at nothing else."""
    box.write("/run/sshd/.keep", "")
    box.write("/srv/ssh/config", "IdentitiesOnly yes\nGlobalKnownHostsFile /dev/null\n")
    for key in ("host", "user"):
        box.run(require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", f"/srv/ssh/{key}")
    box.write("/srv/ssh/known", f"[127.0.0.1]:{SSH_PORT} {box.read('/srv/ssh/host.pub')}")
    box.write(
        "/srv/ssh/sshd_config",
        f"ListenAddress 127.0.0.1:{SSH_PORT}\nHostKey /srv/ssh/host\nPidFile /srv/ssh/pid\n"
        "AuthorizedKeysFile /srv/ssh/user.pub\nPasswordAuthentication no\nUsePAM no\n"
        "Subsystem sftp internal-sftp\nSetEnv TMPDIR=/srv/unpacked\n",
    )
    # The sandbox's own copy of the users: a root whose home has no start-up files.
    users = [x for x in box.read("/etc/passwd").splitlines() if not x.startswith("root:")]
    box.write("/etc/passwd", "\n".join(["root:*:0:0::/srv/ssh:/bin/sh", *users, ""]))
    box.path("/srv/unpacked").mkdir()
    box.run(*wrapper, require("sshd"), "-f", "/srv/ssh/sshd_config")
    box.wait_for(box.path("/srv/ssh/pid").exists, "sshd to start")
    return {
        "ansible_host": "127.0.0.1",
        "ansible_port": SSH_PORT,
        "ansible_user": "root",
        "ansible_ssh_private_key_file": "/srv/ssh/user",
        "ansible_ssh_common_args": "-F /srv/ssh/config -o UserKnownHostsFile=/srv/ssh/known",
        "ansible_control_path_dir": "/srv/ssh/control",
    }


def host_python(box):
    """Left to tuner to find, unless the libraries for it would need a network."""
    question = "import sysconfig; print(sysconfig.get_config_var('SOABI'))"
    if box.run("/usr/bin/python3", "-c", question, check=False).stdout.strip() == OWN_ABI:
        return {}
    return {"ansible_python_interpreter": os.path.realpath(sys.executable)}


def write_inventory(box, connection):
    box.write("/srv/old-python", OLD_PYTHON)
    box.path("/srv/old-python").chmod(0o755)
    web = {
        name: {"tuner_config": f"{tree(name)}/httpd.conf", "tuner_state_dir": f"{tree(name)}/state"}
        for name in PORTS
    }
    others = {
        "down": {"ansible_port": CLOSED_PORT},
        "old": {"ansible_python_interpreter": "/srv/old-python"},
        "bare": {"ansible_python_interpreter": "/srv/no-python"},
    }
    groups = {"web": {"hosts": web}, "others": {"hosts": others}}
    box.write("/srv/hosts.yml", yaml.safe_dump({"all": {"vars": connection, "children": groups}}))


def results(report):
    return {host["name"]: host["result"] for host in report["hosts"]}


@pytest.mark.slow
def test_report_then_a_roll_that_fails_halfway_then_rollback(sandbox, ansible_env, tmp_path):
    box = sandbox()
    write_inventory(box, start_sshd(box) | host_python(box))
    for name in PORTS:
        start_apache(box, name)

    def fleet(*args, status=0):
        options = {"env": ansible_env, "check": False, "timeout": 600}
        done = box.tuner("fleet", *args, "-i", "/srv/hosts.yml", "--format", "json", **options)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    def lookups():
        return [box.read(f"{tree(name)}/conf.d/{ODD_FILE}").split()[-1] for name in PORTS]

    report = fleet("recommend", *ONLY, "--save-snapshots", tmp_path / "saved")
    assert [(x["rule"], x["hosts"]) for x in report["findings"]] == [(ONLY[1], list(PORTS))]
    assert report["drift"] == [
        {
            "group": "web",
            "setting": "Timeout",
            "usual": "60",
            "agreeing": 2,
            "others": {"45": ["web2"]},
        }
    ]
    skipped = {x["host"]: x["reason"] for x in report["skipped"]}
    assert skipped.pop("down").startswith("unreachable: ")
    assert skipped == {
        "old": "its Python is 3.6; tuner needs 3.9 or newer",
        "bare": "it has no Python at /srv/no-python; tuner needs 3.9 or newer",
    }
    snapshot = tmp_path / "saved/web/web%2F3.json"
    assert ODD_FILE in snapshot.read_text()
    assert stat.S_IMODE(snapshot.stat().st_mode) == 0o600

    box.write(f"{tree('web2')}/conf.d/unloaded.conf", UNLOADED_EDIT)
    roll = fleet("apply", "--yes", *ONLY, "--limit", "web,down", status=3)
    assert results(roll) == {"web1": "applied", "web2": "undone", "web/3": "not-started"}
    assert [x["host"] for x in roll["skipped"]] == ["down"]
    assert lookups() == ["Off", "On", "On"]

    # An apply that is not the fleet's is left alone by the fleet's rollback.
    third = ("--config", f"{tree('web/3')}/httpd.conf", "--state-dir", f"{tree('web/3')}/state")
    box.tuner("apply", "--yes", *ONLY, *third)
    assert results(fleet("rollback", "--yes", "--limit", "web")) == {"web1": "rolled-back"}
    assert lookups() == ["On", "On", "Off"]

    box.path(f"{tree('web2')}/conf.d/unloaded.conf").unlink()
    box.run("sh", "-c", 'kill -USR1 "$1"', "sh", box.read(f"{tree('web2')}/httpd.pid").strip())
    box.wait_for(lambda: box.get("/index.html", port=PORTS["web2"]).status == 200, "a reload")
    roll = fleet("apply", "--yes", *ONLY, "--limit", "web", "--batch", "3")
    assert results(roll) == {"web1": "applied", "web2": "applied", "web/3": "nothing-to-do"}
    assert lookups() == ["Off", "Off", "Off"]
    assert {box.get("/index.html", port=port).status for port in PORTS.values()} == {200}
    assert not [*box.path("/srv/unpacked").iterdir(), *(tmp_path / "remote").iterdir()]


@pytest.mark.slow
def test_an_ordinary_user_with_sudo_on_a_hardened_host(sandbox, ansible_env):
    require("sudo")
    box = sandbox(php="fpm")
    box.run("useradd", "--no-log-init", "--home-dir", "/srv/deploy", "-s", "/bin/sh", "deploy")
    box.run("chpasswd", input=f"deploy:{PASSWORD}\n")
    box.write("/etc/sudoers", SUDOERS)
    box.path("/srv/deploy").mkdir()
    box.write("/etc/apache2/conf-enabled/slow.conf", "HostnameLookups On\n")
    box.write("/srv/profile.yaml", "pin: {apache: {ThreadLimit: 80}}\n")  # A stop and start.
    box.start()
    variables = start_sshd(box, "unshare", "--mount", "sh", "-c", NOEXEC, "sh") | host_python(box)
    variables |= {"ansible_user": "deploy", "ansible_remote_tmp": "~/.ansible/tmp"}

    def fleet(*args, password=PASSWORD, status=0):
        given = variables | ({"ansible_become_password": password} if password else {})
        box.write("/srv/hosts.yml", yaml.safe_dump({"all": {"hosts": {"web": given}}}))
        options = {"env": ansible_env, "check": False, "timeout": 600}
        done = box.tuner("fleet", *args, "-i", "/srv/hosts.yml", "--format", "json", **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr if status else json.loads(done.stdout)

    assert "Missing sudo password" in fleet("recommend", "--become", password=None, status=2)
    assert "sudo password" in fleet("recommend", "--become", password="wrong", status=2)
    unprivileged = fleet("apply", "--yes", *ONLY, status=3)
    assert '"result": "refused"' in unprivileged
    assert "free of noexec; use --become" in unprivileged
    report = fleet("recommend", "--become", *ONLY)
    assert [(x["rule"], x["hosts"]) for x in report["findings"]] == [(ONLY[1], ["web"])]

    first_pid, allowed = box.apache_pid, ("--become", "--yes", "--allow-restart")
    plan = ("--profile", "/srv/profile.yaml", "--only", "pinned,hostname-lookups,fpm-sizing")
    assert results(fleet("apply", *allowed, *plan)) == {"web": "applied"}
    assert box.apache_pid not in (None, first_pid)  # It outlives sudo's terminal.
    assert box.get("/index.html").status == 200
    assert stat.S_IMODE(box.path("/etc/apache2/conf-enabled/slow.conf").stat().st_mode) == 0o644
    assert "by deploy" in box.tuner("history").stdout

    assert results(fleet("rollback", *allowed)) == {"web": "rolled-back"}
    assert box.read("/etc/apache2/conf-enabled/slow.conf") == "HostnameLookups On\n"
    assert box.get("/index.html").status == 200
    assert not list(box.path("/srv/ssh").glob("tuner-*"))
