"""Random trees and random histories on real Apache: tuner never widens access, and reports it.

`scripts/test -m slow tests/rules/htaccess/test_access_property.py` runs 500 trees.
"""

import json
import os
import re
import shutil
import signal
from collections import Counter

import pytest

from tests.support.access_trees import DAEMON, HOME, TWIN, WWW_DATA, RandomTree
from tests.support.programs import unavailable
from tests.support.sandbox import Sandbox

SITES = "/etc/apache2/sites-enabled/000-default.conf"
DROP_INS = [f"/etc/apache2/{x}-enabled/zz-tuner.conf" for x in ("conf", "sites")]
# Empty whenever tuner runs, which would otherwise move the twin too.
TWIN_CONFIG = "/etc/apache2/sites-enabled/twin.conf"
STATE, OUT = "/var/lib/tuner", "/srv/out"
PORT, TWIN_PORT = 80, 81
USERS = (65534, DAEMON, WWW_DATA)
DENIED = (401, 403)
MOVE = ("--risky", "--only=allow-override", "--only=htaccess-changed", f"--move-htaccess={HOME}")
WATCH = ("--only=htaccess-ignored", "--only=htaccess-changed")
EDITS = ("add_rules", "add_link", "add_link_target", "add_directory", "edit_rules", "delete_rules")
STEPS = (*EDITS, "add_rules", "edit_rules", "move", "move_by_plan", *["rollback"] * 3)
STEPS_PER_TREE = 6


@pytest.fixture(scope="module")
def box():
    if os.geteuid() != 0:
        unavailable("only root can give a file to another user")
    with Sandbox(mpm="prefork") as box:
        box.enable("rewrite", "headers")
        box.write("/etc/apache2/ports.conf", f"Listen {PORT}\nListen {TWIN_PORT}\nServerName x\n")
        box.path("/etc/apache2/conf-enabled/other-vhosts-access-log.conf", follow=False).unlink()
        box.write("/etc/apache2/apache2.conf", "LogLevel emerg\n", append=True)  # Less to read.
        box.start()
        yield box


