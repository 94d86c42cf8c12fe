"""Checking a stage's results, and then timing it beside its peers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gpucad.archive.from_arrays import is_on_device
from gpucad.arrays import Array
from gpucad.backend import Backend, select_backend
from gpucad.bench import archive_stages, lesion_stages, texture_stages
from gpucad.bench.timing import best_seconds
from gpucad.bench.workloads import Size, Workload
from gpucad.errors import BackendError

# A plain composition needs several float copies of its input, so it gets a smaller batch.
MOST_GPU_PEER_ITEMS = {"voxel": 128, "lesion": 8}


@dataclass(frozen=True)
class Timing:
    """One stage, at one size, on one backend.

    Attributes
    ----------
    rate, peer_rate
        Units a second, with the inputs on the device. The peer is the fastest that is installed.
    compile_seconds
        What the first call took beyond a later one: compiling, or loading what was compiled.
    transfer_seconds, kernel_seconds
        Moving a batch to the device, and working on it there.
    """

    stage: str
    size: str
    backend: str
    unit: str
    rate: float
    peer: str | None
    peer_rate: float | None
    ratio: float | None
    compile_seconds: float
    transfer_seconds: float
    kernel_seconds: float


def stages(folder: Path) -> dict[str, Callable[[Size], Workload]]:
    """Return every stage, in the order of a run. Those that read files make them in ``folder``."""
    return {
        "read": partial(archive_stages.reading, folder=folder),
        "LBP maps": texture_stages.lbp_maps,
        "Laws maps": texture_stages.laws_maps,
        "texture": texture_stages.texture,
        "autocovariance": texture_stages.autocovariance,
        "diffusion": lesion_stages.diffusion,
        "sticks": lesion_stages.sticks,
        "level set": lesion_stages.level_set,
        "outline": lesion_stages.outline,
        "shape": lesion_stages.shape,
        "SVM": archive_stages.svm,
        "end to end": partial(archive_stages.end_to_end, folder=folder),
    }


def time_stage(
    stage: str, size: Size, workload: Workload, backends: Sequence[Backend]
) -> Iterator[Timing]:
    """Time a stage on each backend that has it. A wrong result stops the benchmark."""
    for backend in backends:
        if backend.NAME not in workload.batch:
            continue
        sample = _placed(workload.inputs, workload, backend)
        run = partial(workload.run, backend)
        first, later = (_seconds(run, sample, repeats=1) for _ in range(2))
        ours = _on_host(run(*sample))
        if backend.NAME != "cpu":
            reference = _on_host(workload.run(select_backend("cpu"), *workload.inputs))
            if not np.allclose(ours, reference, 0, workload.tolerance):
                raise BackendError(f"{stage}: the GPU's result differs from the CPU's")

        items = workload.batch[backend.NAME] if size.is_batched else 1
        on_host = _repeated(workload.inputs, items)
        place = partial(_placed, on_host, workload, backend)
        transfer = _seconds(place, ()) if backend.NAME != "cpu" and workload.on_device else 0.0
        kernel = _seconds(run, place(), repeats=5)
        rate = items * workload.per_item / kernel
        peer_rate, peer = max(
            _peer_rates(stage, workload, ours, items, backend), default=(None, None)
        )
        yield Timing(
            stage,
            size.name,
            backend.NAME,
            workload.unit,
            rate,
            peer,
            peer_rate,
            peer_rate and rate / peer_rate,
            max(first - later, 0),
            transfer,
            kernel,
        )
        backend.free_memory()


def _peer_rates(
    stage: str, workload: Workload, ours: Array, items: int, backend: Backend
) -> Iterator[tuple[float, str]]:
    for peer in workload.peers:
        if peer.backend != backend.NAME or not peer.is_installed:
            continue
        theirs = _on_host(peer.run(*_placed(workload.inputs, workload, backend)))
        if not workload.agrees(ours, theirs):
            raise BackendError(f"{stage}: the result differs from {peer.name}'s")
        most = MOST_GPU_PEER_ITEMS[workload.unit] if backend.NAME == "cuda" else len(ours)
        inputs = _placed(_repeated(workload.inputs, min(items, most)), workload, backend)
        yield len(inputs[0]) * workload.per_item / _seconds(peer.run, inputs, 2), peer.name


def _repeated(inputs: Sequence[Array], items: int) -> list[Array]:
    return [values[np.arange(items) % len(values)] for values in inputs]


def _placed(inputs: Sequence[Array], workload: Workload, backend: Backend) -> list[Array]:
    if not workload.on_device:
        return list(inputs)
    return [backend.pack([values]).reshape(values.shape) for values in inputs]


def _seconds(run: Callable[..., Array], inputs: Sequence[Array], repeats: int = 3) -> float:
    def run_to_the_end() -> None:
        result = run(*inputs)
        last = result[-1]
        if is_on_device(last):
            last[(slice(1),) * last.ndim].get()  # waits for the queued kernels

    return best_seconds(run_to_the_end, repeats)


def _on_host(result: Array) -> Array:
    return np.array([item.get() if is_on_device(item) else item for item in result])
