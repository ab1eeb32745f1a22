"""The `fast` network: a frozen MobileNetV3, with trained layers that read it at every depth.

Fine-tuning the whole network for quality harms its embedding, and a second copy of its later stages
costs half as much time again. So the trunk keeps its ImageNet weights, and small side layers learn.
"""

from typing import Any, NamedTuple

import timm
import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from models.training.content import AttentionHead, categories_of
from processors.judgement import CATEGORIES
from processors.subjects import SUBJECTS

BACKBONE = "mobilenetv3_large_100.ra_in1k"
POOLED, HIDDEN, CONTENT, EMBEDDING = 5976, 256, 320, 384
EARLY = 2424  # The pooled features before this one say little about what a photo shows.
_OFFSETS = torch.linspace(-1, 1, 7).square()
BELL = 49 * (-1.5 * (_OFFSETS[:, None] + _OFFSETS)).flatten().softmax(0).view(7, 7)


class Frozen(NamedTuple):
    """What the trunk makes of a batch. Training can compute it once."""

    middle: Tensor
    """Feature maps at a sixteenth of the picture's size."""
    late: Tensor
    """Feature maps at a thirty-second."""
    pooled: Tensor
    """The mean response of every depthwise filter, and of the last layer. Blur and noise show in the early ones."""
    peaks: Tensor
    """The strongest response of each filter of the last layer. A small thing shows here, and hardly in the mean."""
    centred: Tensor
    """The last layer's mean with more weight on the middle, where the subject is, than on the setting."""


def _pool(maps: Tensor) -> Tensor:
    return maps.mean((2, 3), keepdim=True)


def _peak(maps: Tensor) -> Tensor:
    return maps.amax((2, 3), keepdim=True)


def fold_batch_norms(root: nn.Module) -> None:
    """Merge each batch norm into the convolution before it. In timm the norm also holds the activation."""
    for module in list(root.modules()):
        convolution = ""
        for name, child in list(module.named_children()):
            if isinstance(child, nn.Conv2d):
                convolution = name
            elif isinstance(child, nn.BatchNorm2d):
                setattr(module, convolution, fuse_conv_bn_eval(getattr(module, convolution).eval(), child.eval()))
                setattr(module, name, child.act)


def _run_block(block: Any, maps: Tensor) -> tuple[Tensor, Tensor]:
    """A block's output, and the response of its depthwise filters."""
    if hasattr(block, "conv_pwl"):
        response = block.bn2(block.conv_dw(block.bn1(block.conv_pw(maps))))
        output = block.bn3(block.conv_pwl(block.se(response)))
    else:
        response = block.bn1(block.conv_dw(maps))
        output = block.bn2(block.conv_pw(response))
    return (output + maps if block.has_skip else output), response


