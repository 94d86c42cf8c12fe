import numpy as np
import pytest
import texture_reference as reference
from skimage.feature import local_binary_pattern

import gpucad
from gpucad.phantoms import speckle

SCALES = [(8, 1), (16, 2), (24, 3)]
STACK = speckle((2, 75, 141))


@pytest.mark.parametrize(("points", "radius"), [*SCALES, (4, 1), (7, 2.2), (12, 1.5), (32, 4)])
def test_codes_match_the_definition(backend, points, radius):
    codes = gpucad.lbp(STACK, points, radius, backend.NAME)
    assert (codes.shape, codes.dtype) == (STACK.shape, np.uint8)
    assert (codes == [reference.lbp(image, points, radius) for image in STACK]).mean() > 0.999


@pytest.mark.parametrize(("points", "radius"), SCALES)
def test_an_exact_tie_always_sets_its_bit(cpu, points, radius):
    # Four grey levels make ties of every kind, and leave no other difference near zero.
    image = np.random.default_rng(0).integers(100, 104, (150, 150), np.uint8)
    assert (abs(reference.circle_differences(image, points, radius)) < reference.TIE).mean() > 0.05
    codes = gpucad.lbp(image, points, radius, "cpu")
    np.testing.assert_array_equal(codes, reference.lbp(image, points, radius))


@pytest.mark.parametrize("folder", ["busi/benign", "bus-uclm/images", "mmotu/images"])
@pytest.mark.parametrize(("points", "radius"), SCALES)
def test_codes_of_real_images(shared, folder, points, radius):
    image = gpucad.read(min((shared / "data" / folder).iterdir())).pixels[0, :400, :400].copy()
    codes = gpucad.lbp(image, points, radius, "cpu")
    assert (codes == reference.lbp(image, points, radius)).mean() >= 0.999
    untied = (abs(reference.circle_differences(image, points, radius)) > reference.TIE).all(axis=0)
    theirs = local_binary_pattern(image, points, radius, "uniform")
    assert (codes == theirs)[untied].mean() >= 0.999


def test_energy_maps_match_the_definition(backend):
    maps = gpucad.laws_energy(STACK, backend.NAME)
    expected = np.stack([list(reference.laws(image).values()) for image in STACK], axis=1)
    np.testing.assert_allclose(maps, expected, rtol=5e-5, atol=1e-6)


def test_maps_stay_where_the_pixels_are(cuda):
    on_device = cuda.to_device(STACK[0])
    for function in (gpucad.lbp, gpucad.laws_energy):
        result = function(on_device)
        assert isinstance(result, cuda.xp.ndarray)
        np.testing.assert_array_equal(result.get(), function(STACK[0], backend="cpu"))


@pytest.mark.parametrize(("points", "radius"), [(7.5, 1), (0, 1), (36, 1), (8, 0), (8, np.nan)])
def test_an_unsupported_circle_is_refused(points, radius):
    with pytest.raises(gpucad.InputError, match="must be"):
        gpucad.lbp(STACK, points, radius)
