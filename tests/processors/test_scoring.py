import pytest
from hypothesis import given
from hypothesis import strategies as st

from processors.scoring import score_photo
from processors.settings import ScoringSettings
from tests.support import analysed


def score(quality=0.8, logo=0.0, size=(1200, 900), votes=0):
    (judgement,) = analysed("p", model="m", quality=quality, logo=logo).judgements
    return score_photo(judgement, *size, ScoringSettings(), votes)


def test_an_ordinary_photo_scores_its_quality():
    assert (score().value, score().adjustments, score().last_resort) == (0.8, (), False)


def test_a_logo_loses_nine_tenths():
    assert score(logo=0.95).value == pytest.approx(0.08)
    assert score(logo=0.5).is_logo


def test_the_short_side_decides_the_resolution_penalty():
    assert score(size=(4000, 200)).value == pytest.approx(0.4)
    assert score(size=(4000, 200)).adjustments[0].reason == "only 4000×200 pixels"
    assert score(size=(400, 400)).value == 0.8


@given(st.floats(0, 1), st.floats(0, 1), st.integers(1, 2000), st.integers(0, 10**12))
def test_the_adjustments_account_for_the_whole_score(quality, logo, side, votes):
    result = score(quality, logo, (side, side), votes)
    assert 0 <= result.value <= min(1, quality + 0.05 + 1e-6)
    assert quality + sum(step.change for step in result.adjustments) == pytest.approx(result.value, abs=1e-5)
