"""The advice for a fresh install is the advice that the installed package then gets."""

import shutil

import pytest

from tests.support.probing import facts_of_tree
from tests.support.sandbox import Sandbox
from tuner.advice.advise import advise
from tuner.model.options import Options

MACHINE = {"/etc/os-release": "ID=debian\n", "/var/www/html/index.html": "It works"}


@pytest.fixture(scope="module")
def before_and_after(tmp_path_factory):
    installed = tmp_path_factory.mktemp("installed")
    with Sandbox() as box:
        shutil.copytree(box.path("/etc/apache2"), installed / "etc/apache2", symlinks=True)
    return [facts_of_tree(root, MACHINE) for root in (tmp_path_factory.mktemp("bare"), installed)]


@pytest.mark.parametrize("profile", [None, "small-vm", "static-mirror"])
def test_debians_fresh_install_gets_the_findings_of_its_package(before_and_after, profile):
    options = Options(profile=profile, memory_bytes=2 << 30, cpus=2)

    before, after = (advise(facts, options).plan.items for facts in before_and_after)

    assert [x.finding.title for x in before] == [x.finding.title for x in after]
