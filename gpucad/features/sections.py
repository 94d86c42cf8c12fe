"""The slices of a lesion that its shape and the radiologists' features are measured on."""

from dataclasses import dataclass
from math import inf, nan

from gpucad.arrays import Array, Integers, Mask

_MOST_OBLONG = 32  # the greatest ratio of a pixel's sides that is believed


@dataclass(frozen=True, eq=False)
class Section:
    """Some slices through one lesion. Its arrays may be on the host or on the device.

    Attributes
    ----------
    pixels
        The whole scan, (slices, rows, cols), with the probe at row 0.
    mask
        The lesion, cropped to a box around it.
    corner
        The slice, row and column of the scan at which that box begins.
    slices
        The scan's slices to measure. Each holds some of the lesion.
    spacing
        A pixel's height and width. Only their ratio matters; NaN means that they are equal.
    tissue
        Where the scan may be measured, for one slice or for each. None means everywhere.
    """

    pixels: Array
    mask: Array
    corner: tuple[int, int, int]
    slices: Integers
    spacing: tuple[float, float] = (nan, nan)
    tissue: Mask | None = None

    @property
    def tall(self) -> float:
        """A pixel's height over its width."""
        if not all(0 < side < inf for side in self.spacing):
            return 1.0
        return min(max(self.spacing[0] / self.spacing[1], 1 / _MOST_OBLONG), _MOST_OBLONG)
