"""What a person marks, draws or edits is used by the next run, or the run says why not."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scan_files as files
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from report_files import cards

import gpucad
from gpucad.archive.cases import LoadedCase
from gpucad.lesions import Box, Lesion, Result
from gpucad.outputs.masks import write_drafts
from gpucad.phantoms import speckle
from gpucad.reader_marks import Mark, marks_cell, read_marks

QUIETLY = {"backend": "cpu", "workers": 1, "quiet": True}


def naming(path, label=255, grown=0):
    """How a mark names the outline in a mask file."""
    y, x = np.nonzero(np.asarray(Image.open(path)) == label)
    return f"x{x.min()}-{x.max() + 1 + grown} y{y.min()}-{y.max() + 1} z0-1 {len(x)}px"


def marked(cases, **marks):
    return cases.assign(reader_marks=cases["id"].str.replace("/", "_").map(marks).fillna(""))


def square(path, left, side=30):
    mask = np.zeros((80, 80), np.uint8)
    mask[20 : 20 + side, left : left + side] = 1
    sitk.WriteImage(sitk.GetImageFromArray(mask), path)


def bounds(cli, model, source="out/cases.csv", code=0):
    run = cli(f"score {source} -o s.csv --lesions l.csv --model", model, code=code)
    return pd.read_csv("l.csv").set_index("id")[["x0", "x1"]].apply(tuple, axis=1), run.err


@given(st.lists(st.tuples(st.sampled_from(["right", "not-a-lesion"]), *[st.integers(0, 9999)] * 7)))
def test_marks_read_back_as_written(fields):
    marks = (*(Mark(verdict, Box(*box), count) for verdict, count, *box in fields), Mark("right"))
    assert read_marks(marks_cell(marks)) == marks


def test_a_typed_mark_holds_for_the_whole_case_and_a_typo_is_refused(searched, outlines_model):
    scores = gpucad.score(marked(searched, pair="Not a lesion"), model=outlines_model, **QUIETLY)
    assert scores["status"].tolist() == ["ok"] * 12 + ["no-lesion"]
    with pytest.raises(gpucad.InputError, match="unknown mark 'wrng'"):
        gpucad.score(marked(searched, pair="right; wrng"), model=outlines_model, **QUIETLY)


def test_a_verdict_on_an_outline_lapses_with_it_but_a_dismissal_lasts(searched, outlines_model):
    cases = marked(
        searched,
        benign_002=f"wrong-outline {naming('archive/benign/002_mask.png', grown=2)}",
        pair=f"not-a-lesion {naming('pair_mask.png', 2, grown=2)}",
    )
    summary = gpucad.Summary()
    scores = gpucad.score(cases, model=outlines_model, summary=summary, **QUIETLY).set_index("id")
    assert "marked" not in scores.loc["benign/002", "message"]
    assert scores.loc["pair", "lesions"] == 1
    assert summary.unused_marks == ["benign/002"]
    assert "Marks were not used in 1 case" in "".join(summary.lines())


def test_training_leaves_out_what_was_rejected_and_takes_what_was_approved(searched):
    def fitted(cases):
        return gpucad.train(cases, recipe="ovarian", kernel="linear", **QUIETLY)

    marks = marked(
        searched,
        benign_002=f"wrong-outline {naming('archive/benign/002_mask.png')}",
        malignant_003="not-a-lesion",
        pair=f"right {naming('pair_mask.png', 2)}",
    )
    Image.fromarray(np.asarray(Image.open("pair_mask.png")) == 2).save("second.png")
    meant = searched[~searched["id"].isin(["benign/002", "malignant/003"])]
    meant = meant.replace({"mask": {"pair_mask.png": "second.png"}})
    one, other = (
        gpucad.score(searched, model=fitted(cases), **QUIETLY) for cases in (marks, meant)
    )
    assert one["decision"].tolist() == pytest.approx(other["decision"].tolist())


@pytest.fixture
def segmented(archive, cli):
    """The folder ``out``, from a search of two images and of one that has no lesion."""
    Path("few").mkdir()
    for name in ("000", "002"):
        shutil.copy(archive / f"benign/{name}.png", "few")
    Image.fromarray(speckle((1, 80, 80))[0]).save("few/plain.png")
    cli("segment few -o out")
    rows = pd.read_csv("out/cases.csv").set_index("id")
    assert rows.loc["plain", "status"] == "no-lesion"
    assert rows["mask_stem"].tolist() == ["masks/000", "masks/002", "masks/plain"]


def test_masks_edited_or_drawn_in_segments_folder_are_used(segmented, outlines_model, cli):
    bounds(cli, outlines_model)
    square("out/masks/000.png", 5)
    square("out/masks/002.seg.nrrd", 10)
    square("out/masks/plain.png", 15)
    square("out/masks/Segmentation.nrrd", 20)
    found, said = bounds(cli, outlines_model, "out")
    assert found.to_dict() == {"000": (5, 35), "002": (10, 40), "plain": (15, 45)}
    assert "not used: 1, such as Segmentation.nrrd" in said

    square("out/masks/002.mha", 12)
    square("out/masks/000.png", 5, side=0)
    bounds(cli, outlines_model, code=3)
    scores = pd.read_csv("s.csv").set_index("id")
    assert scores.loc["002", "message"].startswith("several masks")
    assert scores.loc["000", "status"] == "no-lesion"


def test_a_drawing_is_never_replaced_unasked_nor_an_old_mask_taken_for_one(segmented, cli):
    Path("out/cases.csv").unlink()
    for name in ("000", "002"):
        Path(f"out/masks/{name}.png").unlink(missing_ok=True)
    square("out/masks/plain.png", 15)
    assert "plain.png exists" in cli("segment few -o out", code=1).last
    cli("segment few -o out --overwrite")
    assert not Path("out/masks/plain.png").exists()


def test_region_mask_measures_the_users_outline_with_a_model_of_contours(searched, outlines_model):
    drawn = searched[:12].assign(region="")
    own = gpucad.score(drawn, model=outlines_model, region="mask", **QUIETLY)
    same = gpucad.score(searched[:12], model=outlines_model, **QUIETLY)
    assert own["decision"].tolist() == same["decision"].tolist()
    assert set(own["region"]) == {"mask"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("", "Region mask leaves the box of 2 cases unused"),
        ("--region box", "Region box leaves 2 masks unused"),
    ],
)
def test_a_run_says_which_prompts_it_left_unused(options, said, searched, cli):
    searched[:2].assign(region="", x0=10, y0=10, x1=70, y1=70).to_csv("in.csv", index=False)
    assert said in cli(f"features in.csv -o f.csv --recipe ovarian {options}").err


@pytest.mark.parametrize("cap", [0, 2, 5])
def test_a_capped_report_has_the_same_pictures_of_its_first_lesions(cap, searched, outlines_model):
    gpucad.score(searched, model=outlines_model, report="all.html", **QUIETLY)
    gpucad.score(searched, "s.csv", model=outlines_model, report="s.html", pictures=cap, **QUIETLY)
    every, capped = cards("all.html"), cards("s.html")
    assert len(capped) == 14
    assert all("views" in card for card in every)
    pictured = [card for card in capped if "views" in card]
    assert len(pictured) == cap
    assert all(card["views"] == every[card["rank"]]["views"] for card in pictured)
    assert (b'"jpeg"' in Path("s.csv.journal").read_bytes()) == (cap == 5)


def test_the_first_page_holds_no_path_patient_or_column_of_the_manifest(searched, outlines_model):
    cases = searched.assign(patient="MRN4711", born="1961-02-03")
    gpucad.score(cases, model=outlines_model, report="s.html", **QUIETLY)
    text = Path("s.html").read_text(encoding="utf-8")
    assert not [word for word in ("MRN4711", "1961-02-03", str(Path.cwd())) if word in text]
    assert {card["patient"] for card in cards("s.html")} == {"MRN4711"}


def test_a_searchs_label_map_opens_in_place_in_itk(tmp_path):
    image = files.itk_image(files.noise(6, 20, 30))
    sitk.WriteImage(image, tmp_path / "scan.nrrd")
    labels = np.zeros((6, 20, 30), np.uint8)
    labels[1:3, 2:9, 3:8], labels[2:6, 11:15, 20:29] = 2, 1
    results = [Result(number=n, mask=Lesion.around(labels == n).packed()) for n in (1, 2)]
    write_drafts(tmp_path, b"", LoadedCase(gpucad.read(tmp_path / "scan.nrrd")), results)
    written = sitk.ReadImage(tmp_path / results[0].facts["draft"])
    on_the_scan = sitk.Resample(written, image, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(on_the_scan), labels)
