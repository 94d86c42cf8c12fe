"""The cuML calls, against a stand-in with the signatures and array layouts of cuML 26.10."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.validation import check_is_fitted

import gpucad.backend
from gpucad.classifier.description import describe
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import applied_by, score_chunks
from gpucad.classifier.svm import svm_library
from gpucad.classifier.training import fit_model
from gpucad.errors import BackendError
from tests.classifier.synthetic import cases


class StandIn:
    error = 0.0

    def __init__(
        self, *, C=1.0, kernel="rbf", degree=3, gamma="scale", coef0=0.0, tol=1e-3,
        cache_size=1024.0, max_iter=-1, nochange_steps=1000, verbose=False, output_type=None,
        random_state=None, class_weight=None, decision_function_shape="ovo",
    ):  # fmt: skip
        self.kernel = {"degree": degree, "gamma": gamma, "coef0": coef0}
        self.metric, self.solver = kernel, {"C": C, "tol": tol, "class_weight": class_weight}

    def fit(self, X, y, sample_weight=None):
        assert X.dtype == np.float64  # cuML would train in float32 if given that
        solved = sklearn.svm.SVC(kernel=self.metric, **self.kernel, **self.solver)
        return self._take(solved.fit(X, y, sample_weight))

    @classmethod
    def from_sklearn(cls, model):
        assert isinstance(model, sklearn.svm.SVC)
        check_is_fitted(model)
        for read in ("_sparse", "fit_status_", "n_iter_", "class_weight_", "n_features_in_"):
            assert hasattr(model, read)
        assert len(model.classes_) == 2
        assert (len(model.support_), model.shape_fit_[1]) == model.support_vectors_.shape
        new = cls(kernel=model.kernel, degree=model.degree, gamma=model._gamma, coef0=model.coef0)
        return new._take(model)

    def decision_function(self, X):
        gram = pairwise_kernels(
            X, self.support_vectors_, self.metric, filter_params=True, **self.kernel
        )
        return gram @ self.dual_coef_[0] + self.intercept_[0] + self.error

    def _take(self, model):
        self.support_vectors_ = np.asfortranarray(model.support_vectors_)
        self.dual_coef_, self.intercept_ = np.asfortranarray(model.dual_coef_), model.intercept_
        return self


@pytest.fixture
def cuml(monkeypatch):
    modules = {name: module_from_spec(ModuleSpec(name, None)) for name in ("cuml", "cuml.svm")}
    modules["cuml.svm"].SVC = StandIn
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(gpucad.backend, "resolve_backend", lambda name: "cuda")
    monkeypatch.setattr("gpucad.classifier.svm._DEVICE_BLOCK", 32)
    return modules["cuml.svm"]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_cuml_trains_and_one_model_gives_one_answer(cuml, kernel):
    model = fit_model(lambda: [cases(12)], "ovarian", TrainingOptions(kernel), "cuda")
    assert "trained by cuML" in describe(model)
    assert "cuML" in applied_by("cuda")
    device, host = (
        pd.concat(score_chunks(model, [cases(50, seed=1)], backend)) for backend in ("cuda", "cpu")
    )
    np.testing.assert_allclose(device["decision"], host["decision"], rtol=0, atol=1e-9)
    assert (host["prediction"] == host["label"]).mean() > 0.7


def test_a_gpu_that_misses_the_probe_rows_stops_the_run(cuml, model, monkeypatch):
    monkeypatch.setattr(StandIn, "error", 1e-7)
    with pytest.raises(BackendError, match="probe rows"):
        next(score_chunks(model, [cases(2)], "cuda"))


def test_a_broken_cuml_is_reported(cuml, model):
    del cuml.SVC
    with pytest.raises(BackendError, match="cuML is installed but does not load"):
        next(score_chunks(model, [cases(2)], "cuda"))


def test_scikit_learn_is_used_on_the_cpu_or_without_cuml(cuml, monkeypatch):
    assert (svm_library("cpu"), svm_library("auto")) == ("scikit-learn", "cuML")
    monkeypatch.setitem(sys.modules, "cuml", None)
    assert svm_library("cuda") == "scikit-learn"
