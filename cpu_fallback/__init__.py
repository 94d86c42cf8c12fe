"""gpucad's backend for machines without a GPU: NumPy arrays, and loops compiled by Numba."""

from typing import Final

import numpy as xp

from cpu_fallback.autocovariance import autocovariance_sums
from cpu_fallback.despeckling import diffuse, sticks
from cpu_fallback.field import field
from cpu_fallback.labelling import label
from cpu_fallback.lesion_patches import lesion_patches
from cpu_fallback.level_set import evolve
from cpu_fallback.maps import laws_maps, lbp_codes
from cpu_fallback.memory import (
    BATCH_VOXELS,
    free_memory,
    healthy,
    map_batches,
    pack,
    to_device,
    to_host,
    upload,
)
from cpu_fallback.network import run_network
from cpu_fallback.reaches import mask_reaches
from cpu_fallback.resampling import paint, resample
from cpu_fallback.shape import shape_sums
from cpu_fallback.standardising import standardise
from cpu_fallback.texture import texture_sums
from cpu_fallback.volume import laws_volume_sums, solid_sums
from cpu_fallback.zones import zone_sums

NAME: Final = "cpu"
