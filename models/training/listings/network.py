"""Training of the small convolutional network that reads a name. Only `listings train` imports this, and PyTorch."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from more_itertools import sliced
from numpy.typing import NDArray
from torch import nn

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
DIMENSIONS, CHANNELS, EPOCHS, BATCH = 192, 128, 5, 128
VECTOR_SCALE = 3  # Steps to a standard deviation. Training adds more noise than this rounding, and the file compresses.


def distil_vectors() -> tuple[list[str], NDArray[np.int8]]:
    """The vocabulary, and the teacher's embedding of each word piece, whitened and cut to its main components."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer, teacher = AutoTokenizer.from_pretrained(TEACHER), AutoModel.from_pretrained(TEACHER).eval()
    numbers = tokenizer.get_vocab()
    vocabulary = sorted(p for p in numbers if re.fullmatch(r"(##)?[a-z0-9]+|[!-~]|\[(CLS|SEP|UNK)\]", p))
    ids = torch.tensor([[numbers["[CLS]"], numbers[piece], numbers["[SEP]"]] for piece in vocabulary])
    with torch.inference_mode():
        meanings = torch.cat([teacher(input_ids=batch).last_hidden_state.mean(1) for batch in ids.split(512)])
        # The input table knows a word's form and part of speech, the output its topic.
        forms = teacher.get_input_embeddings()(ids[:, 1])
    both = np.hstack([nn.functional.normalize(half, dim=1).numpy() for half in (meanings, forms)])
    both -= both.mean(0)
    variances, axes = np.linalg.eigh(both.T @ both / len(both))
    whitened = both @ axes[:, -DIMENSIONS:] / np.sqrt(variances[-DIMENSIONS:])
    return vocabulary, np.clip(np.round(whitened * VECTOR_SCALE), -127, 127).astype(np.int8)


class NameNetwork(nn.Module):
    """Two convolutions of width three over a name's word pieces, max pooling, and a linear layer to log-odds."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.first = nn.Linear(3 * dimensions, CHANNELS)
        self.second = nn.Linear(3 * CHANNELS, CHANNELS)
        self.vote = nn.Linear(CHANNELS, 1)

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        near = self.first(self._windows(signal)).relu()
        wide = near + self.second(self._windows(near)).relu()
        votes: torch.Tensor = self.vote(wide.amax(1))
        return votes[:, 0]

    def arrays(self) -> dict[str, NDArray[np.float16]]:
        """The weights as `NameModel`, the same network in NumPy, reads them. Calibration replaces the last bias."""
        layers = {name.replace(".", "_"): value.numpy() for name, value in self.state_dict().items()}
        layers["first_weight"] = layers["first_weight"] / VECTOR_SCALE
        del layers["vote_bias"]
        return {name: layer.T.squeeze().astype(np.float16, order="C") for name, layer in layers.items()}

    @staticmethod
    def _windows(signal: torch.Tensor) -> torch.Tensor:
        padded = nn.functional.pad(signal, (0, 0, 1, 1))
        return torch.cat([padded[:, :-2], signal, padded[:, 2:]], dim=2)


def fit_network(
    names: Sequence[list[int]], events: NDArray[np.bool_], weights: NDArray[np.float64], vectors: NDArray[np.int8]
) -> dict[str, NDArray[np.float16]]:
    """Train on names given as piece numbers. The word vectors stay fixed, so words never seen keep their meaning."""
    torch.manual_seed(0)
    shuffle = np.random.default_rng(0)
    table, network = torch.tensor(vectors / VECTOR_SCALE).float(), NameNetwork(vectors.shape[1])
    labels, importance = torch.tensor(events).float(), torch.tensor(weights).float()
    # A batch holds names of one length, so nothing is padded.
    lengths = np.array([len(name) for name in names])
    batches = [
        batch
        for _ in range(EPOCHS)
        for length in np.unique(lengths)
        for batch in sliced(shuffle.permutation(np.flatnonzero(lengths == length)), BATCH)
    ]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=max(len(batches), 20), pct_start=0.1)
    noise = torch.randn(8192, table.shape[1]) * 0.5
    for number in shuffle.permutation(len(batches)):
        rows = batches[number]
        pieces = torch.from_numpy(np.array([names[row] for row in rows]))
        votes = network(table[pieces] + noise[torch.randint(len(noise), pieces.shape)])
        loss = nn.functional.binary_cross_entropy_with_logits(votes, labels[rows], importance[rows], reduction="sum")
        optimiser.zero_grad()
        (loss / BATCH).backward()
        optimiser.step()
        schedule.step()
    return network.arrays()
