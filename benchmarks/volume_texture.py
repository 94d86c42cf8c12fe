"""Time recipe `volume`'s texture against scikit-image + OpenCV, on lesions at ABUS spacing.

python benchmarks/volume_texture.py [DIAMETER_MM ...]

Both sides start from the scan and its mask, and resample to the same cubic voxels. The peer works
in float32, crops each plane to the lesion, and shares its filter passes.
"""

import sys
from functools import partial

import cv2
import numpy as np

from gpucad.backend import gpu_count, select_backend
from gpucad.bench.peers.texture import lbp_codes
from gpucad.bench.timing import best_seconds
from gpucad.features.volume.texture import volume_texture
from gpucad.features.volume.voxels import REACH, VOXEL_MM, Solid, batches, to_voxels
from gpucad.phantoms import speckle

ABUS = (0.475, 0.073, 0.2)
VECTORS = np.array([[1, 2, 1], [-1, 0, 1], [-1, 2, -1]], np.float32)


def ball(diameter_mm: float) -> Solid:
    sides = np.rint(diameter_mm / np.array(ABUS)).astype(int)
    margins = np.rint(REACH * VOXEL_MM / np.array(ABUS)).astype(int)
    z, y, x = np.ix_(*((2 * np.arange(n) + 1 - n) / n for n in sides))
    mask = z * z + y * y + x * x <= 1
    return Solid(speckle(tuple(sides + 2 * margins)), mask, tuple(margins), ABUS)


def ours(solids: list[Solid], backend) -> np.ndarray:
    parts = ([solids[at] for at in batch] for batch in batches(solids, backend))
    return np.vstack([volume_texture(to_voxels(part, backend), backend) for part in parts])


def resized(volume: np.ndarray, shape: np.ndarray) -> np.ndarray:
    slices, rows, cols = shape.tolist()
    flat = np.stack([cv2.resize(s, (cols, rows), interpolation=cv2.INTER_AREA) for s in volume])
    return cv2.resize(flat.reshape(len(flat), -1), (rows * cols, slices)).reshape(shape)


def peer(solid: Solid) -> np.ndarray:
    grey = resized(solid.pixels, solid.shape)
    inside = np.pad(resized(solid.mask * np.uint8(255), solid.shape - 2 * REACH) >= 128, REACH)
    return np.concatenate([f(grey, inside) for f in (peer_lbp, peer_laws, peer_autocovariance)])


def peer_lbp(grey: np.ndarray, inside: np.ndarray) -> list[float]:
    features = []
    for axis in range(3):
        crops = []
        for plane, at in zip(np.moveaxis(grey, axis, 0), np.moveaxis(inside, axis, 0), strict=True):
            x, y, w, h = cv2.boundingRect(at.astype(np.uint8))
            if w:
                box = slice(y - 3, y + h + 3), slice(x - 3, x + w + 3)
                crops.append((plane[box], at[box]))
        for radius in (1, 2, 3):
            codes = np.concatenate([lbp_codes(plane, radius)[at] for plane, at in crops])
            shares = np.bincount(codes.astype(np.uint8)) / len(codes)
            shares = shares[shares > 0]
            features += [shares @ shares, -shares @ np.log2(shares)]
    return features


def peer_laws(grey: np.ndarray, inside: np.ndarray) -> list[float]:
    """Slices are stacked into one tall image for y and x, and flattened into its rows for z."""
    slices, _, cols = grey.shape
    through = [cv2.filter2D(grey.reshape(slices, -1), cv2.CV_32F, v[:, None]) for v in VECTORS]
    responses = (
        cv2.sepFilter2D(first.reshape(-1, cols), -1, across, down)
        for first in through
        for down in VECTORS
        for across in VECTORS
    )
    reciprocal, weights = 1 / np.maximum(next(responses), 1), inside.view(np.uint8)
    features = []
    for response in responses:
        flat = cv2.boxFilter(np.abs(response) * reciprocal, -1, (7, 7), normalize=False)
        energy = cv2.boxFilter(flat.reshape(slices, -1), -1, (1, 7), normalize=False)
        features.append(cv2.norm(energy, cv2.NORM_L2SQR, weights.reshape(slices, -1)))
    return list(np.array(features) / np.count_nonzero(inside))


def peer_autocovariance(grey: np.ndarray, inside: np.ndarray) -> list[float]:
    deviations = np.where(inside, grey - np.float32(grey[inside].mean()), np.float32(0)).ravel()
    flat = inside.ravel()
    variance = deviations @ deviations / np.count_nonzero(flat)
    lags = [lag * stride for stride in grey.strides[::-1] for lag in range(1, 5)]
    return [
        deviations[k:] @ deviations[:-k] / np.count_nonzero(flat[k:] & flat[:-k]) / variance
        for k in lags
    ]


def main() -> None:
    cv2.setNumThreads(1)
    cpu = select_backend("cpu")
    for diameter in [float(word) for word in sys.argv[1:]] or [8, 15, 25, 50]:
        solid = ball(diameter)
        apart = np.median(abs(peer(solid) / ours([solid], cpu)[0] - 1))
        theirs = best_seconds(partial(peer, solid), 3)
        one_core = best_seconds(partial(ours, [solid], cpu), 7)
        print(
            f"{diameter:4.0f} mm  scikit-image + OpenCV {1e3 * theirs:8.1f} ms  "
            f"gpucad {1e3 * one_core:7.2f} ms  {theirs / one_core:3.0f}×  "
            f"(values differ by a median {apart:.1%})"
        )
        if gpu_count():
            many = partial(ours, [solid] * 32, select_backend("cuda"))
            many()
            print(
                f"{'':9}on the GPU, 32 at once {1e3 * best_seconds(many, 7) / 32:7.3f} ms a lesion"
            )


if __name__ == "__main__":
    main()
