"""Writing a mask in its scan's own geometry."""

from math import isnan
from pathlib import Path

import numpy as np
from PIL import Image

from gpucad.archive.axes import axis_order, turn_affine
from gpucad.archive.placement import default_affine
from gpucad.archive.scans import Scan
from gpucad.arrays import Mask
from gpucad.atomic import atomic_path


def mask_suffix(scan: Scan) -> str:
    """Return ``.png`` for an image with no geometry, and ``.nii.gz`` for any other scan."""
    has_geometry = scan.affine is not None or not all(map(isnan, scan.spacing))
    return ".nii.gz" if has_geometry or len(scan.pixels) > 1 else ".png"


def write_mask(mask: Mask, scan: Scan, stem: Path, axis: int = 0) -> Path:
    """Write a mask that lies over the scan's file in 3D Slicer and ITK-SNAP.

    Parameters
    ----------
    mask
        Shaped like the scan's pixels.
    scan, axis
        The scan, and the axis that it was read with.
    stem
        The file's path without its suffix.

    Returns
    -------
    Path
        ``stem`` with `mask_suffix` appended. A PNG holds 0 and 255, a NIfTI file 0 and 1.
    """
    path = stem.with_name(stem.name + mask_suffix(scan))
    order = axis_order(scan, axis, back=True)
    inside = np.asarray(mask, bool).reshape(scan.pixels.shape).transpose(order).view(np.uint8)
    with atomic_path(path) as draft:
        if path.suffix == ".png":
            Image.fromarray(inside[0] * 255).save(draft, "PNG")
        else:
            from gpucad.archive.formats.nifti import nifti_bytes

            affine = turn_affine(scan.affine, order)
            if affine is None:
                affine = default_affine(tuple(scan.spacing[place] for place in order))
            draft.write_bytes(nifti_bytes(inside, affine, scan.volumes))
    return path
