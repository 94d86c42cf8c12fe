"""What a backend provides, and the choice between the two."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Literal, Protocol, TypeVar

import numpy as np

from gpucad.arrays import Array, Floats, Integers
from gpucad.batch_layout import plane_table
from gpucad.choices import BackendName, check_choice
from gpucad.errors import BackendError
from gpucad.lbp_rings import feature_rings

Batch = TypeVar("Batch")
Result = TypeVar("Result")

LBP_BINS = 10 + 18 + 26

_TEM_ONE = 2.0**23
_NO_DEVICE = 100  # cudaErrorNoDevice


class Backend(Protocol):
    """The per-pixel loops, on one kind of array. Both backends return the same bits.

    Kernels that take ``planes`` work on many slices of any sizes at once. The slices are packed end
    to end in flat arrays, and ``planes`` is a host table with a row each: start, rows, cols.
    """

    @property
    def NAME(self) -> Literal["cpu", "cuda"]:
        """What selects this backend."""

    @property
    def xp(self) -> ModuleType:
        """NumPy or CuPy."""

    @property
    def BATCH_VOXELS(self) -> int:
        """The size of batch that runs best."""

    def to_device(self, array: Array) -> Array:
        """Return a contiguous array of this backend's kind."""

    def to_host(self, array: Array) -> Array:
        """Return a NumPy array."""

    def upload(self, stack: Array) -> Array:
        """Do what `to_device` does for a whole scan, in slabs whose copies overlap."""

    def pack(self, stacks: Sequence[Array]) -> Array:
        """Lay arrays of one type end to end, on the device."""

    def map_batches(
        self, work: Callable[[Batch], Result], batches: Sequence[Batch]
    ) -> list[Result]:
        """Do the work of each batch, overlapping one's copies with another's kernels."""

    def healthy(self) -> bool:
        """Say whether this process can still run kernels."""

    def free_memory(self) -> None:
        """Give pooled memory back."""

    def field(self, pixels: Array, planes: Integers) -> Array:
        """Return each plane's scanned field, packed like its pixels."""

    def texture_sums(
        self, pixels: Array, region: Array, planes: Integers, rings: tuple[Integers, ...]
    ) -> Array:
        """Return int64 (planes, 70): LBP histograms of 10, 18 and 26 bins, then eight Laws sums.

        Each ΣTEM² has 46 fractional bits and takes two columns, as ``high × 2³² + low``.
        """

    def autocovariance_sums(self, pixels: Array, region: Array, planes: Integers) -> Array:
        """Return int64 (planes, dx, dy, 3): the pairs (a, b) in the region, Σ(a + b) and Σab."""

    def shape_sums(self, masks: Array, regions: np.ndarray) -> Array:
        """Return float64 (regions, 19), as ``ShapeSums`` lists them, for a table of ``REGION``."""

    def mask_reaches(self, masks: Array, planes: Integers, directions: Floats) -> Array:
        """Return float64 (planes, k): the greatest ``y × a + x × b`` over each plane's pixels.

        ``directions`` is a host table (planes, k, 2) of ``a`` and ``b``. An empty plane gives −∞.
        """

    def lesion_patches(
        self, pixels: Array, masks: Array, tissue: Array, windows: np.ndarray
    ) -> tuple[Array, Array, Array, Array]:
        """Return fine, coarse, inside and seen, as in ``Patches``, for a table of ``WINDOW``."""

    def zone_sums(
        self,
        fine: Array,
        coarse: Array,
        inside: Array,
        seen: Array,
        patches: np.ndarray,
        zones: Integers,
    ) -> Array:
        """Return float64 (patches, zones + 1, 5) for a table of ``PATCH`` and up to 16 zones.

        A zone is given as its range of distances, its place, and the zone that stands in for it.
        Its sums are of cells, grey, fine and coarse edge strength, and strength along the ellipse.
        The last row has zone 0's spread, zone 1's Σspots² and Σspots³, and the aligned strength of
        zones 1 and 2.
        """

    def laws_volume_sums(self, grids: Array, counted: Array) -> Array:
        """Return int64 (grids, 26, 2): each 3×3×3 mask's ΣTEM², as ``high × 2³² + low``.

        The sums have 40 fractional bits. No counted voxel lies within 4 of its grid's edge.
        """

    def solid_sums(self, regions: Array) -> tuple[Array, Array]:
        """Describe a stack of boolean grids, whose outermost voxels are background.

        Returns int64 (grids, 256), which counts the non-empty 2×2×2 cubes by kind, bit 4x + 2z + y
        being a corner; and int32 (grids, slices, rows, 5): a row's count, Σx, Σx² and two ends.
        """

    def lbp_codes(self, padded: Array, ring: Integers, reach: int) -> Array:
        """Return the uint8 codes of a stack's pixels that lie ``reach`` or more from its edges."""

    def laws_maps(self, padded: Array) -> Array:
        """Return each TEM of a stack, less 4 pixels a side: float32 (8, slices, rows, cols)."""

    def resample(
        self, pixels: Array, layout: Integers, spans: Array, shape: tuple[int, int, int]
    ) -> Array:
        """Average packed crops onto a stack of uint8 grids, shaped (grids, slices, rows, cols)."""

    def standardise(self, images: Array, middle: float, spread: float, floor: float) -> Array:
        """Give each row of uint8 (images, pixels) a mean and a spread, as the networks need."""

    def diffuse(self, grids: Array, scales: Array, edge: float, rate: float, steps: int) -> Array:
        """Return uint8 grids after Perona-Malik diffusion. ``scales`` is a host table."""

    def sticks(self, grids: Array, offsets: Array) -> Array:
        """Return the uint8 mean of the brightest stick through each cell."""

    def run_network(self, network: Path, images: Array) -> dict[str, Array]:
        """Run an 8-bit ONNX graph on uint8 (images, rows, cols), whose sides are multiples of 16.

        The outputs are uint8 (images, channels, rows, cols), by their names in the graph.
        """

    def evolve(
        self,
        phi: Array,
        speed: Array,
        band: Array,
        scales: Array,
        curvature: float,
        time_step: float,
        steps: int,
        patience: int,
    ) -> Array:
        """Return float32 φ, solved within ``band`` until it converges or runs out of steps."""

    def label(self, cells: Array, connectivity: int) -> Array:
        """Number connected components from 1. The order of the numbers may differ by backend."""

    def paint(self, phi: Array, margins: tuple[int, int, int], layout: Integers) -> Array:
        """Return where φ, interpolated to each box's pixels, is negative: boolean and packed."""


