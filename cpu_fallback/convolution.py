"""One layer of a small convolutional network, summed in a fixed order."""

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import kernel

# Outputs are rounded to 2⁻¹⁰, so that no product in the next layer can go subnormal.
FRACTIONS = np.float32(1024)


def convolve(
    planes: NDArray[np.float32],
    weights: NDArray[np.float32],
    bias: NDArray[np.float32],
    floor: float,
) -> NDArray[np.float32]:
    """Correlate (images, channels, rows, cols) with (filters, channels, 3, 3) weights.

    Planes are padded with zeros. Results below ``floor`` are raised to it.
    """
    count, _, rows, cols = planes.shape
    out = np.empty((count, len(weights), rows, cols), np.float32)
    _convolve(planes, weights, bias, np.float32(floor), out)
    return out


@kernel
def _convolve(
    planes: NDArray[np.float32],
    weights: NDArray[np.float32],
    bias: NDArray[np.float32],
    floor: np.float32,
    out: NDArray[np.float32],
) -> None:
    count, channels, rows, cols = planes.shape
    # Rows share their one column of padding, and a plane is one loop of whole vectors.
    pitch = cols + 1
    total = np.empty((rows * pitch + 15) // 16 * 16, np.float32)
    padded = np.zeros((channels, len(total) + 2 * pitch + 2), np.float32)
    for image in range(count):
        for c in range(channels):
            for y in range(rows):
                row = padded[c, (y + 1) * pitch + 1 :]
                for x in range(cols):
                    row[x] = planes[image, c, y, x]
        for f in range(len(weights)):
            total[:] = bias[f]
            for c in range(channels):
                up, row, down = padded[c], padded[c, pitch:], padded[c, 2 * pitch :]
                w = weights[f, c]
                w0, w1, w2 = w[0, 0], w[0, 1], w[0, 2]
                w3, w4, w5 = w[1, 0], w[1, 1], w[1, 2]
                w6, w7, w8 = w[2, 0], w[2, 1], w[2, 2]
                for i in range(len(total)):
                    above = w0 * up[i] + w1 * up[i + 1] + w2 * up[i + 2]
                    level = w3 * row[i] + w4 * row[i + 1] + w5 * row[i + 2]
                    below = w6 * down[i] + w7 * down[i + 1] + w8 * down[i + 2]
                    total[i] += above + level + below
            for i in range(len(total)):
                total[i] = max(np.rint(total[i] * FRACTIONS) / FRACTIONS, floor)
            for y in range(rows):
                row = total[y * pitch :]
                for x in range(cols):
                    out[image, f, y, x] = row[x]
