"""Reducing a level set's interior to one solid lesion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpucad.arrays import Array

if TYPE_CHECKING:
    from gpucad.backend import Backend


def solid_lesion(inside: Array, backend: Backend) -> Array:
    """Keep each grid's largest component and fill its holes. Ties go to the first cell.

    ``inside`` is boolean (grids, slices, rows, cols), and false along each grid's border.
    """
    xp = backend.xp
    labels = _label(inside, backend)
    sizes = xp.bincount(labels.ravel())
    sizes[0] = 0
    largest = labels[xp.arange(len(labels)), sizes.take(labels).argmax(axis=1)]
    lesion = (labels == largest[:, None]).reshape(inside.shape) & inside
    around = _label(~lesion, backend)
    return (around != around[:, :1]).reshape(inside.shape)


def _label(cells: Array, backend: Backend) -> Array:
    """Label all grids in one call, stacked on their first axis: (grids, cells)."""
    _, slices, rows, cols = cells.shape
    stacked = cells.reshape((-1, cols) if slices == 1 else (-1, rows, cols))
    return backend.label(stacked, connectivity=1).reshape(len(cells), -1)
