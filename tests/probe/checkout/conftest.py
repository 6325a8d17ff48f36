import pytest

from tests.support.trees import write_tree
from tuner.advice.pipeline import probe_and_advise
from tuner.model.options import Options
from tuner.model.selection import Selection


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Writes a repository, goes there, and gives the advice on it."""
    monkeypatch.chdir(tmp_path)

    def advise(files, config="conf/httpd.conf", options=None, **selection):
        write_tree(tmp_path, {".git/HEAD": "", **files})
        selection = Selection(config=config, **selection)
        advice = probe_and_advise(selection, Options(**options or {}))[1]
        assert not advice.plan.crashed
        return advice

    return advise
