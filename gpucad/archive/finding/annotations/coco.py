"""COCO's JSON: one file for many images."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from gpucad.archive.finding.annotations.shapes import (
    AnnotatedImage,
    Annotation,
    points,
    stated_size,
)


def read(content: bytes, path: Path) -> list[AnnotatedImage]:
    """Read each annotation's polygons or run lengths, or else its box."""
    document = json.loads(content)
    names = {kind["id"]: str(kind.get("name", "")) for kind in document.get("categories", ())}
    images = {
        image["id"]: AnnotatedImage(
            [], str(image["file_name"]), stated_size(image.get("height"), image.get("width"))
        )
        for image in document["images"]
    }
    for annotation in document["annotations"]:
        if marked := images.get(annotation["image_id"]):
            marked.marks.append(_mark(annotation, names.get(annotation.get("category_id"), "")))
    return list(images.values())


def _mark(annotation: dict[str, Any], name: str) -> Annotation:
    drawn = annotation.get("segmentation") or []
    if isinstance(drawn, dict):
        counts = drawn["counts"]
        return Annotation(
            name, runs=np.array(_unpack(counts) if isinstance(counts, str) else counts)
        )
    lines = drawn if drawn and isinstance(drawn[0], list) else [drawn]
    polygons = [points(line) for line in lines if len(line) >= 6]
    # Converters from boxes fill in the segmentation with the box's four corners.
    if polygons and not (len(polygons) == 1 and _is_rectangle(polygons[0])):
        return Annotation(name, polygons=polygons)
    if polygons:
        return Annotation(name, box=polygons[0])
    if not annotation.get("bbox"):
        return Annotation(name)
    corner, size = points(annotation["bbox"])
    return Annotation(name, box=np.array([corner, corner + size]))


def _is_rectangle(corners: np.ndarray) -> bool:
    return len({*map(tuple, corners)}) == 4 and all(len({*axis}) == 2 for axis in corners.T)


def _unpack(text: str) -> list[int]:
    """Decode COCO's compressed run lengths.

    A character, less 48, holds five bits of a signed number, lowest first, and a sixth that says
    whether more follow. From the fourth on, a number is the change from the one before last.
    """
    runs: list[int] = []
    number = bits = 0
    for code in (ord(character) - 48 for character in text):
        number |= (code & 31) << bits
        bits += 5
        if bits > 60:
            raise ValueError("a run is too long")
        if not code & 32:
            number -= (1 << bits) if code & 16 else 0
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = bits = 0
    return runs
