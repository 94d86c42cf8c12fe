"""Measuring cases: region, then the backend's sums, then features."""

from collections.abc import Sequence
from functools import partial
from math import nan

import numpy as np

from gpucad.archive.arrays import is_on_device
from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.arrays import Floats, Integers
from gpucad.backend import Backend, texture_totals
from gpucad.errors import CaseError
from gpucad.features.autocovariance import autocovariance_features
from gpucad.features.foreign import flag_foreign
from gpucad.features.recipes import RECIPES
from gpucad.features.regions import Extent, find_extents, volume_mm3, within_tissue
from gpucad.features.samples import Samples
from gpucad.features.slabs import REACH, Slab, cut, gather
from gpucad.features.texture import counted_pixels, texture_features
from gpucad.planes import plane_table
from gpucad.words import Recipe, Region

FEWEST_PIXELS = 64


def measure_cases(
    cases: Sequence[LoadedCase], recipe: Recipe, region: Region, backend: Backend
) -> list[Samples | CaseError]:
    """Measure a recipe in each case. A case's result does not depend on the others."""
    extents = find_extents(cases, region, backend, needs_mask="convex_deficit" in RECIPES[recipe])
    # Pixels that are on the device already have no copy to hide, only launches to save.
    is_resident = all(is_on_device(case.scan.pixels) for case in cases)
    most_voxels = backend.BATCH_VOXELS * (8 if is_resident else 1)
    slabs = (
        slab
        for index, (case, extent) in enumerate(zip(cases, extents, strict=True))
        if isinstance(extent, Extent)
        for slab in cut(
            index,
            case.scan.pixels,
            *within_tissue(extent.mask, case.scan.tissue, backend),
            most_voxels,
        )
    )
    batches = list(gather(slabs, most_voxels))
    measured = backend.map_batches(partial(_measure_batch, recipe, backend), batches)

    parts: list[list[Samples]] = [[] for _ in cases]
    for batch, results in zip(batches, measured, strict=True):
        for slab, samples in zip(batch, results, strict=True):
            parts[slab.case].append(samples)
    return [
        _join(found, case.scan, extent, recipe, region, backend)
        if isinstance(extent, Extent)
        else flag_foreign(extent, case.scan, backend)
        for found, case, extent in zip(parts, cases, extents, strict=True)
    ]


def _measure_batch(recipe: Recipe, backend: Backend, slabs: list[Slab]) -> list[Samples]:
    """The features that come from kernels, for each slab's slices with enough counted pixels."""
    planes = plane_table([slab.pixels.shape for slab in slabs])
    pixels = backend.pack([slab.pixels for slab in slabs])
    if slabs[0].region is None:
        region = backend.field(pixels, planes)
    else:
        region = backend.pack([slab.region for slab in slabs])

    columns = []
    if "lbp" in RECIPES[recipe]:
        is_alike = all(slab.counted is slab.region for slab in slabs)
        inside = region if is_alike else backend.pack([slab.counted for slab in slabs])
        totals = texture_totals(backend, pixels, inside, planes)
        counted = counted_pixels(totals)
        kept = np.flatnonzero(counted >= FEWEST_PIXELS)
        columns.append(texture_features(totals[kept], counted[kept]))
    else:
        counted = np.concatenate([_count(slab, backend) for slab in slabs])
        kept = np.flatnonzero(counted >= FEWEST_PIXELS)
    if "autocovariance" in RECIPES[recipe]:
        sums = backend.to_host(backend.autocovariance_sums(pixels, region, planes))
        columns.append(autocovariance_features(sums[kept]))

    values, counted = np.hstack(columns), counted[kept]
    starts = np.cumsum([0, *(len(slab.pixels) for slab in slabs)])
    edges = np.searchsorted(kept, starts).tolist()
    return [
        Samples(kept[a:b] + (slab.first - start), counted[a:b], values[a:b])
        for slab, start, a, b in zip(slabs, starts.tolist(), edges, edges[1:], strict=False)
    ]


def _count(slab: Slab, backend: Backend) -> Integers:
    inner = backend.to_host(slab.counted)[:, REACH:-REACH, REACH:-REACH]
    return np.array([np.count_nonzero(plane) for plane in inner], np.int64)


def _join(
    parts: list[Samples],
    scan: Scan,
    extent: Extent,
    recipe: Recipe,
    region: Region,
    backend: Backend,
) -> Samples | CaseError:
    if not any(len(part.slices) for part in parts):
        return _why_unmeasured(scan, extent, region)
    slices = np.concatenate([part.slices for part in parts])
    values = np.concatenate([part.values for part in parts])
    if "convex_deficit" in RECIPES[recipe]:
        values = np.hstack([values, _outline_features(scan, extent, slices, recipe, backend)])
    volume = nan if region == "field" else volume_mm3(extent.mask, scan)
    counted = np.concatenate([part.pixels for part in parts])
    return Samples(slices, counted, values, volume, extent.confidence)


def _outline_features(
    scan: Scan, extent: Extent, slices: Integers, recipe: Recipe, backend: Backend
) -> Floats:
    """The features that the host measures for both backends."""
    from gpucad.features.shape import shape_features

    mask = backend.to_host(extent.mask)
    shapes = np.array([shape_features(mask[k]) for k in slices])
    if "shape" not in RECIPES[recipe]:
        return shapes[:, :1]
    from gpucad.features.lesion import lesion_features

    pixels = backend.to_host(scan.pixels)
    tissue = None if scan.tissue is None else np.broadcast_to(scan.tissue, mask.shape)
    lesions = [
        lesion_features(pixels[k], mask[k], scan.spacing[1:], None if tissue is None else tissue[k])
        for k in slices
    ]
    return np.hstack([shapes, lesions])


def _why_unmeasured(scan: Scan, extent: Extent, region: Region) -> CaseError:
    rows, cols = scan.pixels.shape[1:]
    needed = f"a slice needs {FEWEST_PIXELS} pixels that lie {REACH} or more from its edge"
    if max(rows - 2 * REACH, 0) * max(cols - 2 * REACH, 0) < FEWEST_PIXELS:
        return CaseError("image too small", f"it is {cols}×{rows}, and {needed}")
    if region == "field":
        if not scan.pixels.any():
            return CaseError("blank image", "every pixel is zero")
        return CaseError("scanned field too small", needed)
    if extent.mask is not None and not extent.mask.any():
        return CaseError("empty mask")
    hidden = "" if scan.tissue is None else " and from any overlay or non-tissue area"
    return CaseError("region too small", needed + hidden)
