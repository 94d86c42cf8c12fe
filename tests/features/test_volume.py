"""The 3D features, against their definitions and against solids of known shape."""

from dataclasses import replace
from math import pi

import numpy as np
import pytest
import volume_reference as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gpucad.features.volume.measure import measure_solids
from gpucad.features.volume.voxels import Solid, to_voxels
from gpucad.phantoms import speckle

CUBIC = (0.25, 0.25, 0.25)
ABUS = (0.475, 0.073, 0.2)
SHAPE = ("deficit", "solidity", "extent", "sphericity", "elongation", "flatness")
SEEDS = st.integers(0, 2**32)


def solid(pixels, mask, spacing=CUBIC, tissue=None):
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    return Solid(pixels, mask[box], tuple(side.start for side in box), spacing, tissue)


def blob(shape, seed, smoothness=1.5):
    """A region with holes and several pieces, which touches the scan's edges."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), smoothness)
    return noise > np.median(noise)


def small_solid(seed, spacing=CUBIC):
    shape = np.random.default_rng(seed).integers(15, 20, 3) * np.divide(CUBIC, spacing)
    shape = tuple(shape.astype(int))
    mask = blob(shape, seed)
    mask[: shape[0] // 5] = mask[:, :, -shape[2] // 5 :] = False
    return solid(speckle(shape, seed), mask, spacing)


def shape_of(inside, side_mm, backend, spacing=CUBIC):
    """Measure the solid that a function of z, y and x in mm describes."""
    lines = [np.arange(-side_mm / 2 - 1, side_mm / 2 + 1, step) + step / 2 for step in spacing]
    mask = inside(*np.meshgrid(*lines, indexing="ij"))
    (row,) = measure_solids([solid(np.full(mask.shape, 9, np.uint8), mask, spacing)], backend)
    return dict(zip(SHAPE, row[56:], strict=True))


def test_every_feature_follows_its_definition(backend):
    pixels, mask = speckle((17, 21, 24)), blob((17, 21, 24), 0)
    pixels[5:12, 5:12, 5:12] = 0
    counted = np.pad(mask[4:-4, 4:-4, 4:-4], 4)
    (row,) = measure_solids([solid(pixels, mask)], backend)
    np.testing.assert_allclose(row[:18], list(reference.lbp(pixels, counted).values()), 1e-3)
    np.testing.assert_allclose(row[18:44], list(reference.laws(pixels, counted).values()), 2e-5)
    expected = reference.autocovariance(pixels, counted) | reference.shape(mask)
    np.testing.assert_allclose(row[44:], list(expected.values()), 1e-9)


@pytest.mark.parametrize("kind", ["noise", "checks", "flat"])
def test_laws_sums_hold_across_bands_and_at_their_largest(cpu, kind):
    shape = (11, 150, 13)
    pixels = {
        "noise": np.random.default_rng(0).integers(0, 256, shape),
        "checks": np.indices(shape).sum(axis=0) % 2 * 255,
        "flat": np.full(shape, 255),
    }[kind].astype(np.uint8)
    (row,) = measure_solids([solid(pixels, np.ones(shape, bool))], cpu)
    expected = reference.laws(pixels, np.pad(np.ones((3, 142, 5), bool), 4))
    np.testing.assert_allclose(row[18:44], list(expected.values()), 2e-5)


@settings(max_examples=10)
@given(SEEDS, st.tuples(*[st.floats(0.07, 0.8)] * 3))
def test_voxels_average_what_they_cover(cpu, seed, spacing):
    one = small_solid(seed % 1000, spacing)
    voxels = to_voxels([one], cpu)
    grey = reference.resampled(one.pixels, one.corner, one.mask.shape, spacing, "edge")
    shares = reference.resampled(one.mask, (0, 0, 0), one.mask.shape, spacing, "constant")
    inner = (slice(4, -4),) * 3
    near = ndimage.maximum_filter(voxels.counted[0], 9)
    assert abs(voxels.grey[0] - grey)[near].max(initial=0) < 1.25
    decided = abs(shares - 0.5) > 0.01
    np.testing.assert_array_equal(voxels.region[0][decided], shares[decided] > 0.5)
    assert voxels.region[0][inner].sum() == voxels.region.sum()


@given(SEEDS, st.sampled_from([0.5, 1, 3]))
def test_shape_equals_that_of_the_whole_mesh(cpu, seed, smoothness):
    mask = np.pad(blob((9, 12, 14), seed, smoothness), 4)
    (row,) = measure_solids([solid(np.zeros(mask.shape, np.uint8), mask)], cpu)
    np.testing.assert_allclose(row[56:], list(reference.shape(mask).values()), 1e-9, 1e-9)


@pytest.mark.parametrize(("spacing", "sphericity"), [(CUBIC, 0.92), (ABUS, 0.90)])
def test_a_ball(cpu, spacing, sphericity):
    found = shape_of(lambda z, y, x: z * z + y * y + x * x <= 49, 14, cpu, spacing)
    # A mesh of whole voxels has steps, so by IBSI's definition no ball reaches 1.
    assert found.pop("sphericity") == pytest.approx(sphericity, abs=0.015)
    assert found.pop("deficit") < 0.05 * 4 / 3 * pi * 7**3
    expected = {"solidity": 1, "extent": pi / 6, "elongation": 1, "flatness": 1}
    assert found == pytest.approx(expected, rel=0.045)


@pytest.mark.parametrize("spacing", [CUBIC, ABUS])
def test_a_tilted_ellipsoid(cpu, spacing):
    turn = Rotation.from_rotvec([0.4, -0.7, 0.9]).as_matrix()

    def inside(*place):
        return ((np.stack(place, axis=-1) @ turn / [8, 5, 3]) ** 2).sum(axis=-1) <= 1

    found = shape_of(inside, 16, cpu, spacing)
    assert (found["elongation"], found["flatness"]) == pytest.approx((5 / 8, 3 / 8), rel=0.01)


def test_a_brick_with_and_without_a_cavity(cpu):
    def brick(z, y, x):
        return (abs(z) < 4) & (abs(y) < 6) & (abs(x) < 8)

    found = shape_of(brick, 16, cpu)
    sphericity = (36 * pi * (8 * 12 * 16) ** 2) ** (1 / 3) / (2 * (8 * 12 + 12 * 16 + 16 * 8))
    expected = dict(zip(SHAPE, (0, 1, 1, sphericity, 12 / 16, 8 / 16), strict=True))
    assert found == pytest.approx(expected, rel=0.02)
    hollow = shape_of(lambda z, y, x: brick(z, y, x) & (z * z + y * y + x * x > 9), 16, cpu)
    assert hollow["deficit"] == pytest.approx(4 / 3 * pi * 3**3, rel=0.01)


def test_a_sheet_one_voxel_thick_is_flat(cpu):
    found = shape_of(lambda z, y, x: (abs(z - 0.125) < 0.1) & (abs(y) < 2) & (abs(x) < 4), 8, cpu)
    assert (found["flatness"], found["solidity"]) == (0, 1)


def test_backends_and_batches_give_the_same_bits(cpu, cuda, monkeypatch):
    solids = [small_solid(1, ABUS), small_solid(2), small_solid(3, (0.3, 0.1, 0.4))]
    tissue = np.ones(solids[1].pixels.shape[1:], bool)
    tissue[0, 0] = False
    solids[1] = replace(solids[1], tissue=tissue)
    solids.append(replace(solids[1], mask=np.ones((1, 2, 2), bool)))
    expected = measure_solids(solids, cpu)
    assert np.isnan(expected).any(axis=1).tolist() == [False, False, False, True]
    np.testing.assert_array_equal(measure_solids(solids, cuda), expected)
    monkeypatch.setattr(cuda, "BATCH_VOXELS", 1)
    resident = [replace(one, pixels=cuda.to_device(one.pixels)) for one in solids[::3]]
    np.testing.assert_array_equal(measure_solids(resident, cuda), expected[::3])


def test_launches_and_copies_do_not_grow_with_lesions(cuda, traffic):
    cube = solid(speckle((13, 13, 13)), np.pad(np.ones((5, 5, 5), bool), 4))
    counts = []
    for lesions in (1, 3):
        traffic.clear()
        measure_solids([cube] * lesions, cuda)
        counts.append([traffic[kind] for kind in ("launches", "uploads", "downloads")])
    assert counts[0] == counts[1]


@pytest.mark.parametrize("axis", range(3))
def test_a_mirrored_scan_gives_the_same_texture(cpu, axis):
    one = small_solid(5, ABUS)
    corner = list(one.corner)
    corner[axis] = one.pixels.shape[axis] - corner[axis] - one.mask.shape[axis]
    mirrored = Solid(np.flip(one.pixels, axis), np.flip(one.mask, axis), tuple(corner), ABUS)
    first, second = measure_solids([one, mirrored], cpu)
    np.testing.assert_allclose(first[:56], second[:56], 1e-12, equal_nan=False)
    np.testing.assert_allclose(first[56:], second[56:], 0.02)


def test_texture_reads_nothing_under_an_overlay(cpu):
    pixels, mask = (
        speckle((16, 60, 40)),
        np.pad(np.ones((10, 50, 30), bool), [(3, 3), (5, 5), (5, 5)]),
    )
    tissue = np.ones(pixels.shape, bool)
    tissue[7:9, 20:26, 10:14] = False
    painted = np.where(tissue, pixels, np.uint8(255))
    clean, hidden, seen = measure_solids(
        [
            solid(pixels, mask, ABUS, tissue),
            solid(painted, mask, ABUS, tissue),
            solid(painted, mask, ABUS),
        ],
        cpu,
    )
    np.testing.assert_array_equal(clean, hidden)
    assert (seen[:56] != hidden[:56]).all()
    np.testing.assert_array_equal(seen[56:], hidden[56:])