class History:
    def __init__(self, box, seed):
        self.box, self.tree, self.seed = box, RandomTree(box, seed), seed
        self.steps, self.seen = [], Counter()
        for top in (STATE, OUT):
            shutil.rmtree(box.path(top), ignore_errors=True)
        for drop_in in DROP_INS:
            box.path(drop_in).unlink(missing_ok=True)
        box.write(SITES, self.tree.config(HOME, PORT))
        self.reload()
        assert self.statuses(PORT) == self.statuses(TWIN_PORT)

    def run(self):
        choose = self.tree.random.choice
        first = choose(("move", "move", "move_by_plan"))
        for step in (first, *(choose(STEPS) for _ in range(STEPS_PER_TREE - 1))):
            self.steps.append(step)
            if step in EDITS:
                self.edit(step)
            else:
                getattr(self, step)()
            self.assert_exposures_are_reported()
        return self.seen

    def edit(self, name):
        getattr(self.tree, name)()
        self._statuses = {}

    def move(self):
        self.change("apply", *MOVE)

    def move_by_plan(self):
        shutil.rmtree(self.box.path(OUT), ignore_errors=True)
        readable = self.readable_secrets()
        self.box.tuner("generate", *MOVE, "--out", OUT)
        assert self.readable_secrets() <= readable, self
        if edit := self.tree.random.choice((*EDITS, *[None] * 4)):
            self.steps.append(f"meanwhile {edit}")
            self.edit(edit)
        self.change("apply", "--risky", "--plan", OUT)

    def rollback(self):
        self.change("rollback")

    def change(self, *command):
        """Without activation, so that the check afterwards cannot undo a wrong plan."""
        before, readable = self.statuses(PORT), self.readable_secrets()
        done = self.box.tuner(*command, "--yes", "--no-activate", "--format=json", check=False)
        outcome = json.loads(done.stdout)["result"]
        assert done.returncode == 0 or re.search("could serve|changed since", done.stderr), self
        self.seen[f"{command[0]} {outcome}"] += 1
        self.steps.append(outcome)
        self.reload()
        after = self.statuses(PORT)
        opened = {x for x in after if before[x] in DENIED and after[x] not in DENIED}
        if outcome == "applied":  # A new copy follows its file, which its owner may have opened.
            wanted = self.statuses(TWIN_PORT)
            refreshed = "htaccess-changed" in done.stdout
            opened = {x for x in opened if not refreshed or wanted[x] in DENIED}
        assert not opened, self
        assert self.readable_secrets() <= readable, self

    def assert_exposures_are_reported(self):
        served, wanted = self.statuses(PORT), self.statuses(TWIN_PORT)
        if not (exposed := [x for x in served if served[x] == 200 and wanted[x] in DENIED]):
            return
        self.seen["exposure"] += 1
        report = json.loads(self.box.tuner("recommend", "--format=json", *WATCH).stdout)
        for url in exposed:
            path = self.tree.pages()[url]
            # Of a directory's listing, a note is enough.
            findings = [x for x in report["findings"] if x["severity"] != "info" or url[-1] == "/"]
            places = [place for finding in findings for place in self.directories_of(finding)]
            assert any(path.startswith(f"{x}/") for x in places), (url, report["findings"], self)

    def directories_of(self, finding):
        if "could not be searched" in finding["title"]:
            yield from re.findall(rf"{HOME}[\w/]*", " ".join(finding["steps"]))
        for place in finding["evidence"]:
            if place["file"].startswith(HOME):
                yield os.path.dirname(place["file"])
            else:
                line = self.box.read(place["file"]).split("\n")[place["line"] - 1]
                yield from re.findall(r"<Directory (\S+)>", line)

    def statuses(self, port):
        if port not in self._statuses:
            self._statuses[port] = {x: self.box.get(x, port=port).status for x in self.tree.pages()}
        return self._statuses[port]

    def readable_secrets(self):
        """Each user, with each secret that they can read anywhere."""
        files = [SITES, *DROP_INS, *(f"{HOME}/{x}/.htaccess" for x in self.tree.guarded())]
        for top in (STATE, OUT):
            here = self.box.path(top)
            files += (f"{top}/{x.relative_to(here)}" for x in here.rglob("*"))
        script = "".join(
            f'setpriv --reuid={x} --regid={x} --clear-groups cat "$@"; echo NEXT_USER;'
            for x in USERS
        )
        texts = self.box.run("sh", "-c", script, "sh", *files).stdout.split("NEXT_USER")
        found = {(x, y) for x, text in zip(USERS, texts) for y in re.findall(r"secret\d+", text)}
        self.seen["secret read"] += bool(found)
        return found

    def reload(self):
        """SIGHUP ends the old workers before the new ones answer."""
        box, mark = self.box, f"{self.seed}.{len(self.steps)}"
        twin = self.tree.config(TWIN, TWIN_PORT)
        box.write(TWIN_CONFIG, f"Header always set X-Mark {mark}\n{twin}")
        box.run("sh", "-c", f"kill -{signal.SIGHUP.value} {box.apache_pid}")

        def has_reloaded():
            try:
                return box.get("/a.txt").headers["X-Mark"] == mark
            except OSError:
                return False

        box.wait_for(has_reloaded, "the reload")
        box.write(TWIN_CONFIG, "")
        self._statuses = {}

    def __repr__(self):
        return f"seed {self.seed}: {', '.join(self.steps)}"


def test_a_few_trees(box):
    """Between them, these two histories have every kind of step."""
    seen = sum((History(box, seed).run() for seed in (0, 3)), Counter())

    kinds = {"apply applied", "rollback refused", "rollback rolled-back", "exposure", "secret read"}
    assert kinds <= set(seen), seen


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(500))
def test_many_trees(box, seed):
    print(dict(History(box, seed).run()))
