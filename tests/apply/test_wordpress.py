"""recommend, apply and rollback on a real WordPress under load."""

import json
import time

import pytest

from benchmarks import wordpress_site as site
from tests.apply.hosts import etc_state, outcome, pins
from tests.apply.traffic import load

# More clients than the stock pool has workers, so that requests queue throughout.
PAGES = [site.POST, "/", "/post-7/", "/?s=words"] * 2


@pytest.mark.slow
def test_no_request_is_lost_or_cut_short(sandbox, tmp_path, record_property):
    box = sandbox(php="fpm", memory_bytes=1 << 30)
    site.install(box)
    box.start()
    first, log = etc_state(box), f"/var/log/php{box.php_version}-fpm.log"

    # What the rules advise depends on the machine, so two pinned values ensure both reloads.
    plan = pins(tmp_path, apache={"Timeout": 77}, php_fpm={"www": {"pm.max_children": 7}})[:2]

    with load(box, *PAGES, is_whole=lambda _, body: body.rstrip().endswith(b"</html>")) as answers:

        def under_load(name, command):
            served = sum(answers.values())
            box.wait_for(lambda: sum(answers.values()) > served + 2 * len(PAGES), "more pages")
            served, start = sum(answers.values()), time.monotonic()
            result = command()
            pages, took_s = sum(answers.values()) - served, time.monotonic() - start
            record_property(name, f"{pages} pages in {took_s:.1f} s")
            return result

        box.wait_for(lambda: "max_children" in box.read(log), "the pool to fill")
        advice = under_load("recommend", lambda: box.tuner("recommend", "--format", "json", *plan))
        applied = under_load("apply", lambda: outcome(box, "apply", *plan))
        restored = under_load("rollback", lambda: outcome(box, "rollback"))
        under_load("afterwards", lambda: None)

    record_property("answers", dict(answers))
    record_property("changes", applied["changes"])
    assert list(answers) == [(200, True)]
    assert json.loads(advice.stdout)["findings"]
    assert (applied["result"], restored["result"]) == ("applied", "rolled-back")
    assert box.read(log).count("Reloading in progress") == 2
    assert etc_state(box) == first
