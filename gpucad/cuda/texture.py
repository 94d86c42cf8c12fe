"""Launches texture.cu and maps.cu."""

import cupy
import numpy as np

from gpucad.arrays import Array, Integers
from gpucad.batch_layout import plane_table
from gpucad.cuda.launch import blocks_for, launch
from gpucad.cuda.tiles import THREADS, tiling


def texture_sums(
    pixels: Array, region: Array, planes: Integers, rings: tuple[Integers, ...]
) -> Array:
    table, tiles, _ = tiling(planes)
    sums = cupy.zeros((len(planes), 54 + 16), cupy.uint64)
    arguments = pixels, region, table, len(planes), sums
    launch("texture.texture_sums", tiles, THREADS, *arguments, defines=ring_macros(rings))
    return sums.view(cupy.int64)


def ring_macros(rings: tuple[Integers, ...]) -> tuple[str, ...]:
    """Spell the rings as macros, so that the compiler can keep each pixel's window in registers."""
    return tuple(
        f"RING_{scale}={','.join(map(str, ring.ravel().tolist()))}"
        for scale, ring in enumerate(rings, start=1)
    )


def laws_maps(padded: Array) -> Array:
    slices, rows, cols = padded.shape
    table, tiles, _ = tiling(plane_table([padded.shape]))
    maps = cupy.empty((8, slices, rows - 8, cols - 8), cupy.float32)
    launch("maps.laws_maps", tiles, THREADS, padded, table, slices, maps)
    return maps


def lbp_codes(padded: Array, ring: Integers, reach: int) -> Array:
    slices, rows, cols = padded.shape
    codes = cupy.empty((slices, rows - 2 * reach, cols - 2 * reach), cupy.uint8)
    sizes = len(ring), reach, *codes.shape[1:], np.int64(codes.size)
    blocks = blocks_for(codes.size, THREADS)
    launch("maps.lbp_codes", blocks, THREADS, padded, cupy.asarray(ring), *sizes, codes)
    return codes
