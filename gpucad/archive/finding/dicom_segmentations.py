"""Giving each DICOM Segmentation to the scan that its header refers to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from gpucad.archive.scan_file import reading
from gpucad.errors import CaseError


def segmented_scans(
    root: Path, candidates: Iterable[str], scans: Mapping[str, tuple[Path, ...]]
) -> dict[str, str]:
    """Return the one scan of each Segmentation among some DICOM files that are no scans."""
    if not scans:
        return {}
    sources = {path: found for path in candidates if (found := _sources(root / path))}
    if not sources:
        return {}
    known_as = defaultdict(set)
    for scan, files in scans.items():
        known_as[_identity(files)].add(scan)
    owners = {
        path: {scan for uid in uids for scan in known_as.get(uid, ())}
        for path, uids in sources.items()
    }
    return {path: found.pop() for path, found in owners.items() if len(found) == 1}


def _sources(path: Path) -> set[str]:
    """The series and images that a Segmentation was drawn on; nothing for any other file."""
    from gpucad.archive.formats.dicom.header import quietly, read_header

    with suppress(CaseError), reading(path), quietly():
        dataset = read_header(path).dataset
        if dataset.get("Modality") == "SEG":
            wanted = ("SeriesInstanceUID", "ReferencedSOPInstanceUID")
            return {str(found.value) for found in dataset.iterall() if found.keyword in wanted}
    return set()


def _identity(files: tuple[Path, ...]) -> str | None:
    from gpucad.archive.formats.dicom.header import quietly, read_header

    with suppress(CaseError), reading(files[0]), quietly():
        dataset = read_header(files[0]).dataset
        return str(dataset.get("SeriesInstanceUID" if len(files) > 1 else "SOPInstanceUID"))
    return None
