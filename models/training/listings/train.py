"""Fitting the name models, and scoring them in grouped folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from models.training.listings.examples import written_names
from models.training.listings.network import distil_vectors, fit_network
from processors.errors import InputError
from processors.listings.features import SIGNS, signs
from processors.listings.names import FORMAT, Floats, NameModel, spelling_terms
from processors.listings.words import BUCKETS, WordPieces, family, generalise, spelling_buckets, split

FOLDS = 5
MIN_NAMES = 50
WRITTEN_NAMES, WRITTEN_WEIGHT = 6000, 0.6
# Columns of `_scores` that each method weighs.
METHODS = {"blend": [0, 1, 2, 3], "bayes": [2, 3]}

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Example:
    name: str
    event: bool
    weight: float = 1

    @property
    def words(self) -> list[str]:
        return [generalise(word) for word in split(self.name)]

    @property
    def fold(self) -> int:
        return crc32(family(self.name).encode()) % FOLDS


def train(examples: Sequence[Example], done: Callable[[], None] = lambda: None) -> tuple[Arrays, dict[str, Floats]]:
    """The weights, and each method's log-odds for every example from models that never saw its family of names.

    Log-odds are for an even mix of events and businesses. `done` is called after each of FOLDS + 2 steps.
    """
    events, weights = np.array([e.event for e in examples], bool), np.array([e.weight for e in examples], float)
    folds = np.array([example.fold for example in examples])
    if min(events.sum(), (~events).sum()) < MIN_NAMES or len(set(zip(folds, events, strict=True))) < 2 * FOLDS:
        raise InputError(f"training needs at least {MIN_NAMES} varied names of events, and as many of businesses")
    vocabulary, vectors = distil_vectors()
    done()
    scores = np.zeros((len(examples), 4))
    for fold in range(FOLDS):
        model = NameModel(_fit(examples, vocabulary, vectors, without=fold))
        scores[folds == fold] = [_scores(model, examples[row]) for row in np.flatnonzero(folds == fold).tolist()]
        done()
    arrays = _fit(examples, vocabulary, vectors)
    done()

    # Weighing the models by logistic regression on unseen names is also what calibrates them.
    even = weights * len(events) / np.where(events, weights[events].sum(), weights[~events].sum())
    unseen = {method: np.zeros(len(examples)) for method in METHODS}
    for method, columns in METHODS.items():
        inputs = scores[:, columns]
        for held in (folds == fold for fold in range(FOLDS)):
            fitted = LogisticRegression().fit(inputs[~held], events[~held], even[~held])
            unseen[method][held] = fitted.decision_function(inputs[held])
        fitted = LogisticRegression().fit(inputs, events, even)
        arrays[method] = np.zeros(5)
        arrays[method][[*columns, 4]] = [*fitted.coef_[0], fitted.intercept_[0]]
    return arrays, dict(unseen)


def _scores(model: NameModel, example: Example) -> list[float]:
    words, present = example.words, np.array(list(signs(example.name).values()))
    chances = np.where(present[:, None], model.arrays["signs"], 1 - model.arrays["signs"])
    bernoulli = np.log(chances[:, 1] / chances[:, 0])
    return [
        float(part.sum()) for part in (model.network(words), model.spelling(words), model.multinomial(words), bernoulli)
    ]


def _fit(
    real: Sequence[Example], vocabulary: list[str], vectors: NDArray[np.int8], without: int | None = None
) -> Arrays:
    real = [example for example in real if example.fold != without]
    businesses, titles = ([example.name for example in real if example.event == event] for event in (False, True))
    invented = written_names(businesses, titles, WRITTEN_NAMES)
    written = [Example(name, event, WRITTEN_WEIGHT) for name, event in invented]
    examples = real + [example for example in written if example.fold != without]
    names = [example.words for example in examples]
    events, weights = np.array([e.event for e in examples]), np.array([e.weight for e in examples], float)

    pieces = WordPieces(vocabulary)
    layers = fit_network([pieces.encode(words)[0] for words in names], events, weights / weights.mean(), vectors)
    arrays: Arrays = {
        "format": np.array(FORMAT),
        "vocabulary": np.frombuffer("\n".join(vocabulary).encode(), np.uint8),
        "vectors": vectors,
        **layers,
        "spelling": _fit_spelling(names, events, weights),
        "word_counts": _count_words(names, events, weights),
        "signs": _count_signs(real),
    }
    model = NameModel(arrays)
    return arrays | {"usual_channels": np.mean([model.channels(words)[0].max(0) for words in names[::20]], axis=0)}


def _fit_spelling(names: list[list[str]], events: NDArray[np.bool_], weights: Floats) -> NDArray[np.float16]:
    terms = [spelling_terms(words) for words in names]
    ends = np.cumsum([0] + [len(buckets) for buckets, _, _ in terms])
    columns, values = (np.concatenate([name[part] for name in terms]) for part in (0, 1))
    matrix = csr_matrix((values, columns.astype(np.int32), ends.astype(np.int32)), (len(names), BUCKETS))
    matrix.sum_duplicates()
    fitted = LogisticRegression(C=2, solver="liblinear", dual=True, tol=0.1, max_iter=1000, random_state=0)
    rounded: NDArray[np.float16] = (np.round(fitted.fit(matrix, events, weights).coef_[0] * 64) / 64).astype(np.float16)
    return rounded


def _count_words(names: list[list[str]], events: NDArray[np.bool_], weights: Floats) -> NDArray[np.float32]:
    counts = np.zeros((BUCKETS, 2), np.float32)
    for words, event, weight in zip(names, events, weights, strict=True):
        for word in words:
            counts[spelling_buckets(word)[0], int(event)] += weight
    return counts


def _count_signs(examples: Sequence[Example]) -> Floats:
    """The chance of each sign in a business and in an event, with Laplace smoothing."""
    present, totals = np.ones((len(SIGNS), 2)), np.full(2, 2.0)
    for example in examples:
        present[:, int(example.event)] += example.weight * np.array(list(signs(example.name).values()))
        totals[int(example.event)] += example.weight
    present /= totals
    return present
