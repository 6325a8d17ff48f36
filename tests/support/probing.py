"""Gathering facts, from a tree or inside a sandbox."""

import sys
import tempfile
from pathlib import Path

from tests.support.trees import write_tree
from tuner.formats.snapshot.store import load_snapshot
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.probe.gather import gather
from tuner.probe.hosts import open_host

_PROBE = """
import ast, sys
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.probe.gather import gather; from tuner.probe.hosts import open_host
from tuner.formats.snapshot.store import dump_snapshot
selection = Selection(**ast.literal_eval(sys.argv[1]))
try:
    print(dump_snapshot(gather(open_host(selection), selection)))
except InputError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
"""


def facts_of(**options):
    selection = Selection(**options)
    return gather(open_host(selection), selection)


def facts_of_tree(root, files, **options):
    return facts_of(root=str(write_tree(root, files)), **options)


def facts_inside(box, user=None, **options):
    done = box.run(sys.executable, "-c", _PROBE, repr(options), user=user, check=False)
    if done.returncode == 2:
        raise InputError(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "host.json")
        path.write_text(done.stdout)
        return load_snapshot(path)
