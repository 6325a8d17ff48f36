from tuner.model.pool import PoolGroup, WorkerPool
from tuner.pools import php_fpm


def test_a_runtime_lifts_the_blind_spot_of_its_own_module_only(server, monkeypatch):
    def unsized():
        advice = server(modules=["wsgi", "passenger"]).advise()
        declined = [x.reason for x in advice.plan.unchecked if x.rule == "process-managers"]
        return [
            [name for name in ("wsgi", "passenger") if name in " ".join(reasons).lower()]
            for reasons in ([x.reason for x in advice.budget.blind_spots], declined)
        ]

    assert unsized() == [["wsgi", "passenger"]] * 2

    pool = WorkerPool("wsgi/shop", "wsgi", "group shop", 4)
    group = PoolGroup("mod_wsgi", (pool,), covers_module="wsgi")
    monkeypatch.setattr(php_fpm, "pool_groups", lambda *_: [group])
    assert unsized() == [["passenger"]] * 2
