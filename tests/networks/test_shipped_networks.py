"""What the shipped networks take and give."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import gpucad
from gpucad.networks import runtime
from gpucad.phantoms import speckle
from gpucad.segmentation.probe import find_probe


def test_the_weights_total_at_most_8_mb():
    graphs = list(runtime.path_of("search").parent.glob("*.onnx"))
    assert len(graphs) == 3
    assert sum(path.stat().st_size for path in graphs) <= 8e6


@given(st.floats(-32, 32))
def test_a_chance_is_the_logistic_function(odds):
    assert runtime.chance(odds) == pytest.approx(expit(odds), rel=1e-3)


def test_standardising_follows_its_formula(backend):
    images = speckle((3, 32, 48)) // np.uint8([1, 2, 9])[:, None, None]
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    expected = 128 + 36 * centred / np.sqrt(images.var(axis=(1, 2), keepdims=True) + 9)
    ours = backend.to_host(runtime.standardise(backend.to_device(images), backend))
    assert np.abs(ours - expected.clip(0, 255)).max() < 0.501


def test_other_weights_have_another_digest(monkeypatch, tmp_path):
    shipped = runtime.digest()
    (tmp_path / "search.onnx").write_bytes(runtime.path_of("lesion").read_bytes())
    monkeypatch.setenv("GPUCAD_NETWORKS", str(tmp_path))
    assert runtime.digest() != shipped


@pytest.mark.parametrize(("turns", "side"), list(enumerate(["top", "left", "bottom", "right"])))
def test_the_probe_of_a_real_image_is_found(cpu, shared, turns, side):
    folder = shared / "data" / "mmotu"
    images = [
        gpucad.read(folder / name).pixels for name in pd.read_csv(folder / "test.csv")["image"][::8]
    ]
    found = [find_probe(gpucad.Scan(np.rot90(image, turns, (1, 2))), cpu) for image in images]
    assert found.count((side, True)) >= len(images) - 1
