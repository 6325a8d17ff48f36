"""What the tests of apply and rollback share."""

import hashlib
import json
import os
import stat
import sys
from pathlib import Path

SITE = "/etc/apache2/sites-available/000-default.conf"
MPM = "/etc/apache2/mods-available/mpm_event.conf"
DROP_IN = "/etc/apache2/conf-enabled/zz-tuner.conf"
DRIVER = (sys.executable, "-m", "tests.apply.driver")
# A restart plan with new files, an edit through a link, and PHP-FPM where there is one.
BURST = ("--memory", "16G", "--cpus", "1", "--concurrency", "600")
BURST += ("--only", "mpm-sizing,fpm-sizing,listen-backlog")


def tree_state(*roots):
    """Every name under the roots, with its type, mode, owner, links, attributes and contents."""
    state = {}
    for path in (path for root in roots for path in Path(root).rglob("*")):
        found = path.lstat()
        state[str(path)] = (found.st_mode, found.st_uid, found.st_gid)
        if stat.S_ISLNK(found.st_mode):
            state[str(path)] += (os.readlink(path),)
        elif stat.S_ISREG(found.st_mode):
            extended = {name: os.getxattr(path, name) for name in os.listxattr(path)}
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            state[str(path)] += (found.st_nlink, extended, digest)
    return state


def etc_state(box):
    return tree_state(*(box.path(f"/etc/{name}") for name in ("apache2", "php", "sysctl.d")))


def pins(directory, **sections):
    """Options for a plan that sets exactly these values."""
    path = directory / "pins.yaml"
    path.write_text(json.dumps({"pin": {k.replace("_", "-"): v for k, v in sections.items()}}))
    return "--profile", path, "--only", "pinned"


def saved_plan(box, directory, additions, **fields):
    """A plan that appends this text to each of these files, and needs a reload."""
    box.tuner("generate", "--out", directory, *pins(directory, apache={"Timeout": 77}))
    path = directory / "plan.json"
    plan = json.loads(path.read_text())
    olds = {name: box.read(name) if box.path(name).exists() else None for name in additions}
    plan["files"] = [
        {"path": name, "before": old, "after": (old or "") + additions[name]}
        for name, old in olds.items()
    ]
    plan["effects"][0] |= {"name": "Header", "activate": fields.pop("activate", "reload")}
    path.write_text(json.dumps(plan | fields))
    return "--plan", path


def outcome(box, *args, status=0, **options):
    done = box.tuner(*args, "--yes", "--format", "json", check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)
