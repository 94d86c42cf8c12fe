"""A benchmark's timings as a table, a verdict and a plot."""

from collections.abc import Sequence
from math import ceil, prod
from pathlib import Path

import pandas as pd

from gpucad.atomic import atomic_path
from gpucad.bench.main_job import JobTiming
from gpucad.bench.stages import Timing


def headline(job: JobTiming) -> str:
    """Return the main job's rate, its stages' shares and its ratios, in a paragraph."""
    rate = job.volumes_per_second
    peers = [
        f"{seconds * rate:.1f}× as fast as a pipeline of float32 {name}, SimpleITK and scikit-image"
        for name, seconds in job.peer_seconds.items()
    ]
    lines = [
        f"{rate:.2f} volumes/s on {job.backend}: {job.lesions} lesions found and scored in a "
        f"gzipped volume of {_with_prefix(prod(job.shape))}voxel",
        ", ".join(f"{stage} {share:.0%}" for stage, share in job.shares.items()),
        f"{1 / (rate * job.nibabel_seconds):.2f}× the time that nibabel takes to read it",
        *(peers or ["no peer pipeline: install gpucad[bench]"]),
    ]
    return "\n  ".join(lines) + "\n"


def table(timings: Sequence[Timing]) -> str:
    """Return the timings in columns."""
    rows = [
        {
            "stage": t.stage,
            "size": t.size,
            "backend": t.backend,
            "rate": f"{_with_prefix(t.rate)}{t.unit}/s",
            "× peer": f"{t.ratio:.1f}" if t.ratio else "-",
            "compile s": f"{t.compile_seconds:.2f}",
            "transfer ms": f"{1e3 * t.transfer_seconds:.2f}" if t.transfer_seconds else "-",
            "kernel ms": f"{1e3 * t.kernel_seconds:.2f}",
            "fastest peer": t.peer or "none installed",
        }
        for t in timings
    ]
    return pd.DataFrame(rows).to_string(index=False)


def bottlenecks(timings: Sequence[Timing]) -> dict[str, str]:
    """Say, for each backend, what limits recipe ``ovarian`` on ``.nii.gz`` files."""
    large = {(t.stage, t.backend): t for t in timings if t.size == "large"}
    verdicts = {}
    for (stage, backend), texture in large.items():
        if stage != "texture" or ("read", "cpu") not in large:
            continue
        costs = {"reading": 1 / large["read", "cpu"].rate, "texture": 1 / texture.rate}
        costs["transfer"] = costs["texture"] * texture.transfer_seconds / texture.kernel_seconds
        slowest = max(costs, key=costs.__getitem__)
        if backend == "cpu":
            detail = f"it takes {costs[slowest] / sum(costs.values()):.0%} of a core's time"
        else:
            cores = ceil(costs["reading"] / max(costs["texture"], costs["transfer"]))
            detail = f"keeping this GPU busy takes {cores} decoding cores"
        verdicts[backend] = f"{slowest}: {detail}"
    return verdicts


def plot(timings: Sequence[Timing], path: Path) -> None:
    """Draw each stage's ratio to its fastest peer."""
    from matplotlib.figure import Figure

    rows = pd.DataFrame([vars(t) for t in timings if t.ratio])
    ratios = rows.pivot_table("ratio", "stage", ["backend", "size"], sort=False)
    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = ratios[::-1].plot.barh(ax=figure.subplots(), logx=True, width=0.8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="times as fast as the fastest installed peer", ylabel="")
    with atomic_path(path) as draft:
        figure.savefig(draft)


def _with_prefix(value: float) -> str:
    scale, prefix = max(p for p in [(0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")] if value >= p[0])
    return f"{value / (scale or 1):.1f} {prefix}"
