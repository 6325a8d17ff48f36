"""The recorder's store, and the advice that comes of days of it."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.diagnosis.scenes import NOW, POOL_KEY, sample
from tuner.diagnosis.floods import joined_around_floods
from tuner.diagnosis.recorder import joined, limits_of, record
from tuner.formats.recording import KEPT_S, STORE_PART, part_name
from tuner.host.live import LiveHost
from tuner.model.errors import InputError
from tuner.model.evidence import Recording, Workers
from tuner.model.incidents import FLOOD, Incident
from tuner.model.selection import Selection
from tuner.model.units import MIB
from tuner.probe.history.recorded_days import read_store
from tuner.watch import unattended
from tuner.watch.store import Store
from tuner.watch.unattended import CPU_SHARE, PART_S, SAVED_UP_CPU_S, Recorder

SERVER, CHILDREN = "0123456789abcdef", "pm.max_children"
FULL = sample((150, 150, 50), (5, 5, 145), php_cpus=1.0, runnable=1)
# A database that is never quite idle uses far more CPU in a fortnight than the peak does.
QUIET = replace(sample((150, 0, 0), (5, 0, 0), database_cpus=0.05), length_s=600.0)
FORTNIGHT = KEPT_S // PART_S


def part(number, samples, limits=None, sizes=None):
    made, at = Recording(SERVER, limits or {}, unattended=True), NOW + number * PART_S
    for each in samples:
        made, at = record(made, replace(each, at=at), sizes or {}), at + each.length_s
    return made


def advised(server, parts):
    """`parts` makes them, from the host's limits."""

    def alter(facts):
        recording = joined(parts(limits_of(facts)))
        return replace(facts, evidence=replace(facts.evidence, recording=recording))

    return server("MaxRequestWorkers 150\n", php="fpm", alter=alter)


def fortnight(second_day, limits):
    quiet = [QUIET] * 35
    days = [part(n, [replace(QUIET, length_s=PART_S)], limits) for n in range(FORTNIGHT)]
    days[5] = part(5, quiet[:3] + second_day + quiet[3:], limits)
    return days


def test_six_seconds_of_a_fortnight_are_sized_as_if_only_they_were_recorded(server):
    host = advised(server, lambda limits: fortnight([FULL] * 6, limits))

    assert host.advise().diagnosis.bottleneck == "php-fpm"
    assert "the recorder's 14" in host.advise().diagnosis.basis
    assert host.changes()[CHILDREN] == "20"


def test_hiccups_do_not_add_up_to_a_limit(server):
    hiccups = [FULL, replace(QUIET, length_s=1.0), replace(QUIET, length_s=1.0, dropped=0)] * 40
    host = advised(server, lambda limits: fortnight([*hiccups, replace(QUIET, dropped=1)], limits))

    assert host.advise().diagnosis.bottleneck is None


def test_strains_under_older_limits_are_history_and_sizes_are_not(server):
    def parts(limits):
        old = {**limits, f"{POOL_KEY} {CHILDREN}": "2"}
        return [part(0, [FULL] * 9, old, {POOL_KEY: 80 * MIB}), part(1, [QUIET], limits)]

    advice = advised(server, parts).advise()

    assert advice.diagnosis.bottleneck is None
    assert "at most 0 of 150" in advice.diagnosis.sentence
    assert advice.facts.evidence.recording.worker_bytes == {POOL_KEY: 80 * MIB}


def test_a_size_of_apaches_does_not_outlive_its_mpm():
    sizes = {"apache": 80 * MIB, POOL_KEY: MIB}
    parts = [part(0, [QUIET], {"MPM": "prefork"}, sizes), part(1, [QUIET], {"MPM": "event"})]

    assert joined(parts).worker_bytes == {POOL_KEY: MIB}


def test_one_visitor_in_each_stretch_is_not_days_of_traffic(server):
    visit = sample((150, 1, 0))
    host = advised(server, lambda limits: [part(n, [visit, QUIET] * 6, limits) for n in range(8)])

    assert host.advise().diagnosis.sentence.startswith("Too little traffic")


