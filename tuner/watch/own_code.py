"""How a unit can run this tuner, and whether anybody but root could change what it would run."""

from __future__ import annotations

import json
import os
import stat
import sys
import zipfile
from collections.abc import Iterable, Iterator

from tuner.apply.model import ApplyError, Command
from tuner.apply.services.commands import run

# -I: nothing from the environment, the working directory or a user's own packages.
_ISOLATED = ("-I", "-B")
_WHERE_CODE_COMES_FROM = """
import importlib.util, json, os, sys, sysconfig
tuner = importlib.util.find_spec("tuner")
library = [sysconfig.get_config_var(x) or "" for x in ("LIBDIR", "INSTSONAME")]
places = [*sys.path, os.path.join(sys.prefix, "pyvenv.cfg")]
places += [os.path.join(*library)] * all(library)
print(json.dumps([tuner and tuner.origin and os.path.dirname(tuner.origin), places]))
"""
_REMEDY = "Install tuner where only root can write, such as /opt/tuner, and run that one"


def trusted_command() -> Command:
    """Raises ApplyError where root's unit would be another user's way to root."""
    python = (sys.executable, *_ISOLATED)
    asked = run((*python, "-c", _WHERE_CODE_COMES_FROM))
    if asked.status:
        raise ApplyError(f"{sys.executable} does not start by itself. {_REMEDY}")
    package, places = json.loads(asked.output.splitlines()[-1])
    own_package = os.path.dirname(os.path.dirname(__file__))
    command: Command
    if zipfile.is_zipfile(sys.argv[0]):
        code = os.path.abspath(sys.argv[0])
        command = (*python, code)
    elif package and os.path.samefile(package, own_package):
        code, command = package, (*python, "-m", "tuner")
    else:
        raise ApplyError(f"only your environment leads Python to this tuner. {_REMEDY}")
    for path in open_to_others([sys.executable, code, *places]):
        raise ApplyError(
            f"the recorder would run as root, and another user can change {path}. {_REMEDY}"
        )
    return command


def open_to_others(places: Iterable[str]) -> Iterator[str]:
    """Of these paths, all that leads to them and all under them: what is not root's alone."""
    checked: set[str] = set()
    walked: set[str] = set()

    def along(path: str) -> Iterator[str]:
        if path in checked:
            return
        checked.add(path)
        parent = os.path.dirname(path)
        yield from along(parent)
        try:
            found = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):  # Only who has its parent can make it.
            return
        if stat.S_ISLNK(found.st_mode):
            yield from along(os.path.join(os.path.realpath(parent), os.readlink(path)))
        elif not stat.S_ISCHR(found.st_mode) and (found.st_uid or found.st_mode & 0o022):
            yield os.path.realpath(path)

    def under(path: str) -> Iterator[str]:
        yield from along(path)
        if os.path.isdir(path) and (real := os.path.realpath(path)) not in walked:
            walked.add(real)
            for name in sorted(os.listdir(real)):
                yield from under(os.path.join(real, name))

    for place in places:
        yield from under(place)
