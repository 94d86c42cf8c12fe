"""Outlining a lesion with scikit-image, cuCIM and SimpleITK. Each works on the box's own pixels."""

from importlib import import_module

import numpy as np

from gpucad.arrays import Array, Mask, Pixels

# The share of a box's width and height that the first contour spans.
START = 0.75


def ellipse(*shape: int) -> Mask:
    """Return the centred ellipse, or ellipsoid, that starts a contour in a box."""
    offsets = np.ix_(*((2 * np.arange(n) + 1 - n) / n for n in shape))
    return np.asarray(sum(offset * offset for offset in offsets)) < START * START


def chan_vese(crop: Array, start: Array, library: str = "skimage") -> Array:
    """Run 40 iterations of morphological Chan-Vese, from ``skimage`` or ``cucim.skimage``."""
    segmentation = import_module(f"{library}.segmentation")
    grey = crop if library == "skimage" else crop.astype(np.float32)  # cuCIM fails on integers
    return segmentation.morphological_chan_vese(grey, 40, init_level_set=start) > 0


def simpleitk_diffusion(image: Pixels, steps: int) -> Array:
    """Run Perona-Malik diffusion on one thread."""
    import SimpleITK as sitk

    diffusion = sitk.GradientAnisotropicDiffusionImageFilter()
    diffusion.SetNumberOfThreads(1)
    diffusion.SetNumberOfIterations(steps)
    diffusion.SetTimeStep(0.5 ** (image.ndim + 1))
    return sitk.GetArrayFromImage(diffusion.Execute(sitk.GetImageFromArray(image.astype("f4"))))


def simpleitk_contour(crop: Pixels, start: Mask) -> Mask:
    """Run 10 steps of diffusion, then at most 100 of a geodesic active contour, on one thread."""
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    smooth = sitk.GetImageFromArray(simpleitk_diffusion(crop, 10))
    stopping = sitk.BoundedReciprocal(sitk.GradientMagnitudeRecursiveGaussian(smooth, 2.0))
    phi = sitk.GeodesicActiveContourLevelSet(
        sitk.GetImageFromArray(np.float32(0.5) - start),
        sitk.Cast(stopping, sitk.sitkFloat32),
        maximumRMSError=0.01,
        propagationScaling=0.0,
        numberOfIterations=100,
    )
    return sitk.GetArrayFromImage(phi) < 0


def simpleitk_level_set(phi: Array, speed: Array, steps: int, curvature: float) -> Mask:
    """Move a front outwards where the speed is positive, by the sparse-field method."""
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    moved = sitk.ThresholdSegmentationLevelSet(
        sitk.GetImageFromArray(phi),
        sitk.GetImageFromArray(speed),
        lowerThreshold=0,
        upperThreshold=2,
        curvatureScaling=curvature,
        numberOfIterations=steps,
    )
    return sitk.GetArrayFromImage(moved) < 0


def opencv_sticks(image: Pixels, offsets: Array) -> Array:
    """Return the brightest of several line filters, each given as (row, col) offsets."""
    import cv2

    count, length = offsets.shape[:2]
    filters = np.zeros((count, length, length), np.float32)
    filters[np.arange(count)[:, None], *np.moveaxis(offsets + length // 2, 2, 0)] = 1 / length
    return np.max([cv2.filter2D(image, -1, f, borderType=cv2.BORDER_REPLICATE) for f in filters], 0)
