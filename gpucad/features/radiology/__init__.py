"""What a radiologist reads from a lesion, measured so that zoom and gain do not matter."""

from collections.abc import Sequence

import numpy as np

from gpucad.arrays import Floats
from gpucad.backend import Backend
from gpucad.features.sections import Section


def radiology_features(sections: Sequence[Section], backend: Backend) -> Floats:
    """Return the 16 features of every slice of the sections, a row a slice."""
    from gpucad.features.lesion import lesion_features

    rows = []
    for section in sections:
        pixels, crop = backend.to_host(section.pixels), backend.to_host(section.mask)
        z, y, x = section.corner
        for k in section.slices:
            mask = np.zeros(pixels.shape[1:], bool)
            mask[y : y + crop.shape[1], x : x + crop.shape[2]] = crop[k - z]
            tissue = section.tissue
            tissue = None if tissue is None else np.broadcast_to(tissue, pixels.shape)[k]
            rows.append(lesion_features(pixels[k], mask, section.spacing, tissue))
    return np.array(rows).reshape(-1, 16)
