"""Pascal VOC's XML: a file an image."""

from pathlib import Path
from xml.etree import ElementTree

from gpucad.archive.finding.annotations.shapes import (
    AnnotatedImage,
    Annotation,
    points,
    stated_size,
)

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(content: bytes, path: Path) -> list[AnnotatedImage]:
    """Read each object's box. VOC counts pixels from 1, and includes the last."""
    document = ElementTree.fromstring(content)
    marks = []
    for thing in document.iterfind("object"):
        name = (thing.findtext("name") or "").strip()
        if (box := thing.find("bndbox")) is None:
            marks.append(Annotation(name))
        else:
            corners = points([box.findtext(edge) for edge in _EDGES])
            marks.append(Annotation(name, box=corners - [[1], [0]]))
    size = stated_size(document.findtext("size/height"), document.findtext("size/width"))
    return [AnnotatedImage(marks, (document.findtext("filename") or "").strip(), size)]
