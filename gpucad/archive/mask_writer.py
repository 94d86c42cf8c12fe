"""Writing a mask in its scan's own geometry."""

from math import isnan
from pathlib import Path

import numpy as np
from PIL import Image

from gpucad.archive.mask_placement import default_affine
from gpucad.archive.scans import Scan
from gpucad.arrays import Mask, Pixels
from gpucad.atomic import atomic_path


def mask_suffix(scan: Scan) -> str:
    """Return ``.png`` for an image with no geometry, and ``.nii.gz`` for any other scan."""
    has_geometry = scan.affine is not None or not all(map(isnan, scan.spacing))
    has_geometry |= scan.has_placeholder_spacing
    return ".nii.gz" if has_geometry or len(scan.pixels) > 1 else ".png"


def write_mask(mask: Mask | Pixels, scan: Scan, stem: Path) -> Path:
    """Write a mask that lies over the scan's file in 3D Slicer and ITK-SNAP.

    Parameters
    ----------
    mask
        Shaped like the stored scan's pixels: boolean, or a number for each lesion.
    stem
        The file's path without its suffix.

    Returns
    -------
    Path
        ``stem`` with `mask_suffix` appended. One lesion is 255 in a PNG and 1 in a NIfTI file.
    """
    path = stem.with_name(stem.name + mask_suffix(scan))
    labels = np.asarray(mask, np.uint8).reshape(scan.pixels.shape)
    with atomic_path(path) as draft:
        if path.suffix == ".png":
            Image.fromarray(labels[0] * np.uint8(255 if labels.max() == 1 else 1)).save(
                draft, "PNG"
            )
        else:
            from gpucad.archive.formats.nifti import nifti_bytes

            affine = default_affine(scan.spacing) if scan.affine is None else scan.affine
            draft.write_bytes(nifti_bytes(labels, affine, scan.volumes))
    return path
