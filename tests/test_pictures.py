import base64
import io
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from gpucad.archive.scans import Scan
from gpucad.phantoms import speckle
from gpucad.pictures import draw_lesion, draw_scan, lesion_planes


def views(drawn):
    return json.loads(drawn)


def grey(view):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(view["jpeg"]))))


def outline_size(view):
    """The outline's width and height, by the picture's own scale bar."""
    points = np.reshape(re.findall(r"-?\d+", view["outline"]), (-1, 2)).astype(int).cumsum(axis=0)
    return np.ptp(points, axis=0) / view["bar"] * float(view["barText"].split()[0])


def test_each_plane_of_a_ball_is_round_by_its_scale_bar():
    spacing = (0.5, 0.1, 0.2)
    z, y, x = np.ogrid[-5:5:21j, -5:5:101j, -5:5:51j]
    scan = Scan(np.zeros((60, 400, 200), np.uint8), spacing)
    planes = views(draw_lesion(scan, (20, 90, 70), z**2 + y**2 + x**2 < 25))
    assert len(planes) == 3
    for view in planes:
        assert view["barText"].endswith(" mm")
        assert outline_size(view) == pytest.approx([10, 10], abs=0.6)


def test_a_cine_has_one_plane_and_no_millimetres_without_spacing():
    scan = Scan(np.zeros((9, 100, 100), np.uint8), is_cine=True)
    (view,) = views(draw_lesion(scan, (2, 10, 10), np.ones((3, 20, 30), bool)))
    assert view["barText"].endswith(" px")
    assert outline_size(view) == pytest.approx([30, 20], abs=0.5)


def test_the_shadow_behind_a_lesion_is_shown():
    rows = np.broadcast_to(np.arange(250, dtype=np.uint8)[:, None], (1, 250, 250))
    (plane,) = lesion_planes(Scan(rows), (0, 60, 100), np.ones((1, 50, 50), bool))
    assert plane.pixels.min() < 50
    assert plane.pixels.max() >= 150


@given(st.integers(0, 10**6))
def test_a_plane_cuts_the_lesion_where_it_is_largest(seed):
    rng = np.random.default_rng(seed)
    corner = tuple(rng.integers(0, 12, 3).tolist())
    mask = rng.random(rng.integers(1, 9, 3)) < 0.6
    mask[0, 0, 0] = True
    pixels = np.zeros((20, 20, 20), np.uint8)
    pixels[tuple(map(slice, corner, np.add(corner, mask.shape)))] = mask
    for axis, plane in enumerate(lesion_planes(Scan(pixels, (0.7, 0.1, 0.3)), corner, mask)):
        assert np.array_equal(plane.pixels, plane.masks[0])
        assert plane.pixels.sum() == max(section.sum() for section in np.moveaxis(mask, axis, 0))


def test_nothing_outside_the_tissue_is_shown():
    tissue = np.tri(120, dtype=bool)
    scan = Scan(np.where(tissue, 60, 255).astype(np.uint8)[None].repeat(5, 0), tissue=tissue)
    for view in views(draw_lesion(scan, (1, 40, 30), np.ones((3, 30, 30), bool))):
        assert 50 < grey(view).max() < 100
    for view in views(draw_scan(scan)):
        assert 50 < grey(view).max() < 100


@pytest.mark.parametrize("shade", [0, 70])
def test_a_name_on_the_border_is_not_shown(shade):
    frame = Image.new("L", (300, 260), shade)
    frame.paste(Image.fromarray(speckle((1, 200, 240))[0] // 2), (30, 40))
    for place in ((60, 22), (60, 244)):
        ImageDraw.Draw(frame).text(place, "WINTERBOTTOM ADA 1961-02-03", fill=255)
    scan = Scan(np.asarray(frame)[None])
    for drawn in (draw_lesion(scan, (0, 44, 80), np.ones((1, 130, 140), bool)), draw_scan(scan)):
        assert 80 < grey(views(drawn)[0]).max() < 160


@pytest.mark.parametrize(("shade", "size"), [(0, 11), (0, 18), (30, 11)])
def test_a_name_beside_a_fan_is_not_shown_and_the_whole_fan_is(shade, size):
    rows, cols = np.indices((300, 420))
    fan = (abs(cols - 210) < 0.7 * rows + 12) & (np.hypot(rows, cols - 210) < 299)
    clean = np.where(fan, speckle((1, 300, 420))[0] // 2 + 20, shade).astype(np.uint8)
    frame = Image.fromarray(clean.copy())
    for place in ((20, 10), (275, 20), (30, 60)):
        ImageDraw.Draw(frame).text(place, "ADA WINTER", fill=255, font_size=size)
    for draw in (draw_scan, lambda scan: draw_lesion(scan, (0, 90, 130), np.ones((1, 150, 160)))):
        named, plain = (grey(views(draw(Scan(np.asarray(p)[None])))[0]) for p in (frame, clean))
        assert named.max() < 160
        assert (named > 55).sum() == pytest.approx((plain > 55).sum(), rel=0.03)
