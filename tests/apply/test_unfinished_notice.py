"""Whatever shows advice says so if an apply did not finish."""

import json

from tests.support.command import tuner
from tuner import api

NOTICE = "Apply 1 did not finish"


def test_every_way_to_get_advice_tells_of_an_unfinished_apply(server, tmp_path):
    root = server("HostnameLookups On\n").root
    assert tuner("apply", "--yes", "--root", root, "--only", "hostname-lookups").returncode == 0
    entry = root / "var/lib/tuner/journal/000001/entry.json"
    unfinished = {"status": "applying", "completed": False}
    entry.write_text(json.dumps(json.loads(entry.read_text()) | unfinished))
    selection = api.Selection(root=root)

    assert NOTICE in tuner("recommend", "--root", root).stdout
    assert NOTICE in tuner("diff", "--root", root).stderr
    assert NOTICE in tuner("generate", "--root", root, "--out", tmp_path / "out").stderr
    assert api.recommend(selection).notices[0].startswith(NOTICE)
    assert api.diff(selection).report.notices[0].startswith(NOTICE)
