"""The bundle's own network as a frozen feature extractor, and grafting a learned layer onto its ONNX graph."""

import zlib
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from PIL import Image, ImageEnhance, ImageOps

from models.bundle import Bundle
from models.evaluation.pairs import ImageRef
from models.runtime import open_session
from models.training.graph import layer_input


class Backbone:
    """For each picture: the bundle's embedding, then the features that its heads read."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self._model = bundle, onnx.load(bundle.onnx_path)
        graph = self._model.graph
        if bundle.manifest.architecture == "mobilenet":
            # The frozen trunk at every depth, without the side layers that `train quality` may change later.
            mixed = layer_input(self._model, "heads.mix")
            self._features = str(next(node.input[0] for node in graph.node if mixed in node.output))
        else:
            self._features = layer_input(self._model, "heads.scores")
        graph.output.append(helper.make_tensor_value_info(self._features, onnx.TensorProto.FLOAT, None))
        self._session = open_session(self._model.SerializeToString())
        graph.output.pop()

    def views(self, ref: ImageRef, count: int, iconic: bool) -> NDArray[np.float16]:
        """One row for the picture as it is, then one for each variation."""
        image, rng = ref.read(), np.random.default_rng(zlib.crc32(f"{ref.file.name} {ref.box}".encode()))
        rows = []
        for view in range(count):
            pixels = self.bundle.prepare(_varied(image, iconic, rng) if view else image).pixels
            rows.append(np.hstack(self._session.run(["embedding", self._features], {"image": pixels[None]})))
        return np.vstack(rows).astype(np.float16)

    def with_layer(self, weight: NDArray[Any], bias: NDArray[Any]) -> bytes:
        """The graph with a linear function of the features added to its embedding. No other output changes."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph, name = model.graph, f"metric{len(model.graph.node)}"
        for node in graph.node:
            for tensors in node.input, node.output:
                tensors[:] = [f"{name}.base" if tensor == "embedding" else tensor for tensor in tensors]
        for part, values in ("weight", weight), ("bias", bias):
            graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), f"{name}.{part}"))
        graph.node.append(
            helper.make_node("Gemm", [self._features, f"{name}.weight", f"{name}.bias"], [name], transB=1)
        )
        graph.node.append(helper.make_node("Add", [f"{name}.base", name], ["embedding"]))
        return bytes(model.SerializeToString())


def _varied(image: Image.Image, iconic: bool, rng: np.random.Generator) -> Image.Image:
    """Another framing, tilt and light. Colours stay, since they often tell products apart."""
    if iconic:
        image = image.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR, fillcolor=image.getpixel((0, 0)))
    size = np.maximum(np.multiply(image.size, rng.uniform(0.55, 1) * rng.uniform(0.85, 1, 2)), 1)
    left, top = (image.size - size) * rng.uniform(0.15, 0.85, 2)
    image = image.crop((int(left), int(top), int(left + size[0]), int(top + size[1])))
    image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.25))
    return ImageOps.mirror(image) if rng.random() < 0.5 else image
