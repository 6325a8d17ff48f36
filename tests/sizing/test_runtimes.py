def test_a_runtime_lifts_the_blind_spot_of_its_own_module_only(server):
    def unsized(config):
        advice = server(config, modules=["wsgi", "passenger"]).advise()
        declined = [x.reason for x in advice.plan.unchecked if x.rule == "process-managers"]
        return [
            [name for name in ("wsgi", "passenger") if name in " ".join(reasons).lower()]
            for reasons in ([x.reason for x in advice.budget.blind_spots], declined)
        ]

    assert unsized("") == [["wsgi", "passenger"]] * 2
    assert unsized("WSGIDaemonProcess shop\n") == [["passenger"]] * 2
