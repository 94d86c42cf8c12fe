"""Lesions, patients, spacing and inputs in memory. A stand-in searches, so no network matters."""

import json
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from PIL import Image

import gpucad
from gpucad.errors import CaseError, InputError, NoLesionError
from gpucad.lesions import Lesion
from gpucad.phantoms import speckle
from gpucad.tables.write import csv_text

RUN = {"backend": "cpu", "workers": 1, "quiet": True}
SPACING = (0.5, 0.2, 0.25)


def table(path):
    return pd.read_csv(path)


def save(path, voxels, spacing=SPACING):
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([*spacing[::-1], 1])), path)


@pytest.fixture
def balls(tmp_path, monkeypatch):
    """A volume with dark balls of 8 and 12 mm as labels 1 and 2, in ``balls/``."""
    monkeypatch.chdir(tmp_path)
    points = (np.moveaxis(np.indices((36, 110, 130)), 0, -1) + 0.5) * SPACING
    labels = np.zeros(points.shape[:3], np.uint8)
    for label, (centre, diameter) in enumerate([((8, 7, 7), 8), ((9, 13, 22), 12)], start=1):
        labels[np.linalg.norm(points - centre, axis=-1) < diameter / 2] = label
    pixels = speckle(labels.shape) // np.where(labels, 4, 1).astype(np.uint8)
    Path("balls").mkdir()
    save("balls/v.nii", pixels)
    save("balls/v_mask.nii", labels)
    return pixels, labels


@pytest.fixture(scope="module")
def searching_model(model):
    return replace(gpucad.load_model(model), region="auto")


@pytest.fixture
def search(pristine, tmp_path, monkeypatch):
    """Write images of several phantoms side by side, in which the stand-in finds just those."""
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    known = {}

    def write(name, *numbers, review=""):
        paths = [next(pristine.glob(f"*/{number:03}.png")) for number in numbers or [0]]
        pixels = np.hstack([np.array(Image.open(path)) for path in paths])
        Image.fromarray(pixels := pixels if numbers else pixels[::-1]).save(f"scans/{name}.png")
        lesions = known[pixels.tobytes()] = []
        for at, path in enumerate(paths[: len(numbers)]):
            mask = np.array(Image.open(path.with_stem(f"{path.stem}_mask")))[None] > 0
            mask = np.pad(mask, [(0, 0), (0, 0), (80 * at, 80 * (len(paths) - 1 - at))])
            lesions.append(
                Lesion.around(mask, confidence=0.9 - at / 10, review=review if at else "")
            )
        return pixels

    def stand_in(prompts, backend):
        found = (known.get(prompt.scan.pixels.tobytes()) for prompt in prompts)
        return [lesions or NoLesionError("no lesion found") for lesions in found]

    monkeypatch.setattr("gpucad.segmentation.outline.outline_lesions", stand_in)
    return write


def test_a_label_maps_lesions_have_the_sizes_of_its_own_labels(balls, cli):
    cli("score balls --model breast -o s.csv --lesions l.csv --patients p.csv")
    lesions, diameters = table("l.csv"), np.array([8, 12])
    assert lesions["id"].tolist() == table("s.csv")["id"].tolist() == ["v#1", "v#2"]
    for name in ("long_mm", "middle_mm", "short_mm"):
        np.testing.assert_allclose(lesions[name], diameters, rtol=0.06)
    np.testing.assert_allclose(lesions["volume_mm3"], np.pi / 6 * diameters**3, rtol=0.02)
    np.testing.assert_allclose(lesions["depth_mm"], [7, 13], atol=0.05)
    assert table("p.csv")[["scans", "lesions"]].to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize("first", ["benign", "normal"])
def test_a_manifest_keeps_the_labels_of_a_label_maps_lesions(balls, first):
    Path("labels.csv").write_text(f"id,label\nv,malignant\nv#1,{first}\n")
    gpucad.scan("balls", "m.csv", labels="labels.csv", quiet=True)
    rows = gpucad.feature_table("m.csv", recipe="ovarian", **RUN).drop_duplicates("id")
    assert rows["label"].tolist() == [first.replace("normal", ""), "malignant"]
    Path("labels.csv").write_text("id,label\nv,malignant\n")
    assert "lesion_labels" not in gpucad.scan("m.csv", labels="labels.csv", quiet=True)
    with pytest.raises(InputError, match="lesion_labels has '1=cyst'"):
        gpucad.scan(table("m.csv").assign(lesion_labels="1=cyst"), quiet=True)