def texture_totals(backend: Backend, pixels: Array, region: Array, planes: Integers) -> Floats:
    """Return, on the host, each plane's 54 LBP counts and eight ΣTEM²."""
    sums = backend.to_host(backend.texture_sums(pixels, region, planes, feature_rings()))
    high, low = sums[:, LBP_BINS::2], sums[:, LBP_BINS + 1 :: 2]
    # Backends split a sum differently. After the carry both parts are exact in float64.
    squares = (high + (low >> 32)) * 2.0**32 + (low & 0xFFFFFFFF)
    return np.concatenate([sums[:, :LBP_BINS], squares / _TEM_ONE**2], axis=1)


def select_backend(name: BackendName) -> Backend:
    """Return a backend that is ready to run. A GPU has first been checked against the CPU."""
    return _cpu_backend() if resolve_backend(name) == "cpu" else _cuda_backend()


def resolve_backend(name: BackendName) -> Literal["cpu", "cuda"]:
    """Decide which backend a name means on this machine, without compiling anything."""
    check_choice("backend", name, BackendName)
    if name != "cpu" and gpu_count():
        return "cuda"
    if name == "cuda":
        raise BackendError(
            "backend cuda found no GPU"
            if _has_cupy()
            else "backend cuda needs CuPy: install gpucad[cuda12] or gpucad[cuda13]"
        )
    return "cpu"


def gpu_count() -> int:
    """Count the GPUs that CuPy can use. One that is present but unusable is an error."""
    if not _has_cupy():
        return 0
    try:
        return import_module("cupy").cuda.runtime.getDeviceCount()
    except (ImportError, OSError, RuntimeError) as error:
        if getattr(error, "status", None) == _NO_DEVICE or not _has_device_file():
            return 0
        raise _unusable(error) from error


def _has_cupy() -> bool:
    return "cupy" in sys.modules or _is_installed("cupy")


@cache
def _is_installed(module: str) -> bool:
    """Searching the path takes as long as measuring a small image."""
    return find_spec(module) is not None


def _has_device_file() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def _unusable(error: Exception) -> BackendError:
    cause = " ".join(str(error).split())[:300]
    return BackendError(f"a GPU is present but unusable ({cause}); --backend cpu runs without it")


def _cpu_backend() -> Backend:
    import cpu_fallback

    return cpu_fallback


@cache
def _cuda_backend() -> Backend:
    from cpu_fallback.network import passes_probe
    from gpucad import cuda

    def run_network(network: Path, images: Array) -> dict[str, Array]:
        outputs = cuda.run_network(network, cuda.to_device(images))
        return {name: cuda.to_host(output) for name, output in outputs.items()}

    try:
        measured, exact = _probe(cuda), passes_probe(run_network)
    except Exception as error:  # CuPy's compile, driver and runtime errors share no base class.
        raise _unusable(error) from error
    if not exact or not np.array_equal(measured, _probe(_cpu_backend())):
        raise BackendError("the GPU's results differ from the CPU's on a test tile")
    return cuda


def _probe(backend: Backend) -> Floats:
    tile = np.random.default_rng(0).integers(0, 256, (1, 37, 53), np.uint8)
    pixels, planes = backend.pack([tile]), plane_table([tile.shape])
    return texture_totals(backend, pixels, backend.field(pixels, planes), planes)
