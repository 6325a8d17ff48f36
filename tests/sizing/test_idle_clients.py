"""What follows from closing every connection."""

from tests.diagnosis.scenes import hit, logged, traffic
from tuner.model.evidence import Effort


def test_workers_start_early_for_closing_clients_though_a_cut_is_only_a_guess(server):
    browsers = traffic(120, dynamic=False)
    logs = logged(hit("workers", "AH00161"), requests=browsers, apache=Effort(1), backlog=511)
    host = server("MaxRequestWorkers 150\n", mpm="prefork", php="mod_php", memory="1G", alter=logs)

    planned = {x.target.name: x.value for x in host.advise().plan.decisions}

    assert planned["KeepAlive"] == "Off"
    assert "MaxRequestWorkers" not in planned
    assert 12 <= int(planned["StartServers"]) <= int(planned["MaxSpareServers"]) <= 150
