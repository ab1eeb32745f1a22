"""The frozen trunk's features of every view, computed once."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor

from models.recipes.cache import Rows, fill_cache, read_cache, read_column
from models.recipes.sources import student_views
from models.recipes.views import SIZE, picture, pixels
from models.runtime import open_session
from models.training.export import pool_globally
from models.training.network import BACKBONE, Frozen, Trunk
from models.training.onnx_export import to_onnx
from processors.scoring import histogram_entropy

BYTE = torch.float8_e4m3fn  # In 16 bits, the feature maps would not fit in memory.


@cache
def trunk_session() -> Any:
    """ONNX Runtime is the faster on a CPU, and it is what serves."""
    trunk = Trunk(timm.create_model(BACKBONE, pretrained=True))
    model = to_onnx(trunk, "image", torch.zeros(2, SIZE, SIZE, 3, dtype=torch.uint8), Frozen._fields)
    pool_globally(model)
    return open_session(model.SerializeToString())


def _stored(values: Tensor) -> Any:
    if values.ndim == 1:
        return values.half().numpy()
    return values.permute(1, 2, 0).contiguous().clamp(-448, 448).to(BYTE).view(torch.uint8).numpy()


def cache_frozen(corpus: Path, photos: dict[str, bool], folder: Path, threads: int) -> None:
    def look(files: list[str]) -> Rows:
        plain, rows = picture(corpus, files[0]), []
        for name in student_views(files[0], photos[files[0]]):
            image = picture(corpus, name, plain) if "#" in name else plain
            outputs = trunk_session().run(None, {"image": pixels(image)[None]})
            row = {
                field: _stored(torch.from_numpy(each[0])) for field, each in zip(Frozen._fields, outputs, strict=True)
            }
            rows.append(row | {"name": name, "entropy": histogram_entropy(image)})
        return rows

    def start() -> Callable[[list[str]], Rows]:
        trunk_session()
        return look

    fill_cache(folder, list(photos), start, 1, threads)


class Features:
    """The whole cache, in memory."""

    def __init__(self, folder: Path) -> None:
        self.entropy = {name: float(bits) for name, bits in read_cache(folder, "entropy").items()}
        self.row = {name: row for row, name in enumerate(self.entropy)}
        self._columns = [self._load(folder, field) for field in Frozen._fields]

    def _load(self, folder: Path, field: str) -> Tensor:
        first = next(read_column(folder, field))
        whole, filled = np.empty((len(self.row), *first.shape[1:]), first.dtype), 0
        for shard in read_column(folder, field):  # Too large to hold twice, as joining them would.
            whole[filled : filled + len(shard)] = shard
            filled += len(shard)
        return torch.from_numpy(whole)

    def take(self, names: Sequence[str], maps: torch.dtype = torch.float32) -> Frozen:
        rows = torch.tensor([self.row[name] for name in names])
        middle, late, *vectors = (column.index_select(0, rows) for column in self._columns)
        middle, late = (each.view(BYTE).to(maps).permute(0, 3, 1, 2) for each in (middle, late))
        return Frozen(middle, late, *map(Tensor.float, vectors))

    @torch.no_grad()
    def run(self, network: Callable[[Frozen], Tensor], names: Sequence[str]) -> Tensor:
        return torch.cat([network(self.take(names[at : at + 128])) for at in range(0, len(names), 128)])
