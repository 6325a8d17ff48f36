"""The reports in the manual are what tuner prints today."""

import pytest

from tests.manual import sample


@pytest.mark.parametrize("page", sample.SAMPLES)
def test_the_page_shows_a_real_report(page):
    assert sample.shown(page) == sample.printed(page), "run: python -m tests.manual.sample"
