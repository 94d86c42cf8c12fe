"""Counts of what crosses between the host and the emulated device."""

from collections import Counter

# "launches", "uploads", "downloads", "uploaded bytes" and "downloaded bytes". Launches are those of
# gpucad's own kernels, and a reduction to one number counts as a download.
TRAFFIC = Counter()


def count(direction, array):
    TRAFFIC.update({f"{direction}s": 1, f"{direction}ed bytes": array.nbytes})
