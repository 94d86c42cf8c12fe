"""Turning a scan so that its probe is at row 0, or to slice it along another axis, and back.

An image or a cine has only one slicing direction, so its slices are never exchanged for its rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpucad.archive.scan_file import check_shape
from gpucad.archive.scans import Scan
from gpucad.arrays import Array, is_on_device
from gpucad.choices import Probe
from gpucad.errors import CaseError, InputError
from gpucad.lesions import Box, Lesion

# For each side: the stored axis along which the beam runs, and whether it runs backwards.
BEAMS: dict[Probe, tuple[int, bool]] = {
    "top": (1, False),
    "bottom": (1, True),
    "left": (2, False),
    "right": (2, True),
    "first": (0, False),
    "last": (0, True),
}
_AS_STORED = (0, 1, 2)


def check_axis(axis: int) -> None:
    """Refuse anything but 0, 1 or 2."""
    if axis not in _AS_STORED:
        raise InputError(f"the slicing axis must be 0, 1 or 2, not {axis!r}")


@dataclass(frozen=True)
class Turn:
    """A transposition and perhaps a mirroring of a stored scan.

    Attributes
    ----------
    shape
        The stored scan's.
    order
        The stored axis that each turned axis is.
    mirrored
        The stored axis that is reversed, if one is. Slices never are, so they keep their numbers.
    """

    shape: tuple[int, ...]
    order: tuple[int, ...] = _AS_STORED
    mirrored: int | None = None

    @classmethod
    def of(cls, scan: Scan, probe: Probe = "top", axis: int = 0, crosswise: bool = False) -> "Turn":
        """Put the probe at row 0, then move ``axis`` of the result to the front.

        ``crosswise`` exchanges a volume's two axes that lie along the skin.
        """
        beam, is_backwards = BEAMS[probe]
        is_flat = scan.is_cine or 1 in scan.pixels.shape
        if is_flat and beam == 0:
            raise CaseError(
                "impossible probe side", f"only a volume has a probe at its {probe} slice"
            )
        order = [place for place in _AS_STORED if place != beam]
        if crosswise and not is_flat:
            order.reverse()
        order.insert(1, beam)
        order.insert(0, order.pop(0 if is_flat else axis))
        mirrored = beam if is_backwards and order[0] != beam else None
        return cls(scan.pixels.shape, tuple(order), mirrored)

    @property
    def is_none(self) -> bool:
        """Whether it leaves everything as it is stored."""
        return self.order == _AS_STORED and self.mirrored is None

    def scan(self, scan: Scan) -> Scan:
        """Turn a scan's pixels, tissue and geometry."""
        if self.is_none:
            return scan
        check_shape([self.shape[place] for place in self.order])
        z, y, x = (scan.spacing[place] for place in self.order)
        tissue = scan.tissue
        if tissue is not None:
            is_shared = self.order[0] == 0 and tissue.size == self.shape[1] * self.shape[2]
            shape = (1, *self.shape[1:]) if is_shared else self.shape
            tissue = self._array(np.broadcast_to(tissue, shape))
        regions = []
        for view in scan.regions:
            _, rows, cols = self._ranges((slice(0, 1), view.rows, view.cols))
            depth, down, across = (view.spacing[place] for place in self.order)
            regions.append(view._replace(rows=rows, cols=cols, spacing=(depth, down, across)))
        return replace(
            scan,
            pixels=self._array(scan.pixels),
            spacing=(z, y, x),
            tissue=tissue,
            affine=None if scan.affine is None else self._affine(scan.affine),
            aspect=1.0 if self.order[0] else scan.aspect if self.order[1] == 1 else 1 / scan.aspect,
            regions=tuple(regions),
            probe=None,
        )

    def box(self, box: Box) -> Box:
        """Turn a box that was given on the stored scan."""
        if self.is_none:
            return box
        spans_all = box.z0 is None and box.z1 is None
        depth = slice(box.z0 or 0, self.shape[0] if box.z1 is None else box.z1)
        turned = Box.of(self._ranges((depth, *box.window[1:])))
        return Box(*turned[:4]) if spans_all and self.order[0] == 0 else turned

    def lesion(self, lesion: Lesion) -> Lesion:
        """Turn a lesion of the stored scan."""
        if self.is_none:
            return lesion
        return replace(lesion, box=self.box(lesion.box), mask=self._array(lesion.mask))

    def back(self, lesion: Lesion) -> Lesion:
        """Return a lesion of the turned scan in the stored scan's coordinates."""
        shape = tuple(self.shape[place] for place in self.order)
        order = tuple(self.order.index(place) for place in _AS_STORED)
        mirrored = None if self.mirrored is None else order[self.mirrored]
        return Turn(shape, order, mirrored).lesion(lesion)

    def view(self, array: Array) -> Array:
        """Turn an array that is shaped like the stored scan, without copying it."""
        if self.mirrored is not None:
            array = array[(slice(None),) * self.mirrored + (slice(None, None, -1),)]
        return array.transpose(self.order)

    def _array(self, array: Array) -> Array:
        view = self.view(array)
        if self.order[2] == 2 or is_on_device(view):
            return view.copy(order="C")
        # Stored rows become columns. A plane that holds both stays in the cache meanwhile.
        turned, across = np.empty(view.shape, view.dtype), 1 - self.order.index(2)
        for source, target in zip(*(a.swapaxes(0, across) for a in (view, turned)), strict=True):
            target[...] = source.copy(order="K")
        return turned

    def _ranges(self, stored: tuple[slice, ...]) -> tuple[slice, ...]:
        ranges = list(stored)
        if self.mirrored is not None:
            size, side = self.shape[self.mirrored], ranges[self.mirrored]
            ranges[self.mirrored] = slice(size - side.stop, size - side.start)
        return tuple(ranges[place] for place in self.order)

    def _affine(self, affine: Array) -> Array:
        """An affine's columns run from columns to slices, the reverse of an array's axes."""
        affine = affine.copy()
        if self.mirrored is not None:
            step = affine[:, 2 - self.mirrored]
            affine[:, 3] += step * (self.shape[self.mirrored] - 1)
            step *= -1
        return affine[:, [*(2 - place for place in self.order[::-1]), 3]]
