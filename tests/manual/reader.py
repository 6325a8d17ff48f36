"""Types a page's commands on a host that has what the page speaks of."""

import re
import shlex
import sys
from pathlib import Path

from tests.manual.pages import CHECKOUT
from tests.support.programs import SYSTEM_PATH, require

HOME = "/srv/reader"
USER = "nobody"  # Who types a command that has no sudo.
SNAPSHOT = CHECKOUT / "tests/formats/snapshot-1.json"
RESULT = CHECKOUT / "tests/bench/result-1.json"
ACCESS_LOG = "/var/log/apache2/access.log"
PERMALINKS = "RewriteEngine On\nRewriteRule . /index.php [L]\n"
SITE = """\
Listen 8080
Alias /blog /var/www/blog
<Directory /var/www/blog>
    AllowOverride All
</Directory>
HostnameLookups On
"""
TLS_SITE = """\
<VirtualHost *:443>
    ServerName example.org
    DocumentRoot /var/www/html
    SSLEngine on
    SSLCertificateFile /etc/ssl/site.pem
    SSLCertificateKeyFile /etc/ssl/site.key
</VirtualHost>
"""

BLANKS = {
    r"\bCOMMAND\b": "apply",
    r"\bRULE\b": "mpm-sizing",
    r"--root DIR\b": "--root /mnt/web1",
    r"(?<!\S)(FILE|DIR)\b": "out",
    r"--out(put)?$": r"\g<0> out",
    r"scripts/run ": "tuner ",  # It would make .venv, and the checkout is read-only here.
}

# Added to a command that matches. The last of a repeated option wins.
ANSWERS_AND_SHORTCUTS = {
    r"(fleet )?(apply|rollback)": "--yes --allow-restart",
    r"bench .*://": "-c 1,2 -d 0.3s --trials 1 --warm-up 0",
    r"verify": "--trials 2 --duration 0.2s --warm-up 0 --concurrency 2",
    r"optimize": "--time-limit 10s --concurrency 4 --max-p99 10s",
    r"watch": "--duration 0.5 --interval 0.1",
}

# For a line that needs a shell. There is no Docker, so a log stands in for a container's output.
SHELL = f"""\
set -eo pipefail
sudo() {{ "$@"; }}
command -v man >/dev/null || man() {{ groff -man -Tutf8; }}
docker() {{ [ "$1" = logs ] && cat {ACCESS_LOG}; }}
"""


class Reader:
    def __init__(self, box):
        self.box = box
        box.enable("rewrite")
        box.write("/etc/apache2/conf-enabled/site.conf", SITE)
        box.write("/var/www/blog/.htaccess", PERMALINKS)
        box.write("/var/www/html/logo.png", b"\x89PNG" + bytes(2000))
        box.write("/var/www/html/shop/index.php", "<?php usleep(5000); echo 'shop';")
        box.write(f"{HOME}/bin/tuner", f'#!/bin/sh\nexec {sys.executable} -m tuner "$@"\n')
        box.path(f"{HOME}/bin/tuner").chmod(0o755)
        box.path(HOME).chmod(0o777)
        self.env = {"PATH": f"{HOME}/bin:{Path(sys.executable).parent}:{SYSTEM_PATH}"}
        self._made = set()
        box.start()
        for path in ("/", "/logo.png", "/shop/"):
            assert box.get(path).status == 200

    def type(self, line):
        """Gives a CompletedProcess."""
        for pattern, value in {**BLANKS, r"(?<=--pid )N\b": str(self.box.apache_pid)}.items():
            line = re.sub(pattern, value, line)
        self._make_examples(line)
        for pattern, options in ANSWERS_AND_SHORTCUTS.items():
            if "--help" not in line:
                line = re.sub(rf"\btuner (?={pattern})[^|>&]*", rf"\g<0> {options} ", line)
        user = None if "sudo " in line else USER
        env = {**self.env, "HOME": f"{HOME}/{user or 'root'}", "USER": USER}
        how = {"check": False, "cwd": HOME, "user": user, "env": env}
        if re.fullmatch(r"(sudo )?tuner (?!.*hosts.ini)[^|<>&$;*~]*", line):
            return self.box.tuner(*shlex.split(line.removeprefix("sudo "))[1:], **how)
        return self.box.run("bash", "-c", SHELL + line, timeout=600, **how)

    def clear_home(self):
        """So that no page rests on a file that another has made."""
        self.shell(f"find {HOME} -mindepth 1 -maxdepth 1 ! -name bin -exec rm -rf {{}} +")
        self._made = {name for name in self._made if name.startswith("/")}

    def run_python(self, code):
        self._make_examples(code)
        return self.box.run(sys.executable, "-c", code, check=False, cwd=HOME, user=USER)

    def _make_examples(self, line):
        """What the line reads, unless the page has made it."""
        read = re.sub(r"(--output|--out|--save|-o|>) \S+", "", line)
        for name, make in EXAMPLES.items():
            named = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", read)
            if named and name not in self._made and not self.box.path(f"{HOME}/{name}").exists():
                self._made.add(name)
                make(self, name)

    def shell(self, script):
        self.box.run("sh", "-ec", script, cwd=HOME)


def _copy_of(source):
    return lambda reader, name: reader.box.write(f"{HOME}/{name}", source.read_bytes())


def _made_by(script):
    return lambda reader, name: reader.shell(script.replace("{}", name))


