"""The 3D features as they are defined, in float64, with no thought for speed."""

from itertools import product

import numpy as np
import texture_reference as flat
from scipy import ndimage, spatial, stats
from skimage import measure

VOXEL_MM = 0.25


def resampled(values, corner, extents, spacing, beyond):
    """Average onto voxels centred on a box, with four more all round. `beyond` is np.pad's mode."""
    border = 18
    values = np.pad(values.astype(float), border, beyond)
    for axis, (start, extent, mm) in enumerate(zip(corner, extents, spacing, strict=True)):
        count, step = round(extent * mm / VOXEL_MM) + 8, VOXEL_MM / mm
        centres = border + start + extent / 2 + (np.arange(count)[:, None] + 0.5 - count / 2) * step
        half, pixels = max(step, 1) / 2, np.arange(values.shape[axis])
        overlap = np.minimum(centres + half, pixels + 1) - np.maximum(centres - half, pixels)
        weights = overlap.clip(0) / (2 * half)
        values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
    return values


def lbp(grey, counted):
    features = {}
    for (name, axis), radius in product({"xy": 0, "xz": 1, "yz": 2}.items(), (1, 2, 3)):
        planes = zip(np.moveaxis(grey, axis, 0), np.moveaxis(counted, axis, 0), strict=True)
        codes = [flat.lbp(plane, 8 * radius, radius)[at] for plane, at in planes if at.any()]
        shares = np.bincount(np.concatenate(codes)) / counted.sum()
        features[f"lbp_{name}_r{radius}_energy"] = (shares**2).sum()
        features[f"lbp_{name}_r{radius}_entropy"] = stats.entropy(shares, base=2)
    return features


def laws(grey, counted):
    responses = {
        f"laws_{''.join(names)}": ndimage.correlate(
            grey.astype(float), np.einsum("i,j,k", *(flat.FILTERS[name] for name in names))
        )
        for names in product(flat.FILTERS, repeat=3)
    }
    level = np.maximum(responses.pop("laws_l3l3l3"), 1)
    return {
        name: ((343 * ndimage.uniform_filter(abs(response) / level, 7))[counted] ** 2).mean()
        for name, response in responses.items()
    }


def autocovariance(grey, counted):
    deviations = np.where(counted, grey - grey[counted].mean(), np.nan)
    variance, features = np.nanmean(deviations**2), {}
    for (name, axis), lag in product({"x": 2, "y": 1, "z": 0}.items(), range(1, 5)):
        along = np.moveaxis(deviations, axis, 0)
        products = along[lag:] * along[:-lag]
        has_pairs = variance and not np.isnan(products).all()
        features[f"acov_{name}{lag}"] = np.nanmean(products) / variance if has_pairs else 0.0
    return features


def texture(grey, counted):
    return lbp(grey, counted) | laws(grey, counted) | autocovariance(grey, counted)


def shape(region):
    points, faces, *_ = measure.marching_cubes(np.pad(region, 1), 0.5, method="lorensen")
    points = points.astype(float) * VOXEL_MM
    volume = abs(np.linalg.det(points[faces]).sum()) / 6
    area, hull = measure.mesh_surface_area(points, faces), spatial.ConvexHull(points).volume
    least, minor, major = np.linalg.eigvalsh(np.cov(np.nonzero(region))).clip(0)
    return {
        "convex_deficit_mm3": hull - volume,
        "solidity_3d": volume / hull,
        "extent_3d": volume / np.ptp(points, axis=0).prod(),
        "sphericity": (36 * np.pi * volume**2) ** (1 / 3) / area,
        "elongation": np.sqrt(minor / major),
        "flatness": np.sqrt(least / major),
    }
