import io
import json

import pandas as pd
from sklearn.metrics import roc_auc_score


def test_train_on_a_bare_folder(shared, tmp_path, cli):
    for label in ("benign", "malignant"):
        (tmp_path / label).symlink_to(shared / "data/busi" / label)
    cli("train --recipe breast", tmp_path, "-o", tmp_path / "model.json")
    training = json.loads((tmp_path / "model.json").read_text())["training"]
    for label in ("benign", "malignant"):
        assert training[label] == len(list((tmp_path / label).glob("*_mask*.png")))


def test_train_with_the_authors_label_table(shared, tmp_path, cli):
    source = shared / "data/bus-uclm"
    for name in ("images", "masks"):
        (tmp_path / name).symlink_to(source / name)
    model = tmp_path / "model.json"
    said = cli("train --recipe breast", tmp_path, "-o", model, "--labels", source / "INFO.csv").err
    assert "141 benign and 68 malignant" in said


def test_ovarian_images_train_a_model_that_ranks_unseen_ones(shared, tmp_path, cli):
    source, model = shared / "data/mmotu", tmp_path / "model.json"
    cli("train --recipe ovarian", source / "train.csv", "-o", model)
    scores = pd.read_csv(io.StringIO(cli("score", source / "test.csv", "--model", model).out))
    truth = pd.read_csv(source / "test.csv")
    assert scores[["id", "diagnosis"]].equals(truth[["id", "diagnosis"]])
    assert roc_auc_score(truth["label"] == "malignant", scores["decision"]) > 0.74


def test_brain_volumes_are_marked_for_review(shared, tmp_path, cli):
    model, features = tmp_path / "model.json", tmp_path / "features.parquet"
    cli("train --recipe ovarian --region field", shared / "data/mmotu/train.csv", "-o", model)
    cli("features --recipe ovarian", shared / "data/resect", "-o", features)
    direct = cli("score", shared / "data/resect", "--model", model).out
    assert cli("score", features, "--model", model).out == direct
    assert pd.read_csv(io.StringIO(direct))["prediction"].tolist() == ["review"] * 3


def test_a_dicom_series_is_one_case_in_a_folder_and_a_manifest(shared, tmp_path, cli):
    series = shared / "formats/synthetic/series"
    (tmp_path / "own.csv").write_text(f"id,image\nseries,{series}\n")
    cli("scan", series, "-o", tmp_path / "scanned.csv")
    tables = set()
    for source in (series, tmp_path / "own.csv", tmp_path / "scanned.csv"):
        cli("features --recipe ovarian", source, "-o", tmp_path / "f.csv")
        tables.add((tmp_path / "f.csv").read_text())
    assert len(tables) == 1
    assert pd.read_csv(tmp_path / "f.csv")["slice"].tolist() == list(range(12))


def test_scan_skips_what_the_format_samples_say_to_skip(shared, cli):
    expected = pd.read_csv(shared / "formats/expected.csv")
    done = cli("scan", shared / "formats")
    for name in expected.loc[expected["expect"] == "skip", "file"]:
        assert f"Skipped {name}: " in done.err
    for name in expected.loc[expected["expect"] == "error", "file"]:
        assert name in done.out
