"""Scans and prompts that a caller passes as arrays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpucad.archive.cases import Box, LoadedCase
from gpucad.archive.grey import luma, to_grey
from gpucad.archive.scans import MAX_SIDE, Scan
from gpucad.arrays import Array
from gpucad.errors import CaseError, InputError


def is_on_device(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def as_scan(pixels: Scan | Array) -> Scan:
    """Take a scan, one image or a stack. Grey uint8 arrays are not copied, on host or device.

    A last axis of 3 or 4 is colour. Other types are mapped to 8 bits as a file's would be.
    """
    if isinstance(pixels, Scan):
        return pixels
    values = pixels if is_on_device(pixels) else np.asarray(pixels)
    shape = array_shape(values)
    if len(shape) not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
        raise InputError(
            "pixels must be real numbers shaped (rows, cols) or (slices, rows, cols), "
            f"not {values.dtype} shaped {values.shape}"
        )
    if max(shape[-2:]) > MAX_SIDE:
        raise CaseError("too large", f"a slice has at most {MAX_SIDE} pixels a side, not {shape}")
    mapping = "8-bit"
    if values.dtype != np.uint8 or values.shape != shape:
        # The mapping exists once, on the host, so that both backends see the same grey levels.
        host = _on_host(values)
        values, mapping = to_grey(host if host.shape == shape else luma(host))
    return Scan(values.reshape(-1, *shape[-2:]), grey_mapping=mapping)


def array_shape(pixels: Scan | Array) -> tuple[int, ...]:
    """Return the shape that a per-pixel result takes: the input's, less any colour axis."""
    shape = tuple(np.shape(pixels.pixels if isinstance(pixels, Scan) else pixels))
    is_colour = not isinstance(pixels, Scan) and len(shape) > 2 and shape[-1] in (3, 4)
    return shape[:-1] if is_colour else shape


def as_case(
    pixels: Scan | Array, mask: Array | None, box: Sequence[int] | None, on_host: bool
) -> LoadedCase:
    """Check a caller's pixels and prompts. ``on_host`` fetches any that are on a device."""
    scan = as_scan(pixels)
    if on_host:
        scan, mask = replace(scan, pixels=_on_host(scan.pixels)), _on_host(mask)
    inside = None if mask is None else _as_mask(mask, scan.pixels.shape)
    return LoadedCase("", scan, inside, None if box is None else _as_box(box))


def _on_host(array: Array) -> Array:
    return array.get() if is_on_device(array) else array


def _as_mask(mask: Array, shape: tuple[int, ...]) -> Array:
    """One image's mask serves every slice of a stack."""
    values = mask if is_on_device(mask) else np.asarray(mask)
    if values.shape not in (shape, shape[1:]):
        raise InputError(f"the mask is shaped {values.shape}, but the pixels {shape}")
    inside = values if values.dtype == bool else values > 0
    return inside if inside.shape == shape else np.broadcast_to(inside, shape)


def _as_box(box: Sequence[int]) -> Box:
    try:
        edges = [round(float(edge)) for edge in box if edge is not None]
    except (TypeError, ValueError, OverflowError):
        edges = []
    if len(edges) not in (4, 6):
        raise InputError(f"a box is (x0, y0, x1, y1) or (x0, y0, x1, y1, z0, z1), not {box!r}")
    return Box(*edges)
