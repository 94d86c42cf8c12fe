"""Fitting one SVM, with cuML or scikit-learn."""

from dataclasses import dataclass

import numpy as np

from gpucad.arrays import Floats, Mask
from gpucad.choices import SvmKernel
from gpucad.classifier.scaling import standardisation, whitening
from gpucad.classifier.svm import DEGREE, Library, Svm, svc_class

LOOSE, TIGHT = 1e-3, 1e-6

# The samples' weights always add up to this. One cost then means one amount of regularisation,
# on the search's few samples and on the final fit's many, and their decisions share a scale.
TOTAL_WEIGHT = 256

_COEF0 = {"poly": 1.0}  # without it a cubic kernel has no linear or square terms
_HOST_CACHE_MB = 64


@dataclass(frozen=True)
class SvmParameters:
    """A point of the search.

    Attributes
    ----------
    cost
        The SVM's C, for samples of ``TOTAL_WEIGHT``.
    sharpness
        Gamma times the number of features.
    whiten
        Whether the features are decorrelated. If they are nearly collinear and are not, a smooth
        SVM sees only what they share.
    """

    kernel: SvmKernel
    cost: float
    sharpness: float
    whiten: bool = False


def fit_svm(
    values: Floats,
    malignant: Mask,
    weights: Floats,
    parameters: SvmParameters,
    library: Library,
    tolerance: float,
    emphasis: Floats | float = 1.0,
) -> Svm:
    """Standardise samples and fit an SVM in which both classes weigh the same.

    ``emphasis`` is each feature's standard deviation after standardising.
    """
    mean, scale = standardisation(values)
    scale = scale / emphasis
    standard = (values - mean) / scale
    matrix = whitening(standard) if parameters.whiten else np.eye(len(mean))
    gamma = parameters.sharpness / values.shape[1]
    coef0 = _COEF0.get(parameters.kernel, 0.0)
    own = {"output_type": "numpy"} if library == "cuML" else {"cache_size": _HOST_CACHE_MB}
    svc = svc_class(library)(
        C=parameters.cost,
        kernel=parameters.kernel,
        degree=DEGREE,
        gamma=gamma,
        coef0=coef0,
        tol=tolerance,
        **own,
    )
    svc.fit(
        standard @ matrix,
        malignant.astype(np.int32),
        sample_weight=TOTAL_WEIGHT * balanced(malignant, weights),
    )
    return Svm(
        parameters.kernel,
        gamma,
        coef0,
        mean,
        scale,
        matrix,
        np.ascontiguousarray(svc.support_vectors_),
        np.array(svc.dual_coef_[0]),
        float(svc.intercept_[0]),
    )


def balanced(malignant: Mask, weights: Floats | None = None) -> Floats:
    """Scale weights, equal by default, so that each class's add up to a half."""
    weights = np.ones(len(malignant)) if weights is None else weights
    totals = np.bincount(malignant, weights, minlength=2)
    return weights / (2 * totals[malignant.astype(np.intp)])
