import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpucad.archive.fingerprints import fingerprint
from gpucad.classifier import copies
from gpucad.classifier.copies import copy_sets, has_copy
from tests.classifier.pictures import jpeg, resized, screen


def of(image):
    return fingerprint(np.asarray(image.convert("L"))[np.newaxis])


def copies_of(image):
    turned = [image.transpose(way) for way in Image.Transpose]
    return [image, jpeg(image), resized(image, 0.9), jpeg(resized(image, 1.5), 40), *turned]


def test_copies_share_a_set_and_other_scans_on_the_same_screen_do_not():
    prints = [of(copy) for seed in range(12) for copy in copies_of(screen(seed))]
    assert pd.factorize(copy_sets(prints))[0].tolist() == np.repeat(range(12), 11).tolist()


def test_a_volume_is_known_by_its_middle_slice():
    volume = np.stack([screen(seed) for seed in range(5)])
    assert fingerprint(volume) == of(screen(2))


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 500), (1, 90, 90)])
def test_a_blank_picture_is_no_copy_of_another(shape):
    assert fingerprint(np.full(shape, 80, np.uint8)) == ""
    assert len(set(copy_sets(["", "", "not hex", "not hex"]))) == 4


def random_prints(rng, count, flipped):
    bits = rng.random((count, 256)) < 0.5
    changed = bits ^ (rng.permuted(np.tile(np.arange(256), (count, 1)), axis=1) < flipped)
    return ([row.tobytes().hex() for row in np.packbits(each, axis=1)] for each in (bits, changed))


@given(st.integers(0, 2**32 - 1), st.integers(0, 24))
def test_close_fingerprints_are_found_and_far_ones_are_not(seed, flipped):
    rng = np.random.default_rng(seed)
    originals, near = random_prints(rng, 20, flipped)
    assert has_copy(near, originals[:7]).tolist() == [True] * 7 + [False] * 13
    assert not has_copy(*random_prints(rng, 20, 49 + flipped)).any()


def test_copies_are_found_in_a_crowd():
    originals, near = random_prints(np.random.default_rng(0), 10_000, 12)
    found = has_copy(near, originals[:5000])
    assert found[:5000].all()
    assert not found[5000:].any()


def test_the_networks_list_survives_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "FITTED_ON", tmp_path / "fitted_on.txt")
    prints = [of(screen(seed)) for seed in (0, 1, 0)]
    copies.write_fitted_on([*prints, ""])
    assert copies.read_fitted_on() == sorted(prints[:2])


@pytest.mark.parametrize(("name", "step"), [("bus-uclm", 1), ("oasbud", 2), ("multirez", 3)])
def test_real_patients_stay_apart_and_their_copies_do_not(shared, name, step):
    folder = shared / "data" / name
    cases = pd.read_csv(folder / "cases.csv")[::step]
    # BUS-UCLM files one picture under two patients.
    cases = cases[cases["id"] != "CHVI_005"]
    images = [Image.open(folder / path).convert("L") for path in cases["image"]]
    prints = [of(image) for image in images]
    assert cases["patient"].groupby(copy_sets(prints)).nunique().max() == 1
    assert has_copy([of(jpeg(resized(image, 0.9))) for image in images[::5]], prints).all()
