"""A trained model, and its file: versioned JSON that is checked on loading."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from gpucad.arrays import Floats
from gpucad.atomic import atomic_path
from gpucad.choices import Recipe, Region
from gpucad.classifier.as_json import checksum, from_json, members, to_json
from gpucad.classifier.covariates import Covariate, compared_features, covariate_features
from gpucad.classifier.familiar import Familiar
from gpucad.classifier.svm import Library, Svm, decider
from gpucad.errors import InputError
from gpucad.features.recipes import (
    DEFINITIONS_VERSION,
    feature_names,
    first_released_names,
    groups_of,
    moved_since,
    versions_of,
)

Selection: TypeAlias = Literal["portable", "t-test", "all"]

FORMAT = "gpucad-model"
FORMAT_VERSION = 2
SHIPPED = Path(__file__).parents[1] / "models"

# The columns of the learned appearance. The second only guards a model, and no SVM takes it.
APPEARANCE = "appearance_malignancy"
OTHER_ORGAN = "appearance_other_organ"

_LARGEST_FILE = 256 << 20
_PROBE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Calibration:
    """The log odds of malignancy are ``slope * decision + intercept``."""

    slope: float
    intercept: float

    def probability(self, decisions: Floats) -> Floats:
        """Return the probability of malignancy, where it is as common as in training."""
        return np.exp(-np.logaddexp(0, -(self.slope * decisions + self.intercept)))


@dataclass(frozen=True)
class Training:
    """What a model was trained on, and how.

    Attributes
    ----------
    benign, malignant
        The cases that were used.
    unlabelled, no_lesion, errors
        The cases that were left out.
    focused
        Whether long malignant cases were fitted on only their outlier slices.
    sensitivity
        What the threshold was set to reach, if anything.
    images, fingerprints
        Each training image's `short_digest` and fingerprint, to recognise it in a test.
    hold_out
        The column whose values were the folds, if one was.
    """

    gpucad: str
    library: Library
    seed: int
    benign: int
    malignant: int
    unlabelled: int
    no_lesion: int
    errors: int
    grouped_by: str
    groups: int
    samples: int
    fitted_samples: int
    cost: float
    selection: Selection
    focused: bool
    sensitivity: float | None
    out_of_fold_auc: float
    images: tuple[str, ...]
    fingerprints: tuple[str, ...] = ()
    hold_out: str | None = None


@dataclass(frozen=True)
class SiteFigure:
    """A figure at a site: before calibration, and out of fold after it with its 95% interval."""

    before: float
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Site:
    """The labelled cases on which a model's probability and threshold were fitted again.

    Attributes
    ----------
    benign, malignant, groups
        The cases that were used, and their patients.
    left_out
        The cases seen in training, and those of the same patients.
    target_sensitivity, prevalence
        What the threshold was set to reach, if anything, and where the probabilities hold.
    images, fingerprints
        As in `Training`.
    """

    benign: int
    malignant: int
    groups: int
    left_out: int
    target_sensitivity: float | None
    prevalence: float
    sensitivity: SiteFigure
    specificity: SiteFigure
    brier: SiteFigure
    auc: float
    images: tuple[str, ...]
    fingerprints: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Probes:
    """A few samples, and the decisions they got where the model was trained."""

    values: Floats
    decisions: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Everything needed to score a case as the training cases were scored.

    Attributes
    ----------
    features
        The columns that the SVM takes, in its order: the image's, then the covariates'.
    highest
        The pooling: how many of a case's highest decisions are averaged, or None for all.
    threshold
        A case whose decision is at least this is called malignant.
    columns
        The image's features that scoring needs. Empty in a version-1 model: see `needed`.
    versions
        Of the groups of those columns and of the outliner, when it was trained.
    substantial
        Whether a lesion's samples are only its substantial cross-sections.
    site
        Where ``threshold`` and ``calibration`` come from, if not from training.
    """

    recipe: Recipe
    region: Region
    axis: int
    definitions: int
    features: tuple[str, ...]
    highest: int | None
    threshold: float
    calibration: Calibration
    training: Training
    familiar: Familiar
    probes: Probes
    svm: Svm
    columns: tuple[str, ...] = ()
    versions: str = ""
    covariates: tuple[Covariate, ...] = ()
    substantial: bool = False
    site: Site | None = None

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that scoring measures: the SVM's, and any others that it checks."""
        return self.columns or first_released_names(self.recipe)

    @property
    def compared(self) -> tuple[str, ...]:
        """The columns that ``familiar.extent`` covers: in version 1, all of the recipe's."""
        return compared_features(self.features, self.covariates) if self.columns else self.needed

    @property
    def target_sensitivity(self) -> float | None:
        """What the threshold was set to reach, if anything."""
        return self.site.target_sensitivity if self.site else self.training.sensitivity

    def outdated(self, majors_only: bool = False) -> list[str]:
        """Name what it needs that is measured differently now than in its training."""
        today = versions_of(groups_of(self.needed), self.region)
        return moved_since(self.versions, today, majors_only)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the model's values."""
        return checksum(self)

    def __repr__(self) -> str:
        return f"<gpucad model {self.digest[:12]}: recipe {self.recipe}, region {self.region}>"


