import pytest

from tuner.model.units import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("500us", 0.0005),
        ("500 µs", 0.0005),
        (" 20MS ", 0.02),
        (".5s", 0.5),
        ("1.5m", 90),
        ("10 min", 600),
        ("2H", 7200),
        ("7d", 604_800),
        ("2w", 1_209_600),
        ("0s", 0),
    ],
)
def test_reads_every_unit(text, seconds):
    assert parse_duration(text) == parse_duration(text, "ms") == pytest.approx(seconds)


def test_a_number_alone_needs_a_unit_from_the_option():
    assert (parse_duration("250", "s"), parse_duration("250", "ms")) == (250, 0.25)
    with pytest.raises(ValueError, match="not a time with its unit"):
        parse_duration("250")


@pytest.mark.parametrize("text", ["", "s", "-1s", "1e3", "inf", "1,5s", "3 months", "9" * 400])
def test_refuses_the_rest(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_duration(text, "s")
