"""A fitted SVM as plain arrays, and its decision function on either backend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

import numpy as np

from gpucad.arrays import Floats
from gpucad.choices import BackendName, SvmKernel
from gpucad.classifier.repeatable_products import BLOCK, blockwise
from gpucad.errors import BackendError

Library: TypeAlias = Literal["cuML", "scikit-learn"]

DEGREE = 3
_DEVICE_BLOCK = 8192
_GAUSS = (0.5 - 12**-0.5, 0.5 + 12**-0.5)


@dataclass(frozen=True, eq=False)
class Svm:
    """f(z) = Σ coefficients · K(z, support_vectors) + intercept, positive for malignant.

    Attributes
    ----------
    mean, scale, whitening
        Prepare a sample x: z = ((x − mean) / scale) @ whitening.
    """

    kernel: SvmKernel
    gamma: float
    coef0: float
    mean: Floats
    scale: Floats
    whitening: Floats
    support_vectors: Floats
    coefficients: Floats
    intercept: float

    @cached_property
    def affine_form(self) -> Floats:
        """The matrix that takes [z, |z|², 1] to what the kernel's function is applied to.

        −γ|z − v|² = [z, |z|², 1] · [2γv, −γ, −γ|v|²], and γz·v + c = [z, |z|², 1] · [γv, 0, c].
        """
        vectors, ones = self.support_vectors, np.ones(len(self.support_vectors))
        if self.kernel == "rbf":
            return self.gamma * np.vstack([2 * vectors.T, -ones, -(vectors**2).sum(axis=1)])
        return np.vstack([self.gamma * vectors.T, 0 * ones, self.coef0 * ones])


def svm_library(backend: BackendName) -> Library:
    """Name the library that trains SVMs: cuML on the CUDA backend if it is installed."""
    if backend == "cpu" or find_spec("cuml") is None:
        return "scikit-learn"
    from gpucad.backend import resolve_backend

    return "cuML" if resolve_backend(backend) == "cuda" else "scikit-learn"


def svc_class(library: Library) -> Any:
    """Import a library's ``SVC``."""
    if library == "scikit-learn":
        return import_module("sklearn.svm").SVC
    try:
        return import_module("cuml.svm").SVC
    except Exception as error:  # a broken CUDA install fails in many ways, not only ImportError
        cause = " ".join(str(error).split())
        raise BackendError(
            f"cuML is installed but does not load ({cause}): repair it, or use --backend cpu"
        ) from error


def decider(svm: Svm, library: Library) -> Callable[[Floats, int], Floats]:
    """Return ``decide(values, first_row)``: the decisions of rows of an ordered table.

    On the CPU the formula is evaluated here, as importing scikit-learn takes longer than scoring
    a few images.
    """
    if library == "cuML":
        function = svc_class(library).from_sklearn(as_sklearn(svm)).decision_function
        size = _DEVICE_BLOCK
    else:
        function, size = _formula(svm), BLOCK

    def decide_block(block: Floats) -> Floats:
        return function((block - svm.mean) / svm.scale @ svm.whitening)

    return lambda values, first_row: blockwise(decide_block, values, first_row, size)


def contributions(svm: Svm, values: Floats) -> Floats:
    """Share out each row's decision, less that of the training mean, among its features.

    These are integrated gradients (Sundararajan, Taly and Yan, 2017) along the line from the mean.
    Two Gauss-Legendre points make them exact for linear and cubic kernels, and close for the rest.
    """
    standard = (values - svm.mean) / svm.scale
    slopes = np.empty_like(standard)
    for start in range(0, len(values), BLOCK):
        z = standard[start : start + BLOCK] @ svm.whitening
        slopes[start : start + BLOCK] = np.mean([_gradient(svm, at * z) for at in _GAUSS], axis=0)
    return standard * (slopes @ svm.whitening.T)


def _gradient(svm: Svm, z: Floats) -> Floats:
    vectors, gamma = svm.support_vectors, svm.gamma
    if svm.kernel == "linear":
        return np.broadcast_to(svm.coefficients @ vectors, z.shape)
    gram = _affine_rows(z) @ svm.affine_form
    if svm.kernel == "rbf":
        weights = np.exp(gram, out=gram)
        weights *= svm.coefficients
        return 2 * gamma * (weights @ vectors - weights.sum(axis=1, keepdims=True) * z)
    slopes = DEGREE * gram**2 if svm.kernel == "poly" else 1 - np.tanh(gram) ** 2
    return gamma * (slopes * svm.coefficients) @ vectors


def as_sklearn(svm: Svm) -> Any:
    """Rebuild a fitted scikit-learn ``SVC``, which takes prepared samples.

    cuML has no other way to load an SVM from arrays, and scikit-learn none but these attributes.
    """
    count, width = svm.support_vectors.shape
    coefficients, intercept = svm.coefficients[np.newaxis], np.array([svm.intercept])
    svc = svc_class("scikit-learn")(
        kernel=svm.kernel, gamma=svm.gamma, coef0=svm.coef0, degree=DEGREE
    )
    vars(svc).update(
        support_vectors_=svm.support_vectors,
        dual_coef_=coefficients,
        intercept_=intercept,
        _dual_coef_=-coefficients,
        _intercept_=-intercept,
        _gamma=svm.gamma,
        _sparse=False,
        support_=np.arange(count, dtype=np.int32),
        _n_support=np.array([count, 0], np.int32),
        classes_=np.array([0, 1]),
        class_weight_=np.ones(2),
        fit_status_=0,
        shape_fit_=(count, width),
        n_iter_=np.zeros(1, np.int32),
        n_features_in_=width,
        _probA=np.empty(0),
        _probB=np.empty(0),
        _effective_probability=False,
    )
    return svc


def _formula(svm: Svm) -> Callable[[Floats], Floats]:
    vectors, coefficients = svm.support_vectors, svm.coefficients
    if svm.kernel == "linear":
        normal = coefficients @ vectors
        return lambda z: z @ normal + svm.intercept

    def decide(z: Floats) -> Floats:
        gram = _affine_rows(z) @ svm.affine_form
        if svm.kernel == "poly":
            gram *= gram * gram
        else:
            (np.exp if svm.kernel == "rbf" else np.tanh)(gram, out=gram)
        return gram @ coefficients + svm.intercept

    return decide


def _affine_rows(z: Floats) -> Floats:
    return np.column_stack([z, (z**2).sum(axis=1), np.ones(len(z))])
