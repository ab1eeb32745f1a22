"""A site's own categories: logistic regression on a bundle's features, put into its graph. Needs no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from models.bundle import Bundle, derive_bundle
from models.runtime import open_session
from models.training.graph import expose, layer_input, prune

LEAST_PER_LABEL = 5
STRENGTH = 30  # The inverse of the penalty, for features of length about 1.


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    recall: dict[str, float]
    """The share of each label's photos that cross-validation gets right."""


class CategoryTrainer:
    def __init__(self, base: Bundle) -> None:
        self.base, self._model = base, onnx.load(base.onnx_path)
        layer = "heads.embedding" if base.manifest.architecture == "mobilenet" else "heads.scores"
        self._tensor = layer_input(self._model, layer)
        self._session = open_session(expose(self._model, self._tensor))

    def features(self, image: Image.Image) -> NDArray[np.float32]:
        """The mean of the photo's and its mirror image's."""
        batch = np.stack([self.base.prepare(view).pixels for view in (image, ImageOps.mirror(image))])
        features: NDArray[np.float32] = self._session.run(None, {"image": batch})[0].mean(0)
        return features

    def train(self, features: NDArray[np.float32], labels: Sequence[str], folder: Path) -> Trained:
        manifest, truth = self.base.manifest, np.array(labels)
        # Of SigLIP's features, only its embedding is about what a photo shows.
        used = features.shape[1] if manifest.architecture == "mobilenet" else 768
        centre = features[:, :used].mean(0)
        rows = features[:, :used] - centre
        scale = 1 / max(float(np.linalg.norm(rows, axis=1).mean()), 1e-6)
        classifier = LogisticRegression(C=STRENGTH, class_weight="balanced", max_iter=300)
        folds = StratifiedKFold(LEAST_PER_LABEL, shuffle=True, random_state=0)
        guesses = cross_val_predict(classifier, rows * scale, truth, cv=folds)
        classifier.fit(rows * scale, truth)
        names = classifier.classes_.tolist()

        weight, bias = np.zeros((len(names), features.shape[1])), np.zeros(len(names))
        # With two labels there is one row, for the second.
        weight[-len(classifier.coef_) :, :used] = classifier.coef_ * scale
        bias[-len(classifier.coef_) :] = classifier.intercept_
        graph = self._with_categories(weight, bias - weight[:, :used] @ centre)
        description = f"{self.base.version}, with categories trained on {len(truth):,} photos."
        bundle = derive_bundle(self.base, folder, graph, labels=names, description=description)
        return Trained(bundle, {name: float(np.mean(guesses[truth == name] == name)) for name in names})

    def _with_categories(self, weight: NDArray[Any], bias: NDArray[Any]) -> bytes:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = model.graph
        graph.node.remove(next(node for node in graph.node if "categories" in node.output))
        prune(model)
        names = ["own.categories.weight", "own.categories.bias"]
        for name, values in zip(names, (weight, bias), strict=True):
            graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
        graph.node.append(helper.make_node("Gemm", [self._tensor, *names], ["categories"], transB=1))
        output = next(output for output in graph.output if output.name == "categories")
        output.type.tensor_type.shape.dim[1].dim_value = len(bias)
        return bytes(model.SerializeToString())
