"""SigLIP's two towers: the backbone of `accurate`, and the teacher of `fast`."""

from typing import Any

import torch
from torch import Tensor, nn

from processors.attention import GRID

WIDTH = 768
REPOSITORY = "google/siglip-base-patch16-224"
REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
# The last layer has learned to ignore blur and noise; early layers still see them.
MEAN_LAYERS = (0, 2, 4, 7)
SPREAD_LAYERS = (0, 2)
MAP_LAYER = 7
FEATURES = WIDTH * (1 + len(MEAN_LAYERS) + len(SPREAD_LAYERS))


class VisionTower(nn.Module):
    """uint8 NHWC pixels to features and to one layer's 14 × 14 maps.

    The features are the unit embedding, then statistics of earlier layers.
    """

    def __init__(self, siglip: Any) -> None:
        super().__init__()
        self.tower = siglip.vision_model

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.tower.embeddings(image.permute(0, 3, 1, 2).float() / 127.5 - 1)
        statistics = []
        for depth, layer in enumerate(self.tower.encoder.layers):
            tokens = layer(tokens, None)
            if depth in MEAN_LAYERS:
                statistics.append(tokens.float().mean(1))
            if depth in SPREAD_LAYERS:
                statistics.append(tokens.float().std(1))
            if depth == MAP_LAYER:
                maps = nn.functional.layer_norm(tokens.float(), [WIDTH]).mT.unflatten(2, (GRID, GRID))
        with torch.autocast(image.device.type, enabled=False):  # Autocast makes this small layer very slow on a CPU.
            embedding = nn.functional.normalize(self.tower.head(self.tower.post_layernorm(tokens.float())))
        return torch.cat([embedding, *statistics], 1), maps


class TextTower(nn.Module):
    def __init__(self, siglip: Any) -> None:
        super().__init__()
        self.tower = siglip.text_model

    def forward(self, tokens: Tensor) -> Tensor:
        return nn.functional.normalize(self.tower(input_ids=tokens).pooler_output.float())


def load_siglip(attention: str = "sdpa") -> Any:
    from transformers import SiglipModel, logging

    logging.set_verbosity_error()
    return SiglipModel.from_pretrained(REPOSITORY, revision=REVISION, attn_implementation=attention).eval()
