import numpy as np
import pytest

from processors.listings.names import NameModel, load_names
from processors.listings.words import split


@pytest.mark.parametrize("name", ["Gala", "12th Annual Riverside Jazz Festival @ Joe's", "Zorblat 東京 nails"])
def test_the_numpy_network_agrees_with_the_pytorch_one_that_is_trained(name):
    torch = pytest.importorskip("torch")
    from models.training.listings.network import CHANNELS, VECTOR_SCALE, NameNetwork

    torch.manual_seed(0)
    shipped = load_names().arrays
    trained = NameNetwork(shipped["vectors"].shape[1])
    served = NameModel(shipped | trained.arrays() | {"usual_channels": np.zeros(CHANNELS)})
    pieces, _ = served.pieces.encode(split(name))
    with torch.no_grad():
        odds = trained(torch.tensor(shipped["vectors"][pieces] / VECTOR_SCALE).float()[None]) - trained.vote.bias
    assert abs(odds.item()) > 0.02
    assert served.network(split(name)).sum() == pytest.approx(odds.item(), abs=1e-3)
