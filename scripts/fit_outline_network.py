"""Fit the network behind the level set's speed. Needs PyTorch and OpenCV.

    python scripts/fit_outline_network.py DATA -o gpucad/segmentation/network.json
    python scripts/fit_outline_network.py DATA --held-out FOLDER

DATA holds busi/cases.csv and bus-uclm/cases.csv. The second form fits one network without each
fold of patients and one without each set, for benchmarks/segmentation_accuracy.py.
"""

import argparse
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from outline_examples import GRID, drawn_lesion, examples, read_lesions
from sklearn.model_selection import StratifiedGroupKFold
from torch import nn
from torch.nn import functional

from gpucad.segmentation.network import FORMAT, WEIGHT_UNITS

SETS = ("busi", "bus-uclm")
# The channels into, between and out of each stage's layers.
STAGES = {
    "down0": (6, 8),
    "down1": (8, 16, 16),
    "down2": (16, 24, 24),
    "bottom": (24, 24, 24, 24),
    "up2": (24, 24, 16),
    "up1": (16, 8),
    "up0": (8, 8),
}
FOLDS, COPIES, DRAWN, BATCH = 3, 40, 2000, 16


class UNet(nn.Module):
    """The trainable twin of ``gpucad.segmentation.network.log_odds``."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleDict({name: _stage(widths) for name, widths in STAGES.items()})
        self.head = nn.Conv2d(STAGES["up0"][-1], 2, 3, padding=1)

    def forward(self, planes: torch.Tensor, blend: torch.Tensor) -> torch.Tensor:
        skips = []
        for level in range(3):
            skips.append(self.stages[f"down{level}"](planes))
            planes = functional.max_pool2d(skips[-1], 2)
        planes = self.stages["bottom"](planes)
        for level in reversed(range(3)):
            doubled = functional.interpolate(planes, scale_factor=2)
            planes = self.stages[f"up{level}"](skips[level] + doubled)
        maps = self.head(planes).contiguous()
        maps = functional.interpolate(maps, scale_factor=2, mode="bilinear")
        return maps[:, :1] + maps[:, 1:] * blend


def _stage(widths: tuple[int, ...]) -> nn.Sequential:
    return nn.Sequential(
        *(
            nn.Sequential(
                nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU(True)
            )
            for a, b in pairwise(widths)
        )
    )


def fit(pool: list[np.ndarray], allowed: np.ndarray, steps: int) -> UNet:
    """Minimise cross-entropy plus soft Dice on the ``allowed`` rows of the pool."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    net = UNet().to(memory_format=torch.channels_last)
    filters = [p for p in net.stages.parameters() if p.ndim == 4]
    others = [p for p in net.stages.parameters() if p.ndim == 1] + list(net.head.parameters())
    adam = torch.optim.Adam(others)
    momenta = [torch.zeros_like(p) for p in filters]
    for step in range(steps):
        rows = rng.choice(allowed, BATCH)
        seen, blend, truth = (torch.from_numpy(part[rows]).float() for part in pool)
        if step % 2:
            seen, blend, truth = seen.flip(3), blend.flip(3), truth.flip(3)
        odds = net(seen.contiguous(memory_format=torch.channels_last), blend)[GRID.box]
        truth, chance = truth[GRID.box] / 255, odds.sigmoid()
        dice = 2 * (chance * truth).sum((1, 2, 3)) / (chance + truth).sum((1, 2, 3))
        net.zero_grad()
        (functional.binary_cross_entropy_with_logits(odds, truth) - dice.mean()).backward()

        rate = min((step + 1) / 30, 1, 1.4 * (1 - step / steps))
        adam.param_groups[0]["lr"] = 0.01 * rate
        adam.step()
        with torch.no_grad():
            for weights, momentum in zip(filters, momenta, strict=True):
                momentum.lerp_(weights.grad, 0.1)
                direction = _orthogonalised(weights.grad.lerp(momentum, 0.9))
                weights.mul_(1 - 0.002 * rate).sub_(direction, alpha=0.02 * rate)
    return net.eval()


def _orthogonalised(gradient: torch.Tensor) -> torch.Tensor:
    """Bring a gradient's singular values near 1, as the Muon optimiser does: short fits gain."""
    matrix = gradient.flatten(1) / (gradient.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.reshape(gradient.shape)


def save(net: UNet, path: Path, about: dict[str, object]) -> None:
    """Write the weights as integers, with batch normalisation folded in."""
    stages = {
        name: [nn.utils.fuse_conv_bn_eval(conv, norm) for conv, norm, _ in stage]
        for name, stage in net.stages.items()
    }

    def units(values: torch.Tensor) -> list[int]:
        return (values * WEIGHT_UNITS).round().int().flatten().tolist()

    stored = {
        name: [{"bias": units(layer.bias), "weights": units(layer.weight)} for layer in layers]
        for name, layers in (stages | {"head": [net.head]}).items()
    }
    document = {"format": FORMAT, **about, "stages": stored}
    path.write_text(json.dumps(document, separators=(",", ":")) + "\n")


def make_pool(data: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the examples, and the number of the lesion behind each: −1 for a drawn shape."""
    rng = np.random.default_rng(0)
    lesions = [lesion for name in SETS for lesion in read_lesions(data / name / "cases.csv")]
    sources = np.concatenate([np.tile(np.arange(len(lesions)), COPIES), np.full(DRAWN, -1)])
    batches = [
        examples([lesions[i] if i >= 0 else drawn_lesion(rng) for i in batch], rng)
        for batch in np.array_split(sources, len(sources) // BATCH)
    ]
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)], sources


def held_out_groups(cases: pd.DataFrame) -> dict[str, np.ndarray]:
    """Name each group of lesions that one network must not see."""
    splits = StratifiedGroupKFold(FOLDS).split(
        cases, cases["set"] + cases["label"], cases["set"] + cases["patient"]
    )
    folds = {f"fold{k}": rows for k, (_, rows) in enumerate(splits)}
    return folds | {name: np.flatnonzero(cases["set"] == name) for name in SETS}


def read_cases(data: Path) -> pd.DataFrame:
    tables = [pd.read_csv(data / name / "cases.csv").assign(set=name) for name in SETS]
    return pd.concat(tables, ignore_index=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="the network fitted on every lesion")
    parser.add_argument("--held-out", type=Path, help="a folder for the networks to be scored")
    parser.add_argument("--steps", type=int, default=3000)
    arguments = parser.parse_args()

    cases = read_cases(arguments.data)
    pool, sources = make_pool(arguments.data)
    if arguments.output:
        net = fit(pool, np.arange(len(sources)), arguments.steps)
        save(net, arguments.output, {"fitted_on": SETS})
    if arguments.held_out:
        arguments.held_out.mkdir(parents=True, exist_ok=True)
        for name, rows in held_out_groups(cases).items():
            net = fit(pool, np.flatnonzero(~np.isin(sources, rows)), arguments.steps)
            unseen = cases["id"].iloc[rows].tolist()
            save(net, arguments.held_out / f"without-{name}.json", {"unseen": unseen})


if __name__ == "__main__":
    main()
