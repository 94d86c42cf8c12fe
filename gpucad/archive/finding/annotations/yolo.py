"""YOLO's text: a file an image, and a line a mark, in fractions of the image's size."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from gpucad.archive.finding.annotations.shapes import AnnotatedImage, Annotation, points

_CLASS_LISTS = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


def read(content: bytes, path: Path) -> list[AnnotatedImage]:
    """Read a class and a box's centre and size, or a polygon's corners. A score may follow."""
    names, marks = class_names(path.parent), []
    for kind, *numbers in filter(None, map(str.split, content.decode("utf-8-sig").splitlines())):
        name = names.get(int(float(kind)), "")
        corners = points(numbers[: len(numbers) // 2 * 2])
        if corners.max() > 1.5 or len(corners) < 2:
            raise ValueError("a line does not hold four or more fractions of the image's size")
        if len(corners) == 2:
            marks.append(Annotation(name, box=corners[0] + np.outer([-0.5, 0.5], corners[1])))
        else:
            marks.append(Annotation(name, polygons=[corners]))
    return [AnnotatedImage(marks, units="fractions")]


@lru_cache(maxsize=256)
def class_names(folder: Path) -> dict[int, str]:
    """Return the names from the nearest list of classes, as far up as ``labels/train`` needs."""
    import yaml

    for file in (above / name for above in (folder, *folder.parents[:2]) for name in _CLASS_LISTS):
        with suppress(OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
            text = file.read_text(encoding="utf-8-sig")
            names = yaml.safe_load(text)["names"] if file.suffix == ".yaml" else text.splitlines()
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(number): str(name).strip() for number, name in numbered}
    return {}
