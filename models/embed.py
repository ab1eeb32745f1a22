"""Embeddings of pictures, boxes and scenes: the same for a worker, the API, a file command and an evaluation."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from models.runtime import Model
from processors.search.regions import crop, scene_boxes


def embed(model: Model, images: Sequence[Image.Image]) -> NDArray[np.float32]:
    return np.stack([judgement.vector for judgement in model.judge([model.bundle.prepare(one) for one in images])])


def embed_scene(model: Model, image: Image.Image) -> NDArray[np.float32]:
    """One row for each of `scene_boxes`."""
    return embed(model, [crop(image, box, *image.size) for box in scene_boxes(*image.size)])
