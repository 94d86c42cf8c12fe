"""Where a lesion lies, and how large it is in millimetres."""

from collections.abc import Sequence
from functools import cache
from math import isfinite, prod
from typing import NamedTuple

import numpy as np

from gpucad.archive.axes import BEAMS
from gpucad.archive.scans import Scan, View
from gpucad.arrays import Array, Floats
from gpucad.backend import Backend, select_backend
from gpucad.batch_layout import plane_table, region_table
from gpucad.choices import Probe
from gpucad.features.extents import by_mask, tightened
from gpucad.features.table import CENTRE
from gpucad.lesions import Lesion


class Placed(NamedTuple):
    """A lesion of a stored scan, with the scan's views if they have been found."""

    scan: Scan
    lesion: Lesion
    probe: Probe
    views: Sequence[View] = ()


class _Body(NamedTuple):
    """The part of a lesion that is sized: all of a solid one, and otherwise its largest slice.

    Attributes
    ----------
    slices
        Of the lesion's mask.
    centre
        In the scan's indices.
    steps
        The spacing, which is 0 across a single slice.
    axes
        The principal axes as columns, which turn indices into mm.
    """

    view: View
    slices: slice
    voxels: int
    centre: Floats
    steps: Floats
    axes: Floats


def lesion_sizes(scan: Scan, lesion: Lesion, probe: Probe = "top") -> dict[str, float]:
    """Measure one lesion on the host, as `sizes_of` does."""
    return sizes_of([Placed(scan, lesion, probe)], select_backend("cpu"))[0]


def sizes_of(lesions: Sequence[Placed], backend: Backend) -> list[dict[str, float]]:
    """Measure lesions of stored scans. What needs an unknown spacing is left out.

    Returns
    -------
    list of dict
        The tight bounds; the centre in the header's LPS coordinates; the centre's depth below the
        probe; the diameters along the lesion's principal axes; and its volume. An image has only a
        long and a short diameter, and a cine those of the frame where its lesion is largest. An
        empty lesion has nothing.
    """
    tight = tightened([one.lesion for one in lesions], backend)
    sizes = [{} if one.box.x0 == one.box.x1 else one.box._asdict() for one in tight]
    calibrated = {
        at: one._replace(lesion=tight[at])
        for at, one in enumerate(lesions)
        if sizes[at] and isfinite(prod(one.scan.spacing[1:]))
    }
    if calibrated:
        for at, lengths in zip(calibrated, _in_mm(list(calibrated.values()), backend), strict=True):
            sizes[at] |= lengths
    return sizes


def _in_mm(lesions: Sequence[Placed], backend: Backend) -> list[dict[str, float]]:
    """The backend sums the masks for their axes, and then closes calipers along those."""
    from gpucad.archive.views import find_views

    masks: list[Array] = [one.lesion.mask for one in lesions]
    packed, planes = backend.pack(masks), plane_table([mask.shape for mask in masks])
    sums = backend.to_host(backend.shape_sums(packed, region_table(planes, np.ones(len(planes)))))
    views_of = cache(find_views)
    bodies = [
        _body(scan, views or views_of(scan), lesion, own)
        for (scan, lesion, _, views), own in zip(lesions, by_mask(sums, masks), strict=True)
    ]
    both_ways = np.array([np.hstack([body.axes[1:], -body.axes[1:]]).T for body in bodies])
    directions = both_ways.repeat([len(mask) for mask in masks], axis=0)
    reaches = backend.to_host(backend.mask_reaches(packed, planes, directions))
    return [
        _lengths(one.scan, one.probe, body, own[body.slices])
        for one, body, own in zip(lesions, bodies, by_mask(reaches, masks), strict=True)
    ]


def _is_solid(scan: Scan) -> bool:
    return scan.is_volume and isfinite(prod(scan.spacing))


def _body(scan: Scan, views: Sequence[View], lesion: Lesion, sums: Floats) -> _Body:
    """Find a tight lesion's centre and axes, given the backend's shape sums of its slices."""
    from gpucad.archive.views import view_of

    box = lesion.box
    # A second view may have another zoom, and a border is no depth.
    view = view_of(views, (box.y0 + box.y1) / 2, (box.x0 + box.x1) / 2)
    steps, slices = np.array(view.spacing), slice(0, len(sums))
    if not _is_solid(scan):
        largest = int(sums[:, 0].argmax())
        steps[0], slices = 0, slice(largest, largest + 1)

    area, y, x, yy, xx, xy = sums[slices, [0, 4, 5, 6, 7, 8]].astype(np.int64).T
    z, voxels = np.arange(len(area)), int(area.sum())
    products = np.array([[z * z * area, z * y, z * x], [z * y, yy, xy], [z * x, xy, xx]]).sum(
        axis=2
    )
    centre = np.array([z * area, y, x]).sum(axis=1) / voxels
    spread = (products / voxels - np.outer(centre, centre)) * np.outer(steps, steps)
    # Rounding makes the axes of a round lesion, which noise would choose, the same everywhere.
    axes = np.linalg.eigh(np.round(spread / (spread.trace() or 1), 6))[1] * steps[:, None]
    corner = np.add(lesion.corner, (slices.start, 0, 0))
    return _Body(view, slices, voxels, centre + corner, steps, axes)


def _lengths(scan: Scan, probe: Probe, body: _Body, reaches: Floats) -> dict[str, float]:
    """``reaches`` is how far each slice's pixels get along the three axes, then against them."""
    view, _, voxels, centre, steps, axes = body
    is_solid, lengths = _is_solid(scan), {}
    if is_solid or not scan.is_volume:
        depths = np.arange(len(reaches))[:, None] * np.hstack([axes[0], -axes[0]])
        forth, back = (reaches + depths).max(axis=0).reshape(2, 3)
        # The calipers close on the midpoints of the voxels' faces.
        diameters = np.sort(forth + back + np.abs(axes).max(axis=0))[::-1].tolist()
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
    rounded = {name: round(float(mm), 2) + 0.0 for name, mm in lengths.items()}
    return ({"volume_mm3": prod(scan.spacing) * voxels} if is_solid else {}) | rounded


def _unpadded(pixels: Array) -> slice:
    """The slices between a stack's blank ends, or all of them if it is blank."""
    every = range(len(pixels))
    first = next((z for z in every if pixels[z].any()), 0)
    last = next((z for z in reversed(every) if pixels[z].any()), every[-1])
    return slice(first, last + 1)


def _depth(scan: Scan, view: View, centre: Floats, beam: int, is_backwards: bool) -> float:
    """How many steps a point lies from where the tissue begins on its beam."""
    shown = (view.rows, view.cols)[beam - 1] if beam else _unpadded(scan.pixels)
    steps = shown.stop - 0.5 - centre[beam] if is_backwards else centre[beam] + 0.5 - shown.start
    if scan.tissue is None:
        return steps
    inside = np.rint(centre).astype(int).clip(0, np.array(scan.pixels.shape) - 1)
    line = tuple(shown if axis == beam else at for axis, at in enumerate(inside))
    tissue = np.broadcast_to(scan.tissue, scan.pixels.shape)[line]
    return max(steps - int(tissue[:: -1 if is_backwards else 1].argmax()), 0.0)
