"""Between the `fast` network in PyTorch and the ONNX graph of a bundle."""

import copy

import onnx
import torch

from models.bundle import Bundle
from models.manifest import OUTPUTS
from models.training.graph import halve_weights, prune, read_weights
from models.training.network import Heads, Network, fold_batch_norms
from models.training.onnx_export import to_onnx
from processors.judgement import CATEGORIES


def pool_globally(model: onnx.ModelProto) -> None:
    """Every mean here is over a feature map. As pooling, ONNX Runtime takes it without leaving its blocked layout."""
    for node in model.graph.node:
        if node.op_type == "ReduceMean":
            node.op_type = "GlobalAveragePool"
            del node.input[1:], node.attribute[:]
    prune(model)


def export_network(network: Network, size: int) -> onnx.ModelProto:
    network = copy.deepcopy(network).cpu()
    fold_batch_norms(network)
    model = to_onnx(network, "image", torch.zeros(2, size, size, 3, dtype=torch.uint8), OUTPUTS)
    pool_globally(model)
    halve_weights(model)
    return model


def load_network(bundle: Bundle) -> tuple[Network, onnx.ModelProto]:
    """A MobileNet bundle's network, and the graph to write its changed weights back to with `replace_weights`."""
    model = onnx.load(bundle.onnx_path)
    network = Network(Heads(len(CATEGORIES)))
    fold_batch_norms(network)
    weights = read_weights(model)
    if "heads.categories.weight" not in weights:  # `train categories` has replaced this layer.
        weights |= {
            f"heads.categories.{name}": 0 * old.numpy() for name, old in network.heads.categories.state_dict().items()
        }
    state = {name: torch.tensor(weights[name]) for name in network.state_dict()}
    network.load_state_dict(state)
    return network.eval(), model
