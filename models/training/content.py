"""The layers behind `attention` and `categories`, which both shipped networks share."""

import torch
from torch import Tensor, nn

from processors.attention import GRID
from processors.judgement import CATEGORIES
from processors.subjects import SUBJECTS

MEMBERS = torch.tensor([[float(owner == category) for category in CATEGORIES] for owner in SUBJECTS.values()])


def categories_of(subjects: Tensor) -> Tensor:
    """Logits of the subjects to logits of the categories: each category has its subjects' probability."""
    return (subjects.softmax(1) @ MEMBERS.to(subjects.device) + 1e-7).log()


class AttentionHead(nn.Module):
    """Feature maps to the logits of where people look, rows first."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, 16, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 1, 3, 1, 1)
        )
        offsets = torch.linspace(-1, 1, GRID).square()
        self.prior = nn.Parameter(-1.5 * (offsets[:, None] + offsets).flatten())  # People look at the middle first.

    def forward(self, maps: Tensor) -> Tensor:
        logits: Tensor = self.layers(maps).flatten(1) + self.prior
        return logits