class Trunk(nn.Module):
    mean: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.stem = nn.Sequential(backbone.conv_stem, backbone.bn1)
        backbone.conv_stem.weight.data /= 255 * torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)
        self.stages = backbone.blocks
        fold_batch_norms(self)
        self.requires_grad_(False)

    def _run(self, stage: nn.Sequential, maps: Tensor, pooled: list[Tensor]) -> Tensor:
        for block in stage:
            maps, response = _run_block(block, maps)
            pooled.append(_pool(response))
        return maps

    def early(self, image: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The first five stages, which no training changes."""
        maps = self.stem(image.permute(0, 3, 1, 2).float() - self.mean)
        pooled: list[Tensor] = []
        for stage in self.stages[:5]:
            before, maps = maps, self._run(stage, maps, pooled)
        return maps, torch.cat([before, maps], 1), pooled

    def late(self, maps: Tensor, middle: Tensor, early_pooled: list[Tensor]) -> Frozen:
        pooled = list(early_pooled)
        maps = self._run(self.stages[5], maps, pooled)
        last = self.stages[6](maps)
        vectors = torch.cat([*pooled, _pool(last)], 1), _peak(last), _pool(last * BELL.to(last.device))
        return Frozen(middle, maps, *(each.flatten(1) for each in vectors))

    def forward(self, image: Tensor) -> Frozen:
        return self.late(*self.early(image))


def _side(inputs: int, outputs: int) -> nn.Sequential:
    side = nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), BatchNormAct2d(outputs))
    nn.init.constant_(side.get_parameter("1.weight"), 2)  # The side layers are few, and must be heard among the rest.
    return side


def attended(frozen: Frozen) -> Tensor:
    """The maps behind `attention`."""
    return torch.cat([frozen.middle, nn.functional.interpolate(frozen.late, scale_factor=2)], 1) / 8


class Content(nn.Module):
    """What a photo shows, and where. Its maxima find a face or a line of text that fills little of the picture."""

    def __init__(self) -> None:
        super().__init__()
        self.middle, self.late = _side(192, 96), _side(160, 256)
        self.mix = nn.Linear(POOLED - EARLY + 960 + 2 * (96 + 256), CONTENT)
        self.subjects = nn.Linear(CONTENT, len(SUBJECTS))
        self.flags = nn.Linear(CONTENT, 2)
        self.attention = AttentionHead(192 + 160)

    def hidden(self, frozen: Frozen, standard: Tensor) -> Tensor:
        maps = self.middle(frozen.middle), self.late(frozen.late)
        sides = torch.cat([*map(_pool, maps), *(_peak(each) / 8 for each in maps)], 1).flatten(1)
        hidden: Tensor = self.mix(torch.cat([standard[:, EARLY:], torch.tanh(frozen.peaks / 16 - 0.5), sides], 1))
        return hidden.relu()

    def forward(self, frozen: Frozen, standard: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden = self.hidden(frozen, standard)
        return self.subjects(hidden), self.flags(hidden), self.attention(attended(frozen))


class Heads(nn.Module):
    """Everything that is trained. A bundle that knows no subjects has a layer for categories instead of `content`."""

    centre: Tensor
    scale: Tensor

    def __init__(self, subjects: bool = True) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(POOLED))
        self.register_buffer("scale", torch.ones(POOLED))
        self.middle, self.late = _side(192, 128), _side(160, 256)
        self.mix = nn.Linear(POOLED + 128 + 256, HIDDEN)
        self.scores = nn.Linear(HIDDEN, 4)
        self.embedding = nn.Linear(672 + 960, EMBEDDING)
        if subjects:
            self.content = Content()
        else:
            self.categories = nn.Linear(HIDDEN, len(CATEGORIES))

    def standardise(self, pooled: Tensor) -> Tensor:
        """Squashed as well, so that a picture unlike any in training cannot send a score far off."""
        return torch.tanh((pooled - self.centre) * self.scale)

    def embedded(self, frozen: Frozen, standard: Tensor) -> Tensor:
        """The two layers behind the embedding: the last knows what a thing is, and a middle one which thing it is."""
        last = standard[:, -960:]
        if hasattr(self, "content"):
            last = torch.tanh((frozen.centred - self.centre[-960:]) * self.scale[-960:])
        return torch.cat([standard[:, 2424:3096], last], 1)

    def hidden(self, frozen: Frozen, standard: Tensor) -> Tensor:
        sides = torch.cat([_pool(self.middle(frozen.middle)), _pool(self.late(frozen.late))], 1).flatten(1)
        hidden: Tensor = self.mix(torch.cat([standard, sides], 1)).relu()
        return hidden

    def forward(self, frozen: Frozen) -> tuple[Tensor, ...]:
        standard = self.standardise(frozen.pooled)
        hidden, embedding = self.hidden(frozen, standard), self.embedding(self.embedded(frozen, standard))
        if hasattr(self, "categories"):
            return self.scores(hidden), self.categories(hidden), embedding
        subjects, flags, attention = self.content(frozen, standard)
        return self.scores(hidden), categories_of(subjects), embedding, subjects, flags, attention


class Network(nn.Module):
    """uint8 NHWC pixels to the outputs that `models.runtime` reads."""

    def __init__(self, heads: Heads, pretrained: bool = False) -> None:
        super().__init__()
        self.trunk = Trunk(timm.create_model(BACKBONE, pretrained=pretrained))
        self.heads = heads

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = self.heads(self.trunk(image))
        return outputs
