import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import gpucad
from gpucad.features.recipes import feature_names


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_images_and_their_table_give_the_same_model_and_scores(archive, cli, suffix):
    shutil.copytree(archive / "benign", archive / "normal")
    cli(f"features archive -o f.{suffix} --recipe ovarian")
    for source, name in (("archive", "a"), (f"f.{suffix}", "b")):
        trained = cli(f"train {source} -o {name}.json --recipe ovarian")
        assert "Left out 6 cases labelled normal" in trained.err
        cli(f"score {source} -o {name}.csv --model {name}.json")
        shutil.rmtree(archive, ignore_errors=True)
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert gpucad.load_model("a.json").training.unlabelled == 6


def test_the_table_holds_what_extract_features_gives(archive, cli):
    cli("features archive -o f.csv --recipe ovarian")
    pixels, mask = (np.array(Image.open(archive / f"benign/002{end}.png")) for end in ("", "_mask"))
    names = list(feature_names("ovarian"))
    direct = gpucad.extract_features(pixels, mask > 0, backend="cpu")[names]
    written = table("f.csv").loc["benign/002", names]
    assert [float(text) for text in written] == direct.iloc[0].tolist()


def test_python_needs_no_file(pristine, model, capsys):
    here = {"backend": "cpu", "workers": 1, "quiet": True}
    features = gpucad.feature_table(pristine, recipe="ovarian", **here)
    fitted = gpucad.train(features, recipe="ovarian", **here)
    assert fitted.digest == gpucad.load_model(model).digest
    summary = gpucad.Summary()
    scores = gpucad.score(features, model=fitted, summary=summary, **here)
    assert scores["prediction"].tolist() == ["benign"] * 6 + ["malignant"] * 6
    assert summary.statuses == {"ok": 12}
    assert capsys.readouterr() == ("", "")


def test_a_scanned_manifest_stands_for_its_folder(archive, cli):
    for name in ("=1+1", "a,b", os.fsdecode(b"caf\xe9")):
        for end in ("", "_mask"):
            shutil.copy(archive / f"benign/000{end}.png", archive / f"{name}{end}.png")
    (archive / "Thumbs.db").write_bytes(bytes(200))
    assert "Skipped Thumbs.db: " in cli("scan archive -o lists/cases.csv").err
    cli("features archive -o a.csv --recipe ovarian")
    cli("features lists/cases.csv -o b.csv --recipe ovarian")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert "'=1+1" in table("a.csv").index


