"""Seeded sections with what strains the kernels: slivers, specks, strokes, padding and overlays."""

import numpy as np

from gpucad.features.sections import Section


def awkward_section(seed, tall=None):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, [4, *[rng.choice([8, 60, 200])] * 2])
    pixels = rng.integers(0, 256, shape, np.uint8) * (
        rng.random(shape) < rng.choice([0.02, 0.7, 1])
    )
    corner = rng.integers(shape)
    box = rng.integers(1, shape - corner + 1)
    mask = rng.random(box) < rng.choice([0.003, 0.1, 0.6, 1])
    mask[:, rng.integers(box[1]), rng.integers(box[2])] = True
    slices = corner[0] + rng.permutation(box[0])[:2]
    tissue = [None, rng.random(shape[1:]) < 0.9, rng.random(shape) < 0.7][rng.integers(3)]
    spacing = tall or rng.choice([1, 1, 0.01, 0.4, 2.74, 50]), 1
    return Section(pixels, mask, tuple(corner), slices, spacing, tissue)
