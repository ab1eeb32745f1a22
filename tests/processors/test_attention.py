import numpy as np
import pytest

from processors.attention import GRID, Attention, best_window, pack_attention


def test_focus_and_windows_follow_the_peak_of_the_map():
    logits = np.zeros((GRID, GRID))
    logits[1, 10] = 12
    attention = Attention.unpack(pack_attention(logits))
    assert attention.focus == pytest.approx((10.5 / GRID, 1.5 / GRID), abs=0.01)
    start, held = best_window(attention.columns, 0.25)
    assert start <= 10 / GRID
    assert start + 0.25 >= 11 / GRID - 0.01
    assert held > 0.95


@pytest.mark.parametrize("length", [0.01, 0.4, 1])
def test_an_even_map_gives_the_centre(length):
    attention = Attention.unpack(pack_attention(np.zeros(GRID * GRID)))
    assert attention.focus == (0.5, 0.5)
    assert best_window(attention.rows, length) == pytest.approx(((1 - length) / 2, length))
