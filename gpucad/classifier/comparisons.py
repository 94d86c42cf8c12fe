"""The model beside a reader or another model, and within subgroups of the cases."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from gpucad.arrays import Floats, Integers, Mask
from gpucad.classifier.columns import cell_numbers, cell_texts
from gpucad.classifier.figures import figures, judged
from gpucad.classifier.metrics import UNDEFINED, Answers, confusion, differences, estimates
from gpucad.errors import InputError

_CALLS = {
    **dict.fromkeys(("benign", "normal", "negative", "no", "false", "b"), 0.0),
    **dict.fromkeys(("malignant", "positive", "yes", "true", "m"), 1.0),
}
# Category 0 asks for more imaging, so it is no answer. An undivided 4 ranks in the middle.
_BIRADS = {"0": np.nan, "1": 1, "2": 2, "3": 3, "4a": 4, "4b": 5, "4": 5, "4c": 6, "5": 7, "6": 8}
_BIOPSY = _BIRADS["4a"]
_BIRADS_DECORATION = r"^(bi.?rads|category)|[\s:-]|[.,]0$"

_MOST_SUBGROUPS = 50
_MOST_UNBANDED = 12
_NO_VALUE = "(no value)"


class Opinion(NamedTuple):
    """A column's view of each case: higher is more suspicious, and NaN is no answer.

    Attributes
    ----------
    threshold
        The least value that is a malignant call. None if the column makes no calls.
    """

    kind: Literal["calls", "BI-RADS", "probabilities", "scores"]
    values: Floats
    threshold: float | None


def read_opinion(name: str, cells: pd.Series) -> Opinion:
    """Read a column of calls, BI-RADS categories or scores.

    Raises
    ------
    InputError
        If it is empty, or a cell is of another kind than the rest.
    """
    texts = cell_texts(cells).replace("review", "")
    filled = (texts != "").to_numpy(bool)
    if not filled.any():
        raise InputError(f"--against {name}: the column is empty for every labelled case")
    numbers = cell_numbers(texts)
    is_call = texts.isin(list(_CALLS)).to_numpy(bool) | np.isin(numbers, (0, 1))
    categories = texts.str.replace(_BIRADS_DECORATION, "", regex=True)
    is_category = categories.isin(list(_BIRADS)).to_numpy(bool)
    is_number = np.isfinite(numbers)
    # Bare numbers from 1 to 5 may be any rating, whose threshold is not known.
    says_birads = "rads" in name.casefold() or (is_category & ~is_number).any()

    if is_call[filled].all():
        calls = texts.map(_CALLS).to_numpy(np.float64, na_value=np.nan)
        return Opinion("calls", np.where(is_number, numbers, calls), 1)
    if says_birads and is_category[filled].all():
        return Opinion("BI-RADS", categories.map(_BIRADS).to_numpy(np.float64), _BIOPSY)
    if is_number[filled].all():
        are_shares = ((numbers >= 0) & (numbers <= 1))[filled].all()
        return Opinion("probabilities" if are_shares else "scores", numbers, None)
    likeliest = max((is_call, is_category, is_number), key=np.count_nonzero)
    raise InputError(
        f"--against {name}: cannot read {cells[filled & ~likeliest].iloc[0]!r} beside the other "
        "cells. Give only calls (benign, malignant), only BI-RADS categories, or only numbers"
    )


def against(
    scores: pd.DataFrame, name: str, cells: pd.Series, groups: Integers, seed: int
) -> dict[str, Any]:
    """Return a column's figures, the model's on the same cases, and the model's minus its."""
    scores = scores.reset_index(drop=True)
    opinion = read_opinion(name, cells)
    answered = ~np.isnan(opinion.values)
    rows = judged(scores[answered])
    values, their_groups = opinion.values[rows.index], groups[rows.index]
    malignant = rows["malignant"].to_numpy(bool)
    calls = np.full(len(rows), opinion.threshold is not None)
    theirs = Answers(values, values >= (opinion.threshold or 0), calls)
    ours = Answers(*(rows[column].to_numpy() for column in Answers._fields))

    own = estimates(malignant, *theirs, their_groups, seed)
    gaps = differences(malignant, ours, theirs, their_groups, seed)
    if opinion.kind not in ("calls", "probabilities"):
        own["brier"], gaps["brier"] = UNDEFINED, {**UNDEFINED, "p_value": None}
    none = {"benign": 0, "malignant": 0}
    total = {"benign": int((~malignant).sum()), "malignant": int(malignant.sum())}
    return {
        **own,
        "confusion": confusion(malignant[calls], theirs.positive[calls])._asdict(),
        "counts": {"total": total, "no_lesion": none, "review": none, "error": none},
        "kind": opinion.kind,
        "unanswered": len(judged(scores)) - len(rows),
        "model": figures(scores[answered], groups[answered], seed),
        "difference": gaps,
    }


def read_subgroups(name: str, cells: pd.Series) -> dict[str, Mask]:
    """Mark the cases of each value of a column or, for many numbers, of each quarter of them.

    Raises
    ------
    InputError
        If it has too many different texts.
    """
    texts = cell_texts(cells)
    filled = (texts != "").to_numpy(bool)
    numbers = cell_numbers(texts)
    is_numeric = np.isfinite(numbers[filled]).all()
    distinct = texts[filled].nunique()
    if is_numeric and distinct > _MOST_UNBANDED:
        band = np.searchsorted(np.quantile(numbers[filled], [0.25, 0.5, 0.75]), numbers)
        bands = [filled & (band == number) for number in np.unique(band[filled])]
        members = {f"{numbers[each].min():g} to {numbers[each].max():g}": each for each in bands}
    elif distinct > _MOST_SUBGROUPS:
        raise InputError(
            f"--by {name}: the column has {distinct:,} different values, and the most is "
            f"{_MOST_SUBGROUPS}: merge some"
        )
    else:
        keys = numbers if is_numeric else texts.to_numpy(object)
        sets = [keys == key for key in np.unique(keys[filled])]
        members = {cells[each].min().strip(): each for each in sets}
    return members if filled.all() else members | {_NO_VALUE: ~filled}


def by_subgroup(
    scores: pd.DataFrame, name: str, cells: pd.Series, groups: Integers, seed: int
) -> dict[str, dict[str, Any]]:
    """Return the figures of each subgroup."""
    return {
        title: figures(scores[members], groups[members], seed)
        for title, members in read_subgroups(name, cells).items()
    }
