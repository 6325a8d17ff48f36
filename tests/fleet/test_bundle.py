"""tuner as one file, on a Python that has none of its libraries."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tuner.fleet.bundle.libraries import OWN_ABI, REQUIREMENTS, library_files
from tuner.fleet.bundle.write import write_bundle
from tuner.model.errors import InputError

OTHER_ABI = "cpython-399-aarch64-linux-musl"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "tuner.pyz"
    assert write_bundle(str(path), []) == [OWN_ABI]
    return path


def run(bundle, *args, **env):
    command = [sys.executable, "-IS", bundle, *args]
    return subprocess.run(command, env=env, cwd="/", capture_output=True, text=True, check=False)


def test_advises_and_keeps_what_it_unpacked(bundle, server, tmp_path):
    root = server("HostnameLookups On\n").root

    done = run(bundle, "diff", "--patch", "--root", root, XDG_CACHE_HOME=str(tmp_path))

    assert "+HostnameLookups Off" in done.stdout, done.stderr
    assert len(list(tmp_path.glob("tuner/*/pydantic_core"))) == 1


def test_draws_and_decodes_without_the_libraries_that_it_leaves_out(bundle, server, tmp_path):
    root, profile = server("HostnameLookups On\n").root, tmp_path / "own.yaml"
    profile.write_text("extends: general\n", "utf-16")

    done = run(bundle, "diff", "--root", root, "--profile", profile, XDG_CACHE_HOME=str(tmp_path))

    assert re.search(r"HostnameLookups +On +Off +reload", done.stdout), done.stderr
    assert "Warning" not in done.stderr
    (unpacked,) = tmp_path.glob("tuner/*")
    assert not (unpacked / "pygments").exists()
    code = "import rich.live, rich.progress, tuner.watch.views.screen"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=unpacked, check=True)


def test_does_not_use_a_cache_that_others_can_write(bundle, tmp_path):
    cache, scratch = tmp_path / "cache", tmp_path / "scratch"
    scratch.mkdir()
    cache.mkdir()
    cache.chmod(0o777)

    done = run(bundle, "--version", XDG_CACHE_HOME=str(cache), TMPDIR=str(scratch))

    assert done.stdout.startswith("tuner "), done.stderr
    assert not [*cache.iterdir(), *scratch.iterdir()]


def test_fetches_for_another_python_once_and_says_whom_it_is_for(tmp_path, monkeypatch):
    """pip is given a directory of wheels, and no index."""
    for name in (re.match(r"[\w-]+", x)[0].replace("-", "_") for x in REQUIREMENTS):
        tag = "cp399-cp399-musllinux_1_2_aarch64"
        with zipfile.ZipFile(tmp_path / f"{name}-99-{tag}.whl", "w") as wheel:
            info = f"{name}-99.dist-info"
            wheel.writestr(f"{name}/__init__.py", "")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 99")
            wheel.writestr(
                f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}"
            )
            wheel.writestr(f"{info}/RECORD", "")
    pytest.importorskip("pip")
    for name, value in {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))

    assert write_bundle(str(tmp_path / "t.pyz"), ["3.99-aarch64-musl"]) == [OTHER_ABI]

    monkeypatch.delenv("PIP_FIND_LINKS")
    assert "psutil/__init__.py" in library_files(OTHER_ABI)
    done = run(tmp_path / "t.pyz", "--version")
    assert done.returncode == 2
    assert f"is for {OTHER_ABI}; make one with `tuner bundle --for {OWN_ABI}`" in done.stderr


@pytest.mark.parametrize("target", ["3.6", "3", "3.12-vax", "cpython-311", "cpython-../../x"])
def test_refuses_a_target_that_cannot_work(target, tmp_path):
    with pytest.raises(InputError):
        write_bundle(str(tmp_path / "tuner.pyz"), [target])
    assert not list(tmp_path.iterdir())


def test_fetches_what_the_project_requires():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    listed = re.search(r"^dependencies = (\[.*?),\n\]", project, re.M | re.S)[1]

    assert json.loads(listed + "]") == list(REQUIREMENTS)
