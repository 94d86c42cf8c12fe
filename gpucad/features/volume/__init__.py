"""Recipe `volume`'s groups: a row a lesion, measured on cubic voxels."""

from __future__ import annotations

from functools import partial
from itertools import product
from math import inf, prod
from typing import TYPE_CHECKING

from gpucad.errors import CaseError
from gpucad.features.groups import Columns, FeatureGroup, named

if TYPE_CHECKING:
    from gpucad.archive.scans import Scan
    from gpucad.backend import Backend
    from gpucad.features.measure import LesionBatch
    from gpucad.lesions import Lesion

# These keep a grid to about 2²⁸ voxels, and a row's Σx² within 32 bits.
LARGEST_BOX_ML = 4000
LONGEST_SIDE_MM = 400


def _check_scan(scan: Scan) -> None:
    needs = "recipe volume needs one 3D volume"
    if scan.volumes > 1:
        raise CaseError("not a volume", f"{needs}, and this is a series of {scan.volumes}")
    if scan.is_cine:
        raise CaseError("not a volume", f"{needs}, and this is a cine, whose frames lie in time")
    if 1 in scan.pixels.shape:
        raise CaseError("not a volume", f"{needs}, and this is a single image")
    if not all(0 < step < inf for step in scan.spacing):
        found = "not all three steps are known"
        if scan.has_placeholder_spacing:
            found = "the header's 1 × 1 × 1 mm is a placeholder"
        raise CaseError(
            "unknown spacing",
            f"recipe volume measures in mm, and {found}; give --spacing Z,Y,X, or the columns "
            "spacing_z, spacing_y and spacing_x",
        )


def _check_size(scan: Scan, lesion: Lesion) -> None:
    box = lesion.box if lesion.mask is None else lesion.tight().box
    sides = [
        (side.stop - side.start) * mm for side, mm in zip(box.window, scan.spacing, strict=True)
    ]
    if prod(sides) > 1000 * LARGEST_BOX_ML or max(sides) > LONGEST_SIDE_MM:
        raise CaseError(
            "region too large",
            f"its box is {' × '.join(f'{side:.0f}' for side in sides)} mm, and recipe volume takes "
            f"up to {LARGEST_BOX_ML} mL and {LONGEST_SIDE_MM} mm a side; check the spacing",
        )


def _measure(batch: LesionBatch, backend: Backend) -> Columns:
    from gpucad.features.volume.measure import measure_solids
    from gpucad.features.volume.voxels import Solid

    lesions = [(one.scan, one.lesion.tight()) for one in batch.lesions]
    solids = [Solid(s.pixels, one.mask, one.corner, s.spacing, s.tissue) for s, one in lesions]
    return named(measure_solids(solids, backend), *VOLUME)


_group = partial(
    FeatureGroup,
    measure=_measure,
    level="lesion",
    check=_check_size,
    check_scan=_check_scan,
    least="recipe volume needs 1 mm³ of lesion that lies 1 mm or more inside the scan's tissue",
)
_LBP = product(("xy", "xz", "yz"), (1, 2, 3), ("energy", "entropy"))
_SHAPE = ("solidity_3d", "extent_3d", "sphericity", "elongation", "flatness")

VOLUME = (
    _group("lbp_3d", tuple(f"lbp_{plane}_r{radius}_{of}" for plane, radius, of in _LBP)),
    _group("laws_3d", tuple(f"laws_{z}3{y}3{x}3" for z, y, x in product("les", repeat=3))[1:]),
    _group("autocovariance_3d", tuple(f"acov_{axis}{lag}" for axis in "xyz" for lag in "1234")),
    _group("convex_deficit_3d", ("convex_deficit_mm3",)),
    _group("shape_3d", _SHAPE),
)
