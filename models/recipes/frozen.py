"""The frozen trunk's view of every training picture, computed once and kept on disk."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray

from models.recipes.shards import chunks, save_shard
from models.recipes.sources import student_views
from models.recipes.views import SIZE, picture
from models.runtime import open_session
from models.training.export import pool_globally
from models.training.network import BACKBONE, Frozen, Trunk
from models.training.onnx_export import to_onnx
from processors.images.decode import model_input
from processors.scoring import histogram_entropy

SHARD = 500


def trunk_session() -> Any:
    """ONNX Runtime is the faster on a CPU, and it is what serves."""
    trunk = Trunk(timm.create_model(BACKBONE, pretrained=True))
    model = to_onnx(trunk, "image", torch.zeros(2, SIZE, SIZE, 3, dtype=torch.uint8), Frozen._fields)
    pool_globally(model)
    return open_session(model.SerializeToString())


def cache_frozen(corpus: Path, files: Sequence[str], cache: Path, threads: int = 1) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    done = {name for path in cache.glob("*.npz") for name in np.load(path)["names"].tolist()}
    if not (missing := [file for file in files if file not in done]):
        return
    session = trunk_session()

    def look(file: str) -> list[tuple[Any, ...]]:
        decoded, rows = picture(corpus, file), []
        for name in student_views(file):
            image = picture(corpus, name, decoded)
            outputs = session.run(None, {"image": model_input(image, SIZE, "crop")[None]})
            rows.append((name, histogram_entropy(image), *(output[0].astype(np.float16) for output in outputs)))
        return rows

    with ThreadPoolExecutor(threads) as pool:
        for number, shard in enumerate(chunks(missing, SHARD)):
            columns = zip(*chain.from_iterable(pool.map(look, shard)), strict=True)
            save_shard(cache, dict(zip(("names", "entropy", *Frozen._fields), columns, strict=True)))
            print(f"The trunk has seen {number * SHARD + len(shard)} of {len(missing)} photos", flush=True)


def load_frozen(cache: Path, field: str) -> NDArray[Any]:
    return np.concatenate([np.load(path)[field] for path in sorted(cache.glob("*.npz"))])


def load_maps(cache: Path, field: str, count: int) -> torch.Tensor:
    """Feature maps as a CPU trains on them fastest: in bfloat16, channels last. They are too large to copy twice."""
    maps, filled = None, 0
    for path in sorted(cache.glob("*.npz")):
        shard = torch.from_numpy(np.load(path)[field]).permute(0, 2, 3, 1)
        maps = torch.empty(count, *shard.shape[1:], dtype=torch.bfloat16) if maps is None else maps
        maps[filled : filled + len(shard)] = shard
        filled += len(shard)
    assert maps is not None
    return maps
