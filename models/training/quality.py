"""Fine-tune a bundle's CNN to tell a DSLR's photos from a phone's, and make that its `quality`.

The later stages of the trunk learn too. A loss holds every other output to what the base bundle gives.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss, normalize

from models.bundle import Bundle, derive_bundle
from models.manifest import Logistic
from models.training.calibrate import calibrate
from models.training.examples import Example, Splits
from models.training.export import load_network
from models.training.graph import replace_weights
from models.training.network import Network
from models.training.spoil import resaved
from processors.errors import InputError
from processors.images.decode import model_input

CHECKPOINT_FORMAT = 1
CHECKPOINT_STEPS = 50
CAMERA, OTHERS = 2, [0, 1, 3]  # Columns of the `scores` output.
Pixels = NDArray[np.uint8]
Mapper = Callable[[Callable[[Any], Pixels | None], Iterable[Any]], Iterable[Pixels | None]]


@dataclass(frozen=True)
class Plan:
    epochs: int = 4
    batch: int = 32
    rate: float = 0.01
    """Relative to the size of each layer's weights."""
    share: float = 0.5
    """The new head's share in `quality`. The rest is the base bundle's blend."""
    seed: int = 0


@dataclass(frozen=True)
class Feed:
    read: Callable[[str], Image.Image | None]
    """The picture behind a key, or None if it has gone."""
    mapper: Mapper = map
    report: Callable[[str, int, int], None] = lambda stage, done, total: None


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    epoch: int
    test_labels: NDArray[np.bool_]
    before: NDArray[Any]
    """The base bundle's `quality` on the test split."""
    after: NDArray[Any]


