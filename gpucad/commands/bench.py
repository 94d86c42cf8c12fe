"""``gpucad bench``: how fast the main job and each stage are, or how long an archive would take."""

import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from gpucad.backend import Backend, resolve_backend, select_backend
from gpucad.bench import summary as shown
from gpucad.bench.main_job import JobTiming, time_main_job
from gpucad.bench.stages import Timing, stages, time_stage
from gpucad.bench.workloads import SIZES
from gpucad.choices import BackendName, Recipe, Region
from gpucad.commands.run import AnyPath, Run, versions
from gpucad.commands.sources import Archive, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.engine.progress import progress
from gpucad.errors import InputError

if TYPE_CHECKING:
    from gpucad.bench.forecast import Forecast

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Benchmark:
    """The main job's and every stage's timings, and their machine. ``str`` gives the table."""

    main_job: list[JobTiming]
    timings: list[Timing]
    bottlenecks: dict[str, str]
    skipped: dict[str, str]
    hardware: dict[str, str]
    versions: dict[str, str]

    def __str__(self) -> str:
        return "\n".join(
            [
                *map(shown.headline, self.main_job),
                *(f"{backend}: {name}" for backend, name in self.hardware.items()),
                shown.table(self.timings),
                *(f"Skipped {stage}: {why}" for stage, why in self.skipped.items()),
                *(
                    f"Texture's bottleneck on {on} is {what}"
                    for on, what in self.bottlenecks.items()
                ),
            ]
        )


def benchmark(
    input: AnyPath | None = None,
    *,
    recipe: Recipe = "ovarian",
    region: Region | None = None,
    axis: int = 0,
    backend: BackendName = "auto",
    workers: int | None = None,
    plot: AnyPath | None = None,
    quiet: bool = False,
) -> "Benchmark | Forecast":
    """Time the main job and every stage beside their peers, or predict an archive's run time.

    Parameters
    ----------
    input
        A file, a folder or a manifest, to be measured with ``recipe``, ``region`` and ``axis``.
    backend
        ``cpu`` leaves the GPU out. The CPU is always timed, on one core.
    plot
        A .png, .svg or .pdf file for the ratios to the peers.
    """
    if input is not None:
        if plot is not None:
            raise InputError("--plot draws the stages: leave the archive out")
        run = Run("bench", Execution(backend, workers, progress=not quiet), Summary())
        archive = open_source(run, input, recipe, region, axis, None)
        if not isinstance(archive, Archive):
            raise InputError(f"{input} holds features: give the archive that they came from")
        from gpucad.bench.forecast import forecast

        return forecast(archive.cases, recipe, archive.plan, select_backend(backend), workers)

    if plot is not None:
        _check_plot(Path(plot))
    backends = [select_backend(name) for name in dict.fromkeys(["cpu", resolve_backend(backend)])]
    jobs, timings, skipped = _time_stages(backends, quiet)
    if plot is not None:
        shown.plot(timings, Path(plot))
    hardware: dict[str, str] = {each.NAME: _hardware(each) for each in backends}
    return Benchmark(jobs, timings, shown.bottlenecks(timings), skipped, hardware, versions())


def _check_plot(plot: Path) -> None:
    """Fail now, and not after a minute of timing."""
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"a plot is a {', '.join(PLOT_SUFFIXES)} file, not {plot}")
    if not find_spec("matplotlib"):
        raise InputError("a plot needs Matplotlib: install gpucad[bench]")
    with suppress(OSError):
        plot.parent.mkdir(parents=True, exist_ok=True)
    if plot.is_dir() or not (plot.parent.is_dir() and os.access(plot.parent, os.W_OK)):
        raise InputError(f"cannot write the plot {plot}")


def _time_stages(
    backends: Sequence[Backend], quiet: bool
) -> tuple[list[JobTiming], list[Timing], dict[str, str]]:
    with suppress(ModuleNotFoundError):
        import cv2

        cv2.setNumThreads(1)
    timings: list[Timing] = []
    skipped = {}
    with TemporaryDirectory() as folder, threadpool_limits(1):
        every = stages(Path(folder))
        with progress(1 + len(every), "stages", not quiet) as advance:
            jobs = time_main_job(Path(folder), backends)
            advance(1)
            for stage, workload in every.items():
                try:
                    for size in SIZES:
                        timings += time_stage(stage, size, workload(size), backends)
                except ModuleNotFoundError as error:
                    skipped[stage] = f"{error.name} is not installed"
                advance(1)
    return jobs, timings, skipped


def _hardware(backend: Backend) -> str:
    if backend.NAME == "cuda":
        runtime = backend.xp.cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"], "utf-8")
    from llvmlite.binding import get_host_cpu_name

    return f"one core of {platform.machine()} {get_host_cpu_name()}"
