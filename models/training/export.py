"""Between the `fast` network in PyTorch and the ONNX graph of a bundle."""

import copy

import onnx
import torch

from models.bundle import Bundle
from models.manifest import CONTENT_OUTPUTS, OUTPUTS
from models.training.graph import halve_weights, prune, read_weights
from models.training.network import Heads, Network, fold_batch_norms
from models.training.onnx_export import to_onnx


def pool_globally(model: onnx.ModelProto) -> None:
    """ONNX Runtime pools a feature map without leaving its blocked layout, which it must leave to reduce one."""
    poolings = {"ReduceMean": "GlobalAveragePool", "ReduceMax": "GlobalMaxPool"}
    for node in model.graph.node:
        if node.op_type in poolings and any(each.name == "keepdims" and each.i for each in node.attribute):
            node.op_type = poolings[node.op_type]
            del node.input[1:], node.attribute[:]
    prune(model)


def export_network(network: Network, size: int) -> onnx.ModelProto:
    network = copy.deepcopy(network).cpu()
    fold_batch_norms(network)
    example = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    model = to_onnx(network, "image", example, (OUTPUTS + CONTENT_OUTPUTS)[: len(network(example))])
    pool_globally(model)
    halve_weights(model)
    return model


def load_network(bundle: Bundle) -> tuple[Network, onnx.ModelProto]:
    """A MobileNet bundle's network, and the graph to write its changed weights back to with `replace_weights`."""
    model = onnx.load(bundle.onnx_path)
    network = Network(Heads(subjects=bool(bundle.manifest.subjects)))
    fold_batch_norms(network)
    weights, state = read_weights(model), network.state_dict()
    for name in state:
        replaced = name.startswith("heads.categories") and name not in weights  # By `train categories`.
        state[name] = 0 * state[name] if replaced else torch.tensor(weights[name])
    network.load_state_dict(state)
    return network.eval(), model
