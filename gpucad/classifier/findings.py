"""A lesion's findings: what moved its decision most, in the words of the BI-RADS lexicon."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Floats, Mask
from gpucad.classifier.covariates import Covariate
from gpucad.classifier.svm import Svm, contributions

_MOST_TERMS = 3
_LEAST_SHARE = 0.05  # of all that moved the decision towards the call
_LEAST_OFFSET = 0.25  # in standard deviations: nearer the training mean, neither word is true


class Term(NamedTuple):
    """Features that describe one thing, and the words for less and more of it than is usual.

    Attributes
    ----------
    rising, falling
        The features that rise with it, and those that fall.
    low_positive, high_negative
        For one feature whose zero has a meaning, the words for a value on the other side of it.
        A lesion can be taller than most, and still be wider than it is tall.
    """

    low: str
    high: str
    rising: tuple[str, ...]
    falling: tuple[str, ...] = ()
    low_positive: str = ""
    high_negative: str = ""


TERMS = (
    Term("not circumscribed", "circumscribed", ("margin_circumscription", "margin_continuity")),
    Term("indistinct margin", "abrupt boundary", ("margin_sharpness", "margin_prominence")),
    Term(
        "oval or round shape",
        "irregular shape",
        ("margin_irregularity", "convex_deficit"),
        ("solidity", "form_factor", "convexity", "extent"),
    ),
    Term("elongated", "not elongated", ("roundness",), ("aspect_ratio",)),
    Term(
        "parallel",
        "taller than wide",
        ("orientation",),
        low_positive="only just taller than wide",
        high_negative="nearly as tall as wide",
    ),
    Term(
        "markedly hypoechoic or anechoic",
        "hyperechoic",
        ("echo_level",),
        low_positive="mildly hyperechoic",
        high_negative="mildly hypoechoic",
    ),
    Term("homogeneous", "heterogeneous", ("echo_heterogeneity",)),
    Term("no linear internal echoes", "linear internal echoes", ("echo_striation",)),
    Term("no echogenic foci", "echogenic foci", ("echo_foci",)),
    Term(
        "shadowing",
        "posterior enhancement",
        ("posterior_echo",),
        low_positive="little posterior enhancement",
        high_negative="little shadowing",
    ),
    Term("poorly seen posterior wall", "well seen posterior wall", ("posterior_step",)),
    Term("dark periphery", "periphery brighter than centre", ("rim_echo",)),
    Term("smooth periphery", "coarse periphery", ("rim_texture",)),
    Term("no echogenic rim", "echogenic rim", ("surround_halo",)),
    Term("architectural distortion", "tissue planes preserved", ("surround_draping",)),
)

# The lexicon has no words for these, so they are named by the way they moved the decision. By the
# start of their features' names: towards benign, and towards malignant.
_IMPRESSIONS = {
    ("lbp_", "laws_", "acov_"): ("benign-looking texture", "suspicious texture"),
    ("appearance_",): ("benign overall appearance", "suspicious overall appearance"),
}


def findings(
    svm: Svm,
    features: Sequence[str],
    covariates: Sequence[Covariate],
    values: Floats,
    malignant: Mask,
) -> list[str]:
    """Word what moved each lesion's decision towards its call, the strongest term first.

    Parameters
    ----------
    values, malignant
        A row of the SVM's features a lesion, and whether it was called malignant.
    """
    pushes = contributions(svm, values) * np.where(malignant, 1, -1)[:, np.newaxis]
    least = _LEAST_SHARE * pushes.clip(0).sum(axis=1)
    offsets = (values - svm.mean) / svm.scale

    terms = _terms(features, covariates)
    strengths = np.zeros((len(values), len(terms)))
    words = np.empty(strengths.shape, object)
    for at, term in enumerate(terms):
        signs = np.isin(features, term.rising) * 1.0 - np.isin(features, term.falling)
        own = signs != 0
        offset = (offsets[:, own] * signs[own]).mean(axis=1)
        strength = pushes[:, own].sum(axis=1)
        strengths[:, at] = np.where((strength > least) & (abs(offset) > _LEAST_OFFSET), strength, 0)
        sides = [
            term.low,
            term.low_positive or term.low,
            term.high_negative or term.high,
            term.high,
        ]
        words[:, at] = np.array(sides, object)[2 * (offset > 0) + (values[:, own.argmax()] > 0)]
    words[strengths == 0] = ""
    strongest = np.argsort(-strengths, axis=1, kind="stable")[:, :_MOST_TERMS]
    chosen = [np.take_along_axis(words, strongest, axis=1)]

    for starts, by_call in _IMPRESSIONS.items():
        strength = pushes[:, [name.startswith(starts) for name in features]].sum(axis=1)
        said = np.array(by_call, object)[malignant.astype(np.intp)]
        chosen.append(np.where(strength > least, said, "")[:, np.newaxis])
    return ["; ".join(filter(None, row)) for row in np.hstack(chosen).tolist()]


def _terms(features: Sequence[str], covariates: Sequence[Covariate]) -> list[Term]:
    """Return the terms for a model's features. One with no words is just called high or low."""
    terms = [term for term in TERMS if not set(features).isdisjoint(term.rising + term.falling)]
    for covariate in covariates:
        name, levels = covariate.name, covariate.levels
        for level, feature in zip(covariate.marked_levels, covariate.features, strict=False):
            other = levels[0] if len(levels) == 2 else f"not {level}"
            terms.append(Term(f"{name} {other}", f"{name} {level}", (feature,)))
    worded = {name for term in terms for name in term.rising + term.falling}
    impressions = tuple(start for starts in _IMPRESSIONS for start in starts)
    rest = [name for name in features if name not in worded and not name.startswith(impressions)]
    return terms + [Term(f"low {name}", f"high {name}", (name,)) for name in rest]
