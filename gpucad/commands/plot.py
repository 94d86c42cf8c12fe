"""``gpucad.plot_lesions``: one scan's lesions as a figure, for notebooks."""

from __future__ import annotations

import base64
import io
import json
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image

from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.choices import BackendName, Probe
from gpucad.classifier.model import Model
from gpucad.commands.run import AnyPath
from gpucad.commands.score import score_one_scan
from gpucad.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INCHES = 3.2
_OUTLINE = "#ffc800"


def plot_lesions(
    pixels: Scan | Array | AnyPath,
    mask: Array | None = None,
    *,
    model: Model | AnyPath = "breast",
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    backend: BackendName = "auto",
) -> Figure:
    """Plot a row for each lesion of one scan, as the report pictures it, with its size and call.

    A volume's lesion is shown in three planes, and that of an image or a cine in one. A scan with
    no lesion is shown whole. The other parameters are those of `find_lesions`.

    Parameters
    ----------
    mask
        Your own outline, or a map of several labels, shaped like ``pixels``. Without one, the scan
        is searched.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not find_spec("matplotlib"):
        raise InputError("plot_lesions needs Matplotlib: install gpucad with its extra `plot`")
    from matplotlib import pyplot

    rows, results = score_one_scan(pixels, model, spacing, probe, backend, mask, pictures=True)
    shown = [
        (_title(row, result.name), json.loads(result.picture))
        for row, result in zip(rows.to_dict("records"), results, strict=True)
        if result.picture
    ]
    planes = len(shown[0][1])
    size = max(planes * _INCHES, 5), len(shown) * _INCHES
    figure = pyplot.figure(figsize=size, layout="constrained")
    strips = figure.subfigures(len(shown), squeeze=False)[:, 0]
    for strip, (title, views) in zip(strips, shown, strict=True):
        strip.suptitle(title, fontsize="medium")
        for axes, view in zip(strip.subplots(1, planes, squeeze=False)[0], views, strict=True):
            _draw(axes, view)
    return figure


def _title(row: dict[str, Any], label: str) -> str:
    if pd.isna(row["lesion"]):
        return "No lesion found"
    sizes = [f"{row[name]:.3g}" for name in ("long_mm", "middle_mm", "short_mm") if row[name] > 0]
    parts = [
        " × ".join(sizes) + " mm" if sizes else "",
        row["prediction"] or row["cause"],
        f"probability {row['probability']:.2f}" if row["status"] == "ok" else "",
    ]
    return f"Lesion {label or row['lesion']}: {', '.join(filter(None, parts))}"


def _draw(axes: Axes, view: dict[str, Any]) -> None:
    """Draw one plane of a picture from `gpucad.pictures`."""
    width, height = view["width"], view["height"]
    grey = np.asarray(Image.open(io.BytesIO(base64.b64decode(view["jpeg"]))))
    axes.imshow(
        grey, "gray", vmin=0, vmax=255, extent=(0, width, height, 0), interpolation="bilinear"
    )
    for line in view["outline"].split("z")[:-1]:
        points = np.array(re.findall(r"-?\d+", line), int).reshape(-1, 2).cumsum(axis=0)
        axes.fill(*points.T, fill=False, edgecolor=_OUTLINE, linewidth=1)
    axes.plot([25, 25 + view["bar"]], [height - 25] * 2, color="white")
    axes.text(25, height - 45, view["barText"], color="white", fontsize="small")
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], xlabel=view["name"])
