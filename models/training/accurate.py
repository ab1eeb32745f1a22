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
from models.training.content import AttentionHead, categories_of
from models.training.onnx_export import to_onnx
from models.training.siglip import FEATURES, REPOSITORY, REVISION, WIDTH, TextTower, VisionTower, load_siglip
from processors.subjects import SUBJECTS

HEADS = "heads.npz"


class AccurateHeads(nn.Module):
    """Linear scores and flags, and subjects from prompts: each prompt's probability goes to its subject."""

    def __init__(self, prompts: int) -> None:
        super().__init__()
        self.scores, self.flags = nn.Linear(FEATURES, 4), nn.Linear(FEATURES, 2)
        self.prompts, self.subjects = nn.Linear(WIDTH, prompts), nn.Linear(prompts, len(SUBJECTS), bias=False)
        self.attention = AttentionHead(WIDTH)

    def name_subjects(self, features: Tensor) -> Tensor:
        logits: Tensor = (self.subjects(self.prompts(features[:, :WIDTH]).softmax(1)) + 1e-7).log()
        return logits


class Accurate(nn.Module):
    def __init__(self, tower: VisionTower, weights: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self.tower, self.heads = tower, AccurateHeads(len(weights["prompts.bias"]))
        self.heads.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        (features, maps), heads = self.tower(image), self.heads
        subjects, embedding = heads.name_subjects(features), features[:, :WIDTH]
        content = subjects, heads.flags(features), heads.attention(maps)
        return heads.scores(features), categories_of(subjects), embedding, *content


def convert(heads_folder: Path, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    manifest = read_manifest(heads_folder)
    tokenizer = Path(hf_hub_download(REPOSITORY, TOKENIZER, revision=REVISION))
    siglip = load_siglip("eager")
    network = Accurate(VisionTower(siglip), np.load(heads_folder / HEADS))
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
