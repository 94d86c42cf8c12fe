"""Timing the main job: scoring every lesion of a gzipped whole-breast volume, with no prompt."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from gpucad.archive.cases import Case, LoadedCase
from gpucad.archive.scans import Spacing
from gpucad.arrays import Mask
from gpucad.backend import Backend
from gpucad.bench.timing import best_seconds
from gpucad.classifier.model import load_model
from gpucad.classifier.scoring import score_chunks
from gpucad.errors import BackendError
from gpucad.features.measure import measure_lesions
from gpucad.features.recipes import FEATURE_GROUPS, groups_of
from gpucad.lesions import Box, Lesion, Plan, Result
from gpucad.outputs.tables import feature_chunks
from gpucad.phantoms import Phantom, wide_phantom
from gpucad.pipeline import analyse, read_cases
from gpucad.segmentation.outline import Prompt, outline_lesions
from gpucad.segmentation.search import search
from gpucad.upright import Views

# One sweep of an automated breast scanner: 194 Mvoxel.
SHAPE: tuple[int, int, int] = (330, 682, 865)
SPACING: Spacing = (0.475, 0.073, 0.2)
DIAMETERS: tuple[float, ...] = (9, 16, 12, 20, 10)
REPEATS = 3


@dataclass(frozen=True)
class JobTiming:
    """The main job on one backend, in a process that has started up. Times are in seconds.

    Attributes
    ----------
    shares
        Each stage's share, when the stages are timed one by one.
    nibabel_seconds
        The time that nibabel takes only to read the file.
    peer_seconds
        The time of each peer pipeline that is installed, on one core.
    """

    backend: str
    shape: tuple[int, ...]
    lesions: int
    volumes_per_second: float
    shares: dict[str, float]
    nibabel_seconds: float
    peer_seconds: dict[str, float]


class MainJob:
    """What ``gpucad score FILE --model breast`` does to one file, stage by stage."""

    def __init__(self, path: Path, backend: Backend) -> None:
        self.case, self.backend, self.model = Case("phantom", path), backend, load_model("breast")
        groups, substantial = groups_of(self.model.needed), self.model.substantial
        self.plan = Plan("auto", groups, masks=True, substantial=substantial)

    def run(self) -> pd.DataFrame:
        """Go from the file to its row of the scores table."""
        return self.score(self.analyse(self.read()))

    def read(self) -> LoadedCase:
        """Decode the file."""
        (loaded,) = read_cases([self.case], self.plan)
        if isinstance(loaded, Exception):
            raise loaded
        return loaded

    def analyse(self, loaded: LoadedCase) -> list[Result]:
        """Go from pixels on the host to each lesion's features."""
        return analyse([loaded], self.plan, self.backend)[0]

    def score(self, results: list[Result]) -> pd.DataFrame:
        """Apply the model."""
        chunks = feature_chunks([(self.case, results)], self.plan)
        return pd.concat(score_chunks(self.model, chunks, self.backend.NAME))

    def stages(self, loaded: LoadedCase) -> Iterator[tuple[str, Callable[[], object]]]:
        """Yield each stage as a call. Each waits for its kernels, as it brings numbers back."""
        backend, plan = self.backend, self.plan
        yield "read", self.read
        yield "orient", (orient := lambda: Views(loaded.scan, None, plan, backend).every())
        scan = orient()[0].turned
        yield "search", (find := partial(search, scan, backend))
        prompts = [Prompt(scan, Box.of(w.box)) for found in find() for w in found.windows(scan)]
        yield "outline", (outline := partial(outline_lesions, prompts, backend))
        lesions = [(scan, each[0]) for each in outline() if isinstance(each, list)]
        groups = [FEATURE_GROUPS[name] for name in plan.groups]
        yield "measure", partial(measure_lesions, lesions, groups, backend, plan.substantial)
        yield "score", partial(self.score, self.analyse(loaded))


def write_phantom(path: Path) -> Phantom:
    """Write the job's volume as NIfTI."""
    import nibabel

    made = wide_phantom(0, SHAPE, SPACING, DIAMETERS)
    nibabel.Nifti1Image(made.pixels.T, np.diag([*SPACING[::-1], 1])).to_filename(path)
    return made


def time_main_job(folder: Path, backends: Sequence[Backend]) -> list[JobTiming]:
    """Time the job on each backend, the CPU first. A wrong result stops the benchmark."""
    from gpucad.bench.peers.reading import nibabel_volume

    planted = write_phantom(path := folder / "breast.nii.gz").mask
    jobs = [MainJob(path, backend) for backend in backends]
    loaded = jobs[0].read()
    reference = jobs[0].analyse(loaded)
    lesions = [result.lesion() for result in reference if result.mask]

    peer_seconds = {}
    for name, peer in _peers(path):
        check_same_lesions(planted, lesions, peer(), name)
        peer_seconds[name] = best_seconds(peer, repeats=1)
    reading = best_seconds(partial(nibabel_volume, path), REPEATS)

    timings = []
    for job in jobs:
        if job is not jobs[0] and not are_identical(job.analyse(loaded), reference):
            raise BackendError("main job: the GPU's result differs from the CPU's")
        stages = {name: best_seconds(call, REPEATS) for name, call in job.stages(loaded)}
        shares = {name: seconds / sum(stages.values()) for name, seconds in stages.items()}
        rate, name = 1 / best_seconds(job.run, REPEATS), job.backend.NAME
        timings.append(JobTiming(name, SHAPE, len(lesions), rate, shares, reading, peer_seconds))
        job.backend.free_memory()
    return timings


def are_identical(one: Sequence[Result], other: Sequence[Result]) -> bool:
    """Whether two analyses have the same masks, sizes and features, bit for bit."""
    ours, theirs = (
        [(r.message, r.facts, r.mask, r.slices.tolist(), r.values.tobytes()) for r in results]
        for results in (one, other)
    )
    return ours == theirs


def check_same_lesions(
    planted: Mask, ours: Sequence[Lesion], theirs: Sequence[Lesion], peer: str
) -> None:
    """Refuse a peer unless it covers the same planted lesions, and there is one."""
    from scipy import ndimage

    whole = Lesion.around(planted)
    labels, count = ndimage.label(whole.mask)
    sizes = np.bincount(labels.ravel())

    def covered(lesions: Sequence[Lesion]) -> set[int]:
        hits = np.zeros(count + 1, np.int64)
        for lesion in lesions:
            hits += np.bincount(labels[lesion.within(whole.box.window)], minlength=count + 1)
        # The tip of a spicule may stand apart from its lesion.
        is_lesion = 100 * sizes >= sizes[1:].max()
        return set(np.flatnonzero(is_lesion & (3 * hits >= sizes)).tolist()) - {0}

    found, also_found = covered(ours), covered(theirs)
    if found != also_found or not found:
        raise BackendError(
            f"main job: gpucad finds the phantom's lesions {sorted(found)}, "
            f"and the pipeline with {peer} finds {sorted(also_found)}"
        )


def _peers(path: Path) -> Iterator[tuple[str, Callable[[], list[Lesion]]]]:
    if not all(map(find_spec, ("cv2", "SimpleITK", "onnx"))):
        return
    from gpucad.bench.peers.main_job import measured_lesions
    from gpucad.bench.peers.networks import in_onnx_runtime, in_pytorch

    if find_spec("torch"):
        import_module("torch").set_num_threads(1)
        yield "PyTorch", lambda: [one for one, _ in measured_lesions(path, in_pytorch)]
    yield "ONNX Runtime", lambda: [one for one, _ in measured_lesions(path, in_onnx_runtime)]
