"""The pixels that a run measures in each case."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite, nan, prod

import numpy as np

from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.arrays import Array, Mask
from gpucad.backend import Backend
from gpucad.errors import CaseError
from gpucad.features.slabs import REACH, cut
from gpucad.planes import plane_table
from gpucad.words import Region


@dataclass(frozen=True, eq=False)
class Extent:
    """A case's region. Without a mask it is the scanned field, which the backend finds itself."""

    mask: Array | None
    confidence: float = nan


def find_extents(
    cases: Sequence[LoadedCase], region: Region, backend: Backend, needs_mask: bool
) -> list[Extent | CaseError]:
    """Return each case's region, segmenting where that is asked for."""
    if region == "field":
        return [
            Extent(
                _field(case.scan, backend) if needs_mask or case.scan.tissue is not None else None
            )
            for case in cases
        ]
    if region == "mask":
        missing = CaseError("no mask", "region mask needs a drawn mask for every case")
        return [missing if case.mask is None else Extent(case.mask) for case in cases]
    from gpucad.segmentation.outline import outline_cases

    return [
        outline if isinstance(outline, CaseError) else Extent(outline.mask, outline.confidence)
        for outline in outline_cases(cases, region, backend)
    ]


def within_tissue(
    mask: Array | None, tissue: Mask | None, backend: Backend
) -> tuple[Array | None, Array | None]:
    """Return the part of a region that is tissue, and the part whose texture reads tissue alone."""
    if mask is None or tissue is None:
        return mask, mask
    inside = backend.to_host(mask)
    return inside & tissue, inside & _eroded(tissue)


def volume_mm3(mask: Array, scan: Scan) -> float:
    """Return a region's volume; NaN unless the scan is one volume with all its spacings known."""
    voxel = prod(scan.spacing)
    is_volume = len(scan.pixels) > 1 and not scan.is_cine and scan.volumes == 1
    return voxel * int(np.count_nonzero(mask)) if is_volume and isfinite(voxel) else nan


def _eroded(tissue: Mask) -> Mask:
    kept = tissue.copy()
    for along in (kept, kept.swapaxes(-1, -2)):
        for step in (1, 1, REACH - 2):
            along[..., step:] &= along[..., :-step]
            along[..., :-step] &= along[..., step:]
    return kept


def _field(scan: Scan, backend: Backend) -> Mask:
    field = np.empty(scan.pixels.shape, bool)
    tissue = None if scan.tissue is None else np.broadcast_to(scan.tissue, field.shape)
    for slab in cut(0, scan.pixels, None, None, backend.BATCH_VOXELS):
        part = slice(slab.first, slab.first + len(slab.pixels))
        # Text beside the tissue must not widen the span of what was scanned.
        scanned = slab.pixels if tissue is None else backend.to_host(slab.pixels) * tissue[part]
        found = backend.field(backend.pack([scanned]), plane_table([scanned.shape]))
        field[part] = backend.to_host(found).reshape(scanned.shape)
    return field
