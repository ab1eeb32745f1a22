"""The `accurate` network: SigLIP with small heads. Run as a module, it converts the shipped heads into a folder."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.bundle import SHIPPED, TEXT_NETWORK, TOKENIZER, read_manifest, write_bundle
from models.runtime import TEXT_TOKENS
from models.training.onnx_export import to_onnx
from models.training.siglip import REPOSITORY, REVISION, TextTower, VisionTower, load_siglip

HEADS = "heads.npz"
EMBEDDING = 768


class AccurateHeads(nn.Module):
    """Linear scores, and zero-shot categories: each prompt's probability goes to its category."""

    scores: nn.Linear
    prompts: nn.Linear
    categories: nn.Linear

    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        for name in ("scores", "prompts", "categories"):
            layer = nn.Linear(*reversed(weights[f"{name}.weight"].shape))
            layer.load_state_dict({part: torch.tensor(weights[f"{name}.{part}"]) for part in ("weight", "bias")})
            self.add_module(name, layer)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.scores(features), self.categories(self.prompts(features[:, :EMBEDDING]).softmax(1)).log()


class Accurate(nn.Module):
    def __init__(self, tower: VisionTower, heads: AccurateHeads) -> None:
        super().__init__()
        self.tower, self.heads = tower, heads

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        embedding, features = self.tower(image)
        scores, categories = self.heads(features)
        return scores, categories, embedding


def convert(heads_folder: Path, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    manifest = read_manifest(heads_folder)
    tokenizer = Path(hf_hub_download(REPOSITORY, TOKENIZER, revision=REVISION))
    siglip = load_siglip("eager")
    network = Accurate(VisionTower(siglip), AccurateHeads(np.load(heads_folder / HEADS)))
    image = torch.zeros(2, manifest.input_size, manifest.input_size, 3, dtype=torch.uint8)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        text = Path(scratch) / TEXT_NETWORK
        tokens = torch.ones(2, TEXT_TOKENS, dtype=torch.long)
        onnx.save(to_onnx(TextTower(siglip), "tokens", tokens, ["embedding"]), text)
        vision = to_onnx(network, "image", image, manifest.outputs).SerializeToString()
        write_bundle(folder, vision, manifest, {TEXT_NETWORK: text, TOKENIZER: tokenizer})


if __name__ == "__main__":
    try:
        convert(SHIPPED / "accurate", Path(sys.argv[1]))
    except OSError as error:
        sys.exit(str(error))
