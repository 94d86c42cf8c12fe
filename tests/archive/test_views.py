import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scan_files import AFFINE, dicom, region, save
from scipy import ndimage

from gpucad.archive import lines
from gpucad.archive.reader import read
from gpucad.archive.scans import Scan
from gpucad.archive.views import crop, find_views, view_of


def tissue(seed=0, shape=(120, 160)):
    """Echoes blurred over a few pixels, as a beam blurs them."""
    echoes = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), (1.2, 2.5))
    return (110 + 30 * echoes / echoes.std()).clip(1, 254).astype(np.uint8)


def on_screen(picture, shade):
    screen = Image.fromarray(np.pad(picture, ((60, 70), (90, 50)), constant_values=shade))
    draw, ink = ImageDraw.Draw(screen), 255 if shade < 128 else 0
    draw.rectangle((0, 0, screen.width, 30), fill=(shade + 40) % 256)
    draw.text((5, 8), "WINTERBOTTOM ADA 1961-02-03 L12-5", ink, font_size=14)
    draw.text((5, 60), "Gain 54\nDR 60\nFR 32 Hz\nD 4.0 cm", ink, font_size=14)
    screen = np.array(screen)
    screen[70:170, -30:-20] = np.linspace(255, 0, 100)[:, None]
    screen[-50:-10, 10:60] = picture[::3, ::3][:40, :50]
    return screen


def bounds(pixels, **facts):
    views = find_views(Scan(pixels if pixels.ndim == 3 else pixels[None], **facts))
    return [(v.rows.start, v.rows.stop, v.cols.start, v.cols.stop) for v in views]


def shown(frame):
    scan = Scan(frame[None])
    return [crop(scan, view).pixels[0] for view in find_views(scan)]


@given(st.integers(0, 255), st.tuples(*[st.integers(0, 60)] * 4), st.integers(0, 3))
def test_a_border_of_any_shade_and_width_is_cut_off_exactly(shade, widths, turns):
    picture = np.rot90(tissue(), turns)
    (found,) = shown(np.pad(picture, (widths[:2], widths[2:]), constant_values=shade))
    np.testing.assert_array_equal(found, picture)


@given(st.integers(0, 255), st.integers(0, 3))
def test_an_interface_with_text_a_grey_bar_and_a_thumbnail_is_cut_off_exactly(shade, turns):
    (found,) = shown(np.rot90(on_screen(tissue(), shade), turns))
    np.testing.assert_array_equal(found, np.rot90(tissue(), turns))


@pytest.mark.parametrize("shade", [0, 45, 255])
@pytest.mark.parametrize("fault", ["jpeg", "noise"])
def test_an_interface_that_is_not_quite_flat(shade, fault):
    screen = on_screen(tissue(), shade)
    if fault == "jpeg":
        Image.fromarray(screen).save(file := io.BytesIO(), "JPEG", quality=80)
        screen = np.asarray(Image.open(file))
    else:
        hiss = np.random.default_rng(0).integers(-2, 3, screen.shape)
        screen = (screen + hiss).clip(0, 255).astype(np.uint8)
    np.testing.assert_allclose(bounds(screen), [(60, 180, 90, 250)], atol=2)


@pytest.mark.parametrize("gap", [0, 1, 10])
@pytest.mark.parametrize("turns", [0, 1])
def test_two_views_are_apart(gap, turns):
    frame = np.hstack([tissue(1), np.zeros((120, gap), np.uint8), tissue(2)])
    found = shown(np.pad(frame.T if turns else frame, 20, constant_values=200))
    np.testing.assert_array_equal(found, [tissue(n).T if turns else tissue(n) for n in (1, 2)])


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("kind", ["far field", "band", "shadow", "faint", "box", "line", "blank"])
def test_dark_tissue_and_drawn_lines_are_never_cut(kind, turns):
    picture, rows, cols = tissue().astype(float), *np.ogrid[:120, :160]
    gain = {
        "far field": np.clip((70 - rows) / 30, 0, 1) ** 4,
        "band": np.clip((abs(rows - 60) - 5) / 20, 0, 1) ** 4,
        "shadow": np.clip((abs(cols - 80) - 5) / 20, 0, 1) ** 4,
        "faint": 0.12,
        "blank": 0,
    }
    picture = (picture * gain.get(kind, 1)).astype(np.uint8)
    if kind == "box":
        picture[20:100, [80, 150]] = picture[[20, 100], 80:150] = 255
    if kind == "line":
        picture[:, 50] = 255
    picture = np.rot90(picture, turns)
    for frame in (picture, np.pad(picture, 9, constant_values=255))[: 1 + (kind != "blank")]:
        (found,) = shown(frame)
        np.testing.assert_array_equal(found, picture)


def test_a_volume_keeps_tissue_that_only_a_few_slices_show():
    volume = np.zeros((40, 140, 200), np.uint8)
    volume[:, 10:130, 10:100] = tissue()[:, :90]
    volume[1, 10:130, 130:190] = tissue()[:, 100:]
    assert bounds(volume) == [(10, 130, 10, 190)]
    assert bounds(volume, is_cine=True) == [(10, 130, 10, 100), (10, 130, 130, 190)]


def test_each_region_of_a_header_is_a_view_with_its_own_zoom(tmp_path):
    frame = np.hstack([tissue(1), np.pad(tissue(2)[10:], ((10, 0), (0, 0)))])
    regions = [region(0, 0, 159, 119), region(160, 0, 319, 119, delta=(0.01, 0.01))]
    scan = read(save(dicom(frame[None], SequenceOfUltrasoundRegions=regions), tmp_path / "a"))
    left, right = views = find_views(scan)
    assert (left.spacing[1:], crop(scan, right).spacing[1:]) == ((0.3, 0.2), (0.1, 0.1))
    np.testing.assert_array_equal(crop(scan, right).pixels[0], tissue(2)[10:])
    assert [view_of(views, 5, x) for x in (-3, 100, 200)] == [left, left, right]


def test_a_cropped_view_stays_in_its_place():
    scan = Scan(np.pad(tissue(), ((7, 0), (9, 0)))[None], affine=AFFINE)
    np.testing.assert_allclose(crop(scan, *find_views(scan)).affine[:, 3], AFFINE @ [9, 7, 0, 1])


@pytest.mark.parametrize("seed", range(20))
def test_the_passes_over_lines_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    picture = rng.integers(0, rng.choice([2, 20, 256]), rng.integers(6, 129, 2), np.uint8)
    for part in picture, picture.T, picture[::-1, ::3], picture[:, :2]:
        values = part.astype(int)
        for gap, share in (1, 0.7), (5, 0.5):
            steps = np.sort(np.abs(values[gap:] - values[:-gap]), axis=1)
            expected = steps[:, int(share * part.shape[1])]
            assert np.array_equal(lines.step_quantiles(part, gap, share), expected)
        assert lines.unevenness(part) == np.quantile(np.abs(values - np.median(values)), 0.75)
        assert lines.has_blank(part) == (np.ptp(part, axis=1) == 0).any()
