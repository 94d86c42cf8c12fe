import tracemalloc
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lesion_masks import whole

import gpucad
from gpucad.archive import load
from gpucad.archive.axes import Turn
from gpucad.archive.cases import Case, LoadedCase
from gpucad.choices import Probe
from gpucad.engine.jobs import tasks_of
from gpucad.errors import CaseError
from gpucad.features.groups import FeatureGroup
from gpucad.features.recipes import FEATURE_GROUPS, RECIPES
from gpucad.features.sizes import lesion_sizes
from gpucad.lesions import Lesion, Plan, Result
from gpucad.phantoms import phantom, speckle
from gpucad.pipeline import analyse, read_cases

# How an array whose probe is at the top would be stored with its probe on each side.
STORED = {
    "top": lambda a: a,
    "bottom": lambda a: a[:, ::-1],
    "left": lambda a: a.transpose(0, 2, 1),
    "right": lambda a: a.transpose(0, 2, 1)[:, :, ::-1],
    "first": lambda a: a.transpose(1, 0, 2),
    "last": lambda a: a.transpose(1, 0, 2)[::-1],
}


def ellipsoid(shape, spacing, centre, diameters, rotation=None):
    """Mark the voxels whose centres lie in a solid. The array's corner is at 0 mm."""
    points = (np.moveaxis(np.indices(shape), 0, -1) + 0.5) * spacing - centre
    points = points if rotation is None else points @ rotation
    return np.linalg.norm(2 * points / diameters, axis=-1) < 1


@given(st.integers(0, 2**32))
def test_a_tilted_ellipsoid_has_its_diameters_volume_and_place(seed):
    rng = np.random.default_rng(seed)
    spacing, diameters = rng.uniform(0.3, 0.5, 3), np.array([16, 11, 7]) * rng.uniform(0.9, 1.1)
    shape, centre = tuple((22 / spacing).astype(int)), rng.uniform(10, 12, 3)
    mask = ellipsoid(shape, spacing, centre, diameters, np.linalg.qr(rng.normal(size=(3, 3)))[0])
    affine = np.diag([*spacing[::-1], 1])
    affine[:3, 3] = 5, -7, 100
    scan = gpucad.Scan(mask.view(np.uint8), tuple(spacing), affine=affine)
    sizes = lesion_sizes(scan, Lesion.around(mask))

    measured = [sizes[f"{name}_mm"] for name in ("long", "middle", "short")]
    assert measured == pytest.approx(diameters, abs=0.5)
    assert sizes["volume_mm3"] == pytest.approx(np.pi / 6 * diameters.prod(), rel=0.02)
    assert sizes["depth_mm"] == pytest.approx(centre[1], abs=0.05)
    place = (centre - spacing / 2)[::-1] + affine[:3, 3]
    assert [sizes[f"centre_{axis}_mm"] for axis in "xyz"] == pytest.approx(place, abs=0.05)
    for axis, marked in zip("zyx", np.nonzero(mask), strict=True):
        assert (sizes[f"{axis}0"], sizes[f"{axis}1"]) == (marked.min(), marked.max() + 1)


def test_a_cine_is_sized_in_its_largest_frame_and_from_where_the_tissue_begins():
    mask, tissue = np.zeros((3, 60, 60), bool), np.zeros((60, 60), bool)
    mask[0, 30:34, 20:24] = mask[1, 30:40, 10:50] = tissue[15:] = True
    scan = gpucad.Scan(mask.view(np.uint8), (np.nan, 0.5, 0.25), is_cine=True, tissue=tissue)
    sizes = lesion_sizes(scan, Lesion.around(mask))
    in_mm = {name: size for name, size in sizes.items() if "mm" in name}
    assert in_mm == {"long_mm": 10, "short_mm": 5, "depth_mm": 10}
    unknown = lesion_sizes(gpucad.Scan(scan.pixels), Lesion.around(mask))
    assert set(unknown) == {"x0", "y0", "x1", "y1", "z0", "z1"}


@given(st.integers(0, 2**32), st.sampled_from(get_args(Probe)), st.integers(0, 2))
def test_a_lesion_turns_with_its_scan_and_comes_back_packed(seed, probe, axis):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, rng.integers(2, 7, 3), np.uint8)
    pixels[0, 0, 0] = 255
    scan = gpucad.Scan(pixels, tissue=pixels > 99, affine=np.diag([2.0, 3, 5, 1]))
    turn, lesion = Turn.of(scan, probe, axis), Lesion.around(pixels > 240)
    turned = turn.scan(scan)
    np.testing.assert_array_equal(whole(turn.lesion(lesion), turned), turned.pixels > 240)
    np.testing.assert_array_equal(turned.tissue, turned.pixels > 99)
    x, y, z, _ = np.linalg.solve(scan.affine, turned.affine @ [1, 0, 1, 1]).round().astype(int)
    assert turned.pixels[1, 0, 1] == pixels[z, y, x]
    unpacked = Result(mask=turn.back(turn.lesion(lesion)).packed()).lesion()
    np.testing.assert_array_equal(whole(unpacked, scan), pixels > 240)


