"""The real programs that tests run."""

import os
import re
import shutil
from pathlib import Path

import pytest

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def unavailable(reason):
    """Skip the test. CI installs everything, so there a skip would hide a broken set-up."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def find(name):
    """The path of a program, or None. "php-fpm" also finds the newest "php-fpm8.2"."""
    search = os.pathsep.join([SYSTEM_PATH, os.environ.get("PATH", "")])
    path = shutil.which(name, path=search)
    if path or name != "php-fpm":
        return path
    versions = [p for d in SYSTEM_PATH.split(":") for p in Path(d).glob("php-fpm[0-9]*")]
    versions.sort(key=lambda p: [int(part) for part in re.findall(r"\d+", p.name)])
    return str(versions[-1]) if versions else None


def require(name):
    """The path of a program that the test cannot do without."""
    return find(name) or unavailable(f"{name} is not installed")
