"""The CuPy backend: .cu files and thin launchers."""

from typing import Final

import cupy as xp

from gpucad.cuda.autocovariance import autocovariance_sums
from gpucad.cuda.field import field
from gpucad.cuda.lesion_patches import lesion_patches
from gpucad.cuda.memory import (
    BATCH_VOXELS,
    free_memory,
    healthy,
    map_batches,
    pack,
    to_device,
    to_host,
    upload,
)
from gpucad.cuda.network import run_network
from gpucad.cuda.reaches import mask_reaches
from gpucad.cuda.segmentation import diffuse, evolve, label, paint, resample, sticks
from gpucad.cuda.shape import shape_sums
from gpucad.cuda.standardising import standardise
from gpucad.cuda.texture import laws_maps, lbp_codes, texture_sums
from gpucad.cuda.volume import laws_volume_sums, solid_sums
from gpucad.cuda.zones import zone_sums

NAME: Final = "cuda"
