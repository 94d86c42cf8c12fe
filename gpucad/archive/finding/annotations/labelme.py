"""labelme's JSON: a file an image."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gpucad.archive.finding.annotations.shapes import (
    AnnotatedImage,
    Annotation,
    points,
    stated_size,
)
from gpucad.archive.scan_file import check_shape
from gpucad.arrays import Array, Floats

_TURN = np.linspace(0, 2 * np.pi, 256, endpoint=False)


def read(content: bytes, path: Path) -> list[AnnotatedImage]:
    """Read polygons, rectangles, circles and painted masks. Shapes of one group are one lesion."""
    document = json.loads(content)
    size = stated_size(document.get("imageHeight"), document.get("imageWidth"))
    marks: dict[object, Annotation] = {}
    for number, shape in enumerate(document["shapes"]):
        mark, group = _mark(shape, size), shape.get("group_id")
        key = (mark.name, group) if mark.polygons and group is not None else number
        earlier = marks[key].polygons if key in marks else ()
        marks[key] = mark._replace(polygons=(*earlier, *mark.polygons))
    return [AnnotatedImage(list(marks.values()), str(document.get("imagePath") or ""), size)]


def _mark(shape: dict[str, Any], size: tuple[int, int] | None) -> Annotation:
    name, corners = str(shape.get("label") or ""), points(shape["points"])
    match shape.get("shape_type") or "polygon":
        case "rectangle" | "rotation" | "oriented_rectangle":
            return Annotation(name, box=corners)
        case "polygon" if len(corners) > 2:
            return Annotation(name, polygons=[corners])
        case "circle":
            radius = np.linalg.norm(corners[1] - corners[0])
            return Annotation(
                name, polygons=[corners[0] + radius * np.c_[np.cos(_TURN), np.sin(_TURN)]]
            )
        case "mask" if size:
            return Annotation(name, runs=_runs(base64.b64decode(shape["mask"]), corners[0], size))
    return Annotation(name)


def _runs(png: bytes, corner: Floats, size: tuple[int, int]) -> Array:
    check_shape((1, *size))
    whole = Image.new("L", size[::-1])
    with Image.open(io.BytesIO(png), formats=["PNG"]) as patch:
        whole.paste(patch.convert("L"), (int(corner[0]), int(corner[1])))
    inside = np.asarray(whole).T.ravel() > 0
    return np.diff([0, *np.flatnonzero(np.diff(inside, prepend=False)), inside.size])
