"""The pipeline on one array in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from gpucad.archive.cases import LoadedCase
from gpucad.archive.from_arrays import array_shape, as_case, as_spacing
from gpucad.archive.scans import Scan
from gpucad.arrays import Array, is_on_device
from gpucad.backend import Backend, select_backend
from gpucad.choices import BackendName, Probe, Recipe, Region, check_choice
from gpucad.errors import NoContourError, NoLesionError
from gpucad.features.recipes import RECIPES, feature_names
from gpucad.lesions import Plan, Result, default_region
from gpucad.pipeline import analyse

if TYPE_CHECKING:
    import pandas as pd


def extract_features(
    pixels: Scan | Array,
    mask: Scan | Array | None = None,
    recipe: Recipe = "ovarian",
    backend: BackendName = "auto",
    *,
    box: Sequence[int] | None = None,
    region: Region | None = None,
) -> pd.DataFrame:
    """Measure a recipe's features in each slice.

    Parameters
    ----------
    pixels
        A scan, one image or a stack shaped (slices, rows, cols); NumPy or CuPy.
    mask
        The region, where it is above zero. One image's mask serves every slice.
    box
        ``(x0, y0, x1, y1)``, half-open, and for a volume perhaps ``z0, z1``.
    region
        By default ``mask`` if there is one, else ``box``, else ``field`` for recipe ``ovarian``
        and ``auto`` for the others.

    Returns
    -------
    DataFrame
        A column a feature, indexed by ``slice``. Slices with under 64 counted pixels are left out.
        Recipe ``volume`` gives one row, and needs a `Scan` with its spacing.

    Raises
    ------
    CaseError
        If no slice can be measured. It is a ``ValueError``.

    Examples
    --------
    >>> import numpy as np
    >>> flat = np.full((32, 32), 100, np.uint8)
    >>> float(extract_features(flat).loc[0, "lbp_r1_energy"])
    1.0
    """
    import pandas as pd

    check_choice("recipe", recipe, Recipe)
    region = region or default_region(mask is not None, box is not None, recipe)
    check_choice("region", region, Region)
    chosen = select_backend(backend)
    case = as_case(pixels, None if region == "auto" else mask, box, on_host=chosen.NAME == "cpu")
    result = measure_one(case, recipe, region, chosen)
    slices = pd.Index(result.slices, name="slice")
    return pd.DataFrame(result.values, slices, _columns(recipe).view(), copy=False)


def segment(
    pixels: Scan | Array,
    box: Sequence[int] | None = None,
    spacing: Sequence[float] | None = None,
    backend: BackendName = "auto",
    *,
    probe: Probe | None = None,
) -> Array:
    """Outline the lesion in a box, or every lesion that a search finds.

    Parameters
    ----------
    pixels
        A scan, one image or a volume shaped (slices, rows, cols); NumPy or CuPy. The frames of a
        cine scan are outlined one by one.
    box
        ``(x0, y0, x1, y1)`` around the lesion, half-open, and for a volume perhaps ``z0, z1``.
    spacing
        ``(z, y, x)`` in mm, in place of the scan's.
    probe
        The side of the array at which the probe lies. By default it is worked out.

    Returns
    -------
    mask
        Boolean, shaped like ``pixels``, and a CuPy array if they are one. It is empty where no
        lesion is found.

    Raises
    ------
    CaseError
        If the box is empty, too small or outside the image. It is a ``ValueError``.

    Examples
    --------
    >>> rows, cols = np.indices((128, 128))
    >>> image = np.where(np.hypot(rows - 64, cols - 64) < 30, 40, 140).astype(np.uint8)
    >>> mask = segment(image, box=(24, 24, 104, 104))
    >>> bool(mask[64, 64]), bool(mask[30, 30])
    (True, False)
    """
    if probe is not None:
        check_choice("probe", probe, Probe)
    chosen = select_backend(backend)
    case = as_case(pixels, None, box, on_host=chosen.NAME == "cpu")
    case = replace(case, spacing=as_spacing(spacing), probe=probe)
    plan = Plan("auto" if box is None else "box", masks=True, sizes=False)
    mask = np.zeros(case.scan.pixels.shape, np.bool_)
    for result in analyse([case], plan, chosen)[0]:
        if result.mask:
            lesion = result.lesion()
            mask[lesion.box.window] |= lesion.mask
        elif not isinstance(result.error, NoLesionError | NoContourError):
            result.raise_fault()
    if is_on_device(pixels.pixels if isinstance(pixels, Scan) else pixels):
        import cupy

        mask = cupy.asarray(mask)
    return mask.reshape(array_shape(pixels))


def measure_one(case: LoadedCase, recipe: Recipe, region: Region, backend: Backend) -> Result:
    """Return the features of a case's lesion, or of the most confident that can be measured."""
    (results,) = analyse([case], Plan(region, RECIPES[recipe], sizes=False), backend)
    result = min(results, key=lambda result: result.status != "ok")
    result.raise_fault()
    return result


@cache
def _columns(recipe: Recipe) -> pd.Index:
    import pandas as pd

    return pd.Index(feature_names(recipe))
