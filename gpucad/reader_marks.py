"""What a reader said of a case's lesions on the review page, and what that does to its results.

A manifest's cell holds the marks of one case, such as ``not-a-lesion x12-88 y40-120 z0-1 3456px``.
A mark names an outline, and not a lesion's number, which another search could give to another
lesion. So a verdict on an outline lapses once that outline is corrected.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from gpucad.errors import NoLesionError
from gpucad.lesions import Box, Result

COLUMN = "reader_marks"  # of a manifest
FACT = "reader_mark"  # of a result, and a column of its tables

RIGHT, WRONG_OUTLINE, NOT_A_LESION = _OF_LESIONS = ("right", "wrong-outline", "not-a-lesion")
_NOTHING_MISSED, _MISSED_LESION = _OF_SCANS = ("nothing-missed", "missed-lesion")
VERDICTS = (*_OF_LESIONS, *_OF_SCANS)

_REVIEWS = {
    WRONG_OUTLINE: "marked as wrongly outlined: correct its mask, or give it a box",
    _MISSED_LESION: "marked as having a missed lesion: draw its mask, or give it a box",
}
_MARK = re.compile(r"([a-z _-]+?)(?: +x(\d+)-(\d+) +y(\d+)-(\d+) +z(\d+)-(\d+) +(\d+)px)?")
# What is not a lesion stays none if its outline moves a little, as with another release.
_LEAST_OVERLAP = 0.5


class Mark(NamedTuple):
    """A verdict on the outline with these bounds and pixels, or with none on the whole case."""

    verdict: str
    box: Box | None = None
    pixels: int = 0

    @property
    def outline(self) -> str:
        """How a cell names the outline."""
        if (box := self.box) is None:
            return ""
        return f"x{box.x0}-{box.x1} y{box.y0}-{box.y1} z{box.z0}-{box.z1} {self.pixels}px"


def read_marks(cell: str) -> tuple[Mark, ...]:
    """Parse a cell.

    Raises
    ------
    ValueError
        With the part of it that is no mark.
    """
    marks = []
    for text in filter(None, map(str.strip, cell.lower().split(";"))):
        found = _MARK.fullmatch(text)
        verdict = re.sub("[ _]+", "-", found[1]) if found else ""
        if not found or verdict not in (_OF_LESIONS if found[2] else VERDICTS):
            raise ValueError(text)
        if found[2]:
            x0, x1, y0, y1, z0, z1, pixels = map(int, found.groups()[1:])
            marks.append(Mark(verdict, Box(x0, y0, x1, y1, z0, z1), pixels))
        else:
            marks.append(Mark(verdict))
    return tuple(marks)


def marks_cell(marks: Sequence[Mark]) -> str:
    """Undo `read_marks`."""
    return "; ".join(f"{mark.verdict} {mark.outline}".strip() for mark in marks)


def outline_of(result: Result) -> Mark:
    """Return a mark, with no verdict yet, that names a result's outline if it holds one."""
    if not result.mask:
        return Mark("")
    lesion = result.lesion()
    assert lesion.mask is not None
    return Mark("", lesion.box, int(np.count_nonzero(lesion.mask)))


def apply_marks(marks: Sequence[Mark], results: Sequence[Result]) -> int:
    """Give each result the last verdict that fits it, and return how many marks fit none."""
    outlines = {result: outline_of(result) for result in results} if marks else {}
    unused = 0
    for mark in marks:
        meant = _meant(mark, outlines)
        unused += not meant
        for result in meant:
            result.facts[FACT] = mark.verdict
    for result in outlines:
        result.review = _REVIEWS.get(result.facts.get(FACT, ""), result.review)
    return unused


def is_dismissed(result: Result) -> bool:
    """Whether a reader marked it as not a lesion."""
    return result.facts.get(FACT) == NOT_A_LESION


def without_dismissed(results: list[Result]) -> list[Result]:
    """Drop what is not a lesion. A case that is left with nothing becomes ``no-lesion``."""
    if not any(map(is_dismissed, results)):
        return results
    # Imported here, because listing cases imports this module and needs no features.
    from gpucad.features.table import BOUNDS, CENTRE, SIZES

    of_lesion = {*BOUNDS, *CENTRE, *SIZES, "volume_mm3", "confidence"}
    kept = []
    for name, same_id in groupby(results, lambda result: result.name):
        lesions = list(same_id)
        facts = {key: value for key, value in lesions[0].facts.items() if key not in of_lesion}
        nothing = Result(name, facts=facts).fail(NoLesionError("marked as not a lesion"))
        kept += [lesion for lesion in lesions if not is_dismissed(lesion)] or [nothing]
    return kept


def _meant(mark: Mark, outlines: Mapping[Result, Mark]) -> list[Result]:
    """The results that a mark speaks of."""
    if mark.verdict in _OF_SCANS:
        return [result for result in outlines if result.status == "no-lesion"]
    if mark.box is None:
        return [result for result, own in outlines.items() if own.box or result.status == "ok"]
    same = [result for result, own in outlines.items() if own[1:] == mark[1:]]
    if same or mark.verdict != NOT_A_LESION:
        return same
    overlaps = {result: _overlap(mark.box, own.box) for result, own in outlines.items() if own.box}
    least = max([_LEAST_OVERLAP, *overlaps.values()])
    return [result for result, overlap in overlaps.items() if overlap >= least]


def _overlap(one: Box, other: Box) -> float:
    """Two boxes' intersection over their union."""
    sides = list(zip(one.window, other.window, strict=True))
    shared = prod(max(min(a.stop, b.stop) - max(a.start, b.start), 0) for a, b in sides)
    sizes = [prod(side.stop - side.start for side in box.window) for box in (one, other)]
    return shared / max(sum(sizes) - shared, 1)
