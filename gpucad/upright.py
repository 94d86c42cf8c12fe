"""Cutting a stored scan to one view and turning it probe-up, and the way back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from gpucad.archive.axes import BEAMS, Turn
from gpucad.archive.scans import Scan, View
from gpucad.arrays import Array, is_on_device
from gpucad.backend import Backend
from gpucad.choices import COMPUTED, Probe
from gpucad.features.recipes import FEATURE_GROUPS
from gpucad.lesions import Box, Lesion, Plan, whole_window

UNSURE = "the probe's side is unclear: give it with --probe"
FLAT = "the lesion is marked on single slices that lie parallel to the skin"
# A volume is sliced across its coarser lateral axis, if that is coarser by this factor.
_COARSER = 1.4
# Cuts across a stack show only slivers if it is this many times as wide as it is thick, or if the
# scan, or what is marked in it, has fewer slices than these.
_SLAB, _FEWEST_SLICES, _FEWEST_MARKED = 4, 32, 4
# A view is widened to hold a box of which it would show less than this share.
_SHOWN = 0.7


@dataclass(frozen=True, eq=False)
class Upright:
    """One view of a scan as it is measured. Its methods carry places to it and from it.

    Attributes
    ----------
    stored
        The whole scan as it is stored, with the view's spacing.
    turned
        The view with its probe at row 0. It lies on the backend if it is to be outlined.
    review
        Why a person must look, if the probe's side is in doubt, or the marks do not suit it.
    views
        All the scan's, if they were looked for.
    """

    stored: Scan
    view: View
    turn: Turn
    turned: Scan
    probe: Probe
    review: str = ""
    views: Sequence[View] = ()

    @cached_property
    def on_host(self) -> Scan:
        """The turned view, with its pixels on the host."""
        if not is_on_device(self.turned.pixels):
            return self.turned
        pixels = self.turn.view(self.stored.pixels[:, self.view.rows, self.view.cols])
        return replace(self.turned, pixels=pixels.get() if is_on_device(pixels) else pixels)

    def box(self, box: Box) -> Box:
        """Place a box of the stored scan in the turned view."""
        if self.turn.order[0]:
            from gpucad.segmentation.prompts import SMALLEST_SIDE, cut_to

            # Once its slices are rows or columns, a missing range of them could not be found.
            box = cut_to(self.stored, box, SMALLEST_SIDE)
        return self.turn.box(self._shifted(box, -1))

    def lesion(self, lesion: Lesion) -> Lesion:
        """Place a lesion of the stored scan in the turned view."""
        return self.turn.lesion(replace(lesion, box=self._shifted(lesion.box, -1)))

    def back(self, lesion: Lesion) -> Lesion:
        """Place a lesion of the turned view in the stored scan."""
        unturned = self.turn.back(lesion)
        return replace(unturned, box=self._shifted(unturned.box, 1))

    def _shifted(self, box: Box, way: int) -> Box:
        down, across = way * self.view.rows.start, way * self.view.cols.start
        return Box(box.x0 + across, box.y0 + down, box.x1 + across, box.y1 + down, *box[4:])


@dataclass(eq=False)
class Views:
    """A stored scan's views. Each is made upright once, however many lesions lie in it.

    Only the networks and the radiologists' features need that. For a plan with neither, the one
    view is the whole frame, turned only as the user says.
    """

    scan: Scan
    probe: Probe | None
    plan: Plan
    backend: Backend
    _made: dict[tuple[int, ...], Upright] = field(default_factory=dict)

    def find(self) -> list[View]:
        """Return where the views lie. Unlike turning them, this leaves the device alone."""
        return self._views

    def every(self) -> list[Upright]:
        """Return each view."""
        return [self._upright(view) for view in self._views]

    def whole(self) -> Upright:
        """Return the whole frame."""
        return self._upright(self._frame)

    def around(self, box: Box, mask: Array | None = None) -> Upright:
        """Return the view that a box, or its mask, lies in. What is marked is never cut off."""
        from gpucad.archive.views import view_of

        view = view_of(self._views, (box.y0 + box.y1) / 2, (box.x0 + box.x1) / 2)
        marked = _combined(box.window[1:], self._frame[:2], max, min)
        needed = _area(marked) * (_SHOWN if mask is None else 1)
        if _area(_combined(marked, view[:2], max, min)) < needed:
            rows, cols = _combined(marked, view[:2], min, max)
            view = view._replace(rows=rows, cols=cols)
        upright = self._upright(view)
        if not upright.turn.order[0] or self.plan.axis:
            return upright
        # What was drawn on a few of the stored slices is measured on those, if they hold the beam.
        has_gaps = mask is not None and mask.size > 0 and not mask.any(axis=(1, 2)).all()
        if not has_gaps and not _is_slab(self.scan, box, upright.probe, _FEWEST_MARKED):
            return upright
        if BEAMS[upright.probe][0]:
            return self._upright(view, keeps_slices=True)
        return replace(upright, review=upright.review or FLAT)

    @property
    def _frame(self) -> View:
        _, rows, cols = self.scan.pixels.shape
        return View(slice(0, rows), slice(0, cols), self.scan.spacing)

    @property
    def _is_oriented(self) -> bool:
        groups = (FEATURE_GROUPS[name] for name in self.plan.groups)
        return self.plan.region in COMPUTED or any(group.needs_probe for group in groups)

    @cached_property
    def _resident(self) -> Scan:
        """The scan, on the backend if it is to be outlined."""
        if self.plan.region not in COMPUTED:
            return self.scan
        return replace(self.scan, pixels=self.backend.upload(self.scan.pixels))

    @cached_property
    def _views(self) -> list[View]:
        if not self._is_oriented:
            return [self._frame]
        from gpucad.archive.views import find_views

        return find_views(self.scan)

    def _upright(self, view: View, keeps_slices: bool = False) -> Upright:
        key = view.rows.start, view.rows.stop, view.cols.start, view.cols.stop, keeps_slices
        if key not in self._made:
            self._made[key] = self._make(view, keeps_slices)
        return self._made[key]

    def _make(self, view: View, keeps_slices: bool) -> Upright:
        from gpucad.archive.views import crop

        backend, axis, scan = self.backend, self.plan.axis, crop(self._resident, view)
        probe, is_sure = self.probe or "top", True
        # Another axis is the user's own choice of planes.
        is_free = self._is_oriented and axis == 0
        if is_free and self.probe is None:
            from gpucad.segmentation.probe import find_probe

            probe, is_sure = find_probe(scan, backend)
        is_crosswise = is_free and not keeps_slices and _is_crosswise(scan, probe)
        turn = Turn.of(scan, probe, axis, is_crosswise)
        is_same = view.spacing is self.scan.spacing
        stored = self.scan if is_same else replace(self.scan, spacing=view.spacing)
        review, views = "" if is_sure else UNSURE, self._views if self._is_oriented else ()
        return Upright(stored, view, turn, turn.scan(scan), probe, review, views)


def _is_crosswise(scan: Scan, probe: Probe) -> bool:
    """Whether a volume was swept along the later of its two axes that lie along the skin."""
    first, second = (step for axis, step in enumerate(scan.spacing) if axis != BEAMS[probe][0])
    whole = Box.of(whole_window(scan.pixels.shape))
    is_thin = BEAMS[probe][0] and _is_slab(scan, whole, probe, _FEWEST_SLICES)
    return second >= _COARSER * first and scan.volumes == 1 and not is_thin


def _is_slab(scan: Scan, box: Box, probe: Probe, fewest: int) -> bool:
    """Whether a box spans too few of a stored scan's slices for cuts across them to show much."""
    slices = (len(scan.pixels) if box.z1 is None else box.z1) - (box.z0 or 0)
    lateral = 1 if BEAMS[probe][0] == 2 else 2
    side = box.window[lateral]
    width = (side.stop - side.start) * scan.spacing[lateral]
    return slices < fewest or _SLAB * slices * scan.spacing[0] < width


def _combined(
    one: Sequence[slice],
    other: Sequence[slice],
    start: Callable[..., int],
    stop: Callable[..., int],
) -> list[slice]:
    """Return two rectangles' intersection, given max and min, or their hull, given min and max."""
    sides = zip(one, other, strict=True)
    return [slice(start(a.start, b.start), stop(a.stop, b.stop)) for a, b in sides]


def _area(sides: Sequence[slice]) -> int:
    rows, cols = (max(side.stop - side.start, 0) for side in sides)
    return rows * cols
