"""Fit the network behind region ``auto``. Needs PyTorch, which gpucad itself does not.

    python scripts/fit_detector.py DATA                  # the weights that ship
    python scripts/fit_detector.py DATA --held-out DIR   # for benchmarks/detection_accuracy.py

DATA holds busi/, bus-uclm/ and busi-normal/. With --held-out, DIR gets one network for each fold
left out, one for each hospital left out, and images.csv, which gives each image's fold. Networks
already in DIR are kept.
"""

import argparse
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from detector_examples import (
    FOLDS,
    SETS,
    Example,
    list_images,
    phantom_example,
    real_examples,
    vary,
)
from torch import Tensor, nn
from torch.nn import functional

from gpucad.atomic import atomic_path
from gpucad.segmentation.detection.network import FORMAT, SHIPPED, input_planes, u_net

STEPS = 2000
BATCH = 16
PHANTOMS = 600
RATE = 0.01
DECAY = 0.1
# Planes after the first layer, and at each level.
WIDTHS = (8, 16, 24, 32, 32)
# A stored weight is an integer up to this size.
LARGEST = 31
CREDIT = (
    "Fitted on BUSI (Al-Dhabyani et al., Data in Brief 28:104863, 2020), "
    "BUS-UCLM (Vallez et al., Scientific Data 12:242, 2025) and synthetic speckle."
)


class Convolution(nn.Module):
    """The trainable twin of ``network.Layer``. Its weights are a matrix, as Muon asks."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, rectified: bool = True) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(outputs, 9 * inputs) / (9 * inputs) ** 0.5)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.02)
        self.stride, self.rectified = stride, rectified
        if not rectified:
            nn.init.constant_(self.norm.bias, -3)

    def forward(self, planes: Tensor) -> Tensor:
        kernel = self.weights.unflatten(1, (-1, 3, 3))
        planes = self.norm(functional.conv2d(planes, kernel, stride=self.stride, padding=1))
        return planes.relu() if self.rectified else planes

    @torch.no_grad()
    def stored(self) -> dict[str, object]:
        """Fold the normalisation into the weights, and round them."""
        gain = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        weights = self.weights * gain[:, None]
        scale = weights.abs().amax(dim=1) / LARGEST
        bias = self.norm.bias - gain * self.norm.running_mean
        return {
            "stride": self.stride,
            "rectified": self.rectified,
            "scale": [float(f"{value:.4g}") for value in scale.tolist()],
            "bias": [round(value, 4) for value in bias.tolist()],
            "weights": (weights / scale[:, None]).round().int().flatten().tolist(),
        }


def new_layers() -> nn.ModuleList:
    """Make untrained layers in the order that ``u_net`` runs them."""
    layers = [Convolution(3, WIDTHS[0], stride=2)]
    for finer, coarser in pairwise(WIDTHS):
        layers += [Convolution(finer, coarser, stride=2), Convolution(coarser, coarser)]
    for level in range(len(WIDTHS) - 1, 1, -1):
        layers.append(Convolution(WIDTHS[level], WIDTHS[level - 1]))
    layers += [Convolution(WIDTHS[1], WIDTHS[1]), Convolution(WIDTHS[1], 4, rectified=False)]
    return nn.ModuleList(layers)


def loss(odds: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, plus each image's soft Dice, which makes small lesions count."""
    chance = odds.sigmoid()
    overlap, total = (chance * truth).sum((1, 2, 3)), (chance + truth).sum((1, 2, 3))
    dice = (2 * overlap + 2) / (total + 2)
    return 2 * functional.binary_cross_entropy_with_logits(odds, truth) + 1 - dice.mean()


def fit(real: list[Example], phantoms: list[Example], steps: int) -> nn.ModuleList:
    """Fit a network on batches of varied examples, one in each a phantom."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    layers = new_layers()
    matrices = [layer.weights for layer in layers]
    others = [parameter for layer in layers for parameter in layer.norm.parameters()]
    optimisers = [
        torch.optim.Muon(matrices, lr=RATE, weight_decay=DECAY, momentum=0.9, ns_steps=3),
        torch.optim.Adam(others, lr=RATE),
    ]
    for step in range(steps):
        batch = [real[i] for i in rng.integers(len(real), size=BATCH - 1)]
        batch.append(phantoms[rng.integers(len(phantoms))])
        images, truths = zip(*(vary(example, rng) for example in batch), strict=True)
        planes = torch.from_numpy(np.stack([input_planes(image) for image in images]))
        planes = planes.contiguous(memory_format=torch.channels_last)
        truth = functional.avg_pool2d(torch.from_numpy(np.stack(truths))[:, None] / 255, 2)
        quarters = u_net(planes, layers, nn.Upsample(scale_factor=2))
        loss(functional.pixel_shuffle(quarters, 2), truth).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 50, 1 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
    return layers


def save(layers: nn.ModuleList, path: Path) -> None:
    """Write the file that ``load_network`` reads."""
    stored = {"format": FORMAT, "credit": CREDIT, "layers": [layer.stored() for layer in layers]}
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(stored, separators=(",", ":")) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", type=Path, metavar="DIR")
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    images = list_images(arguments.data)
    rng = np.random.default_rng(0)
    examples = [real_examples(row.image, row.mask, rng) for row in images.itertuples()]
    phantoms = [phantom_example(rng) for _ in range(PHANTOMS)]

    fits = {SHIPPED: images}
    if folder := arguments.held_out:
        with atomic_path(folder / "images.csv") as draft:
            images.to_csv(draft, index=False)
        seen = {f"fold-{fold}": images["fold"] != fold for fold in range(FOLDS)}
        seen |= {name: ~images["set"].str.startswith(name) for name in SETS}
        fits = {folder / f"without-{name}.json": images[rows] for name, rows in seen.items()}
        fits = {path: chosen for path, chosen in fits.items() if not path.exists()}
    for path, chosen in fits.items():
        real = [example for row in chosen.index for example in examples[row]]
        save(fit(real, phantoms, arguments.steps), path)
        print(f"{path}: fitted on {len(chosen)} images", flush=True)


if __name__ == "__main__":
    main()