def test_bad_cases_become_rows_and_are_grouped_by_cause(archive, cli, model):
    whole = (archive / "benign/000.png").read_bytes()
    for name in ("benign/000.png", "benign/002.png"):
        (archive / name).write_bytes(whole[: len(whole) // 2])
    Image.new("L", (80, 80)).save(archive / "benign/004_mask.png")
    (archive / "benign/006_mask.png").unlink()
    deep = np.array(Image.open(archive / "benign/008.png")).astype(np.uint16) * 257
    Image.fromarray(deep).save(archive / "benign/008.png")

    done = cli("score archive -o s.csv --model", model, code=3)
    scores = table("s.csv")
    assert scores["status"].tolist() == ["error"] * 4 + ["ok"] * 8
    assert "trained on drawn masks" in scores.loc["benign/006", "message"]
    assert "12 cases: 8 ok, 4 error" in done.err
    assert "2 truncated file, such as benign/000" in done.err
    assert "mixes grey mappings" in done.err
    record = json.loads(Path("s.csv.run.json").read_text())
    assert record["errors"] == {"truncated file": 2, "empty mask": 1, "no mask": 1}
    assert record["model_sha256"] == json.loads(model.read_text())["digest"]
    assert record["settings"] == {"recipe": "ovarian", "region": "mask", "axis": 0}
    assert (record["backend"], record["versions"]["numpy"]) == ("cpu", np.__version__)


def test_running_again_measures_only_what_is_new(archive, cli):
    cli("features archive -o f.csv --recipe ovarian")
    before = table("f.csv")
    for end in ("", "_mask"):
        shutil.copy(archive / f"benign/000{end}.png", archive / f"added{end}.png")
    assert "12 of 13 cases are already" in cli("features archive -o f.csv --recipe ovarian").err
    pd.testing.assert_frame_equal(table("f.csv").drop("added"), before)


def test_a_scan_with_two_masks_counts_once_where_masks_are_not_used(archive, cli):
    shutil.copy(archive / "benign/002_mask.png", archive / "benign/000_mask_1.png")
    for region, cases in ("mask", 13), ("field", 12):
        cli(f"features archive -o f.csv --recipe ovarian --region {region}")
        assert len(table("f.csv")) == cases


def test_labels_can_arrive_after_the_features(archive, cli):
    rows = [f"{n:03}.png;{'Benign' if n < 6 else 'MALIGNANT'};p{n // 2}" for n in range(12)]
    Path("labels.csv").write_text("\n".join(["File;Label;Patient", *rows]))
    cli("features archive -o f.csv --recipe ovarian")
    for source, name in (("archive", "a"), ("f.csv", "b")):
        said = cli(f"train {source} -o {name}.json --recipe ovarian --labels labels.csv").err
        assert "changes 6 labels" in said
        assert "6 groups by patient" in said
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()


def test_a_label_table_may_name_one_lesion_of_a_label_map(archive, cli):
    shutil.copy(archive / "benign/000.png", archive / "map.png")
    lesions = np.zeros((80, 80), np.uint8)
    lesions[8:30, 8:30], lesions[40:70, 8:30], lesions[40:70, 40:70] = 1, 2, 3
    Image.fromarray(lesions).save(archive / "map_mask.png")
    Path("labels.csv").write_text("id,label\nmap#1,benign\nmap#3,malignant\n")
    cli("features archive -o f.csv --recipe ovarian --labels labels.csv")
    assert table("f.csv").loc["map#1":"map#3", "label"].tolist() == ["benign", "", "malignant"]
    cli("train f.csv -o a.json --recipe ovarian")
    cli("train archive -o b.json --recipe ovarian --labels labels.csv")
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()


def test_a_features_table_may_be_saved_again(archive, cli, model):
    cli("features archive -o f.csv --recipe ovarian")
    features = pd.read_csv("f.csv", dtype=str)
    edited = features.iloc[:, ::-1].reindex(range(13))
    edited.to_csv("g.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    assert cli("score g.csv --model", model).out == cli("score f.csv --model", model).out


def test_segmented_masks_give_the_features_of_their_boxes(archive, cli):
    boxes = gpucad.scan(archive, quiet=True).assign(x0=12, y0=12, x1=68, y1=68, site="007")
    boxes.to_csv("boxes.csv", index=False)
    cli("segment boxes.csv -o archive/out")
    segmented = table("archive/out/cases.csv")
    assert segmented["dice"].astype(float).min() > 0.7
    assert segmented.loc["benign/000", "image"] == "../benign/000.png"
    assert len(gpucad.scan(archive, quiet=True)) == 12

    cli("features boxes.csv -o a.csv --recipe breast --region box")
    cli("features archive/out/cases.csv -o b.csv --recipe breast")
    direct = table("a.csv")
    pd.testing.assert_frame_equal(table("b.csv")[direct.columns], direct)
    assert (set(direct["region"]), set(direct["site"])) == ({"box"}, {"007"})
    assert "--overwrite" in cli("segment boxes.csv -o archive/out", code=1).last


def test_a_model_remembers_its_axis(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(8):
        Path(label := "malignant" if seed % 2 else "benign").mkdir(exist_ok=True)
        rng = np.random.default_rng(seed)
        np.save(f"{label}/{seed}.npy", rng.integers(1, 99 + 99 * (seed % 2), (20, 5, 24), np.uint8))
    cli("train . -o m.json --recipe ovarian --axis 1")
    scores = table(io.StringIO(cli("score . --model m.json").out))
    assert (set(scores["samples"]), set(scores["region"])) == ({"5"}, {"field"})
    assert "axis 1" in cli("score . --model m.json --axis 0", code=1).last


def test_evaluate_and_reports(archive, cli, model):
    shutil.copy(archive / "benign/000.png", archive / "unlabelled.png")
    assert "AUC" in cli("evaluate archive -o out --recipe ovarian --folds 3").out
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (metrics["auc"]["value"], metrics["unlabelled"]) == (1, 1)
    assert len(table("out/predictions.csv")) == 12
    assert "Not a fair external test" in cli("evaluate archive -o out --model", model).out
    for _ in range(2):
        cli("score archive/malignant -o s.csv --report --model", model)
    for page in ("out/report.html", "s.html"):
        assert "<title>gpucad" in Path(page).read_text()
    assert "data:image" in Path("s.html").read_text()


def test_demo(tmp_path, cli):
    out = cli("demo --backend cpu", tmp_path / "demo").out
    assert "8 of 8 unseen synthetic volumes" in out
    assert "recipe ovarian, region mask" in cli("info", tmp_path / "demo/model.json").out
    assert "not empty" in cli("demo", tmp_path, code=1).last


def test_info_names_the_installation(cli):
    assert f"numpy {np.__version__}" in cli("info").out
