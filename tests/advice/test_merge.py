from hypothesis import given
from hypothesis import strategies as st

from tuner.advice.merge import make_plan
from tuner.model.change import MEMORY, Activation, AtLeast, AtMost, Change, Exactly, Target
from tuner.model.finding import Finding, RuleInfo, RuleResults, Severity
from tuner.model.setting import Setting


def change(name, constraint, priority=0):
    current = Setting(name, "10", "10")
    return Change(
        Target("apache", name), constraint, current, "", Activation.RELOAD, priority=priority
    )


def finding(rule_id, *changes, risky=False):
    return RuleInfo(rule_id, Severity.INFO, "", "", "", "", ()), Finding(
        "", "", changes, risky=risky
    )


def plan(*findings, risky=False):
    return make_plan(RuleResults(findings), risky=risky)


def values(made):
    return {decision.target.name: decision.value for decision in made.decisions}


def test_keeps_a_value_that_fits_and_otherwise_takes_the_nearest():
    made = plan(
        finding("a", change("Fits", AtLeast(5)), change("Low", AtLeast(20))),
        finding("b", change("Fits", AtMost(50)), change("Low", AtMost(99))),
    )

    assert values(made) == {"Low": "20"}


def test_a_conflict_changes_nothing_of_either_finding_and_is_reported():
    made = plan(
        finding("a", change("X", AtLeast(30)), change("Y", Exactly("1"))),
        finding("b", change("X", AtMost(20))),
        finding("c", change("Z", Exactly("2"))),
    )

    assert values(made) == {"Z": "2"}
    assert [(x.target.name, x.rules) for x in made.conflicts] == [("X", ("a", "b"))]
    assert made.items[0].overruled == "a and b disagree on X"


def test_the_memory_ceiling_wins_any_conflict():
    made = plan(
        finding("a", change("X", AtLeast(30))), finding("b", change("X", Exactly("4"), MEMORY))
    )

    assert values(made) == {"X": "4"}
    assert not made.conflicts


def test_a_risky_finding_is_shown_but_planned_only_when_asked():
    risky = finding("a", change("X", Exactly("1")), risky=True)

    assert plan(risky).items[0].decisions
    assert not values(plan(risky))
    assert values(plan(risky, risky=True)) == {"X": "1"}


NUMBERS = st.integers(5, 15)
CONSTRAINTS = NUMBERS.map(AtLeast) | NUMBERS.map(AtMost) | NUMBERS.map(str).map(Exactly)
CHANGES = st.builds(change, st.sampled_from("XYZ"), CONSTRAINTS, st.integers(0, 1))


@given(
    st.lists(st.lists(CHANGES, max_size=3, unique_by=lambda x: x.target), max_size=5), st.randoms()
)
def test_the_order_of_rules_is_irrelevant(groups, random):
    names = random.sample("abcde", 5)

    first = plan(*(finding(name, *group) for name, group in zip("abcde", groups)))
    second = plan(*(finding(name, *group) for name, group in zip(names, groups)))
    assert values(first) == values(second)