def short_digest(digest: str) -> str:
    """Shorten an image's digest to 64 bits: two sets of 10⁶ share one by chance once in 10⁷."""
    return hashlib.blake2b(digest.encode(), digest_size=8).hexdigest()


def image_marks(cases: pd.DataFrame) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return what a model keeps of its cases' images: ``images`` and ``fingerprints``."""
    digests, fingerprints = (
        set(cases[name].dropna().tolist()) - {""} for name in ("digest", "fingerprint")
    )
    return tuple(sorted(map(short_digest, digests))), tuple(sorted(fingerprints))


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model. The same model always gives the same bytes."""
    header = {"format": FORMAT, "version": FORMAT_VERSION, "digest": model.digest}
    with atomic_path(Path(path)) as draft:
        draft.write_text(to_json(header | members(model)), encoding="utf-8", newline="\n")


def model_path(path_or_name: str | os.PathLike[str]) -> Path:
    """Return a model's file. A shipped model's name gives way to a file, but not to a folder."""
    path = Path(path_or_name)
    if path.is_file():
        return path
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.json"))}
    if os.fspath(path_or_name) in shipped:
        return shipped[path.name]
    names = f", or the name of a shipped model ({', '.join(shipped)})" if shipped else ""
    raise InputError(f"no model at {path}: give a file that `gpucad train` wrote{names}")


def load_model(path_or_name: str | os.PathLike[str]) -> Model:
    """Read a model from a file, or a shipped one by its name, such as ``"breast"``.

    Raises
    ------
    InputError
        If the file is no model, is damaged, was made for other feature definitions, or does not
        give its stored decisions on this machine.
    """
    path = model_path(path_or_name)
    stored = _read(path)
    try:
        model: Model = from_json(Model, stored)
        if model.digest != stored.get("digest"):
            raise ValueError("its values were changed after it was written")
        if model.definitions == DEFINITIONS_VERSION:
            _check_consistent(model)
    except ValueError as error:
        raise InputError(f"damaged model {path}: {error}") from None
    if model.definitions != DEFINITIONS_VERSION:
        raise InputError(
            f"model {path} was trained on feature definitions version {model.definitions}, and "
            f"this gpucad has version {DEFINITIONS_VERSION}: train it again"
        )
    if moved := model.outdated(majors_only=True):
        raise InputError(
            f"model {path} was trained on another version of {moved[0]}: train it again"
        )
    return model


def probes_agree(model: Model, library: Library) -> bool:
    """Whether the model gives its probe rows their stored decisions."""
    decisions = decider(model.svm, library)(model.probes.values, 0)
    return np.allclose(decisions, model.probes.decisions, _PROBE_TOLERANCE, _PROBE_TOLERANCE)


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is not a gpucad model: it is over {_LARGEST_FILE >> 20} MiB")
        stored = json.loads(path.read_bytes())
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read model {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise InputError(f"damaged model {path}: it is cut short, or is not JSON") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f"{path} is not a gpucad model: give a file that `gpucad train` wrote")
    if stored.get("version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"model {path} has format version {stored.get('version')!r}, and this gpucad reads "
            f"up to version {FORMAT_VERSION}: upgrade gpucad, or train the model again"
        )
    return stored


def _check_consistent(model: Model) -> None:
    known = set(model.needed).intersection(feature_names(model.recipe))
    known.update(covariate_features(model.covariates))
    if unknown := {*model.features, *model.needed} - known:
        raise ValueError(f"recipe {model.recipe} has no feature {min(unknown)!r}")
    names = model.compared
    svm, extent, probes = model.svm, model.familiar.extent, model.probes
    width, vectors, rows = len(model.features), svm.coefficients.size, probes.decisions.size
    shapes = [
        (svm.mean, (width,)),
        (svm.scale, (width,)),
        (svm.whitening, (width, width)),
        (svm.coefficients, (vectors,)),
        (svm.support_vectors, (vectors, width)),
        (probes.decisions, (rows,)),
        (probes.values, (rows, width)),
        (extent.knee, (len(names),)),
        (extent.centre, (len(names),)),
        (extent.scale, (len(names),)),
        (extent.whitening, (len(names), len(names))),
    ]
    if any(array.shape != shape for array, shape in shapes):
        raise ValueError("its arrays do not fit its features")
    positive = [*svm.scale, *extent.scale, 1 if model.highest is None else model.highest]
    if min(positive) <= 0 or model.axis not in range(3):
        raise ValueError("a scale, the pooling or the axis has an impossible value")
    if not probes_agree(model, "scikit-learn"):
        raise ValueError("its probe rows do not give their stored decisions")
