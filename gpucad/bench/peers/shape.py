"""Shape features from scikit-image."""

from gpucad.arrays import Mask


def regionprops_shape(mask: Mask) -> tuple[float, float, float]:
    """Return the convex deficit, solidity and extent of a region."""
    from skimage.measure import regionprops

    (region,) = regionprops(mask.view("u1"))
    return region.area_convex - region.area, region.solidity, region.extent
