"""The texture features as they are defined, in float64, with no thought for speed."""

import numpy as np
from scipy import ndimage, stats

FILTERS = {"l3": [1, 2, 1], "e3": [-1, 0, 1], "s3": [-1, 2, -1]}
TIE = 1e-9


def circle_differences(image, points, radius):
    """Each point of the circle less its centre: (points, rows, cols)."""
    grey = image.astype(float)
    rows, cols = np.indices(image.shape)
    angles = 2 * np.pi * np.arange(points) / points
    at = [(rows - radius * np.sin(a), cols + radius * np.cos(a)) for a in angles]
    return (
        np.array([ndimage.map_coordinates(grey, p, order=1, mode="grid-constant") for p in at])
        - grey
    )


def lbp(image, points, radius):
    bits = circle_differences(image, points, radius) >= -TIE
    transitions = (bits != np.roll(bits, 1, axis=0)).sum(axis=0)
    return np.where(transitions <= 2, bits.sum(axis=0), points + 1)


def laws(image):
    responses = {
        f"laws_{v}{h}": ndimage.correlate(
            image.astype(float), np.outer(down, across), mode="mirror"
        )
        for v, down in FILTERS.items()
        for h, across in FILTERS.items()
    }
    level = np.maximum(responses.pop("laws_l3l3"), 1)
    return {
        name: ndimage.correlate(abs(response) / level, np.ones((7, 7)), mode="mirror")
        for name, response in responses.items()
    }


def field(image):
    def inside_span(line):
        at, positions = np.flatnonzero(line), np.arange(len(line))
        return (positions >= at[0] + 4) & (positions <= at[-1] - 4) if at.size else positions < 0

    return np.apply_along_axis(inside_span, 0, image) & np.apply_along_axis(inside_span, 1, image)


def counted(region):
    inner = np.zeros_like(region)
    inner[4:-4, 4:-4] = region[4:-4, 4:-4]
    return inner


def ovarian(image, region):
    features, inside = {}, counted(region)
    for radius in (1, 2, 3):
        shares = np.bincount(lbp(image, 8 * radius, radius)[inside]) / inside.sum()
        features[f"lbp_r{radius}_energy"] = (shares**2).sum()
        features[f"lbp_r{radius}_entropy"] = stats.entropy(shares, base=2)
    return features | {name: (tem[inside] ** 2).mean() for name, tem in laws(image).items()}


def autocovariance(image, region):
    deviations = np.where(region, image - image[region].mean(), np.nan)
    rows, cols = image.shape

    def covariance(dx, dy):
        products = deviations[: rows - dy, : cols - dx] * deviations[dy:, dx:]
        return 0.0 if np.isnan(products).all() else np.nanmean(products)

    variance = covariance(0, 0)
    return {
        f"acov_dx{dx}_dy{dy}": covariance(dx, dy) / variance if variance else 0.0
        for dx in range(5)
        for dy in range(5)
        if dx or dy
    }
