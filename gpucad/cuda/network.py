"""Launches network.cu, a layer at a time."""

from functools import lru_cache
from math import gcd
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpucad.arrays import Array
from gpucad.cuda.launch import blocks_for, launch
from gpucad.cuda.layers import Convolution, Enlargement, Layer, MaxPool, Sum, read_layers, sources
from gpucad.cuda.memory import to_device

THREADS = 128
TILE_PIXELS = 128
PIECE = 16
STEP_PIECES = 4

# A ResNet-18's last layers then still have 512 blocks, and its largest tensor is 128 MiB.
PIXELS_A_PASS = 1 << 23


class Filters(NamedTuple):
    """A convolution's constants on the device, in the order of the kernel's parameters."""

    padding: Array
    weights: Array
    bias: Array
    scales: Array


def run_network(network: Path, images: Array) -> dict[str, Array]:
    images = to_device(images)
    layers, channels = _read(network)
    last_readers = {source: name for name, layer in layers.items() for source in sources(layer)}
    count, rows, cols = images.shape
    passes = max(1, blocks_for(count, max(1, PIXELS_A_PASS // (rows * cols))))
    outputs: dict[str, Array] = {}
    for number in range(passes):
        part = slice(count * number // passes, count * (number + 1) // passes)
        tensors = {"images": images[part, :, :, None]}
        for name, layer in layers.items():
            tensors[name] = _apply(layer, tensors)
            for source in set(sources(layer)) - set(channels):
                if last_readers[source] == name:
                    del tensors[source]
        for name, wanted in channels.items():
            planes = tensors[name][..., :wanted].transpose(0, 3, 1, 2)
            if not number:
                outputs[name] = cupy.empty((count, *planes.shape[1:]), cupy.uint8)
            outputs[name][part] = planes
    return outputs


_read = lru_cache(maxsize=8)(read_layers)


def _apply(layer: Layer, tensors: dict[str, Array]) -> Array:
    source = tensors[layer.source]
    count, rows, cols, depth = source.shape
    match layer:
        case Convolution():
            return _convolve(layer, source, tensors[layer.then.other] if layer.then else source)
        case MaxPool():
            halved = count, blocks_for(rows, 2), blocks_for(cols, 2), depth
            return _each_piece("max_pool", halved, source, rows, cols)
        case Enlargement():
            return _each_piece("enlarge", (count, 2 * rows, 2 * cols, depth), source, rows, cols)
        case Sum():
            return _each_piece("add", source.shape, source, tensors[layer.other], *_terms(layer))


def _convolve(layer: Convolution, source: Array, other: Array) -> Array:
    device = cupy.cuda.runtime.getDevice()
    filters = _filters(layer, source.shape[3], device)
    side, stride = layer.weights.shape[2], layer.stride
    count, rows, cols, depth = source.shape
    grid = count, blocks_for(rows, stride), blocks_for(cols, stride)
    if depth == 1:
        window = rows, cols, side, stride, layer.source_zero
        source = _each_piece("gather_windows", (*grid, 8 * (side + 1)), source, *window)
        side = stride = 1
    out = cupy.empty((*grid, len(filters.bias)), cupy.uint8)
    pixels, tile = count * grid[1] * grid[2], gcd(out.shape[3], 128)
    pieces = _pieces(side, source.shape[3], device)
    launch(
        f"network.convolve_{tile}",
        blocks_for(pixels, TILE_PIXELS) * (out.shape[3] // tile),
        THREADS,
        *(source, *source.shape[1:]),
        *(pieces, len(pieces) // STEP_PIECES, side, stride),
        *(*filters, layer.zero),
        *(other, *(_terms(layer.then) if layer.then else (0, 0, 0))),
        *(pixels, *out.shape[1:], out),
    )
    return out


def _terms(total: Sum) -> tuple[int, int, int]:
    return total.scale, total.other_scale, total.offset


def _each_piece(kernel: str, shape: tuple[int, ...], *arguments: Any) -> Array:
    out = cupy.empty(shape, cupy.uint8)
    blocks = blocks_for(out.size // PIECE, THREADS)
    launch(f"network.{kernel}", blocks, THREADS, *arguments, *shape[:3], shape[3] // PIECE, out)
    return out


@lru_cache(maxsize=256)
def _pieces(side: int, depth: int, _device: int) -> Array:
    """List a window's pieces: row, offset in the row, and a bit each for its row and column.

    Pieces that only fill the last step have a bit that no window has.
    """
    row, col, part = np.indices((side, side, depth // PIECE)).reshape(3, -1)
    table = np.stack([row, col * depth + part * PIECE, 1 << row | 256 << col, 0 * row], axis=1)
    filling = np.tile([0, 0, 1 << 16, 0], (-len(table) % STEP_PIECES, 1))
    return _upload(np.vstack([table, filling]).astype(np.int32))


@lru_cache(maxsize=512)
def _filters(layer: Convolution, depth: int, _device: int) -> Filters:
    weights = layer.weights.transpose(0, 2, 3, 1)
    count, side, _, channels = weights.shape
    # The kernel multiplies the stored bytes, so the zero point's share comes off the bias.
    bias = layer.bias - layer.source_zero * weights.sum(axis=(1, 2, 3), dtype=np.int32)
    spare = (0, -count % PIECE)
    if depth == 1:
        weights = np.pad(weights, [spare, (0, 1), (0, 8 - side), (0, 0)])
    else:
        weights = np.pad(weights, [spare, (0, 0), (0, 0), (0, depth - channels)])
    return Filters(
        _upload(np.full(PIECE, layer.source_zero, np.uint8)),
        _upload(_as_fragments(weights.reshape(len(weights), -1))),
        _upload(np.pad(bias, spare)),
        _upload(np.pad(layer.scales, spare)),
    )


def _as_fragments(weights: Array) -> Array:
    """Order (filters, window) weights as the threads of a block load them.

    Lane ``4g + t`` of ``mma.m16n8k32`` holds rows ``g`` and ``g + 8`` of the left matrix in four
    registers, by (half of the columns, row). It also holds column ``g`` of the right one, and loads
    piece ``t`` of that pixel's step, which is enough for two products of two registers each.
    """
    weights = np.pad(weights, [(0, 0), (0, -weights.shape[1] % (STEP_PIECES * PIECE))])
    tile = gcd(len(weights), 128)
    matrices = min(tile, 64) // 16
    by_filter = len(weights) // tile, tile // (16 * matrices), 8, matrices, 2
    by_column = -1, STEP_PIECES, 2, 2, 4
    tiles, warp, g, matrix, row, step, t, product, half, byte = range(10)
    order = tiles, step, warp, matrix, product, g, t, half, row, byte
    return weights.reshape(*by_filter, *by_column).transpose(order).ravel()


def _upload(constant: Array) -> Array:
    """Finish the copy, because every stream will read it."""
    uploaded = to_device(constant)
    cupy.cuda.get_current_stream().synchronize()
    return uploaded
