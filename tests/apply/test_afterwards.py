"""After an apply on a real server: how its limits do at the next peak, and drift."""

import json

from tests.apply.hosts import DROP_IN, outcome, pins, saved_plan
from tests.apply.test_crashes import SYSCTL, sysctl_inputs
from tests.diagnosis import loads
from tests.diagnosis.loads import clients, prefork, recommend
from tests.support.programs import require

PEAK_S = 5  # A log needs several whole seconds to give a rate.


def history(box):
    return json.loads(box.tuner("history", "--format", "json").stdout)["entries"]


def test_the_peak_after_an_apply_is_compared_with_the_one_before(sandbox, tmp_path):
    require("ab")
    box = loads.start(sandbox(php="mod_php"), prefork(4))
    box.run(*clients("wait.php", 16, PEAK_S))
    box.tuner("probe", "--output", tmp_path / "before.json")
    first = recommend(box)

    outcome(box, "apply", "--allow-restart", "--only", "mpm-sizing")

    waiting = recommend(box)["afterwards"]
    assert (waiting["state"], waiting["verdict"]) == ("no-peak", None)
    assert waiting["before"]["bottleneck"] == first["bottleneck"] == "workers"
    rate = first["prediction"]["requests_per_second"]["current"]
    assert waiting["before"]["requests_per_second"] == rate
    assert waiting["prediction"]["requests_per_second"]["recommended"] > rate
    assert "have not met a peak yet" in " ".join(box.tuner("recommend").stdout.split())
    assert recommend(box, "--no-logs")["afterwards"]["state"] == "unchecked"

    box.run(*clients("wait.php", 16, PEAK_S))

    met = recommend(box)["afterwards"]
    assert met["state"] == "met"
    assert met["since"]["at"] > met["before"]["at"]
    assert history(box)[0]["afterwards"]["since"] == met["since"]
    assert met["sentence"] in " ".join(box.tuner("history").stdout.split())
    compared = box.tuner("diff", "--against", tmp_path / "before.json", "--format", "json")
    found = {x["name"]: x for x in json.loads(compared.stdout)["differences"]}
    assert (found["MaxRequestWorkers"]["old"], found["Bottleneck"]["old"]) == ("4", "workers")
    assert "fs.file-nr" not in found

    # A saved plan's limits are not those that today's advice predicts for.
    box.tuner("generate", "--out", tmp_path, *pins(tmp_path, apache={"MaxRequestWorkers": 33}))
    outcome(box, "apply", "--allow-restart", "--plan", tmp_path)
    newest, older = (entry["afterwards"] for entry in history(box))
    assert newest["prediction"] is None
    assert newest["before"] == older["since"] == met["since"]


def test_drift_on_a_running_server(sandbox, tmp_path):
    box = sandbox()
    box.start()
    # In a container tuner plans no kernel value, so the plan is made by hand.
    box.write(SYSCTL, "net.core.somaxconn = 4096\n")
    additions = {DROP_IN: "Timeout 77\n", SYSCTL: "net.core.somaxconn = 5000\n"}
    option, path = saved_plan(box, tmp_path, additions)
    plan = json.loads(path.read_text())
    timeout = plan["effects"][0] | {"name": "Timeout"}
    kernel = {"kind": "sysctl", "name": "net.core.somaxconn", "value": "5000", "activate": "sysctl"}
    plan["effects"] = [timeout, timeout | kernel]
    plan["inputs"] |= sysctl_inputs(box)
    path.write_text(json.dumps(plan))
    outcome(box, "apply", option, path)
    assert box.tuner("check", "--only", "drift,hidden-line").stdout.startswith("TUNER OK")

    box.run("sh", "-c", f"echo 4096 > /proc/sys/net/core/somaxconn; rm {DROP_IN}")

    checked = box.tuner("check", "--only", "drift", check=False)
    assert checked.returncode == 1
    assert f"{DROP_IN}, which apply 1 wrote, is gone" in checked.stdout
    assert "sysctl -w net.core.somaxconn=5000" in checked.stdout
    drift = {x["cause"]: x for x in history(box)[0]["drift"]}
    assert set(drift) == {"file-gone", "kernel"}
    assert drift["kernel"]["now"] == "4096"
    (unchecked,) = json.loads(
        box.tuner("recommend", "--only", "drift", "--format", "json", user="www-data").stdout
    )["unchecked"]
    assert "run as root" in unchecked["reason"]
