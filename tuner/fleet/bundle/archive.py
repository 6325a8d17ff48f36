"""tuner as one file: a zip that a bare Python runs. templates/fleet/launcher.py unpacks it."""

from __future__ import annotations

import hashlib
import importlib.machinery
import importlib.util
import io
import marshal
import struct
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import tuner
from tuner.fleet.bundle.libraries import OWN_ABI, Files, files_under, library_files
from tuner.resources import data_directory

_UNCHECKED_HASH = struct.pack("<I", 1)  # PEP 552: valid whatever the time of its source file.


def bundle_bytes(abis: Sequence[str]) -> bytes:
    """Holds `any/` for every Python, and a folder of libraries for each of these."""
    own = files_under(Path(tuner.__file__).parent, "tuner/")
    for name in ("templates", "profiles"):
        own.update(files_under(data_directory(name), f"tuner/_data/{name}/"))
    stream, digest = io.BytesIO(), hashlib.sha256()
    stream.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in _members(own, abis):
            digest.update(name.encode() + hashlib.sha256(data).digest())
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo("id"), digest.hexdigest()[:16])
    return stream.getvalue()


def _members(own: Files, abis: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    yield "__main__.py", (data_directory("templates") / "fleet" / "launcher.py").read_bytes()
    yield from ((f"any/{name}", path.read_bytes()) for name, path in sorted(own.items()))
    for abi in dict.fromkeys(abis):
        libraries = library_files(abi)
        yield from ((f"{abi}/{name}", x.read_bytes()) for name, x in sorted(libraries.items()))
        if abi == OWN_ABI:
            yield from ((f"{abi}/{name}", data) for name, data in _bytecode({**own, **libraries}))


def _bytecode(files: Files) -> Iterator[tuple[str, bytes]]:
    """What is compiled here already, since a host would spend most of its run compiling."""
    for name, path in sorted(files.items()):
        if name.endswith(".py") and Path(importlib.util.cache_from_source(str(path))).exists():
            code = importlib.machinery.SourceFileLoader(name, str(path)).get_code(name)
            source_hash = importlib.util.source_hash(path.read_bytes())
            head = importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH + source_hash
            inside = PurePosixPath(name)
            cached = f"{inside.stem}.{sys.implementation.cache_tag}.pyc"
            yield str(inside.parent / "__pycache__" / cached), head + marshal.dumps(code)
