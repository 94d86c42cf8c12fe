"""Recipe `volume` as users run it."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import volume_reference as reference
from PIL import Image

import gpucad
from gpucad.features.recipes import feature_names
from gpucad.phantoms import phantom, speckle

SPACING = (0.5, 0.2, 0.25)
RUN = {"workers": 1, "quiet": True, "backend": "cpu"}
NAMES = list(feature_names("volume"))


def save(path, voxels, spacing=SPACING):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T.astype(np.uint8), np.diag([*spacing[::-1], 1])), path)


def test_each_column_holds_what_its_name_says(backend):
    made = phantom("malignant", 0, (22, 30, 26), size=(0.4, 0.45, 0.5))
    mask = np.pad(made.mask[4:-4, 4:-4, 4:-4], 4)
    scan = gpucad.Scan(backend.to_device(made.pixels), (0.25, 0.25, 0.25))
    table = gpucad.extract_features(scan, backend.to_device(mask), "volume", backend.NAME)
    expected = reference.texture(made.pixels, mask) | reference.shape(mask)
    assert table.index.tolist() == [mask.sum(axis=(1, 2)).argmax()]
    assert table.iloc[0].to_dict() == pytest.approx(expected, rel=1e-3)


def test_it_trains_evaluates_and_scores(tmp_path):
    for label in ("benign", "malignant"):
        for seed in range(10):
            made = phantom(label, seed + 100 * len(label), (16, 48, 40), SPACING)
            save(tmp_path / "scans" / label / f"{label}{seed}.nii", made.pixels)
            save(tmp_path / "scans" / label / f"{label}{seed}_mask.nii", made.mask)
    gpucad.feature_table(tmp_path / "scans", tmp_path / "f.csv", recipe="volume", **RUN)
    table = pd.read_csv(tmp_path / "f.csv")
    assert table["status"].tolist() == ["ok"] * 20
    assert table[NAMES].notna().all(axis=None)

    gpucad.evaluate(tmp_path / "f.csv", tmp_path / "results", recipe="volume", **RUN)
    held_out = pd.read_csv(tmp_path / "results" / "predictions.csv")
    decisions = held_out.groupby("label")["decision"].median()
    assert decisions["benign"] < 0 < decisions["malignant"]
    gpucad.train(tmp_path / "f.csv", tmp_path / "m.json", recipe="volume", **RUN)
    from_scans, from_table = (
        gpucad.score(tmp_path / source, model=tmp_path / "m.json", **RUN)
        for source in ("scans", "f.csv")
    )
    assert from_scans["decision"].tolist() == from_table["decision"].tolist()
    assert ((from_scans["decision"] > 0) == (from_scans["label"] == "malignant")).all()


def test_a_label_map_gives_a_row_a_lesion_and_each_fault_its_cause(tmp_path):
    pixels, labels = speckle((14, 40, 80)), np.zeros((14, 40, 80), np.uint8)
    labels[3:11, 10:30, 8:24], labels[4:9, 8:24, 30:50], labels[0, 10:30, 55:75] = 1, 2, 3
    for name, spacing in {"three": SPACING, "blank": (1, 1, 1), "microns": (500, 200, 250)}.items():
        save(tmp_path / f"{name}.nii", pixels, spacing)
        save(tmp_path / f"{name}_mask.nii", labels if name == "three" else labels == 1, spacing)
    Image.fromarray(pixels[5]).save(tmp_path / "still.png")
    Image.fromarray((labels[5] == 1) * np.uint8(255)).save(tmp_path / "still_mask.png")
    table = gpucad.feature_table(tmp_path, recipe="volume", **RUN).set_index("id")
    assert table["cause"].to_dict() == {
        "blank": "unknown spacing",
        "microns": "region too large",
        "still": "not a volume",
        "three#1": "",
        "three#2": "",
        "three#3": "region too small",
    }
    assert "placeholder" in table.loc["blank", "message"]
    given = gpucad.feature_table(tmp_path, recipe="volume", spacing=SPACING, **RUN).set_index("id")
    np.testing.assert_allclose(
        given.loc[["blank"], NAMES].to_numpy(float),
        table.loc[["three#1"], NAMES].to_numpy(float),
        1e-3,
    )


@pytest.mark.parametrize(
    ("slices", "described", "message"),
    [
        (1, {"spacing": SPACING}, "not a volume: .* single image"),
        (12, {"spacing": SPACING, "is_cine": True}, "not a volume: .* cine"),
        (12, {"spacing": SPACING, "is_cine": True, "volumes": 2}, "not a volume: .* series of 2"),
        (12, {"spacing": (np.nan, 0.2, 0.2)}, "unknown spacing: .* --spacing"),
    ],
)
def test_an_unfit_scan_is_refused_before_a_search_can_call_it_normal(slices, described, message):
    scan = gpucad.Scan(speckle((slices, 64, 64)), **described)
    with pytest.raises(gpucad.CaseError, match=message):
        gpucad.extract_features(scan, recipe="volume", backend="cpu")


def test_a_first_release_table_keeps_its_own_column_named_sphericity():
    pinned = Path(__file__).parents[1] / "pinned"
    table = pd.read_csv(pinned / "table.csv").assign(sphericity="0.5")
    scores = gpucad.score(table, model=pinned / "model.json", **RUN)
    assert set(scores["manifest_sphericity"]) == {"0.5"}