@pytest.mark.parametrize("shade", [0, 255])
@pytest.mark.parametrize(("probe", "depths"), [("top", [7, 13]), ("bottom", [15, 9])])
def test_a_volumes_border_is_no_depth(balls, shade, probe, depths):
    border = (0, 0), (30, 10), (20, 5)
    save("balls/v.nii", np.pad(balls[0], border, constant_values=shade))
    save("balls/v_mask.nii", np.pad(balls[1], border))
    rows = gpucad.feature_table("balls", recipe="ovarian", probe=probe, **RUN)
    np.testing.assert_allclose(rows.drop_duplicates("id")["depth_mm"], depths, atol=0.05)


def test_spacing_comes_from_the_row_then_the_option_then_a_header_that_is_no_placeholder(
    balls, cli
):
    pixels, labels = balls
    save("balls/v.nii", pixels, (1, 1, 1))
    save("balls/v_mask.nii", (labels == 1).view(np.uint8), (1, 1, 1))
    Path("m.csv").write_text("image;mask;Spacing Z\nballs/v.nii;balls/v_mask.nii;1,0\n")

    def volume(line):
        said = cli(f"features {line} -o f.csv --recipe ovarian").err
        return table("f.csv")["volume_mm3"][0], "placeholder" in said

    ball = (labels == 1).sum() * np.prod(SPACING)
    assert volume("balls") == (pytest.approx(np.nan, nan_ok=True), True)
    assert json.loads(Path("f.csv.run.json").read_text())["placeholder_spacing"] == 1
    assert volume("balls --spacing 0.5,0.2,0.25") == (pytest.approx(ball), False)
    assert volume("m.csv --spacing 0.5,0.2,0.25") == (pytest.approx(2 * ball), False)
    for bad, code in ("0.5,0,1", 1), ("1,2,3,4", 1), ("wide", 2):
        assert "spacing" in cli(f"score balls --model breast --spacing {bad}", code=code).last


def test_a_probe_column_names_a_side_or_is_the_users_own(archive):
    def features(*probes):
        cases = pd.DataFrame({"id": ["a", "b"], "image": "archive/benign/000.png", "probe": probes})
        return gpucad.feature_table(cases, recipe="ovarian", probe="bottom", **RUN)

    assert features("Left", None)["probe"].tolist() == ["left", "bottom"]
    assert features("L12-5", "9L")["manifest_probe"].tolist() == ["L12-5", "9L"]
    with pytest.raises(InputError, match="unknown probe side 'up'"):
        features("left", "up")


