import pytest

from tuner.formats.decoding import saved_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["", "a: £5\n", "\x1b[32m12 µs\x1b[0m\r", "1\xa0024,5\xa0€", '<?xml encoding="koi8-r"?>é'],
)
def test_even_a_few_characters_are_read_as_written(text, encoding):
    """Statistical detectors get these wrong."""
    assert saved_text(text.encode(encoding)) == text


def test_any_bytes_give_text():
    assert len(saved_text(bytes(range(256)))) == 256
