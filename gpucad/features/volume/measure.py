"""From lesions to their rows of 3D features, many lesions a launch."""

from collections.abc import Sequence

import numpy as np

from gpucad.arrays import Floats
from gpucad.backend import Backend
from gpucad.features.volume.shape import solid_shape
from gpucad.features.volume.texture import volume_texture
from gpucad.features.volume.voxels import Solid, batches, to_voxels


def measure_solids(solids: Sequence[Solid], backend: Backend) -> Floats:
    """Return a row a solid: 56 features of texture, then 6 of shape. One too small has NaN."""

    def measure(positions: list[int]) -> Floats:
        voxels = to_voxels([solids[at] for at in positions], backend)
        texture = volume_texture(voxels, backend)
        cubes, lines = map(backend.to_host, backend.solid_sums(voxels.region))
        shapes = np.full((len(positions), 6), np.nan)
        for at in np.flatnonzero(~np.isnan(texture[:, 0])):
            shapes[at] = solid_shape(cubes[at], lines[at])
        return np.hstack([texture, shapes])

    groups = list(batches(solids, backend))
    return np.vstack(backend.map_batches(measure, groups))[np.argsort(np.concatenate(groups))]