@pytest.mark.parametrize("probe", list(STORED)[1:])
def test_the_side_that_a_scan_is_stored_on_changes_no_feature_or_size(cpu, probe):
    made = phantom("malignant", 0, (7, 56, 64), size=(0.7, 0.5, 0.5))
    pixels, mask = made.pixels[:, :48], made.mask[:, :48]
    plan = Plan("mask", RECIPES["full"], masks=True)

    def result(side):
        store = STORED[side]
        order = [pixels.shape.index(size) for size in store(pixels).shape]
        scan = gpucad.Scan(store(pixels), tuple(made.spacing[axis] for axis in order))
        ((found,),) = analyse(
            [LoadedCase(scan, (Lesion.around(store(mask)),), probe=side)], plan, cpu
        )
        np.testing.assert_array_equal(whole(found.lesion(), scan), store(mask))
        return found

    upright, stored = result("top"), result(probe)
    np.testing.assert_array_equal(stored.values, upright.values)
    assert stored.facts["probe"] == probe
    for name in ("depth_mm", "long_mm", "short_mm", "volume_mm3", "spacing_y"):
        assert stored.facts[name] == pytest.approx(upright.facts[name], abs=0.011)


def test_an_image_has_no_probe_at_its_first_slice(cpu):
    case = LoadedCase(gpucad.Scan(speckle((1, 40, 40))), probe="first")
    assert analyse([case], Plan("field"), cpu)[0][0].cause == "impossible probe side"


def test_a_group_of_lesions_repeats_beside_slices_and_stands_alone(cpu, monkeypatch):
    def measure(batch, backend):
        return {"voxels": np.array([one.lesion.mask.sum() for one in batch.lesions])}

    def check(scan, lesion):
        if lesion.name == "refused":
            raise CaseError("not this one")

    group = FeatureGroup("size", ("voxels",), measure, level="lesion", check=check)
    monkeypatch.setitem(FEATURE_GROUPS, "size", group)
    first, second = np.zeros((2, 4, 40, 40), bool)
    first[:2, 10:20, 10:20] = first[1, 20:22, 10:20] = second[1:, 10:30, 22:32] = True
    masks = Lesion.around(first), Lesion.around(first, name="refused"), Lesion.around(second)
    case = LoadedCase(gpucad.Scan(speckle(first.shape)), masks)

    (mixed,) = analyse([case], Plan("mask", ("size", "lbp")), cpu)
    assert [result.cause for result in mixed] == ["", "not this one", ""]
    assert [result.values[:, 0].tolist() for result in mixed[::2]] == [[220] * 2, [600] * 3]
    alone = analyse([case], Plan("mask", ("size",)), cpu)[0][0]
    assert (alone.slices.tolist(), alone.pixels.tolist(), alone.values.tolist()) == (
        [1],
        [220],
        [[220]],
    )


def test_a_scan_is_decoded_once_however_many_masks_it_has(tmp_path, monkeypatch):
    np.save(tmp_path / "scan.npy", speckle((2, 30, 30)))
    cases = [Case("other", tmp_path / "other.npy")]
    for number in range(3):
        np.save(
            mask := tmp_path / f"{number}.npy",
            np.pad(np.ones((2, 9, 9), bool), [(0, 0), (number, 21 - number), (9, 12)]),
        )
        cases.insert(0 if number else 1, Case(str(number), tmp_path / "scan.npy", mask=mask))
    decoded, decode = [], load.decode
    monkeypatch.setattr(load, "decode", lambda stored: decoded.append(stored) or decode(stored))

    together, _ = tasks_of({case.id.encode(): case for case in cases})
    loaded = read_cases(list(together.cases.values()), Plan("mask"))
    assert [case.masks[0].box.y0 for case in loaded] == [2, 1, 0]
    assert len(decoded) == 1


@pytest.mark.parametrize("first_label", [1, 1000])
def test_memory_follows_the_lesions_and_not_their_number_times_the_scan(tmp_path, cpu, first_label):
    labels = np.zeros((40, 200, 300), np.uint16)
    for number in range(150):
        z, y, x = 3 * (number % 13), 5 + 18 * (number // 15), 5 + 19 * (number % 15)
        labels[z : z + 2, y : y + 10, x : x + 12] = first_label + number
    np.save(tmp_path / "labels.npy", labels)
    np.save(
        tmp_path / "scan.npy", np.random.default_rng(0).integers(1, 256, labels.shape, np.uint8)
    )
    case = Case("a", tmp_path / "scan.npy", mask=tmp_path / "labels.npy")
    plan = Plan("mask", RECIPES["ovarian"])
    analyse(read_cases([replace(case, mask=None)], plan), replace(plan, region="field"), cpu)

    tracemalloc.start()
    (results,) = analyse(read_cases([case], plan), plan, cpu)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [int(result.name) for result in results] == list(range(first_label, first_label + 150))
    assert {tuple(result.pixels) for result in results} == {(120, 120)}
    assert peak < 20 * labels.size


def test_labels_strewn_over_a_scan_are_refused_before_they_fill_the_memory(tmp_path, monkeypatch):
    labels = np.zeros((2, 40, 40), np.uint8)
    for label in range(1, 6):
        labels[:, 1:9, 6 * label : 6 * label + 5] = labels[
            :, 30:39, 36 - 6 * label : 41 - 6 * label
        ] = label
    np.save(tmp_path / "labels.npy", labels)
    np.save(tmp_path / "scan.npy", speckle(labels.shape))
    monkeypatch.setattr(load, "MAX_VOXELS", labels.size)
    with pytest.raises(CaseError, match="5 labels each spread"):
        load.load_case(Case("a", tmp_path / "scan.npy", mask=tmp_path / "labels.npy"))
