"""LBP on three orthogonal planes, 3 × 3 × 3 Laws energy, and autocovariance along three axes."""

import numpy as np

from gpucad.arrays import Array, Floats, Integers
from gpucad.backend import Backend
from gpucad.batch_layout import plane_table
from gpucad.features.autocovariance import autocovariance_features
from gpucad.features.texture import counted_pixels, texture_features
from gpucad.features.volume.voxels import Voxels
from gpucad.lbp_rings import feature_rings

FEWEST_VOXELS = 64

_TEM_ONE = 2.0**20

# Each family of planes, as the order of a stack's axes that makes them its slices.
_PLANES = {"xy": (0, 1, 2, 3), "xz": (0, 2, 1, 3), "yz": (0, 3, 1, 2)}

# Lags 1 to 4 along a plane's rows and down its columns, among the 24 that a slice has.
_ALONG, _DOWN = slice(4, 20, 5), slice(0, 4)


def volume_texture(voxels: Voxels, backend: Backend) -> Floats:
    """Return each lesion's 18 LBP, 26 Laws and 12 autocovariance features.

    A lesion with under ``FEWEST_VOXELS`` counted has NaN.
    """
    lesions = len(voxels.grey)

    def by_lesion(sums: Array) -> Array:
        return sums.reshape(lesions, -1, *sums.shape[1:]).sum(axis=1).reshape(lesions, -1)

    histograms, pairs = [], []
    for name, order in _PLANES.items():
        grey, counted = (
            backend.to_device(a.transpose(order)) for a in (voxels.grey, voxels.counted)
        )
        slices = grey.ravel(), counted.ravel(), plane_table([grey.shape[1:]] * lesions)
        histograms.append(by_lesion(backend.texture_sums(*slices, feature_rings())))
        if name != "yz":
            pairs.append(by_lesion(backend.autocovariance_sums(*slices)))
    squares = backend.laws_volume_sums(voxels.grey, voxels.counted).reshape(lesions, -1)
    parts = [*histograms, *pairs, squares]
    sums = backend.to_host(backend.xp.concatenate(parts, axis=1))

    count = counted_pixels(sums)
    kept = count >= FEWEST_VOXELS
    features = np.full((lesions, 18 + 26 + 12), np.nan)
    if kept.any():
        edges = np.cumsum([part.shape[1] for part in parts[:-1]])
        features[kept] = _features(count[kept], *np.split(sums[kept], edges, axis=1))
    return features


def _features(count: Integers, *sums: Integers) -> Floats:
    *histograms, xy, xz, squares = sums
    # Each slice's own Laws sums come with its histograms, and go unused.
    lbp = [texture_features(totals.astype(float), count)[:, :6] for totals in histograms]
    # Backends split a sum differently. After the carry both parts are exact in float64.
    high, low = squares[:, ::2], squares[:, 1::2]
    laws = ((high + (low >> 32)) * 2.0**32 + (low & 0xFFFFFFFF)) / _TEM_ONE**2 / count[:, None]
    within, through = autocovariance_features(xy), autocovariance_features(xz)
    return np.hstack([*lbp, laws, within[:, _ALONG], within[:, _DOWN], through[:, _DOWN]])
