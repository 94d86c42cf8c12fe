"""Each kernel against an independent reference on both backends, and the backends' bits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu

from gpucad.batch_layout import layout
from gpucad.segmentation import steps
from gpucad.segmentation.contour import solid_lesion
from gpucad.segmentation.steps import IMAGE
from gpucad.segmentation.windows import Grid, Window, sample

SHAPES = [(2, 1, 19, 23), (2, 7, 9, 12)]
SCALES = np.array([[0.3, 1, 0.7], [1, 0.5, 0.9]], np.float32)
SEEDS = st.integers(0, 2**32 - 1)


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def on(backend, step, *arrays, then=()):
    return backend.to_host(step(*map(backend.to_device, arrays), *then))


@pytest.mark.parametrize("shape", SHAPES)
def test_diffusion_follows_perona_and_malik(backend, shape):
    grids = noise(shape)
    expected = grids.astype(float)
    for _ in range(5):
        change = 0
        for axis in (1, 2, 3):
            scale = SCALES[:, axis - 1, None, None, None]
            slope = np.diff(expected, axis=axis) * scale
            flux = slope / (1 + (slope / 30) ** 2)
            change += np.diff(flux, axis=axis, prepend=0, append=0) * scale
        expected += 0.15 * change
    diffused = on(backend, backend.diffuse, grids, then=(SCALES, 30.0, 0.15, 5))
    assert np.abs(diffused - expected).max() < 0.52


@pytest.mark.parametrize("length", [1, 3, 5, 7])
def test_sticks_keep_the_brightest_mean(backend, length):
    grids, offsets = noise((2, 2, 11, 14)), steps.stick_offsets(length)
    means = []
    for stick in offsets:
        footprint = np.zeros((1, 1, length, length))
        footprint[0, 0, *(stick + length // 2).T] = 1 / length
        means.append(ndimage.correlate(grids.astype(float), footprint, mode="nearest"))
    assert len({mean.tobytes() for mean in means}) == max(2 * length - 2, 1)
    filtered = on(backend, backend.sticks, grids, then=(offsets,))
    np.testing.assert_array_equal(filtered, np.rint(np.max(means, axis=0)))


@given(SEEDS)
def test_otsu_splits_where_scikit_image_does(cpu, seed):
    grids = noise((3, 1, 20, 20), seed) // 2 + noise((3, 1, 20, 1), seed + 1) // 128 * 100
    means = steps.otsu(steps.histograms(grids, cpu), cpu)
    for grid, low, high in zip(grids, *means, strict=True):
        dark = grid <= threshold_otsu(grid)
        assert (low, high) == pytest.approx((grid[dark].mean(), grid[~dark].mean()))


def test_coarse_cells_are_block_means(backend):
    pixels = noise((12, 30, 40))
    window = Window(pixels, np.s_[2:10, 3:27, 5:35], (1, 1, 1))
    (grid,) = backend.to_host(sample([window], Grid((6, 10, 8), (1, 1, 1)), backend))
    expected = pixels.reshape(6, 2, 10, 3, 8, 5).mean(axis=(1, 3, 5))
    np.testing.assert_array_equal(grid, np.floor(expected + 0.5))


def test_fine_cells_interpolate_and_edges_repeat(backend):
    pixels = noise((1, 9, 9))
    window = Window(pixels, np.s_[0:1, 0:4, 1:9], (1, 1, 1))
    grid = backend.to_host(sample([window], Grid((1, 24, 24), (0, 4, 4)), backend))[0, 0]
    centres = (np.arange(24) - 3.5) / 16
    places = np.meshgrid(4 * centres - 0.5, 1 + 8 * centres - 0.5, indexing="ij")
    expected = ndimage.map_coordinates(pixels[0], places, float, order=1, mode="nearest")
    np.testing.assert_array_equal(grid, np.floor(expected + 0.5))


def test_painting_interpolates_trilinearly(backend):
    phi = np.random.default_rng(0).standard_normal((2, 8, 8, 8), np.float32)
    shapes = [(3, 17, 40), (11, 5, 6)]
    masks = on(backend, backend.paint, phi, then=((1, 1, 1), layout(np.array(shapes))))
    values = []
    for grid, shape in zip(phi, shapes, strict=True):
        places = np.meshgrid(*((np.arange(n) + 0.5) * 6 / n + 0.5 for n in shape), indexing="ij")
        values.extend(ndimage.map_coordinates(grid, places, order=1).ravel())
    # Positions are rounded to 1/256 cell, which can change the sign of a value next to zero.
    clear = np.abs(values) > 0.03
    np.testing.assert_array_equal(masks[clear], np.less(values, 0)[clear])


def radius_after(backend, shape, scales, radius, speed, curvature, time):
    """Evolve a circle or sphere, and measure its radius along each axis of more than one cell."""
    axes = [(np.arange(n) - n // 2) / scale for n, scale in zip(shape, scales, strict=True)]
    phi = (np.sqrt(sum(a * a for a in np.ix_(*axes))) - radius).astype(np.float32)[None]
    count = int(np.ceil(time / steps.time_step(curvature, 2 + (shape[0] > 1))))
    settings = np.float32([scales]), curvature, time / count, count, count
    (phi,) = on(backend, backend.evolve, phi, np.full_like(phi, speed), phi < np.inf, then=settings)
    k, j, i = (n // 2 for n in shape)
    rays = zip((phi[k:, j, i], phi[k, j:, i], phi[k, j, i:]), scales, strict=True)
    return [np.interp(0, ray, np.arange(len(ray)) / scale) for ray, scale in rays if len(ray) > 1]


@pytest.mark.parametrize("time", [10.0, 30.0, 50.0])
def test_a_circle_shrinks_under_curvature_as_the_formula_says(cpu, time):
    radii = radius_after(cpu, (1, 35, 35), (1, 1, 1), 12, 0, 1.0, time)
    np.testing.assert_allclose(radii, np.sqrt(12**2 - 2 * time), atol=0.03)


def test_a_sphere_stays_round_on_unequal_spacing(cpu):
    radii = radius_after(cpu, (15, 21, 29), (0.5, 0.7, 1), 10, 0, 1.0, 9.0)
    np.testing.assert_allclose(radii, np.sqrt(10**2 - 4 * 9), atol=0.06)


@pytest.mark.parametrize("speed", [-0.5, 1.0])
def test_a_front_moves_at_its_speed(backend, speed):
    radii = radius_after(backend, (1, 37, 37), (1, 1, 1), 10, speed, 0.0, 5.0)
    np.testing.assert_allclose(radii, 10 + 5 * speed, atol=0.01)


def test_a_grid_stops_once_converged_while_its_neighbour_runs_on(backend):
    phi = np.tile(np.arange(30, dtype=np.float32) - 4.5, (2, 1, 30, 1))
    speed = np.float32([0.01, 1])[:, None, None, None] * np.ones_like(phi)
    settings = np.ones((2, 3), "f4"), 0, 0.5, 12, 3
    evolved = on(backend, backend.evolve, phi, speed, phi < np.inf, then=settings)
    moved = (phi - evolved)[:, 0, 15, 20]
    np.testing.assert_allclose(moved, [3 * 0.5 * 0.01, 12 * 0.5], atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_level_set_moves_only_within_its_band(backend, shape):
    phi = np.float32(np.indices(shape)[2:].sum(axis=0) - 9.5)
    square = np.ones((1, 3 if shape[1] > 1 else 1, 3, 3), bool)
    near = [ndimage.binary_dilation(side, square, 2) for side in (phi < 0, phi > 0)]
    band = near[0] & near[1]
    parameters = replace(IMAGE, band=2)
    moved = on(backend, steps.level_set, phi, np.ones_like(phi), then=(SCALES, parameters, backend))
    inner = np.s_[:, 1:-1, 1:-1, 1:-1] if shape[1] > 1 else np.s_[:, :, 1:-1, 1:-1]
    np.testing.assert_array_equal((moved != phi)[inner], band[inner])


def test_clean_up_keeps_the_first_largest_piece_and_fills_it(backend):
    inside = np.zeros((3, 1, 7, 12), bool)
    inside[:2, 0, 2:5, 1:4] = inside[:2, 0, 1:4, 6:9] = True
    inside[:2, 0, 3, 2] = inside[:2, 0, 2, 7] = False
    inside[1, 0, 5, 1] = True
    expected = np.zeros_like(inside)
    expected[0, 0, 1:4, 6:9] = expected[1, 0, 2:5, 1:4] = expected[1, 0, 5, 1] = True
    np.testing.assert_array_equal(on(backend, solid_lesion, inside, then=(backend,)), expected)


@settings(max_examples=5)
@given(SEEDS, st.sampled_from([1, 3, 6]), st.integers(3, 20), st.integers(3, 20))
def test_float_kernels_give_the_same_bits_on_both_backends(cpu, cuda, seed, slices, rows, cols):
    rng = np.random.default_rng(seed)
    shape = 2, slices, rows, cols
    phi, speed = rng.uniform(-1, 1, (2, *shape)).astype(np.float32)
    parameters = replace(IMAGE, level_set_steps=9, patience=1)

    def results(backend):
        return [
            on(backend, steps.diffuse, noise(shape, seed), then=(SCALES, parameters, backend)),
            on(backend, steps.level_set, phi, speed, then=(SCALES, parameters, backend)),
        ]

    for ours, theirs in zip(results(cpu), results(cuda), strict=True):
        np.testing.assert_array_equal(ours, theirs)
