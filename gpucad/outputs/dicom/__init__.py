"""A scan's lesions as a DICOM Segmentation and a TID 1500 measurement report.

Both join the source's study, so both carry the patient's identity.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from gpucad.archive.cases import Case
from gpucad.archive.formats.dicom.header import quietly
from gpucad.archive.scan_file import reading
from gpucad.atomic import atomic_path
from gpucad.outputs.dicom.measurements import measurement_report
from gpucad.outputs.dicom.segmentation import Segment, segmentation_object
from gpucad.outputs.dicom.source import read_source

SUFFIXES = (".seg.dcm", ".sr.dcm")


def is_own(path: Path) -> bool:
    """Whether gpucad wrote a file, by the description of its series."""
    with path.open("rb") as file:
        return re.search(rb"gpucad \w+ \(research, ", file.read(4096)) is not None


def remove_dicom(stem: Path) -> None:
    """Remove an earlier run's objects, whose lesions no longer hold."""
    for suffix in SUFFIXES:
        Path(f"{stem}{suffix}").unlink(missing_ok=True)


def write_dicom(case: Case, segments: Sequence[Segment], stem: Path, model: str) -> None:
    """Write ``stem.seg.dcm`` and ``stem.sr.dcm``. A scan with no lesion gets only the second.

    Raises
    ------
    CaseError
        If the source lacks what the objects must refer to.
    """
    with quietly():
        # A library's own message may quote the header, and so the patient's name.
        with reading(case.image):
            source = read_source(case)
            segmentation = segmentation_object(source, segments) if segments else None
            report = measurement_report(source, segments, segmentation, f"model {model[:12]}")
        remove_dicom(stem)
        for suffix, dataset in zip(SUFFIXES, (segmentation, report), strict=True):
            if dataset is not None:
                with atomic_path(Path(f"{stem}{suffix}")) as draft:
                    dataset.save_as(draft, enforce_file_format=True)
