"""What SigLIP makes of the training pictures."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from models.bundle import TOKENIZER
from models.recipes.cache import Array, Rows, fill_cache, read_cache
from models.recipes.views import picture, pixels
from models.runtime import load_tokenizer
from models.training.siglip import REPOSITORY, REVISION, TextTower, VisionTower, load_siglip

BATCH = 4
OUTPUTS = ("siglip", "siglip-maps")  # Those of `VisionTower`, each with a cache of its own.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Int8Linear(nn.Module):
    """A linear layer in 8 bits, scaled per token. On a CPU it about halves the labelling time."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.scale = linear.weight.detach().abs().amax(1) / 127
        self.bias = linear.bias.detach()
        self.zero = torch.zeros(len(self.scale), dtype=torch.long)
        whole = (linear.weight.detach() / self.scale[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(whole, None)

    def forward(self, tokens: Tensor) -> Tensor:
        whole, step = _quantise(tokens.flatten(0, 1))
        product = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 128, self.packed, self.scale, self.zero, None, 1.0, 0, torch.bfloat16, "none", [], ""
        )
        return torch.addcmul(self.bias.bfloat16(), product, step).view(*tokens.shape[:2], -1)


@torch.compile(dynamic=False)
def _quantise(rows: Tensor) -> tuple[Tensor, Tensor]:
    step = (rows.float().abs().amax(1, keepdim=True) / 126).bfloat16()
    return (rows.float() * (1 / step.float()) + 128.5).to(torch.uint8), step


@cache
def _siglip() -> VisionTower:
    tower = VisionTower(load_siglip()).to(DEVICE)
    for module in list(tower.tower.encoder.modules()) if DEVICE == "cpu" else []:
        for name, child in list(module.named_children()):
            if isinstance(child, nn.Linear):
                setattr(module, name, Int8Linear(child))
    return tower


def teacher_features(output: str, corpus: Path, names: Sequence[str], work: Path, threads: int) -> dict[str, Array]:
    def look(batch: Sequence[str]) -> Rows:
        images = torch.from_numpy(np.stack([pixels(picture(corpus, name)) for name in batch]))
        with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16):
            features = _siglip()(images.to(DEVICE))[OUTPUTS.index(output)].half().cpu().numpy()
        return [{"name": name, "features": row} for name, row in zip(batch, features, strict=True)]

    def start() -> Callable[[list[str]], Rows]:
        look(names[:BATCH])  # Loads and compiles, which threads must not do at once.
        return look

    fill_cache(work / output, names, start, BATCH, threads)
    known = read_cache(work / output, "features")
    return {name: known[name] for name in names}


@torch.no_grad()
def text_features(texts: Sequence[str]) -> dict[str, Array]:
    from huggingface_hub import hf_hub_download

    tokenizer = load_tokenizer(Path(hf_hub_download(REPOSITORY, TOKENIZER, revision=REVISION)))
    tokens = torch.tensor([encoded.ids for encoded in tokenizer.encode_batch(texts)])
    return dict(zip(texts, TextTower(load_siglip())(tokens).numpy(), strict=True))
