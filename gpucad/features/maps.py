"""The per-pixel maps behind the texture features."""

from math import floor

from gpucad.archive.from_arrays import array_shape, as_case, is_on_device
from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.backend import Backend, select_backend
from gpucad.choices import BackendName
from gpucad.errors import InputError
from gpucad.features.slabs import REACH
from gpucad.lbp_rings import ring

MOST_POINTS = 32
LARGEST_RADIUS = 32


def lbp(
    pixels: Scan | Array, points: int = 8, radius: float = 1, backend: BackendName = "auto"
) -> Array:
    """Return each pixel's rotation-invariant uniform local binary pattern.

    A bit is set for each point of the circle that is at least as bright as the centre. The code is
    the count of set bits if the circle has at most two transitions, and ``points + 1`` otherwise.
    Pixels beyond the edge are 0.

    Parameters
    ----------
    pixels
        A scan, one image or a stack; NumPy or CuPy.
    points
        At most 32.

    Returns
    -------
    array
        uint8, shaped like the pixels and where they are.

    References
    ----------
    Ojala, Pietikäinen and Mäenpää, IEEE TPAMI 24(7):971-987, 2002.

    Examples
    --------
    >>> import numpy as np
    >>> int(lbp(np.array([[9, 9, 9], [9, 1, 9], [9, 9, 9]], np.uint8))[1, 1])
    8
    """
    if points not in range(1, MOST_POINTS + 1):
        raise InputError(f"points must be a whole number from 1 to {MOST_POINTS}, not {points}")
    if not 0 < radius <= LARGEST_RADIUS:
        raise InputError(f"radius must be above 0 and at most {LARGEST_RADIUS}, not {radius}")
    chosen, reach = select_backend(backend), floor(radius) + 2
    codes = chosen.lbp_codes(
        _padded(pixels, reach, "constant", chosen), ring(int(points), radius), reach
    )
    return _beside(pixels, codes, chosen).reshape(array_shape(pixels))


def laws_energy(pixels: Scan | Array, backend: BackendName = "auto") -> Array:
    """Return the eight Laws texture energy maps.

    Each is the 7×7 sum of ``|response| / max(l3l3 response, 1)``. The image is mirrored at its
    edge.

    Parameters
    ----------
    pixels
        A scan, one image or a stack; NumPy or CuPy.

    Returns
    -------
    array
        float32, shaped (8, *pixels.shape) and where the pixels are. The masks, vertical filter
        first, are l3e3, l3s3, e3l3, e3e3, e3s3, s3l3, s3e3 and s3s3.

    Examples
    --------
    >>> import numpy as np
    >>> laws_energy(np.ones((5, 6), np.uint8)).shape
    (8, 5, 6)
    """
    chosen = select_backend(backend)
    maps = chosen.laws_maps(_padded(pixels, REACH, "reflect", chosen))
    return _beside(pixels, maps, chosen).reshape(-1, *array_shape(pixels))


def _padded(pixels: Scan | Array, reach: int, mode: str, backend: Backend) -> Array:
    stack = backend.to_device(as_case(pixels, None, None, backend.NAME == "cpu").scan.pixels)
    return backend.xp.pad(stack, ((0, 0), (reach, reach), (reach, reach)), mode)


def _beside(pixels: Scan | Array, result: Array, backend: Backend) -> Array:
    given = pixels.pixels if isinstance(pixels, Scan) else pixels
    return result if is_on_device(given) else backend.to_host(result)