def test_a_searched_scan_takes_its_most_suspicious_lesions_values(search, searching_model):
    search("a", 0, 1, 2)
    search("b", 4)
    search("c")
    Path("scans/d.png").write_bytes(b"")
    cases = pd.DataFrame({"image": sorted(Path("scans").iterdir()), "patient": list("ppqq")})
    cases = cases.assign(id=list("abcd"), image=cases["image"].map(str))
    outputs = {"model": searching_model, "lesions": "l.csv", "patients": "p.csv", **RUN}
    scores = gpucad.score(cases, "s.csv", **outputs)
    lesions, patients = table("l.csv"), table("p.csv").set_index("patient")

    assert (lesions["id"] + lesions["lesion"].astype(str)).tolist() == ["a1", "a2", "a3", "b1"]
    assert lesions["prediction"].tolist() == ["benign", "malignant", "benign", "benign"]
    assert (lesions["x0"] // 80).tolist() == [0, 1, 2, 0]
    assert scores["status"].tolist() == ["ok", "ok", "no-lesion", "error"]
    assert scores["lesions"].tolist() == [3, 1, 0, 0]
    shared = ["decision", "probability", "prediction", "confidence"]
    assert table("s.csv").loc[0, shared].tolist() == lesions.loc[1, shared].tolist()
    assert patients.loc["p", ["id", "lesion", "prediction"]].tolist() == ["a", 2, "malignant"]
    counts = patients[["scans", "lesions", "review", "errors"]].to_numpy().tolist()
    assert counts == [[2, 4, 0, 0], [2, 0, 0, 1]]

    written = [Path(name).read_bytes() for name in ("s.csv", "l.csv", "p.csv")]
    gpucad.feature_table(cases, "f.csv", recipe="ovarian", region="auto", **RUN)
    gpucad.score("f.csv", "s.csv", **outputs)
    assert [Path(name).read_bytes() for name in ("s.csv", "l.csv", "p.csv")] == written


def test_a_steps_doubt_survives_the_journal_and_the_table(search, searching_model):
    search("benign", 0, 2, review="implausible size")
    search("malignant", 1, 2, review="implausible size")
    for _ in range(2):
        gpucad.feature_table("scans", "f.csv", recipe="ovarian", region="auto", **RUN)
    scores = gpucad.score("f.csv", model=searching_model, **RUN)
    assert scores["prediction"].tolist() == ["review", "malignant"]
    assert "implausible size" in scores["message"][0]


def test_nothing_is_benign_beside_what_could_not_be_measured(search, searching_model, monkeypatch):
    search("a", 0, 2)
    search("b", 4)
    Path("scans/c.png").write_bytes(b"")
    cases = pd.DataFrame({"id": list("abc"), "patient": list("pqq")})
    cases["image"] = "scans/" + cases["id"] + ".png"
    monkeypatch.setattr("gpucad.pipeline._implausible", lambda one, *_: "odd" * (one.box.x0 > 80))
    outputs = {"model": searching_model, "lesions": "l.csv", "patients": "p.csv", **RUN}
    scores = gpucad.score(cases, "s.csv", report="s.html", **outputs)
    assert table("l.csv")["prediction"].fillna("").tolist() == ["benign", "", "benign"]
    assert scores["prediction"].tolist() == ["review", "benign", ""]
    assert scores["message"][0] == "implausible outline: odd (in another lesion)"
    assert table("p.csv")["prediction"].tolist() == ["review", "review"]
    assert '"id":"a","number":2,"kind":"review"' in Path("s.html").read_text()

    gpucad.segment_archive(cases, "out", **RUN)
    assert gpucad.score("out", model=searching_model, **RUN)["prediction"][0] == "review"
    dismissed = cases.assign(reader_marks=["not-a-lesion x100-140 y20-60 z0-1 1px", "", ""])
    assert gpucad.score(dismissed, model=searching_model, **RUN)["prediction"][0] == "benign"


def test_training_takes_a_searched_scans_first_lesion_and_evaluation_its_worst(search):
    for number in range(12):
        search(f"{number:02}", number, *([1] if number == 0 else []))
    features = gpucad.feature_table("scans", recipe="ovarian", region="auto", **RUN)
    features["label"] = np.where(features["id"].astype(int) % 2, "malignant", "benign")
    model = gpucad.train(features, recipe="ovarian", **RUN)
    first_only = features[features["lesion"] == 1]
    assert model.digest == gpucad.train(first_only, recipe="ovarian", **RUN).digest
    predictions = gpucad.evaluate(features, recipe="ovarian", folds=3, **RUN).predictions
    assert predictions["prediction"][:3].tolist() == ["malignant", "malignant", "benign"]


def test_an_evaluation_names_the_region_that_it_tested(pristine, searching_model):
    tested = gpucad.evaluate(pristine, model=searching_model, region="mask", **RUN)
    assert tested.metrics["region"] == "mask"


def test_a_searchs_label_map_is_measured_as_that_search(search):
    search("a", 0, 1, 2)
    assert gpucad.segment_archive("scans", "out", **RUN)["lesions"].tolist() == [3]
    direct = gpucad.feature_table("scans", recipe="ovarian", region="auto", **RUN)
    again = gpucad.feature_table("out/cases.csv", recipe="ovarian", **RUN)
    columns = direct.columns.drop("confidence")
    assert_frame_equal(again[columns], direct[columns])


def test_an_array_a_scan_and_their_file_score_alike(search, searching_model):
    pixels = search("scan", 0, 1)
    options = {"model": searching_model, "spacing": (0.25, 0.2), "backend": "cpu"}
    expected = gpucad.score("scans", lesions="l.csv", workers=1, **options)
    for given in (pixels, gpucad.read("scans/scan.png")):
        assert_frame_equal(gpucad.score(given, **options), expected)
        found = gpucad.find_lesions(given, **options)
        assert csv_text(found) == Path("l.csv").read_text()
    assert found["long_mm"].notna().tolist() == [True, True]


def test_finding_nothing_is_an_empty_table_unless_nothing_could_be_found(search, searching_model):
    assert gpucad.find_lesions(search("normal"), model=searching_model).empty
    noise = np.random.default_rng(0).integers(0, 256, (80, 80), np.uint8)
    with pytest.raises(CaseError, match="noise or print"):
        gpucad.find_lesions(noise, model=searching_model)


def test_a_manifest_in_memory_trains_as_its_folder(archive, model):
    manifest = gpucad.scan("archive", quiet=True)
    assert gpucad.train(manifest, recipe="ovarian", **RUN).digest == gpucad.load_model(model).digest
