"""A trained model, and its file: versioned JSON that is checked on loading."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from gpucad.arrays import Floats
from gpucad.atomic import atomic_path
from gpucad.classifier.familiar import Familiar
from gpucad.classifier.storage import checksum, from_json, members, to_json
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
from gpucad.words import Recipe, Region

Selection: TypeAlias = Literal["portable", "t-test", "all"]

FORMAT = "gpucad-model"
FORMAT_VERSION = 2
SHIPPED = Path(__file__).parents[1] / "models"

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
        Whether long malignant cases were fitted on only their standout slices.
    sensitivity
        What the threshold was set to reach, if anything.
    images
        The ``fingerprint`` of each training image, to recognise it in a test.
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
        The columns that the SVM takes, in its order.
    highest
        The pooling: how many of a case's highest decisions are averaged, or None for all.
    threshold
        A case whose decision is at least this is called malignant.
    columns
        Those that ``familiar.extent`` covers. Empty in a version-1 model: see `needed`.
    versions
        Of the groups of those columns and of the outliner, when it was trained.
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

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that scoring measures: the SVM's, and any others that it checks."""
        return self.columns or first_released_names(self.recipe)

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


def fingerprint(digest: str) -> str:
    """Shorten an image's digest to 64 bits: two sets of 10⁶ share one by chance once in 10⁷."""
    return hashlib.blake2b(digest.encode(), digest_size=8).hexdigest()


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


def describe(model: Model) -> str:
    """Summarise a model in a few lines of text."""
    return "\n".join(f"{name + ':':<12}{text}" for name, text in facts(model).items())


def facts(model: Model) -> dict[str, str]:
    """Return what there is to know about a model, by heading."""
    training, svm = model.training, model.svm
    gamma = "" if svm.kernel == "linear" else f", gamma {svm.gamma:.3g}"
    kept = {
        "portable": "that hold across gain and zoom",
        "t-test": "kept by the t-test",
        "all": "kept, as no selection did better",
    }[training.selection]
    focus = ", favouring slices that stand out from their volume" if training.focused else ""
    probability = model.calibration.probability(np.array(model.threshold))
    return {
        "Model": f"{model.digest[:12]}, from gpucad {training.gpucad}",
        "Measures": f"recipe {model.recipe}, region {model.region}, slices along axis {model.axis}",
        "Cases": f"{training.benign:,} benign and {training.malignant:,} malignant, in "
        f"{training.groups:,} groups by {training.grouped_by}",
        "Left out": f"{training.unlabelled:,} with no label, {training.no_lesion:,} with no lesion "
        f"found, {training.errors:,} with errors",
        "Samples": f"{training.fitted_samples:,} of {training.samples:,}{focus}; "
        f"seed {training.seed}",
        "Features": f"{len(model.features)} of {len(model.needed)} {kept}: "
        + ", ".join(model.features),
        "SVM": f"{svm.kernel} kernel, C {training.cost:g}{gamma}, {len(svm.coefficients):,} "
        f"support vectors, trained by {training.library}",
        "Pooling": "mean of the slices, weighted by counted pixels"
        if model.highest is None
        else f"mean of the {model.highest} highest slices",
        "Threshold": f"decision {model.threshold:.3f}, probability {probability:.2f}"
        + _aim(training),
        "AUC": f"{training.out_of_fold_auc:.3f} out of fold, on the cases that tuned the model; "
        "quote the figure from `gpucad evaluate`",
    }


def _aim(training: Training) -> str:
    if training.sensitivity is None:
        return ""
    aim = f", set for sensitivity {training.sensitivity:g}"
    # A new malignant case scores below all n of training with probability 1 / (n + 1).
    reach = training.malignant / (training.malignant + 1)
    if training.sensitivity <= reach:
        return aim
    return f"{aim}, but {training.malignant:,} malignant cases can promise only {reach:.3g}"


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
    names = model.needed
    if unknown := {*model.features, *names} - set(names).intersection(feature_names(model.recipe)):
        raise ValueError(f"recipe {model.recipe} has no feature {min(unknown)!r}")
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
