"""Running the shipped networks: what they take, and what their bytes mean."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from xxhash import xxh3_64_hexdigest

from gpucad.arrays import Array, Floats

if TYPE_CHECKING:
    from gpucad.backend import Backend

Network: TypeAlias = Literal["search", "lesion", "overview"]

# A network's maps count in eighths of a log-odds.
ODDS_UNITS = 8
# A standardised image has this mean and standard deviation.
MIDDLE, SPREAD = 128, 36
# Added to an image's variance, so that faint noise on a blank one is not stretched.
_VARIANCE_FLOOR = 9


def run(network: Network, images: Array, backend: Backend) -> dict[str, Array]:
    """Return a network's maps of (n, rows, cols) images: int16 (n, channels, r, c), by name."""
    maps = backend.run_network(path_of(network), standardise(images, backend))
    return {name: stored.astype(np.int16) - np.int16(128) for name, stored in maps.items()}


def pooled(maps: Array, backend: Backend) -> Floats:
    """Return the mean log-odds of each image's maps, on the host: (n, channels)."""
    sums = backend.to_host(maps.sum(axis=(2, 3), dtype=np.int32))
    return sums / (ODDS_UNITS * maps.shape[2] * maps.shape[3])


def standardise(images: Array, backend: Backend | None = None) -> Array:
    """Remove each image's gain and contrast. An image is all that follows the first axis."""
    from gpucad.backend import select_backend

    backend = backend or select_backend("cpu")
    flat = backend.pack([images]).reshape(len(images), -1)
    return backend.standardise(flat, MIDDLE, SPREAD, _VARIANCE_FLOOR).reshape(images.shape)


def chance(odds: float) -> float:
    """Turn log-odds into a chance. Libraries round ``exp`` differently, so this squares instead."""
    power = 1 - odds / 2**20
    for _ in range(20):
        power *= power
    return 1 / (1 + power)


def path_of(network: Network) -> Path:
    """Return a network's file. ``GPUCAD_NETWORKS`` names a folder of refitted ones."""
    return Path(os.environ.get("GPUCAD_NETWORKS") or Path(__file__).parent, f"{network}.onnx")


def digest() -> str:
    """Identify the networks' weights, so that stored results are never mixed with others'."""
    return _digest(path_of("lesion").parent)


@cache
def _digest(folder: Path) -> str:
    graphs = sorted(folder.glob("*.onnx"))
    return xxh3_64_hexdigest(b"".join(path.read_bytes() for path in graphs))[:8]
