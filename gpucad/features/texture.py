"""LBP and Laws features from a backend's totals."""

from math import log, sqrt

import numpy as np

from cpu_fallback.compiler import kernel, row_loop
from gpucad.arrays import Floats, Integers
from gpucad.backend import LBP_BINS

_BIN_EDGES = (0, 10, 28, LBP_BINS)
_LN_2 = log(2)
_SQRT_HALF_BITS = int(np.float64(sqrt(0.5)).view(np.int64))


def counted_pixels(totals: Floats) -> Integers:
    return totals[:, : _BIN_EDGES[1]].sum(axis=1).astype(np.int64)


@kernel
def texture_features(totals: Floats, counted: Integers) -> Floats:
    """Return each sample's LBP energy and entropy at three scales, then its eight mean TEM²."""
    features = np.empty((len(totals), 14))
    shares, logarithms = np.empty(LBP_BINS), np.empty(LBP_BINS)
    for sample in range(len(totals)):
        for code in range(LBP_BINS):
            shares[code] = totals[sample, code] / counted[sample]
        _log2(shares, logarithms)
        for scale in range(3):
            energy = entropy = 0.0
            for code in range(_BIN_EDGES[scale], _BIN_EDGES[scale + 1]):
                energy += shares[code] * shares[code]
                entropy -= shares[code] * logarithms[code]
            features[sample, 2 * scale], features[sample, 2 * scale + 1] = energy, entropy
        for mask in range(8):
            features[sample, 6 + mask] = totals[sample, LBP_BINS + mask] / counted[sample]
    return features


@row_loop
def _log2(values: Floats, out: Floats) -> None:
    """Logarithms from + − × ÷ alone, as a library's last bit depends on the processor.

    That of 0 comes out finite.
    """
    for at in range(len(values)):
        bits = np.float64(values[at]).view(np.int64)
        exponent = (bits - _SQRT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
        # ln m = 2 atanh z. With m within √2 of 1, the terms left out are below 2⁻⁵³.
        z = (mantissa - 1) / (mantissa + 1)
        series = 0.0
        for odd in range(21, 0, -2):
            series = series * (z * z) + 1 / odd
        out[at] = np.int32(exponent) + z * series * (2 / _LN_2)
