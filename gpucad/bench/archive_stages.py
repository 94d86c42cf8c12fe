"""The stages at a run's two ends, reading and the SVM, and a whole run."""

from importlib.util import find_spec
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from gpucad.archive.cases import Case
from gpucad.archive.reader import read
from gpucad.arrays import Array, Floats
from gpucad.backend import Backend
from gpucad.bench.peers.texture import ovarian_features
from gpucad.bench.texture_stages import TIES
from gpucad.bench.workloads import Peer, Size, Workload, each, within
from gpucad.classifier.solver import LOOSE, SvmParameters, fit_svm
from gpucad.classifier.svm import as_sklearn, decider, svm_library
from gpucad.engine.coordinator import analyse_archive
from gpucad.engine.jobs import Execution
from gpucad.features.recipes import RECIPES, feature_names
from gpucad.lesions import Plan
from gpucad.outputs.tables import feature_chunks
from gpucad.phantoms import speckle

_SLICES = 4


def reading(size: Size, folder: Path) -> Workload:
    """Decoding ``.nii.gz``, on one core."""
    from gpucad.bench.peers.reading import nibabel_volume

    slices = 4 * _SLICES
    return Workload(
        (_volume(folder, slices, size.side),),
        lambda _backend, paths: [read(path).pixels for path in paths],
        [Peer("nibabel", (), each(lambda path: nibabel_volume(path).T))],
        within(0),
        "voxel",
        slices * size.side**2,
        {"cpu": 4},
        on_device=False,
    )


def svm(size: Size) -> Workload:
    """The decisions of an RBF SVM with several hundred support vectors."""
    values = np.random.default_rng(0).standard_normal((1000, 14))
    malignant = values[:, 0] + np.sin(40 * values[:, 1]) > 0
    fitted = fit_svm(
        values, malignant, np.ones(1000), SvmParameters("rbf", 1, 1), "scikit-learn", LOOSE
    )
    theirs = as_sklearn(fitted).decision_function

    def run(backend: Backend, blocks: Floats) -> Floats:
        decide = decider(fitted, svm_library(backend.NAME))
        return decide(blocks.reshape(-1, 14), 0).reshape(len(blocks), -1)

    return Workload(
        (values[None, : size.side],),
        run,
        [
            Peer(
                "scikit-learn", (), each(lambda block: theirs((block - fitted.mean) / fitted.scale))
            )
        ],
        within(0, 1e-9),
        "sample",
        size.side,
        {"cpu": 64} | ({"cuda": 1024} if find_spec("cuml") else {}),
        on_device=False,
        tolerance=1e-9,
    )


def end_to_end(size: Size, folder: Path) -> Workload:
    """From ``.nii.gz`` files to the ovarian features table, with one worker."""
    from gpucad.bench.peers.reading import nibabel_volume

    names, numbers = list(feature_names("ovarian")), count()

    def run(backend: Backend, paths: Array) -> Floats:
        # The engine would measure one file only once, however many cases name it.
        cases = [
            Case(str(n), folder / f"{size.name}{n}.nii.gz") for n in islice(numbers, len(paths))
        ]
        for case, path in zip(cases, paths, strict=True):
            case.image.hardlink_to(path)
        execution = Execution(backend.NAME, workers=1, progress=False)
        plan = Plan("field", RECIPES["ovarian"])
        table = pd.concat(feature_chunks(analyse_archive(cases, plan, execution, None), plan))
        return table[names].to_numpy().reshape(len(paths), _SLICES, -1)

    def theirs(path: Path) -> list[Floats]:
        return [ovarian_features(image) for image in nibabel_volume(path).T]

    return Workload(
        (_volume(folder, _SLICES, size.side),),
        run,
        [Peer("nibabel + scikit-image + OpenCV", ("cv2",), each(theirs))],
        within(TIES),
        "voxel",
        _SLICES * size.side**2,
        {"cpu": 16, "cuda": 512},
        on_device=False,
    )


def _volume(folder: Path, slices: int, side: int) -> Array:
    import nibabel

    path = folder / f"{slices}x{side}.nii.gz"
    nibabel.Nifti1Image(speckle((slices, side, side)).T, np.eye(4)).to_filename(path)
    return np.array([path])
