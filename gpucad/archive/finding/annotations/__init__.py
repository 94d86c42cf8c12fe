"""Annotation files as the user's boxes and outlines.

A format is a module here with ``read(content, path) -> list[AnnotatedImage]``, and a line in
`_FORMATS`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from gpucad.archive.cases import Box
from gpucad.archive.finding.annotations.shapes import (
    AnnotatedImage,
    box_of,
    check_fit,
    needs_header,
    outline_of,
)
from gpucad.archive.finding.name_conventions import class_label
from gpucad.archive.outlines import Outline
from gpucad.archive.reader import open_scan
from gpucad.archive.scan_file import reading
from gpucad.choices import Label
from gpucad.errors import CaseError

# A format's suffix, and patterns that its content matches.
_FORMATS: dict[str, tuple[str, *tuple[bytes, ...]]] = {
    "slicer": (".json", rb'"markups"\s*:\s*\['),
    "labelme": (".json", rb'"shapes"\s*:\s*\[', rb'"(imagePath|shape_type|points)"'),
    "coco": (".json", rb'"images"\s*:\s*\[', rb'"(file_name|image_id)"', rb'"annotations"\s*:'),
    "voc": (".xml", rb"<annotation[\s>]", rb"<(filename|size|bndbox)>"),
    "yolo": (".txt", rb"\A(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+-?[\d.]+(e-\d+)?){4,}\s*?(\n|\r|\Z)"),
}
ANNOTATION_SUFFIXES = (".json", ".xml", ".txt")

_NO_LESION = re.compile(
    r"_*(background|ignore|normal|skin|fat|muscle|rib|nipple|text|calipers?|probe|artifact)_*", re.I
)


class MarkedLesion(NamedTuple):
    """What the user gave for one lesion, as the fields of a `Case`."""

    mask: Path | None = None
    box: Box | None = None
    outline: Outline | None = None
    label: Label | None = None
    fault: tuple[str, str] | None = None


def read_annotations(path: Path) -> list[AnnotatedImage] | None:
    """Return each image's marks, or None if the file is in no annotation format.

    Raises
    ------
    CaseError
        If it is in one, but damaged.
    """
    with reading(path):
        content = path.read_bytes()
        for name, (suffix, *patterns) in _FORMATS.items():
            if path.suffix.lower() == suffix and all(re.search(one, content) for one in patterns):
                try:
                    return import_module(f"{__name__}.{name}").read(content, path)
                except (ValueError, LookupError, TypeError, SyntaxError) as error:
                    detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
                    raise CaseError("damaged annotation", detail) from None
    return None


def prompts_of(
    marked: AnnotatedImage, file: Path, scan_files: tuple[Path, ...], unused: Counter[str]
) -> list[MarkedLesion]:
    """Return a prompt for each lesion that is marked on a scan, or one that says what is wrong.

    Parameters
    ----------
    unused
        Counts the marks that are left out, by what they are.
    """
    lesions = []
    for mark in marked.marks:
        if _NO_LESION.fullmatch(mark.name):
            unused[f"of class {mark.name}"] += 1
        elif mark.box is None and not mark.is_outline:
            unused["points or lines"] += 1
        else:
            lesions.append(mark)
    if not lesions:
        return []
    marked = marked._replace(marks=lesions)
    try:
        with reading(scan_files[0]):
            scan = open_scan(scan_files[0], scan_files) if needs_header(marked) else None
        with reading(file):
            if scan:
                check_fit(marked, scan)
            return _join_planes(
                MarkedLesion(box=box_of(mark.box, marked, scan), label=class_label(mark.name))
                if scan and mark.box is not None
                else MarkedLesion(
                    file, None, outline_of(mark, part, marked, scan), class_label(mark.name)
                )
                for part, mark in enumerate(lesions, start=1)
            )
    except CaseError as error:
        return [faulty(file, error)]


def faulty(file: Path, error: CaseError) -> MarkedLesion:
    """Return the prompt that makes an error row of a scan whose annotation cannot be used."""
    return MarkedLesion(mask=file, fault=(error.cause, error.detail))


def _join_planes(prompts: Iterable[MarkedLesion]) -> list[MarkedLesion]:
    """Curves that follow each other through neighbouring planes of a volume are one lesion."""
    joined: list[MarkedLesion] = []
    for prompt in prompts:
        last, outline = joined[-1].outline if joined else None, prompt.outline
        if last and outline and last.polygons and outline.polygons:
            (_, axis, index), (_, next_axis, next_index) = last.polygons[-1], outline.polygons[0]
            if axis == next_axis and abs(index - next_index) == 1:
                whole = Outline(last.part, last.shape, last.polygons + outline.polygons)
                joined[-1] = joined[-1]._replace(outline=whole)
                continue
        joined.append(prompt)
    return joined
