"""Features of an array in memory."""

from collections.abc import Sequence
from functools import cache

import pandas as pd

from gpucad.archive.arrays import as_case
from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.backend import select_backend
from gpucad.errors import CaseError
from gpucad.features.measure import measure_cases
from gpucad.features.recipes import feature_names
from gpucad.words import BackendName, Recipe, Region, check_word, unprompted_region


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
    check_word("recipe", recipe, Recipe)
    if region is None:
        prompted: Region = "box" if mask is None else "mask"
        region = unprompted_region(recipe) if mask is None and box is None else prompted
    check_word("region", region, Region)
    chosen = select_backend(backend)
    case = as_case(pixels, None if region == "auto" else mask, box, on_host=chosen.NAME == "cpu")
    (samples,) = measure_cases([case], recipe, region, chosen)
    if isinstance(samples, CaseError):
        raise samples
    slices = pd.Index(samples.slices, name="slice")
    return pd.DataFrame(samples.values, slices, _columns(recipe).view(), copy=False)


@cache
def _columns(recipe: Recipe) -> pd.Index:
    return pd.Index(feature_names(recipe))
