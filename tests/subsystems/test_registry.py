import json
from dataclasses import replace
from pathlib import Path

import pytest

from tuner.apply.storage.saved_plan import load_plan
from tuner.model.change import Target
from tuner.model.errors import InputError
from tuner.model.plan import Action, Step
from tuner.model.setting import Origin, Setting, Shadowed
from tuner.subsystems.activation import owner_of
from tuner.subsystems.base import ServerSubsystem, Subsystem
from tuner.subsystems.by_hand import ByHandSubsystem
from tuner.subsystems.drop_in_notes import earlier_line
from tuner.subsystems.named_settings import named_settings
from tuner.subsystems.registry import subsystems

STEPS = ("place", "read_back", "settings", "inputs", "faults", "tested_by", "reloads", "confirm")
OWN_STEPS = ("steps", "remember", "undo", "redo")


@pytest.mark.parametrize(
    ("base", "steps"), [(ServerSubsystem, STEPS), (Subsystem, STEPS + OWN_STEPS)]
)
def test_a_missing_step_is_a_type_error(base, steps):
    for missing in steps:
        partial = type("Partial", (base,), {name: print for name in steps if name != missing})
        with pytest.raises(TypeError, match=missing):
            partial(
                "new",
                "New",
                in_an_image=True,
                not_in_a_shadow=None,
                drop_in=None,
                is_per_apache=False,
            )


def test_a_change_that_a_subsystem_places_wrongly_is_not_carried(server, monkeypatch):
    kernel = subsystems()["sysctl"]

    class Faulty(type(kernel)):
        def place(self, decisions, facts, files):
            return super().place([replace(x, value="1") for x in decisions], facts, files)

    monkeypatch.setitem(subsystems(), "sysctl", Faulty(**vars(kernel)))
    patch = server().patch_setting(Target("sysctl", "vm.swappiness"), "10")

    assert (patch.files, len(patch.by_hand)) == ((), 1)


def test_a_step_of_an_older_journal_finds_its_subsystem():
    owners = {action: owner_of(Step("", (), action)) for action in Action}

    assert {action.value: owner.kind for action, owner in owners.items() if owner} == {
        "sysctl": "sysctl",
        "remount": "fstab",
        "daemon-reload": "systemd",
    }


def test_a_saved_plan_of_an_unknown_kind_is_refused(tmp_path):
    plan = json.loads((Path(__file__).parents[1] / "formats/plan-1.json").read_text())
    plan["effects"][0]["kind"] = "future"
    (tmp_path / "plan.json").write_text(json.dumps(plan))

    with pytest.raises(InputError, match="'future' is no kind of setting"):
        load_plan(str(tmp_path / "plan.json"))


def test_a_new_subsystem_has_its_settings_and_its_drop_in_watched(server, monkeypatch):
    own, hidden = Origin("/etc/new.d/zz-tuner.cnf", 1), Shadowed("2", Origin("/etc/new.cnf", 1))
    setting = Setting("size", "1", origin=own, shadows=(hidden,))

    class New(ByHandSubsystem):
        def settings(self, facts):
            return {"main": {"size": setting}}

    monkeypatch.setitem(subsystems(), "new", New("new", "New", True, None, "zz-tuner.cnf", False))

    assert named_settings(server().advise().facts)[Target("new", "size", "main")] is setting
    assert earlier_line(setting) == hidden
