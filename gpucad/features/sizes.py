"""Where a lesion lies, and how large it is in millimetres."""

from math import isfinite, prod

import numpy as np

from gpucad.archive.axes import BEAMS
from gpucad.archive.scans import Scan, View
from gpucad.archive.views import find_views, view_of
from gpucad.arrays import Floats, Mask
from gpucad.choices import Probe
from gpucad.features.table import CENTRE
from gpucad.lesions import Lesion


def lesion_sizes(scan: Scan, lesion: Lesion, probe: Probe = "top") -> dict[str, float]:
    """Measure a lesion of a stored scan. What needs an unknown spacing is left out.

    Returns
    -------
    dict
        The tight bounds; the centre in the header's LPS coordinates; the centre's depth below the
        probe; the diameters along the lesion's principal axes; and its volume. An image has only a
        long and a short diameter, and a cine those of the frame where its lesion is largest.
    """
    lesion = lesion.tight()
    mask = lesion.mask
    assert mask is not None
    if not mask.size:
        return {}
    sizes = {name: edge for name, edge in lesion.box._asdict().items() if edge is not None}
    is_volume = len(scan.pixels) > 1 and not scan.is_cine and scan.volumes == 1
    is_solid = is_volume and isfinite(prod(scan.spacing))
    if not np.isfinite(scan.spacing[1:]).all():
        return sizes

    corner = np.array(lesion.corner)
    # A second view may have another zoom, and a border is no depth.
    _, y, x = corner + np.array(mask.shape) / 2
    view = view_of(find_views(scan), y, x)
    steps = np.array(view.spacing)
    if is_solid:
        sizes["volume_mm3"] = prod(scan.spacing) * int(np.count_nonzero(mask))
    else:
        largest = int(np.count_nonzero(mask, axis=(1, 2)).argmax())
        mask, steps[0] = mask[largest : largest + 1], 0
        corner[0] += largest
    centre, covariance = _moments(mask)
    centre += corner

    lengths = {}
    if is_solid or not is_volume:
        diameters = _diameters(mask, covariance, steps).tolist()
        lengths = {"long_mm": diameters[0], "short_mm": diameters[2 if is_solid else 1]}
        lengths |= {"middle_mm": diameters[1]} if is_solid else {}
    beam, is_backwards = BEAMS[probe]
    if steps[beam]:
        lengths["depth_mm"] = _depth(scan, view, centre, beam, is_backwards) * steps[beam]
    if scan.affine is not None and (is_solid or len(scan.pixels) == 1):
        # A header whose spacing is a placeholder, or was overridden, places nothing rightly.
        stated = np.linalg.norm(scan.affine[:3, 2::-1], axis=0)
        if np.allclose(stated[steps > 0], steps[steps > 0], rtol=0.01):
            lengths |= dict(zip(CENTRE, scan.affine[:3] @ [*centre[::-1], 1], strict=True))
    # The last bits of an eigenvector differ between machines.
    return sizes | {name: round(float(mm), 2) + 0.0 for name, mm in lengths.items()}


def _moments(mask: Mask) -> tuple[Floats, Floats]:
    """The mean and covariance of the marked voxels' indices, from the mask's three projections."""
    places = [np.arange(size) for size in mask.shape]
    sums, products = np.zeros(3), np.zeros((3, 3))
    for one, other in (0, 1), (1, 2), (2, 0):
        counts = np.count_nonzero(mask, axis=3 - one - other)
        counts = counts if one < other else counts.T
        along = counts.sum(axis=1)
        sums[one], products[one, one] = along @ places[one], along @ places[one] ** 2
        products[one, other] = products[other, one] = places[one] @ counts @ places[other]
    centre = sums / along.sum()
    return centre, products / along.sum() - np.outer(centre, centre)


def _diameters(mask: Mask, covariance: Floats, steps: Floats) -> Floats:
    """The widths between calipers along the principal axes, longest first.

    The calipers close on the midpoints of the voxels' faces. Only the ends of rows can touch them.
    """
    # Rounding makes the axes of a round lesion, which noise would choose, the same everywhere.
    spread = covariance * np.outer(steps, steps)
    axes = np.linalg.eigh(np.round(spread / (spread.trace() or 1), 6))[1] * steps[:, None]
    z, y = np.nonzero(mask.any(axis=2))
    first, last = (
        mask.argmax(axis=2)[z, y],
        mask.shape[2] - 1 - mask[..., ::-1].argmax(axis=2)[z, y],
    )
    ends = np.column_stack([np.tile(z, 2), np.tile(y, 2), np.concatenate([first, last])])
    return np.sort(np.ptp(ends @ axes, axis=0) + np.abs(axes).max(axis=0))[::-1]


def _depth(scan: Scan, view: View, centre: Floats, beam: int, is_backwards: bool) -> float:
    """How many steps a point lies from where the tissue begins on its beam."""
    shown = (slice(0, len(scan.pixels)), view.rows, view.cols)[beam]
    steps = shown.stop - 0.5 - centre[beam] if is_backwards else centre[beam] + 0.5 - shown.start
    if scan.tissue is None:
        return steps
    inside = np.rint(centre).astype(int).clip(0, np.array(scan.pixels.shape) - 1)
    line = tuple(shown if axis == beam else at for axis, at in enumerate(inside))
    tissue = np.broadcast_to(scan.tissue, scan.pixels.shape)[line]
    return max(steps - int(tissue[:: -1 if is_backwards else 1].argmax()), 0.0)
