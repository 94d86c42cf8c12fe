"""3D Slicer's markups, ``.mrk.json``, in the patient's coordinates."""

import json
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gpucad.archive.finding.annotations.shapes import AnnotatedImage, Annotation, points
from gpucad.arrays import Floats

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


def read(content: bytes, path: Path) -> list[AnnotatedImage]:
    """Read each ROI as a box, and each closed curve as an outline."""
    markups = json.loads(content)["markups"]
    return [AnnotatedImage([_mark(markup) for markup in markups], units="mm")]


def _mark(markup: dict[str, Any]) -> Annotation:
    name = str(markup.get("name") or "")
    to_lps = np.array([-1, -1, 1] if markup.get("coordinateSystem") == "RAS" else [1, 1, 1])
    to_mm = 1e-3 if markup.get("coordinateUnits") == "um" else 1
    if markup["type"] == "ROI":
        axes = points(markup.get("orientation", np.eye(3)), 3)
        corners = points(markup["center"], 3) + (_CORNERS * points(markup["size"], 3)) @ axes.T
        return Annotation(name, box=corners * to_lps * to_mm)
    placed = [
        point["position"]
        for point in markup.get("controlPoints", ())
        if point.get("positionStatus", "defined") == "defined"
    ]
    if markup["type"] == "ClosedCurve" and len(placed) > 2:
        return Annotation(name, polygons=[_spline(points(placed, 3) * to_lps * to_mm)])
    return Annotation(name)


def _spline(knots: Floats) -> Floats:
    """The file holds only the clicked points. Slicer shows a smooth curve through them."""
    from scipy.interpolate import CubicSpline

    curve = CubicSpline(np.arange(len(knots) + 1), [*knots, knots[0]], bc_type="periodic")
    return curve(np.arange(10 * len(knots)) / 10)
