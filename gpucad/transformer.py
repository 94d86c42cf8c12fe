"""A recipe's features as a scikit-learn transformer."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from gpucad.archive.cases import Box, Case, LoadedCase
from gpucad.archive.from_arrays import as_case
from gpucad.archive.load import load_case
from gpucad.archive.reader import read
from gpucad.archive.scans import Scan
from gpucad.arrays import Floats
from gpucad.backend import Backend, select_backend
from gpucad.choices import BackendName, Recipe, Region, check_choice
from gpucad.errors import CaseError, InputError
from gpucad.features.recipes import feature_names
from gpucad.in_memory import measure_one
from gpucad.lesions import default_region

OnError = Literal["raise", "nan"]


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Turn each case into one row of features.

    ``X`` is a sequence of cases. A case is an image, or a pair ``(image, mask)`` or
    ``(image, box)``. An image is an array, a stack, a scan or a path, and images may differ in
    size. ``X`` may also be a DataFrame with a manifest's ``image``, ``mask`` and box columns.
    A volume's row is the mean of its slices, weighted by their counted pixels.

    Parameters
    ----------
    region
        By default the cases' masks, else their boxes, else the field for recipe ``ovarian`` and
        ``auto`` for the others.
    on_error
        Whether a case that cannot be measured, or shows no lesion, stops the call or gives NaN.

    Attributes
    ----------
    region_
        The kind of region that ``fit`` saw, which ``transform`` then keeps to. Nothing else is
        learnt.

    Examples
    --------
    >>> images = np.full((3, 32, 32), 100, np.uint8)
    >>> FeatureExtractor("ovarian").fit_transform(images).shape
    (3, 14)
    """

    def __init__(
        self,
        recipe: Recipe = "breast",
        *,
        region: Region | None = None,
        backend: BackendName = "auto",
        on_error: OnError = "raise",
    ) -> None:
        self.recipe = recipe
        self.region = region
        self.backend = backend
        self.on_error = on_error

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        """Note the kind of region. No pixel is read."""
        self.region_ = self._region_of(_pairs(X, self.region))
        return self

    def transform(self, X: Iterable[Any]) -> Floats:
        """Return the features, shaped (cases, features)."""
        check_choice("on_error", self.on_error, OnError)
        pairs = _pairs(X, self.region)
        region = getattr(self, "region_", None) or self._region_of(pairs)
        backend = select_backend(self.backend)
        rows = np.full((len(pairs), len(feature_names(self.recipe))), np.nan)
        for number, (image, prompt) in enumerate(pairs):
            try:
                case = _load(image, None if region == "auto" else prompt, backend)
                rows[number] = _measure(case, self.recipe, region, backend)
            except CaseError as error:
                if self.on_error == "raise":
                    error.add_note(f"This is case {number} of X. on_error='nan' would go on.")
                    raise
        return rows

    def fit_transform(self, X: Iterable[Any], y: object = None) -> Floats:
        """Fit and transform, also where ``X`` can be read only once, as ``zip`` can."""
        cases = list(X) if isinstance(X, Iterator) else X
        return self.fit(cases).transform(cases)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray[Any, Any]:
        """Return the names of the columns."""
        return np.array(feature_names(self.recipe), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _region_of(self, pairs: list[tuple[Any, Any]]) -> Region:
        check_choice("recipe", self.recipe, Recipe)
        if self.region is not None:
            check_choice("region", self.region, Region)
            return self.region
        prompts = {_kind(prompt) for _, prompt in pairs}
        kinds = {default_region(kind == "mask", kind == "box", self.recipe) for kind in prompts}
        if len(kinds) > 1:
            raise InputError(
                f"the cases mix regions {' and '.join(sorted(kinds))}, which a classifier would "
                "tell apart: choose one with region="
            )
        return kinds.pop()


def _pairs(X: Iterable[Any], region: Region | None) -> list[tuple[Any, Any]]:
    """Each case's image, and its mask, box or None."""
    cases = _rows(X, region) if isinstance(X, pd.DataFrame) else X
    pairs = [] if _is_path(cases) else [_pair(case) for case in cases]
    if not pairs:
        raise InputError("X must be a sequence of one or more cases")
    return pairs


def _rows(manifest: pd.DataFrame, region: Region | None) -> Iterator[tuple[Any, Any]]:
    """Each row's image and prompt. A blank cell is no prompt, and a mask comes before a box."""
    if "image" not in manifest:
        raise InputError("a DataFrame of cases needs the column image, and may have mask")
    for row in manifest.to_dict("records"):
        mask, *edges = (_filled(row.get(name)) for name in ("mask", *Box._fields))
        has_box = any(edge is not None for edge in edges)
        yield row["image"], edges if has_box and (mask is None or region == "box") else mask


def _filled(cell: Any) -> Any:
    is_blank = pd.api.types.is_scalar(cell) and (pd.isna(cell) or cell == "")
    return None if is_blank else cell


def _pair(case: Any) -> tuple[Any, Any]:
    # It would pass for a stack, with the mask as a slice.
    if isinstance(case, tuple) and len(case) != 2:
        raise InputError(f"a case is an image or a pair, not a tuple of {len(case)}")
    if not isinstance(case, tuple | list | np.ndarray) or len(case) != 2:
        return case, None
    # np.array(pairs) stacks each image on its mask, which must not pass for a second slice.
    is_volume = (
        isinstance(case, np.ndarray) and case.dtype != object and len(np.unique(case[1])) > 2
    )
    return (case, None) if is_volume else (case[0], case[1])


def _is_path(value: object) -> bool:
    return isinstance(value, str | PathLike)


def _kind(prompt: Any) -> Region | None:
    if _is_path(prompt) or isinstance(prompt, Scan) or np.ndim(prompt) > 1:
        return "mask"
    return "box" if np.ndim(prompt) == 1 else None


def _load(image: Any, prompt: Any, backend: Backend) -> LoadedCase:
    if _is_path(prompt):
        if not _is_path(image):
            raise InputError("a mask given as a path needs its image as a path, for the geometry")
        case = load_case(Case("", Path(image).absolute(), mask=Path(prompt).absolute()))
        if len(case.masks) > 1:
            raise CaseError("several lesions", f"{prompt} has {len(case.masks)} labels")
        return case
    kind = _kind(prompt)
    return as_case(
        read(image) if _is_path(image) else image,
        prompt if kind == "mask" else None,
        prompt if kind == "box" else None,
        on_host=backend.NAME == "cpu",
    )


def _measure(case: LoadedCase, recipe: Recipe, region: Region, backend: Backend) -> Floats:
    samples = measure_one(case, recipe, region, backend)
    shares = samples.pixels / samples.pixels.sum()
    return (samples.values * shares[:, None]).cumsum(axis=0)[-1]
