"""A case: as it is listed before any pixel is read, and once it is loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpucad.archive.outlines import Outline
from gpucad.archive.scans import Scan
from gpucad.choices import Label, Probe, Region
from gpucad.lesions import Box, Lesion, scan_id
from gpucad.reader_marks import Mark

# (z, y, x) in mm. None leaves a step as the header has it.
GivenSpacing = tuple[float | None, float | None, float | None]
NO_SPACING: GivenSpacing = (None, None, None)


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
    spacing, probe
        What the user says of the scan's geometry, in place of its header.
    outline
        The lesion, where ``mask`` is an annotation file.
    fault
        The cause and detail of an error that was met in finding the case. Loading it raises that.
    patient_folder
        The folder that seems to be its patient's. It groups cases whose patient is unknown.
    marks
        What a reader said of its lesions.
    mask_stem
        Where `segment` put or would have put its mask, less the suffix. A correction lies there.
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
    spacing: GivenSpacing = NO_SPACING
    probe: Probe | None = None
    outline: Outline | None = None
    fault: tuple[str, str] | None = None
    patient_folder: str | None = None
    marks: tuple[Mark, ...] = ()
    mask_stem: Path | None = None


@dataclass(frozen=True, eq=False)
class LoadedCase:
    """A scan as it is stored, with what the user says about it. Cases may share one scan.

    Attributes
    ----------
    masks
        The lesions of its mask file: several if that is a label map.
    is_outlined
        Whether those are contours that gpucad computed before, to be measured as they are.
    facts
        What each of its results says about the scan.
    """

    scan: Scan
    masks: tuple[Lesion, ...] = ()
    box: Box | None = None
    spacing: GivenSpacing = NO_SPACING
    probe: Probe | None = None
    is_outlined: bool = False
    facts: Mapping[str, Any] = field(default_factory=dict)


def whole_scans(cases: Sequence[Case]) -> list[Case]:
    """Join the cases ``x#1``, ``x#2`` of one scan into ``x``, for a region that uses no prompt.

    They would be measured alike and count twice. Cases that differ in what the user says about
    them stay apart, and so do those with a mask that `segment` wrote.
    """
    named: dict[str, list[Case]] = {}
    for case in cases:
        named.setdefault(scan_id(case.id), []).append(case)
    joined: dict[str, Case] = {}
    for name, lesions in named.items():
        if len(lesions) > 1 and not lesions[0].region:
            whole, *others = (
                replace(case, id=name, mask=None, box=None, outline=None) for case in lesions
            )
            if all(other == whole for other in others):
                joined |= dict.fromkeys((case.id for case in lesions), whole)
    return list({(kept := joined.get(case.id, case)).id: kept for case in cases}.values())
