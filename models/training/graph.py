"""Reading and replacing the weights of a bundle's ONNX graph, without PyTorch.

Each weight has the name that it has in the PyTorch network, so a changed network needs no new export.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

HALF = ".half"  # The suffix of a weight stored in 16 bits. Runtimes widen it once, on loading.


def read_weights(model: onnx.ModelProto) -> dict[str, NDArray[Any]]:
    return {tensor.name.removesuffix(HALF): numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def replace_weights(model: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> None:
    stored = {tensor.name.removesuffix(HALF): tensor for tensor in model.graph.initializer}
    for name, values in weights.items():
        tensor = stored[name]
        tensor.CopyFrom(
            numpy_helper.from_array(values.astype(helper.tensor_dtype_to_np_dtype(tensor.data_type)), tensor.name)
        )


def halve_weights(model: onnx.ModelProto) -> None:
    """Store the large weights in 16 bits. The arithmetic stays in 32."""
    casts = []
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) >= 4096:
            casts.append(helper.make_node("Cast", [tensor.name + HALF], [tensor.name], to=onnx.TensorProto.FLOAT))
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name + HALF)
            )
    nodes = [*casts, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def layer_input(model: onnx.ModelProto, layer: str) -> str:
    """The name of the tensor that a linear layer reads."""
    return next(str(node.input[0]) for node in model.graph.node if f"{layer}.weight" in node.input)


def expose(model: onnx.ModelProto, tensor: str) -> bytes:
    """A copy of the graph whose only output is that tensor."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.output[:]
    copy.graph.output.append(helper.make_tensor_value_info(tensor, onnx.TensorProto.FLOAT, None))
    return bytes(copy.SerializeToString())


def prune(model: onnx.ModelProto) -> None:
    """Drop the nodes and weights that no output depends on."""
    graph = model.graph
    needed = {output.name for output in graph.output}
    for at in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[at].output):
            del graph.node[at]
        else:
            needed.update(graph.node[at].input)
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in needed:
            del graph.initializer[at]
