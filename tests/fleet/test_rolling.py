"""The decisions of a roll, with the real agent on copied trees. test_over_ssh has the transport."""

from collections import Counter
from contextlib import nullcontext

import pytest

from tests.support.advice import SITE
from tuner.apply.install import apply
from tuner.apply.model import ApplyOptions
from tuner.fleet import rolling
from tuner.fleet.agent import _Unattended, answer
from tuner.fleet.hosts import Fleet, fleet_host
from tuner.fleet.model import Inventory, SkippedHost
from tuner.fleet.transport import wire
from tuner.fleet.transport.survey import InventoryHost
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection

OPTIONS = Options(only=("hostname-lookups",))


def member(name, options=OPTIONS, groups=(), **variables):
    sizes = Counter({"web": 3, "production": 9, "alone": 1})
    return fleet_host(InventoryHost(name, groups, variables, "python3", ""), options, sizes)


class Hosts:
    """Job sender and operator in one."""

    def __init__(self, server, scratch, monkeypatch):
        self.roots = {name: server("HostnameLookups On\n").root for name in "abc"}
        self.scratch, self.silent, self.shown = scratch, set(), []
        self.confirm = lambda question: True

        def open_fleet(inventory, options, say):
            members = (member(x, options, tuner_root=str(y)) for x, y in self.roots.items())
            return nullcontext(Fleet(self, tuple(members), (), scratch))

        monkeypatch.setattr(rolling, "open_fleet", open_fleet)

    def deliver(self, jobs):
        for remote, job in jobs:
            if remote.name in self.silent:
                yield remote.name, SkippedHost(remote.name, "unreachable")
            else:
                said = answer(wire.decode(wire.encode(job)), str(self.scratch))
                yield remote.name, wire.find_answer("Welcome!\r\n" + wire.answer_line(said))

    def show(self, turns):
        self.shown = [turn.host for turn in turns]

    def say(self, text):
        pass

    def site(self, name):
        return self.roots[name] / SITE.lstrip("/")

    def changed(self):
        return "".join(x for x in self.roots if "Off" in self.site(x).read_text())

    def apply(self, options=OPTIONS, **apply_options):
        return rolling.apply_to_fleet(
            Inventory(()), options, ApplyOptions(**apply_options), 1, self
        )

    def rollback(self, *named, **apply_options):
        return rolling.roll_back_fleet(Inventory(()), named, ApplyOptions(**apply_options), 1, self)


@pytest.fixture
def hosts(server, tmp_path, monkeypatch):
    return Hosts(server, tmp_path, monkeypatch)


def results(roll):
    return [turn.result for turn in roll.turns]


@pytest.mark.parametrize(("reply", "cause"), [(None, "needs --yes"), (False, "answered no")])
def test_shows_the_changes_and_needs_a_yes(hosts, reply, cause):
    hosts.confirm = lambda question: reply

    with pytest.raises(InputError, match=cause):
        hosts.apply()

    assert (hosts.shown, hosts.changed()) == (["a", "b", "c"], "")


def test_applies_only_what_was_shown(hosts):
    hosts.confirm = lambda question: hosts.site("b").write_text("HostnameLookups on\n")

    roll = hosts.apply()

    assert results(roll) == ["applied", "refused", "not-started"]
    assert "no longer those that were shown" in roll.turns[1].error
    assert hosts.changed() == "a"


def test_stops_at_a_host_that_falls_silent(hosts):
    hosts.silent.add("b")

    roll = hosts.apply(yes=True)

    assert results(roll) == ["applied", "unknown", "not-started"]
    assert roll.failed


def test_rollback_changes_nothing_if_a_dry_run_fails(hosts):
    hosts.apply(yes=True)
    hosts.site("c").write_text("HostnameLookups Off\n# Edited\n")

    assert results(hosts.rollback(yes=True)) == ["not-started", "not-started", "refused"]
    assert hosts.changed() == "abc"
    assert not hosts.rollback(force=True).failed
    assert hosts.changed() == ""
    assert hosts.rollback(yes=True).turns == ()


def test_a_rollback_that_could_expose_a_file_needs_its_option(hosts):
    section = "<Directory /var/www/html>\nAllowOverride All\n</Directory>\n"
    guards = [root / "var/www/html/.htaccess" for root in hosts.roots.values()]
    for name, guard in zip(hosts.roots, guards):
        hosts.site(name).write_text(f"DocumentRoot /var/www/html\n{section}")
        guard.parent.mkdir(parents=True, exist_ok=True)
        guard.write_text("Require all denied\n")
    move = Options(only=("allow-override",), risky=True, htaccess_dirs=("/var/www",))
    assert results(hosts.apply(move, yes=True)) == ["applied"] * 3
    guards[2].unlink()

    assert results(hosts.rollback(yes=True)) == ["not-started", "not-started", "refused"]
    assert results(hosts.rollback(yes=True, allow_exposure=True)) == ["rolled-back"] * 3


def test_a_later_apply_by_hand_is_undone_only_by_name(hosts, tmp_path):
    hosts.apply(yes=True)
    (tmp_path / "mine.yaml").write_text("pin: {apache: {Timeout: 7}}\n")
    later = Options(profile=str(tmp_path / "mine.yaml"))
    apply(Selection(root=str(hosts.roots["b"])), later, None, ApplyOptions(yes=True), _Unattended())

    roll = hosts.rollback(yes=True)

    assert [x.host for x in roll.skipped] == ["b"]
    assert hosts.changed() == "b"
    assert [x.report["number"] for x in hosts.rollback("b", yes=True).turns] == [2]
    with pytest.raises(InputError, match="no host is called 'x'"):
        hosts.rollback("x")


def test_a_profile_file_travels_with_what_it_extends(hosts, tmp_path):
    (tmp_path / "base.yaml").write_text("reserve: 64M\npin: {apache: {Timeout: 7}}\n")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\n")

    roll = hosts.apply(Options(profile=str(tmp_path / "mine.yaml")), dry_run=True)

    assert {x["name"]: x["to"] for x in roll.turns[0].report["changes"]}["Timeout"] == "7"
    assert hosts.changed() == ""


def test_host_variables_become_options():
    groups = ("alone", "production", "web")
    found = member("a", Options(cpus=2), groups, tuner_pid="7", tuner_memory="1G", tuner_cpus=8)

    assert (found.group, found.selection.pid) == ("web", 7)
    assert (found.options.memory_bytes, found.options.cpus) == (1 << 30, 2)


@pytest.mark.parametrize(
    "variable",
    [{"tuner_pid": "x"}, {"tuner_cpus": "nan"}, {"tuner_env": "A"}, {"tuner_profile": "nope"}],
)
def test_a_bad_host_variable_is_refused(variable):
    with pytest.raises(InputError):
        member("a", **variable)
