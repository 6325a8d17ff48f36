from dataclasses import replace

import pytest

from tests.support.advice import running
from tuner.model.plan import Action
from tuner.model.process import Unit
from tuner.subsystems.activation import activation_steps


@pytest.mark.parametrize(
    ("unit", "actions"),
    [(None, [Action.REMOUNT]), (Unit("apache2.service", ()), [Action.REMOUNT, Action.RESTART])],
)
def test_a_remount_reaches_a_systemd_service_only_through_a_restart(server, unit, actions):
    def alter(facts):
        facts = running([])(facts)
        return replace(facts, apache=replace(facts.apache, unit=unit))

    host = server(
        "DocumentRoot /srv\n", files={"/etc/fstab": "UUID=1 / ext4 rw 0 1\n"}, alter=alter
    )
    advice = host.advise(only=("noatime",), risky=True)

    steps = activation_steps(advice.plan.decisions, advice.facts)
    assert [step.action for step in steps] == actions