def test_a_flood_sizes_nothing_where_visitors_have_had_a_peak():
    rush = sample((150, 20, 0), (5, 5, 15), php_cpus=0.1)
    flooded, visited = part(0, [QUIET, *[FULL] * 9, QUIET, QUIET]), part(1, [rush] * 9)
    flood = Incident(FLOOD, NOW + 600, NOW + 609, 900, 0, NOW + 609, 100)

    def queued(*parts):
        (strain,) = joined_around_floods(parts, [flood]).strains
        return strain.worst.pools[POOL_KEY].queued

    assert (queued(flooded, visited), queued(flooded)) == (15, 145)


def test_it_keeps_14_days(tmp_path):
    store, parts = Store(str(tmp_path)), [part(n, [QUIET]) for n in (0, 1, FORTNIGHT)]
    (tmp_path / ".tuner-left-by-a-kill").write_text("{")
    for each in parts:
        store.save(each, each.timeline[0].at + 1)

    assert sorted(os.listdir(tmp_path)) == sorted(map(part_name, parts[1:]))
    assert {x.stat().st_mode & 0o777 for x in tmp_path.iterdir()} == {0o600}


def test_it_stays_under_20_mb_by_dropping_the_oldest(tmp_path):
    store, limits = Store(str(tmp_path)), {"padding": "x" * 3 * MIB}
    parts = [part(n, [QUIET], limits) for n in range(8)]
    for each in parts:
        store.save(each, NOW + 8 * PART_S)

    assert sorted(os.listdir(tmp_path)) == sorted(map(part_name, parts[4:]))


def test_the_largest_hosts_fortnight_fits():
    pools = {f"php8.2-fpm/customer{n:04}": Workers(50, 50, 40, 10, 2) for n in range(1000)}
    limits = {f"{key} pm.setting_{n}": "100" for key in pools for n in range(4)}
    busy = replace(FULL, pools=pools)

    one = part(0, [busy] * 30, limits, dict.fromkeys(pools, MIB))

    assert len(STORE_PART.dumps(one)) * FORTNIGHT < 20e6


def test_what_could_not_be_saved_is_saved_later(tmp_path):
    store, parts = Store(str(tmp_path / "store")), [part(0, [FULL] * 9), part(1, [QUIET])]
    with pytest.raises(InputError, match="cannot save"):
        store.save(parts[0], NOW)
    with store.locked():
        store.save(parts[1], NOW + PART_S)

    assert read_store(LiveHost(), f"{tmp_path}/store", SERVER, NOW + PART_S) == (parts, ())


def test_damage_is_one_line_and_the_rest_is_used(tmp_path):
    store, parts = Store(str(tmp_path)), [part(n, [QUIET]) for n in range(3)]
    for each in (*parts, replace(parts[0], host="abc")):
        store.save(each, NOW)
    (tmp_path / part_name(parts[0])).write_text('{"format": 1, "part": {"ho')
    (tmp_path / part_name(parts[1])).write_text('{"format": 2}')

    sound, (line,) = read_store(LiveHost(), str(tmp_path), SERVER, NOW + 3 * PART_S)

    assert sound == parts[2:]
    assert line.reason.startswith("left out 2 of the recorder's 3 files: ")
    assert read_store(LiveHost(), str(tmp_path), SERVER, NOW + 2 * KEPT_S) == ([], ())


def test_costly_samples_are_paid_for_and_a_costly_probe_leaves_no_gap(monkeypatch):
    clock = SimpleNamespace(cpu_s=0.0, monotonic=lambda: 0.0)
    clock.process_time = lambda: clock.cpu_s
    watcher = SimpleNamespace(probing_cpu_s=0.0, recording=part(0, []))
    monkeypatch.setattr(unattended, "time", clock)
    monkeypatch.setattr(unattended, "Watcher", lambda *_, **__: watcher)
    recorder = Recorder(Selection(), None, print)
    recorder.step()

    clock.cpu_s = watcher.probing_cpu_s = 10.0
    assert recorder.pause_s(2) == 2
    clock.cpu_s += SAVED_UP_CPU_S + 0.1
    assert recorder.pause_s(2) == pytest.approx(0.1 / CPU_SHARE)
