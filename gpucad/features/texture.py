"""LBP and Laws features from a backend's totals."""

from math import frexp, log, sqrt

import numpy as np

from cpu_fallback.compiler import kernel
from gpucad.arrays import Floats, Integers
from gpucad.backend import LBP_BINS

_BIN_EDGES = (0, 10, 28, LBP_BINS)
_LN_2 = log(2)


def counted_pixels(totals: Floats) -> Integers:
    return totals[:, : _BIN_EDGES[1]].sum(axis=1).astype(np.int64)


@kernel
def texture_features(totals: Floats, counted: Integers) -> Floats:
    """Return each sample's LBP energy and entropy at three scales, then its eight mean TEM²."""
    features = np.empty((len(totals), 14))
    for sample in range(len(totals)):
        for scale in range(3):
            energy = entropy = 0.0
            for code in range(_BIN_EDGES[scale], _BIN_EDGES[scale + 1]):
                share = totals[sample, code] / counted[sample]
                if share:
                    energy += share * share
                    entropy -= share * _log2(share)
            features[sample, 2 * scale], features[sample, 2 * scale + 1] = energy, entropy
        for mask in range(8):
            features[sample, 6 + mask] = totals[sample, LBP_BINS + mask] / counted[sample]
    return features


@kernel
def _log2(value: float) -> float:
    """A logarithm from + − × ÷ alone: a library's last bit depends on the processor."""
    mantissa, exponent = frexp(value)
    if mantissa < sqrt(0.5):
        mantissa, exponent = 2 * mantissa, exponent - 1
    # ln m = 2 atanh z. With |z| < 0.172, the terms left out are below 2⁻⁵³.
    z = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for odd in range(21, 0, -2):
        series = series * z * z + 1 / odd
    return exponent + 2 * z * series / _LN_2
