"""tuner works when installed away from the checkout, templates and profiles included."""

import json
import re
import shutil
import site
import subprocess
import sys
import venv

import pytest

from tests.support.namespace import CHECKOUT
from tests.support.programs import find, require

PACKAGED = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "man", "tuner")
DATA = ("templates", "profiles")


def run(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    git = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", cwd=source)
    run(*git, "add", ".", cwd=source)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Test", cwd=source)
    return f"git+{source.as_uri()}"


def install(package, prefix):
    """Into a new environment that borrows this one's libraries, so that nothing is downloaded."""
    venv.create(prefix, symlinks=True)
    (packages,) = prefix.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    pip = [prefix / "bin/python", "-m", "pip", "install", "--ignore-installed", "--no-compile"]
    run(*pip, *offline, package, cwd=prefix)
    return packages


def files_under(directory):
    paths = (path for path in directory.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(directory) for path in paths if path.is_file()}


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in PACKAGED + DATA:
        copy = shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy
        copy(CHECKOUT / name, source / name)
    return source


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pipx", "uv"])
def test_the_manuals_command_installs_it(installer, source, server, tmp_path):
    """With the libraries from the package index, and under a directory of the test's."""
    program = find(installer) or pytest.skip(f"{installer} is not installed")
    page = (CHECKOUT / "docs/install.md").read_text()
    settings, arguments = re.search(rf"^sudo (.*) {installer} (.*)", page, re.M).groups()
    settings = [*settings.split(), "PIPX_MAN_DIR=/man", "PIPX_COMPLETION_DIR=/share"]
    moved = [setting.replace("=/", f"={tmp_path}/") for setting in settings]
    run("env", "-u", "PYTHONPATH", *moved, program, *arguments.split(), cwd=source)
    shutil.rmtree(source)

    tuner = ("env", "-u", "PYTHONPATH", tmp_path / "usr/local/bin/tuner")
    run(*tuner, "generate", "--root", server("HostnameLookups On\n").root, "--out=o", cwd=tmp_path)
    assert "HostnameLookups Off" in (tmp_path / "o/etc/apache2/site.conf").read_text()


@pytest.mark.parametrize("package", [wheel, git_url])
def test_installed_tuner_advises_and_generates(package, source, sandbox, tmp_path):
    packages = install(package(source), tmp_path / "prefix")
    shutil.rmtree(source)
    box = sandbox(php="mod_php")

    def tuner(*args):
        return box.run(tmp_path / "prefix/bin/tuner", *args, env={"PYTHONPATH": ""}).stdout

    report = json.loads(tuner("recommend", "--format", "json"))
    tuner("generate", "--memory", "256M", "--out", tmp_path / "out")

    assert report["apache"]["mpm"] == "prefork"
    assert "MaxRequestWorkers" in next((tmp_path / "out").rglob("mpm_prefork.conf")).read_text()
    assert (tmp_path / "prefix/share/man/man1/tuner.1").read_text() == tuner("man")
    assert (packages / "tuner/py.typed").exists()
    for name in DATA:
        assert files_under(packages / "tuner/_data" / name) == files_under(CHECKOUT / name)
