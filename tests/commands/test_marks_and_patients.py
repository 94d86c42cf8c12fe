"""Annotations, patients' folders and pseudonyms, through whole commands."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from scan_files import dicom, noise, save

from gpucad.archive.patients import SECRET_VARIABLE, pseudonym, secret
from gpucad.classifier.folds import link_groups
from gpucad.errors import InputError

FEATURES = "features archive --recipe ovarian -o"


def table(name):
    return pd.read_csv(name, keep_default_na=False)


def test_a_polygon_measures_like_its_mask_and_a_damaged_one_is_a_row(archive, cli):
    corners = [[20, 10], [60, 10], [60, 50], [20, 50]]
    for mask in sorted(archive.rglob("*_mask.png")):
        square = Image.new("L", (80, 80))
        square.paste(255, (20, 10, 60, 50))
        square.save(mask)
    cli(f"{FEATURES} masks.csv")
    for mask in sorted(archive.rglob("*_mask.png")):
        text = json.dumps({"shapes": [{"label": "lesion", "points": corners}]})
        mask.with_name(mask.name.replace("_mask.png", ".json")).write_text(text)
        mask.unlink()
    cli(f"{FEATURES} polygons.csv")
    assert Path("polygons.csv").read_text() == Path("masks.csv").read_text()

    for marks in archive.rglob("*.json"):
        marks.write_text(text.replace('"points"', '"shape_type": "rectangle", "points"'))
    marks.write_text(text[:-5])
    cli(f"{FEATURES} boxes.csv", code=3)
    boxes = table("boxes.csv")
    assert set(boxes.region) == {"box"}
    assert boxes.id[boxes.message.str.startswith("damaged annotation")].tolist() == [
        f"{marks.parent.name}/{marks.stem}"
    ]


def test_a_patients_folder_is_never_split_across_folds(archive, cli):
    for file in sorted(archive.rglob("*.png")):
        folder = file.parent / f"p{int(file.name[:3]) // 4}{int(file.name[:3]) % 2}"
        folder.mkdir(exist_ok=True)
        shutil.move(file, folder)
    said = cli("evaluate archive --recipe ovarian --folds 3 -o report")
    predictions = table("report/predictions.csv")
    assert set(predictions.groupby(predictions.id.str.split("/").str[1]).fold.nunique()) == {1}
    metrics = json.loads(Path("report/metrics.json").read_text())
    assert (metrics["grouped_by"], metrics["groups"]) == ("folder", 6)
    assert "look like patients" in said.err


def test_no_output_holds_the_secret_and_a_journal_outlives_it(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "archive").mkdir()
    save(dicom(noise(1, 48, 48), PatientID="12345"), tmp_path / "archive/a.dcm")
    first = secret()
    cli(f"{FEATURES} out/f.csv")
    assert table("out/f.csv").group.tolist() == [pseudonym(b"12345")]
    for output in Path("out").iterdir():
        assert first not in output.read_bytes()

    old = table("out/f.csv")
    monkeypatch.setenv(SECRET_VARIABLE, str(tmp_path / "another"))
    monkeypatch.setattr("gpucad.pipeline.analyse", None)
    cli(f"{FEATURES} out/f.csv")
    new = table("out/f.csv")
    assert new.group.tolist() == [pseudonym(b"12345")] != old.group.tolist()
    with pytest.raises(InputError, match="different secrets"):
        link_groups(pd.concat([old, new]).assign(label="benign"))


def test_a_features_table_that_a_spreadsheet_saved_gives_the_same_scores(archive, cli, model):
    cli(f"{FEATURES} f.csv")
    features = pd.read_csv("f.csv", dtype={"digest": str, "group": str, "fingerprint": str})
    features.to_excel("f.xlsx", index=False)
    features.to_csv("commas.csv", sep=";", decimal=",", index=False)
    for name in ("f.csv", "f.xlsx", "commas.csv"):
        cli(f"score {name} -o {name}.scores.csv --model", model)
        pd.testing.assert_frame_equal(table(f"{name}.scores.csv"), table("f.csv.scores.csv"))
