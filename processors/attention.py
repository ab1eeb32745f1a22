"""Where people look in a picture. Only the sums of the map's columns and rows are kept.

They are enough to place any crop that has the picture's full width or full height.
"""

import base64
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

GRID = 14
"""The map has this many columns and rows, whatever the picture's shape."""
Profile = NDArray[np.float64]


def pack_attention(logits: NDArray[np.floating]) -> str:
    """A map of logits, rows first, as 40 characters: one byte for each column, then for each row."""
    weights = np.exp(logits - logits.max()).reshape(GRID, GRID)
    sums = np.stack([weights.sum(0), weights.sum(1)])
    return base64.b64encode(np.rint(255 * sums / sums.max(1, keepdims=True)).astype(np.uint8).tobytes()).decode()


@dataclass(frozen=True)
class Attention:
    columns: Profile
    """The share of looks that fall in each column, from the left."""
    rows: Profile
    """The same for each row, from the top."""

    @classmethod
    def unpack(cls, packed: str) -> "Attention":
        sums = np.frombuffer(base64.b64decode(packed), np.uint8).reshape(2, GRID) + 1e-9
        return cls(*(sums / sums.sum(1, keepdims=True)))

    @property
    def focus(self) -> tuple[float, float]:
        """The point to centre a crop on: x and y, from 0 to 1."""
        middles = (np.arange(GRID) + 0.5) / GRID
        # Squaring draws the mean towards the main subject.
        x, y = (round(float(np.average(middles, weights=shares**2)), 3) for shares in (self.columns, self.rows))
        return x, y


def best_window(shares: Profile, length: float) -> tuple[float, float]:
    """Where a window that spans `length` of a side should start, and the share of looks that it then holds.

    All three are from 0 to 1. Of equally good windows, the most central is chosen.
    """
    starts = np.linspace(0, 1 - length, 101)
    edges, before = np.linspace(0, 1, len(shares) + 1), np.r_[0, np.cumsum(shares)]
    held = np.interp(starts + length, edges, before) - np.interp(starts, edges, before)
    best = int(np.argmax(held - 1e-3 * np.abs(starts - starts[50])))
    return float(starts[best]), float(held[best])
