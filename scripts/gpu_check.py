"""Check the CUDA backend on a real GPU: tests, compute-sanitizer, the main job, then timings.

It runs from the source tree on generated data, and needs no network. What is not installed is
skipped by name. It fails if there is no GPU, or if any kernel was never launched.
"""

import os
import shutil
import subprocess
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EVERY_KERNEL = [sys.executable, "tests/cuda/every_kernel.py"]


def steps() -> dict[str, tuple[str, list[str]]]:
    """Each step's command, after the module or program that it needs."""
    parallel = ["-p", "xdist", "-n", "4"] if find_spec("xdist") else []
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "skip_missing", "-m", "kernels", *parallel]
    # CuPy raises on every failed call of ours, and importing cuCIM makes one that it ignores.
    sanitizer = ["compute-sanitizer", "--report-api-errors=no", "--error-exitcode=1", "--tool"]
    bench = [sys.executable, "-m", "gpucad", "bench"]
    return {
        "every kernel": ("cupy", EVERY_KERNEL),
        "tests": ("pytest", tests),
        "memcheck": ("compute-sanitizer", [*sanitizer, "memcheck", *EVERY_KERNEL]),
        "racecheck": ("compute-sanitizer", [*sanitizer, "racecheck", *EVERY_KERNEL]),
        "main job": ("gpucad.bench.main_job", [sys.executable, "benchmarks/gpu_job.py"]),
        "score": ("nibabel", [sys.executable, "benchmarks/main_job.py", "--backend=cuda"]),
        "texture": ("cv2", [sys.executable, "benchmarks/texture.py"]),
        "3D texture": ("cv2", [sys.executable, "benchmarks/volume_texture.py", "8", "25"]),
        "bench": ("gpucad.commands.bench", [*bench, "--backend", "cuda"]),
    }


def missing(needs: str) -> str | None:
    """Name the program or module, or the dependency of that module, that is not installed."""
    try:
        if not shutil.which(needs):
            import_module(needs)
    except ModuleNotFoundError as error:
        return error.name
    return None


def main() -> int:
    sys.path.insert(0, str(ROOT))
    from gpucad.backend import select_backend
    from gpucad.errors import BackendError

    try:
        select_backend("cuda")
    except BackendError as error:
        sys.exit(f"gpu-check failed, as no kernel ran: {error}")

    paths = [str(ROOT), str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the machine's own plugins may warn
    verdicts = {
        name: "skipped: not installed"
        for name in ("cuml", "cucim", "dask_cuda")
        if not find_spec(name)
    }
    for name, (needs, command) in steps().items():
        if absent := missing(needs):
            verdicts[name] = f"skipped: {absent} is not installed"
            continue
        print(f"\n== {name}", flush=True)
        start = time.monotonic()
        failed = subprocess.run(command, cwd=ROOT, env=environment).returncode
        verdicts[name] = f"{'FAILED' if failed else 'passed'} in {time.monotonic() - start:.0f} s"
    print("", *(f"{name:<14}{verdict}" for name, verdict in verdicts.items()), sep="\n")
    return any(verdict.startswith("FAILED") for verdict in verdicts.values())


if __name__ == "__main__":
    sys.exit(main())
