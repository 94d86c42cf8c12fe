import numpy as np
import pytest
from matplotlib import pyplot

import gpucad
from gpucad.phantoms import phantom, speckle


@pytest.fixture(autouse=True)
def _no_window():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_each_label_of_a_volume_gets_a_row_of_three_planes(outlines_model):
    z, y, x = np.indices((24, 80, 120)) * np.reshape([0.5, 0.2, 0.2], (3, 1, 1, 1))
    balls = [(z - 6) ** 2 + (y - 7) ** 2 + (x - at) ** 2 < r**2 for at, r in ((6, 4), (17, 2.5))]
    figure = gpucad.plot_lesions(
        speckle(z.shape),
        balls[0] * 3 + balls[1] * 10,
        model=outlines_model,
        spacing=(0.5, 0.2, 0.2),
    )
    for row, label, diameter in zip(figure.subfigs, (3, 10), (8, 5), strict=True):
        assert row.get_suptitle().startswith(f"Lesion {label}: ")
        assert len(row.axes) == 3
        for axes in row.axes:
            bar = np.ptp(axes.lines[0].get_xdata()) / float(axes.texts[0].get_text().split()[0])
            sizes = np.ptp(axes.patches[0].get_xy(), axis=0) / bar
            assert sizes == pytest.approx([diameter] * 2, abs=0.6)


def test_a_searched_image_gets_a_row_for_each_lesion_found(outlines_model):
    image = phantom("benign", 0, shape=(3, 128, 128), size=(3, 0.4, 0.4)).pixels[1]
    found = gpucad.find_lesions(image, model=outlines_model)
    assert len(gpucad.plot_lesions(image, model=outlines_model).axes) == max(len(found), 1)