def disguise(image: Image.Image, size: int, rng: np.random.Generator | None) -> Pixels:
    """A square with no trace of the file's shape. For training, its squeeze, size and compression are random too."""
    if rng:
        width, height = np.maximum(min(image.size) * rng.uniform(0.7, 1, 2), 1).astype(int).tolist()
        left, top = (int(rng.integers(spare + 1)) for spare in (image.width - width, image.height - height))
        square = int(rng.integers(size, size * 3 // 2))
        image = image.resize((square, square), Image.Resampling.BILINEAR, (left, top, left + width, top + height))
        image = resaved(ImageOps.mirror(image) if rng.random() < 0.5 else image, int(rng.integers(70, 96)))
    return model_input(image, size, "crop")


def balanced_epoch(examples: Sequence[Example], count: int, seed: Sequence[int]) -> list[Example]:
    """Alternating classes. The rarer one repeats."""
    rng = np.random.default_rng(seed)
    classes = [[example for example in examples if example.good == good] for good in (True, False)]
    orders = [np.resize(rng.permutation(len(members)), count // 2 + 1) for members in classes]
    return [classes[at % 2][orders[at % 2][at // 2]] for at in range(count)]


class Trainer:
    def __init__(self, base: Bundle, splits: Splits, plan: Plan, feed: Feed, checkpoint: Path) -> None:
        self.base, self.splits, self.plan, self.feed, self.checkpoint = base, splits, plan, feed, checkpoint
        self.device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        network, self.graph = load_network(base)
        self.network = network.to(self.device).to(memory_format=torch.channels_last).requires_grad_(False)
        self.original = copy.deepcopy(self.network)
        heads = network.heads
        for part in network.trunk.stages[5:], heads.middle, heads.late, heads.mix, heads.scores:
            for weight in part.parameters():
                # On a CPU the gradient of a 5x5 depthwise filter costs more than all the others together.
                weight.requires_grad_(weight.shape[1:] != (1, 5, 5))
        self.learning = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        rates = [
            plan.rate * float(weight.detach().square().mean().sqrt()) * (0.1 if name.startswith("trunk") else 1)
            for name, weight in self.learning.items()
        ]
        self.optimiser = torch.optim.Adam([{"params": [weight]} for weight in self.learning.values()])
        self.steps = -(-len(splits.training) // plan.batch)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(self.optimiser, rates, plan.epochs * self.steps + 4)
        self.identity = [CHECKPOINT_FORMAT, base.version, splits.digest(), asdict(plan)]
        self.step = 0
        self.best: dict[str, Any] = {"auc": -1.0}

    def resume(self) -> bool:
        if not self.checkpoint.exists():
            return False
        saved = torch.load(self.checkpoint, self.device, weights_only=True)
        if saved["identity"] != self.identity:
            raise InputError(
                f"{self.checkpoint} is from a run with other photos, options or model, or from another release. "
                "Repeat that run, or give --restart"
            )
        self.network.load_state_dict(saved["weights"], strict=False)
        self.optimiser.load_state_dict(saved["optimiser"])
        self.schedule.load_state_dict(saved["schedule"])
        self.step, self.best = saved["step"], saved["best"]
        return True

    def train(self) -> Iterator[tuple[int, float]]:
        """Yields each finished epoch's number, and its AUC on the validation split."""
        for epoch in range(self.step // self.steps, self.plan.epochs):
            examples = balanced_epoch(self.splits.training, self.steps * self.plan.batch, [self.plan.seed, epoch])
            done = self.step % self.steps * self.plan.batch
            for images, good in self._batches(examples[done:], first=self.step * self.plan.batch):
                if len(good):
                    self._learn(images, good)
                self.step += 1
                self.feed.report(f"Epoch {epoch + 1}", self.step, self.plan.epochs * self.steps)
                if self.step % CHECKPOINT_STEPS == 0 and self.step % self.steps:
                    self._save()
            scores, labels = self._score(self.network, self.splits.validation)
            if (auc := float(roc_auc_score(labels, scores[:, CAMERA]))) > self.best["auc"]:
                self.best = {"auc": auc, "epoch": epoch + 1, "weights": self._weights()}
            self._save()
            yield epoch + 1, auc

    def finish(self, folder: Path) -> Trained:
        self.network.load_state_dict(self.best["weights"], strict=False)
        scores, labels = self._score(self.network, self.splits.validation)
        old = self.base.manifest.calibration
        known = np.array([old.quality.technical, old.quality.appeal, old.quality.camera])
        mix = (1 - self.plan.share) * known / ((scores[:, :3] @ known).std() + 1e-6)
        mix[CAMERA] += self.plan.share / (scores[:, CAMERA].std() + 1e-6)
        quality = calibrate(Logistic(technical=mix[0], appeal=mix[1], camera=mix[2]), scores, labels)
        new = old.model_copy(update={"quality": quality, "camera": calibrate(Logistic(camera=1), scores, labels)})
        before, test_labels = self._score(self.original, self.splits.test)
        after, after_labels = self._score(self.network, self.splits.test)
        if len(after_labels) != len(test_labels):
            raise InputError("photos changed during the last check; run the command again to finish")

        replace_weights(self.graph, {name: weight.cpu().numpy() for name, weight in self.best["weights"].items()})
        description = f"{self.base.version}, fine-tuned on the cameras of {len(self.splits.training):,} photos."
        bundle = derive_bundle(
            self.base, folder, self.graph.SerializeToString(), calibration=new, description=description
        )
        self.checkpoint.unlink(missing_ok=True)
        return Trained(
            bundle,
            self.best["epoch"],
            test_labels,
            np.array([old.quality.probability(*row[:3]) for row in before]),
            np.array([quality.probability(*row[:3]) for row in after]),
        )

    def _learn(self, images: Tensor, good: Tensor) -> None:
        with torch.no_grad():
            early = self.original.trunk.early(images)
            old = self.original.trunk.late(*early)
            old_scores, old_categories, old_embedding, *old_content = self.original.heads(old)
        new = self.network.trunk.late(*early)
        scores, categories, embedding, *content = self.network.heads(new)
        # Layers from `train categories` and `train embedding` read these features, so they must stay too.
        standard, old_standard = (self.original.heads.standardise(frozen.pooled) for frozen in (new, old))
        loss = (
            binary_cross_entropy_with_logits(scores[:, CAMERA], good)
            + 2 * mse_loss(scores[:, OTHERS], old_scores[:, OTHERS])
            + sum(map(mse_loss, [categories, *content], [old_categories, *old_content]))
            + 10 * (normalize(embedding) - normalize(old_embedding)).square().sum(1).mean()
            + 100 * mse_loss(standard, old_standard)
        )
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.schedule.step()

    def _batches(self, examples: Sequence[Example], first: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Read as needed. With `first`, the number of pictures drawn so far, each is varied at random."""
        size = self.base.manifest.input_size

        def load(at: int) -> Pixels | None:
            rng = None if first is None else np.random.default_rng([self.plan.seed, first + at])
            image = self.feed.read(examples[at].key)
            return None if image is None else disguise(image, size, rng)

        loaded = zip(examples, self.feed.mapper(load, range(len(examples))), strict=True)
        while batch := list(islice(loaded, self.plan.batch)):
            images = np.array([pixels for _, pixels in batch if pixels is not None], np.uint8)
            good = [float(example.good) for example, pixels in batch if pixels is not None]
            yield torch.from_numpy(images).to(self.device), torch.tensor(good, device=self.device)

    @torch.no_grad()
    def _score(self, network: Network, examples: Sequence[Example]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        parts = [(network(images)[0].cpu(), good.cpu()) for images, good in self._batches(examples) if len(good)]
        if len({label for _, good in parts for label in good.tolist()}) < 2:
            raise InputError("the held-out photos can no longer be read")
        scores, labels = (torch.cat(column).numpy() for column in zip(*parts, strict=True))
        return scores, labels > 0

    def _weights(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self.learning.items()}

    def _save(self) -> None:
        state: dict[str, Any] = {"optimiser": self.optimiser.state_dict(), "schedule": self.schedule.state_dict()}
        state |= {"identity": self.identity, "weights": self._weights(), "step": self.step, "best": self.best}
        partial = self.checkpoint.with_name(self.checkpoint.name + ".partial")
        torch.save(state, partial)
        partial.replace(self.checkpoint)
