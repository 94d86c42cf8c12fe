"""The radiologists' features of one whole slice, on the CPU."""

import numpy as np

import cpu_fallback
from gpucad.arrays import Floats, Mask, Pixels
from gpucad.features.radiology import radiology_features
from gpucad.features.sections import Section


def lesion_features(
    pixels: Pixels, mask: Mask, spacing: tuple[float, float], tissue: Mask | None
) -> Floats:
    section = Section(pixels[None], mask[None], (0, 0, 0), np.arange(1), spacing, tissue)
    return radiology_features([section], cpu_fallback)[0]
