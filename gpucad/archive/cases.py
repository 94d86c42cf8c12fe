"""A case: as it is listed before any pixel is read, and once it is loaded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.words import Label, Region


class Box(NamedTuple):
    """Half-open pixel ranges. Without ``z0`` and ``z1`` it spans every slice."""

    x0: int
    y0: int
    x1: int
    y1: int
    z0: int | None = None
    z1: int | None = None


@dataclass(frozen=True, slots=True)
class Case:
    """Where a case's files are, and what the user says about it.

    Attributes
    ----------
    image
        An absolute path. For a DICOM series, any one of its slices.
    series
        Every file of a DICOM series that stacks into a volume, else empty.
    region
        Where the mask came from, if it was not drawn: ``box`` or ``auto``.
    extra
        The manifest's other columns, which pass through to the outputs.
    lesion_labels
        The labels that single lesions of a label map have instead of ``label``, as ``{"#2": …}``.
    """

    id: str
    image: Path
    series: tuple[Path, ...] = ()
    mask: Path | None = None
    box: Box | None = None
    label: Label | None = None
    patient: str | None = None
    region: Region | None = None
    extra: Mapping[str, str] = field(default_factory=dict)
    lesion_labels: Mapping[str, Label | None] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LoadedCase:
    """A scan with one lesion's prompts. A label map loads as one of these for each label.

    The mask is boolean and shaped like the scan's pixels.
    """

    id: str
    scan: Scan
    mask: Array | None = None
    box: Box | None = None


def whole_scans(cases: Sequence[Case]) -> list[Case]:
    """Join the cases ``x#1``, ``x#2`` of one scan into ``x``, for a region that uses no prompt.

    They would be measured alike and count twice. Cases that differ in what the user says about
    them stay apart, and so do those with a mask that `segment` wrote.
    """
    named: dict[str, list[Case]] = {}
    for case in cases:
        named.setdefault(re.sub(r"#\d+$", "", case.id), []).append(case)
    joined: dict[str, Case] = {}
    for name, lesions in named.items():
        if len(lesions) > 1 and not lesions[0].region:
            whole, *others = (replace(case, id=name, mask=None, box=None) for case in lesions)
            if all(other == whole for other in others):
                joined |= dict.fromkeys((case.id for case in lesions), whole)
    return list({(kept := joined.get(case.id, case)).id: kept for case in cases}.values())
