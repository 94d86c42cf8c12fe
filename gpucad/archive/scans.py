"""A scan in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan
from typing import TypeAlias

from gpucad.arrays import Array, Floats, Mask

Spacing: TypeAlias = tuple[float, float, float]

UNKNOWN_SPACING: Spacing = (nan, nan, nan)
MAX_SIDE = 8192


class _OnFirstUse:
    """A field that holds a mask, or a function that builds it when it is first asked for."""

    def __get__(self, scan: "Scan | None", owner: type) -> Mask | None:
        if scan is None:
            return None
        if callable(tissue := vars(scan)["tissue"]):
            tissue = vars(scan)["tissue"] = tissue()
        return tissue

    def __set__(self, scan: "Scan", tissue: Mask | Callable[[], Mask] | None) -> None:
        vars(scan)["tissue"] = tissue


@dataclass(frozen=True, eq=False)
class Scan:
    """Grey pixels, and what the file says about them.

    Attributes
    ----------
    pixels
        uint8, shaped (slices, rows, cols). An image is one slice.
    spacing
        (z, y, x) in mm, NaN where unknown.
    is_cine
        Whether the slices are frames in time.
    grey_mapping
        How the stored values became 8 bits.
    tissue
        Where texture may be measured: inside the file's tissue region and under no colour
        overlay. It broadcasts to the pixels' shape. None means everywhere. A reader leaves
        overlays packed until this is used, so a cine that waits its turn is half the size.
    overlay_share
        The share of scanned pixels that a colour overlay hides.
    affine
        4×4, from (col, row, slice, 1) to LPS millimetres. None if the file has no geometry.
    patient
        A pseudonym of the patient that the header names, if it names one.
    volumes
        How many volumes of a 4D file follow each other along the slices.
    """

    pixels: Array
    spacing: Spacing = UNKNOWN_SPACING
    is_cine: bool = False
    grey_mapping: str = "8-bit"
    tissue: _OnFirstUse = _OnFirstUse()
    overlay_share: float = 0.0
    affine: Floats | None = None
    patient: str | None = None
    volumes: int = 1
