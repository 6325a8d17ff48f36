"""tuner's dependencies for one kind of Python, which is named by its SOABI.

"cpython-39-aarch64-linux-gnu" says all that a native module depends on. This Python's own are
taken as installed. Any other's are fetched as wheels, once.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tuner import __version__
from tuner.model.errors import InputError

REQUIREMENTS = (
    "beautifulsoup4>=4.14",
    "click>=8.1",
    "crawler-user-agents>=1.67",
    "jinja2>=3.1",
    "psutil>=5.9",
    "pydantic>=2.7",
    "pyyaml>=6",
    "rich>=14",
)
OWN_ABI: str = sysconfig.get_config_var("SOABI") or sys.implementation.cache_tag
FETCH_TIMEOUT_S = 600
_ABI = re.compile(r"cpython-3([0-9]{1,2})-(x86_64|aarch64)-linux-(gnu|musl)")
# The oldest C libraries that wheels are still built for, so that they load on any later one.
_WHEEL_SYSTEMS = {
    "gnu": ("manylinux_2_17", "manylinux2014"),
    "musl": ("musllinux_1_2", "musllinux_1_1"),
}
# Commands, and what rich needs only for Markdown and source code: a quarter of the file.
_UNUSED = ("bin", "markdown_it", "mdurl", "pygments")

Files = dict[str, Path]  # By path under site-packages.


def library_files(abi: str) -> Files:
    return (abi == OWN_ABI and _installed()) or files_under(_fetched(abi))


def files_under(directory: Path, prefix: str = "") -> Files:
    found = {prefix + x.relative_to(directory).as_posix(): x for x in directory.rglob("*")}
    return {name: path for name, path in found.items() if _is_wanted(name) and path.is_file()}


def _is_wanted(name: str) -> bool:
    parts = name.split("/")
    return parts[0] not in _UNUSED and not any(
        x == "__pycache__" or x.startswith(".") for x in parts
    )


def _installed() -> Files:
    """Nothing where a package has no list of its files, as a distribution's may not."""
    files: Files = {}
    pending, seen = list(REQUIREMENTS), set()
    while pending:
        requirement, _, marker = pending.pop().partition(";")
        name = re.split(r"[^\w.-]", requirement)[0]
        if name in seen or "extra" in marker:
            continue
        seen.add(name)
        try:
            package = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            if marker:  # It is for another system.
                continue
            return {}
        if not package.read_text("RECORD"):
            return {}
        files.update({x.as_posix(): Path(x.locate()) for x in package.files or ()})
        pending += package.requires or ()
    return {name: path for name, path in files.items() if _is_wanted(name) and path.is_file()}


def _fetched(abi: str) -> Path:
    kind = _ABI.fullmatch(abi)
    if kind is None:
        raise InputError(f"there are no wheels for {abi}; install tuner on that host instead")
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    key = hashlib.sha256(repr((__version__, REQUIREMENTS)).encode()).hexdigest()[:12]
    directory = home / "tuner" / "libraries" / f"{abi}-{key}"
    if directory.is_dir():
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            target = Path(scratch, "site")
            _install([*_installer(*kind.groups()), "--target", str(target), *REQUIREMENTS], abi)
            if not directory.is_dir():  # Another run may have been quicker.
                target.rename(directory)
    except OSError as error:
        raise InputError(f"cannot keep the libraries: {error.strerror}", str(directory)) from None
    return directory


def _installer(minor: str, machine: str, libc: str) -> list[str]:
    wheels = ["--quiet", "--only-binary=:all:", f"--python-version=3.{minor}"]
    has_pip = importlib.util.find_spec("pip")
    if not has_pip and (uv := shutil.which("uv")):  # `uv tool install` leaves no pip.
        system = "manylinux2014" if libc == "gnu" else "unknown-linux-musl"
        platform = f"--python-platform={machine}-{system}"
        return [uv, "pip", "install", f"--python={sys.executable}", *wheels, platform]
    pip = [sys.executable, "-m", "pip"] if has_pip else [shutil.which("pip3") or "pip"]
    platforms = (f"--platform={system}_{machine}" for system in _WHEEL_SYSTEMS[libc])
    return [*pip, "install", "--disable-pip-version-check", "--no-compile", *wheels, *platforms]


def _install(command: list[str], abi: str) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=FETCH_TIMEOUT_S,
            check=False,
        )
    except FileNotFoundError:
        cause = "neither pip nor uv is installed"
    except subprocess.TimeoutExpired:
        cause = f"it took more than {FETCH_TIMEOUT_S} s"
    else:
        if done.returncode == 0:
            return
        cause = done.stderr.strip().rpartition("\n")[2]
    raise InputError(f"cannot fetch tuner's libraries for {abi}: {cause}")
