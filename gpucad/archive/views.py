"""Finding the ultrasound pictures inside borders, interfaces and split screens.

A frame is cut into rectangles, again and again, along lines that echoes cannot make: rows or
columns of one value, the straight edge of a plain panel, and the seam between two pictures. The
rectangles with the most speckle are the views. Rows and columns are treated alike, and each cut
depends only on the rectangle that it cuts, so a picture gives the same view whatever surrounds it
and whichever way up it lies.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from gpucad.archive.lines import SAMPLES, has_blank, sharp_steps, step_quantiles, unevenness
from gpucad.archive.scans import Scan, View
from gpucad.arrays import Array, Pixels, to_host

# Half-open ranges of lines, and a rectangle as its rows and columns.
_Runs: TypeAlias = list[tuple[int, int]]
_Window: TypeAlias = tuple[slice, slice]

_NARROWEST = 32  # a thinner strip is text or a scale
_MOST_CUTS = 12  # in a row; an interface needs about five
_SLICES = 5  # looked at, of a stack
_DARK = 32  # tissue may fade to one value below this
_EDGE = 12  # grey levels; the least step from a panel to a picture
_PANEL = 4  # lines; a thinner plain band may be a line drawn over the tissue


def find_views(scan: Scan) -> list[View]:
    """Return the rectangles that show ultrasound, from the left, or else the whole frame.

    Each region that the header marks is searched alone. A volume has one view.
    """
    count, height, width = scan.pixels.shape
    regions = scan.regions or (View(slice(0, height), slice(0, width), scan.spacing),)
    is_volume = count > 1 and not scan.is_cine
    if is_volume and _is_speckled_to_its_edges(scan.pixels[count // 2]):
        return list(regions)
    sample = to_host(scan.pixels[count // (2 * _SLICES) :: -(-count // _SLICES)])
    picture = sample.max(axis=0) if count > 1 else sample[0]
    views = _views_in(picture, regions, scan)
    if count > len(sample) and [view[:2] for view in views] != [region[:2] for region in regions]:
        # What the sample leaves blank may be tissue in another slice.
        brightest = to_host(scan.pixels.max(axis=0))
        views = _views_in(
            np.where(picture == sample.min(axis=0), brightest, picture), regions, scan
        )
    if is_volume:
        rows, cols = (
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in ([view.rows for view in views], [view.cols for view in views])
        )
        return [View(rows, cols, scan.spacing)]
    return sorted(views, key=lambda view: (view.cols.start, view.rows.start))


def crop(scan: Scan, view: View) -> Scan:
    """Return one view as a scan of its own, with its spacing and its place."""
    rows, cols = view.rows, view.cols
    if (rows.stop - rows.start, cols.stop - cols.start) == scan.pixels.shape[1:]:
        return scan
    tissue = None if scan.tissue is None else scan.tissue[..., rows, cols]
    affine = None if scan.affine is None else scan.affine.copy()
    if affine is not None:
        affine[:, 3] = affine @ (cols.start, rows.start, 0, 1)
    return replace(
        scan,
        pixels=scan.pixels[:, rows, cols].copy(),
        spacing=view.spacing,
        tissue=None if tissue is None or tissue.all() else tissue,
        affine=affine,
        regions=(),
    )


def without_surroundings(scan: Scan) -> Scan:
    """Return a scan cropped to its view, or with only its views as tissue if it has several."""
    views = find_views(scan)
    if len(views) == 1:
        return crop(scan, views[0])
    shown = np.zeros(scan.pixels.shape[1:], bool)
    for view in views:
        shown[view.rows, view.cols] = True
    return replace(scan, tissue=shown if scan.tissue is None else shown & scan.tissue)


def view_of(views: Sequence[View], y: float, x: float) -> View:
    """Return the view that holds a point, or else the nearest."""

    def distance(view: View) -> float:
        along = ((view.rows, y), (view.cols, x))
        return sum(max(span.start - at, at + 1 - span.stop, 0) for span, at in along)

    return min(views, key=distance)


def _is_speckled_to_its_edges(image: Array) -> bool:
    """Most volumes are, and their outermost lines show it at next to no cost."""
    rows, cols = image.shape
    if min(rows, cols) < _NARROWEST:
        return True
    edges = (*to_host(image[:: rows - 1]), *to_host(image[:, :: cols - 1]).T)
    steps = (np.abs(np.diff(edge.astype(np.int16))) for edge in edges)
    return all(2 * np.count_nonzero(step > 3) > len(step) for step in steps)


def _views_in(picture: Pixels, regions: Sequence[View], scan: Scan) -> list[View]:
    views = []
    for region in regions:
        # The scan's spacing is its first region's, unless the user has given another.
        is_as_stated = regions[0].spacing[1:] == scan.spacing[1:] and min(region.spacing[1:]) > 0
        spacing = (scan.spacing[0], *region.spacing[1:]) if is_as_stated else scan.spacing
        whole = (region.rows, region.cols)
        pieces = list(_pieces(picture, whole, _MOST_CUTS))
        if pieces != [whole]:
            speckle = [_speckled_pixels(picture[piece]) for piece in pieces]
            # Thumbnails, body marks and blocks of text have far less than a view.
            least = max(max(speckle, default=0) / 4, _NARROWEST**2 / 4)
            pieces = [piece for piece, found in zip(pieces, speckle, strict=True) if found >= least]
        views += [View(rows, cols, spacing) for rows, cols in pieces or [whole]]
    return views


def _speckled_pixels(piece: Pixels) -> int:
    """Count the pixels that differ from their neighbours both ways, and from the background."""
    inner, background = piece[1:, 1:], int(np.bincount(piece[::4, ::4].ravel()).argmax())
    is_lit = (inner > background + 3) | (inner < background - 3)
    return int(np.count_nonzero(is_lit & (inner != piece[:-1, 1:]) & (inner != piece[1:, :-1])))


def _pieces(picture: Pixels, window: _Window, cuts: int) -> Iterator[_Window]:
    """Yield the rectangles of a window that no further cut divides. Surer cuts come first."""
    part = picture[window]
    if min(part.shape) < _NARROWEST:
        return
    cutters: tuple[Callable[[Pixels], _Runs], ...] = (_between_blanks, _between_panels, _at_seam)
    for cutter in cutters if cuts else ():
        for axis, lines in enumerate((part, part.T)):
            if (runs := cutter(lines)) != [(0, len(lines))]:
                for start, stop in runs:
                    span = slice(window[axis].start + start, window[axis].start + stop)
                    inner = (window[0], span) if axis else (span, window[1])
                    yield from _pieces(picture, inner, cuts - 1)
                return
    yield window


def _between_blanks(lines: Pixels) -> _Runs:
    """Return the runs between lines of one value. Black that tissue fades into is tissue."""
    if not has_blank(lines):
        return [(0, len(lines))]
    low, high = lines.min(axis=1), lines.max(axis=1)
    is_blank = low == high
    is_kept = ~is_blank
    for start, stop in _runs(~is_blank):
        if stop - start < _NARROWEST:
            continue
        for edge, way in ((start, -1), (stop - 1, 1)):
            if not 0 <= (at := edge + way) < len(lines):
                continue
            level, is_faint = low[at], high[edge::-way][:_PANEL].max() < _DARK
            if is_faint and abs(np.median(lines[edge]) - level) <= 1:
                is_dark = (high[at::way] < _DARK) & (~is_blank[at::way] | (low[at::way] == level))
                is_kept[at::way] |= np.logical_and.accumulate(is_dark)

    runs: _Runs = []
    for start, stop in _runs(is_kept):
        if runs and start - runs[-1][1] < _PANEL:
            narrow, wide = sorted((stop - start, runs[-1][1] - runs[-1][0]))
            # A thin line is drawn across one picture, unless it parts two of a size.
            if _NARROWEST <= narrow < 0.8 * wide:
                start = runs.pop()[0]
        runs.append((start, stop))
    return runs


def _between_panels(lines: Pixels) -> _Runs:
    """Cut at the straight edges of plain panels, which noise or text keeps from being blank."""
    count, sampled = len(lines), _sampled(lines)
    # steps[k] is from line k to line k + 1.
    quantiles = step_quantiles(sampled, 1, 0.7)
    steps, edges = quantiles.tolist(), []
    for at in sharp_steps(quantiles, _EDGE).tolist():
        edge = at + 1
        step, low, high = steps[at], max(edge - _PANEL, 0), min(edge + _PANEL, count)
        # An earlier cut leaves a few lines of a panel where JPEG rings in it.
        is_thin = low == 0 or high == count
        if step < max(steps[low : high - 1]) or (is_thin and step < 4 * _EDGE):
            continue
        # Resizing spreads an edge over the line on either side of it, so those are left out.
        before, after = sampled[low : max(edge - 1, 1)], sampled[min(edge + 1, count - 1) : high]
        if min(unevenness(before), unevenness(after)) > min(step / 8, 8):
            continue
        beyond = sampled[[max(low - _PANEL, 0), min(high + _PANEL, count) - 1]].astype(int)
        is_drawn_line = np.quantile(np.abs(beyond[0] - beyond[1]), 0.7) < max(_EDGE, step / 4)
        if not is_drawn_line:
            edges.append(edge)
    return list(pairwise([0, *edges, count]))


def _at_seam(lines: Pixels) -> _Runs:
    """Cut where two pictures meet: the beam blurs neighbouring lines together, except there."""
    count, whole = len(lines), [(0, len(lines))]
    if count < 4 * _NARROWEST:
        return whole
    first = count // 3
    middle = _sampled(lines[first : count - first])
    at = first + int(step_quantiles(middle, 1, 0.5).argmax()) + 1
    near = _sampled(lines[at - 12 : at + 12])
    steps = step_quantiles(near, 1, 0.5).tolist()
    if steps[11] < 2 + 2 * max(steps[:10] + steps[13:]):
        return whole
    # Tissue goes on behind a line that is drawn over it.
    strides = step_quantiles(near, 5, 0.5)
    is_other = 4 * strides[7:12].min() >= 5 * np.median(np.r_[strides[:4], strides[15:]])
    return [(0, at), (at, count)] if is_other else whole


def _sampled(lines: Pixels) -> Pixels:
    return lines[:, :: -(-lines.shape[1] // SAMPLES)]


def _runs(is_set: Array) -> _Runs:
    edges = np.flatnonzero(np.diff(is_set, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