def _snapshots(reader, name):
    for host in ("web1", "web2"):
        _copy_of(SNAPSHOT)(reader, f"{name}/{host}.json")


def _result_on(instance):
    saved = RESULT.read_text().replace('"t3.small"', instance)
    return lambda reader, name: reader.box.write(f"{HOME}/{name}", saved)


def _tls_site(reader, name):
    reader.shell(
        f"{require('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        " -subj /CN=example.org -keyout /etc/ssl/site.key -out /etc/ssl/site.pem"
    )
    reader.box.enable("ssl", "socache_shmcb")
    reader.box.write("/etc/apache2/sites-enabled/tls.conf", TLS_SITE)
    reader.box.restart()


def _two_hosts(reader, name):
    """web1 and web2 are this sandbox, through an sshd on its loopback. Each has an Apache."""
    box = reader.box
    box.write("/etc/hosts", "127.0.0.1 web1 web2\n", append=True)
    if box.path("/srv/ssh").exists():
        return
    # The sandbox's own copy of the users: homes without start-up files, and root may log in.
    users = [x for x in box.read("/etc/passwd").splitlines() if not x.startswith("root:")]
    users = [re.sub(rf"^({USER}(:[^:]*){{4}}):.*", rf"\1:{HOME}/{USER}:/bin/sh", x) for x in users]
    box.write("/etc/passwd", "\n".join(["root:*:0:0::/srv/ssh:/bin/sh", *users, ""]))
    box.write("/srv/ssh/config", SSHD)
    box.write("/etc/ssh/ssh_config", SSH)
    box.write("/srv/ssh/bin/sudo", '#!/bin/sh\nexec "$@"\n')
    box.write("/srv/web2/httpd.conf", SECOND_APACHE)
    box.write("/srv/web2/conf.d/site.conf", "HostnameLookups On\n")
    box.write(f"{HOME}/hosts.ini", INVENTORY.format(python=Path(sys.executable).resolve()))
    keygen = f"{require('ssh-keygen')} -q -t ed25519 -N '' -f"
    reader.shell(
        f"{keygen} /srv/ssh/host; {keygen} /srv/ssh/user; chown {USER} /srv/ssh/user\n"
        'echo "web1,web2 $(cat /srv/ssh/host.pub)" > /etc/ssh/ssh_known_hosts\n'
        f"mkdir -p /run/sshd; chmod +x /srv/ssh/bin/sudo; {require('sshd')} -f /srv/ssh/config\n"
        f"{require('apache2')} -d /srv/web2 -f /srv/web2/httpd.conf -k start"
    )
    box.wait_for(box.path("/srv/ssh/pid").exists, "sshd to start")
    reader.env["ANSIBLE_PIPELINING"] = "true"


SSHD = f"""\
ListenAddress 127.0.0.1:22
HostKey /srv/ssh/host
PidFile /srv/ssh/pid
AuthorizedKeysFile /srv/ssh/user.pub
PasswordAuthentication no
UsePAM no
Subsystem sftp internal-sftp
SetEnv PATH=/srv/ssh/bin:{Path(sys.executable).resolve().parent}:{SYSTEM_PATH}
"""
SSH = "User root\nIdentityFile /srv/ssh/user\nIdentitiesOnly yes\nBatchMode yes\n"
INVENTORY = """\
[web]
web1
web2 tuner_config=/srv/web2/httpd.conf tuner_state_dir=/srv/web2/state
[web:vars]
ansible_user=root
ansible_python_interpreter={python}
"""
SECOND_APACHE = """\
ServerRoot /srv/web2
Listen 127.0.0.1:8002
PidFile httpd.pid
ErrorLog error.log
User www-data
Group www-data
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
DocumentRoot /var/www/html
Include conf.d/*.conf
"""

# What a page may name without making it first.
EXAMPLES = {
    "web1.json": _copy_of(SNAPSHOT),
    "saved/": _snapshots,
    "medium.json": _result_on('"t2.medium"'),
    "unnamed.json": _result_on("null"),
    "ab-before.txt": _made_by("ab -n 20 http://localhost/ > {}"),
    "ab-after.txt": _made_by("ab -k -n 20 http://localhost/ > {}"),
    "access.log.2.gz": _made_by(f"gzip < {ACCESS_LOG} > {{}}"),
    "error.log": _made_by("cat /var/log/apache2/error.log > {}"),
    "odd.log": _made_by("echo '1767225600000 /shop/ 200 5210' > {}"),
    "/var/lib/prometheus/node-exporter": _made_by("mkdir -p {}"),
    "/etc/bash_completion.d": _made_by("mkdir -p {}"),
    "/etc/fish/completions": _made_by("mkdir -p {}"),
    "/usr/local/share": _made_by("mount -t tmpfs none {}; mkdir -p {}/zsh/site-functions"),
    "conf/httpd.conf": _made_by(
        "mkdir -p conf sites; printf 'ServerRoot /usr/local/apache2\\nListen 80\\n' > {}"
    ),
    "Dockerfile": _made_by("echo FROM php:8.3-apache > {}"),
    "/mnt/web1": _made_by("mount -t tmpfs none /mnt; mkdir {}; cp -a /etc {}"),
    "tuner.yml": _made_by("mount -t tmpfs none /var/backups"),
    "https://example.org": _tls_site,
    "hosts.ini": _two_hosts,
    "web1:": _two_hosts,
}
