"""Scans and prompts that a caller passes as arrays."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isnan
from os import PathLike

import numpy as np

from gpucad.archive.cases import NO_SPACING, GivenSpacing, LoadedCase
from gpucad.archive.reader import decode
from gpucad.archive.scan_file import ScanFile
from gpucad.archive.scans import MAX_SIDE, Scan
from gpucad.arrays import Array, is_on_device, to_host
from gpucad.errors import CaseError, InputError
from gpucad.lesions import Box, Lesion


def as_scan(pixels: Scan | Array) -> Scan:
    """Take a scan, one image or a stack. Grey uint8 arrays are not copied, on host or device.

    A last axis of 3 or 4 is colour. Other types get the grey levels, and colour the overlay, that
    a file of the same values would.
    """
    is_scan = isinstance(pixels, Scan)
    values = _as_numbers(pixels, "pixels")
    shape = array_shape(pixels if is_scan else values)
    if len(shape) not in (2, 3) or not values.size:
        raise InputError(
            f"pixels must be shaped (rows, cols) or (slices, rows, cols), not {values.shape}"
        )
    if max(shape[-2:]) > MAX_SIDE:
        raise CaseError("too large", f"a slice has at most {MAX_SIDE} pixels a side, not {shape}")
    stack = values[None] if len(shape) == 2 else values
    if stack.dtype == np.uint8 and stack.ndim == 3:
        return replace(pixels, pixels=stack) if is_scan else Scan(stack)
    # The mapping exists once, on the host, so that both backends see the same grey levels.
    grey = decode(ScanFile(stack.shape[:3], lambda: iter([to_host(stack)])))
    return replace(pixels, pixels=grey.pixels, grey_mapping=grey.grey_mapping) if is_scan else grey


def array_shape(pixels: Scan | Array) -> tuple[int, ...]:
    """Return the shape that a per-pixel result takes: the input's, less any colour axis."""
    shape = tuple(np.shape(pixels.pixels if isinstance(pixels, Scan) else pixels))
    is_colour = not isinstance(pixels, Scan) and len(shape) > 2 and shape[-1] in (3, 4)
    return shape[:-1] if is_colour else shape


def as_case(
    pixels: Scan | Array, mask: Scan | Array | None, box: Sequence[int] | None, on_host: bool
) -> LoadedCase:
    """Check a caller's pixels and prompts. ``on_host`` fetches any that are on a device."""
    scan = as_scan(pixels)
    if on_host and is_on_device(scan.pixels):
        scan = replace(scan, pixels=to_host(scan.pixels))
    masks = () if mask is None else (Lesion.around(_as_mask(mask, scan.pixels.shape, on_host)),)
    return LoadedCase(scan, masks, None if box is None else _as_box(box))


def as_spacing(spacing: Sequence[float] | None) -> GivenSpacing:
    """Check a caller's ``(z, y, x)`` or ``(y, x)`` in mm. NaN or None leaves a step as it is."""
    if spacing is None:
        return NO_SPACING
    try:
        steps = [None if isnan(step) else step for step in np.ravel(spacing).astype(float).tolist()]
    except (TypeError, ValueError):
        steps = []
    if len(steps) not in (2, 3) or not all(step is None or 0 < step < inf for step in steps):
        raise InputError(f"spacing must be three positive sizes in mm, (z, y, x), not {spacing}")
    return steps[0] if len(steps) == 3 else None, steps[-2], steps[-1]


def _as_numbers(given: Scan | Array, name: str) -> Array:
    values = given.pixels if isinstance(given, Scan) else given
    try:
        values = values if is_on_device(values) else np.asarray(values)
    except ValueError:
        raise InputError(f"{name} must be one array, not parts that differ in shape") from None
    if values.dtype.kind not in "buif":
        hint = ": gpucad.read reads a file" if isinstance(given, str | PathLike) else ""
        raise InputError(f"{name} must be real numbers, not {values.dtype}{hint}")
    return values


def _as_mask(mask: Scan | Array, shape: tuple[int, ...], on_host: bool) -> Array:
    """One image's mask serves every slice of a stack."""
    values = _as_numbers(mask, "the mask")
    if values.shape not in (shape, shape[1:], (1, *shape[1:])):
        raise InputError(f"the mask is shaped {values.shape}, but the pixels {shape}")
    inside = to_host(values) if on_host else values
    # The CPU kernels multiply by a mask's bytes, and Pillow's 1-bit images store True as 255.
    if inside.dtype != bool:
        inside = inside > 0
    elif not is_on_device(inside) and inside.view(np.uint8).max() > 1:
        inside = inside.view(np.uint8) > 0
    return inside if inside.shape == shape else np.broadcast_to(inside, shape)


def _as_box(box: Sequence[int]) -> Box:
    try:
        given = [] if isinstance(box, str) else list(box)
        if len(given) == 6 and all(z is None or isnan(z) for z in given[4:]):
            del given[4:]
        edges = [round(float(edge)) for edge in given]
    except (TypeError, ValueError, OverflowError):
        edges = []
    if len(edges) not in (4, 6):
        raise InputError(f"a box is (x0, y0, x1, y1) or (x0, y0, x1, y1, z0, z1), not {box!r}")
    return Box(*edges)
