"""Finding copies of one picture by their fingerprints: resized, recompressed, mirrored or turned.

Fingerprints are sorted many times, each time by other bits, and only neighbours in an order are
compared. Copies agree in a run of bits somewhere, so they meet, and the time grows as n log n.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpucad.archive.fingerprints import FREQUENCIES
from gpucad.arrays import Integers, Mask
from gpucad.atomic import atomic_path

# The images whose diagnoses the shipped appearance network learnt from: a fingerprint a line.
FITTED_ON = Path(__file__).parents[1] / "networks" / "fitted_on.txt"

_BYTES = FREQUENCIES**2 // 8
_FINGERPRINT = f"[0-9a-f]{{{2 * _BYTES}}}"
# Of 256 bits. Copies of real scans differ in up to about 30, and other scans in 80 or more.
_MOST_DIFFERENT_BITS = 48
_NEIGHBOURS = 2


def copy_sets(fingerprints: Sequence[str]) -> Integers:
    """Number the fingerprints so that copies share a number. A blank one has its own."""
    texts = pd.Series(fingerprints, dtype="str")
    known = texts.str.fullmatch(_FINGERPRINT).to_numpy(bool)
    numbers = np.arange(len(texts))
    if known.any():
        which, distinct = pd.factorize(texts[known], sort=True)
        packed = np.frombuffer(bytes.fromhex("".join(distinct.tolist())), np.uint8)
        sets = connected_sets(len(distinct), *_close_pairs(packed.reshape(-1, _BYTES)))
        numbers[known] = len(texts) + sets[which]
    return numbers


def has_copy(fingerprints: Sequence[str], among: Sequence[str]) -> Mask:
    """Mark the fingerprints that have a copy among the others."""
    if not among:
        return np.zeros(len(fingerprints), bool)
    sets = copy_sets([*fingerprints, *among])
    return np.isin(sets[: len(fingerprints)], sets[len(fingerprints) :])


def connected_sets(count: int, heads: Integers, tails: Integers) -> Integers:
    """Number the sets of items that links from heads to tails join, in order of first item."""
    links = coo_array((np.ones(len(heads)), (heads, tails)), shape=(count, count))
    return pd.factorize(connected_components(links, directed=False)[1])[0].astype(np.int64)


def read_fitted_on() -> list[str]:
    """Return the fingerprints of the images whose diagnoses the shipped network learnt from."""
    return FITTED_ON.read_text(encoding="ascii").split()


def write_fitted_on(fingerprints: Iterable[str]) -> None:
    """Record the images whose diagnoses the shipped network learnt from."""
    lines = "".join(f"{text}\n" for text in sorted(set(fingerprints) - {""}))
    with atomic_path(FITTED_ON) as draft:
        draft.write_text(lines, encoding="ascii", newline="\n")


def _close_pairs(packed: np.typing.NDArray[np.uint8]) -> tuple[Integers, Integers]:
    """Return pairs of rows that are copies: enough of them to join each set."""
    turned = _symmetries(packed)
    words = turned.view(np.uint64)
    places = np.arange(len(turned), dtype=np.uint64)
    heads, tails = [], []
    for start in range(0, _BYTES, 2):
        bits = turned.take(range(start, start + 4), axis=1, mode="wrap").view(">u4")[:, 0]
        keys = np.sort(bits.astype(np.uint64) << np.uint64(32) | places)
        order = keys.astype(np.uint32).astype(np.int64)
        ordered = words.take(order, axis=0)
        for gap in range(1, 1 + _NEIGHBOURS):
            differences = np.bitwise_count(ordered[gap:] ^ ordered[:-gap])
            close = np.flatnonzero(sum(differences.T.astype(np.int16)) <= _MOST_DIFFERENT_BITS)
            heads.append(order[close] % len(packed))
            tails.append(order[close + gap] % len(packed))
    return np.concatenate(heads), np.concatenate(tails)


def _symmetries(packed: np.typing.NDArray[np.uint8]) -> np.typing.NDArray[np.uint8]:
    """Stack the fingerprints of the pictures as they are, and in their seven other orientations.

    Mirroring a picture negates its odd frequencies along that axis.
    """
    squares = np.unpackbits(packed, axis=1).reshape(-1, FREQUENCIES, FREQUENCIES)
    transposed = np.packbits(squares.transpose(0, 2, 1).reshape(len(packed), -1), axis=1)
    down, across = np.indices((FREQUENCIES, FREQUENCIES)) % 2
    mirrors = [np.packbits(odd) for odd in (0 * down, down, across, down ^ across)]
    return np.vstack([side ^ mirror for side in (packed, transposed) for mirror in mirrors])
