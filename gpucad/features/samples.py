"""What measuring a case gives."""

from dataclasses import dataclass
from math import nan

from gpucad.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Samples:
    """The measured slices of one case.

    Attributes
    ----------
    slices, pixels
        Each sample's slice number and counted pixels.
    values
        (samples, features), in the order of ``feature_names(recipe)``. Never NaN.
    volume_mm3
        The region's volume; NaN for the field, or where a spacing is unknown.
    confidence
        How lesion-like region ``auto`` found its region; NaN for other regions.
    """

    slices: Integers
    pixels: Integers
    values: Floats
    volume_mm3: float = nan
    confidence: float = nan
