import json
from contextlib import closing
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_files import first_page, part
from scipy import stats

from gpucad.archive.scans import Scan
from gpucad.classifier.evaluation import external_test
from gpucad.classifier.metrics import auc
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import score_chunks
from gpucad.classifier.training import fit_model
from gpucad.lesions import Result
from gpucad.pictures import draw_lesion
from gpucad.report.evaluation import write_evaluation
from gpucad.report.plots import calibration_bins, profile, roc_points
from gpucad.report.review import Review
from gpucad.report.scores import ScoreReport
from tests.classifier.synthetic import NAMES, cases, chunked, failed, join

MARKUP = '"><script>alert(1)</script>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def model():
    return fit_model(lambda: [cases(40, shift=1)], "ovarian", TrainingOptions("linear"), "cpu")


@pytest.fixture
def every_outcome():
    odd = cases(1, seed=2)
    odd[NAMES[0]] = 99.0
    frame = join(
        cases(30, slices=2, shift=0, seed=1),
        odd,
        failed("broken", "benign", message=MARKUP),
        failed("overlooked", "malignant", "no-lesion"),
    )
    return frame.assign(id=MARKUP + frame["id"])


def score_report(model, frame, path, size=10**9):
    with closing(Review(path)) as review:
        report = ScoreReport(model, review)
        scores = pd.concat(score_chunks(model, chunked(frame, size), "cpu", watch=report.add))
        report.write(None, None, "No pictures")
    return scores


def test_both_reports_load_nothing_and_keep_names_as_text(model, every_outcome, tmp_path):
    score_report(model, every_outcome, tmp_path / "scores.html")
    evaluation = external_test(model, [every_outcome], "cpu")
    write_evaluation(evaluation, tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text()) == evaluation.metrics
    for name, scripts in (("scores.html", 2), ("report.html", 0)):
        page = Page(tmp_path / name)
        assert not {"link", "iframe", "img"} & set(page.tags)
        assert page.tags.count("script") == scripts
        assert all(address.startswith("#") for address in page.addresses)
        listed = [card["id"] for card in first_page(tmp_path / name)["lesions"]] if scripts else []
        names = {MARKUP + case for case in ("s2-00000", "broken", "overlooked")}
        assert names <= {*page.texts, *listed}
    assert set(NAMES) <= set(page.texts)


def test_the_worst_mistakes_are_the_most_confident_wrong_calls(model, tmp_path):
    evaluation = external_test(model, [cases(200, shift=0, seed=1)], "cpu")
    picture = draw_lesion(Scan(np.zeros((1, 9, 9), np.uint8)), (0, 2, 2), np.ones((1, 3, 3), bool))
    rows = evaluation.predictions.sort_values("decision")
    expected = [
        *rows["id"][rows["label"] == "malignant"][:8],
        *rows["id"][rows["label"] == "benign"][::-1][:8],
    ]
    write_evaluation(evaluation, tmp_path, lambda ids: {i: [Result(picture=picture)] for i in ids})
    page = Page(tmp_path / "report.html")
    assert [text for text in page.texts if text.startswith("s1-")][:16] == expected
    assert page.tags.count("image") == 16


def test_reports_of_nothing_but_errors_are_still_written(model, tmp_path):
    frame = failed("broken", "benign")
    score_report(model, frame, tmp_path / "scores.html")
    write_evaluation(external_test(model, [frame], "cpu"), tmp_path)
    assert "Errors: 1" in Page(tmp_path / "scores.html").texts
    assert "undefined" in Page(tmp_path / "report.html").texts


def test_a_large_archive_gives_a_small_page_and_the_rest_beside_it(model, tmp_path):
    frame, path = cases(5000, slices=2, seed=1), tmp_path / "scores.html"
    scores = score_report(model, frame, path, 7001)
    ranked = scores.sort_values(["unfamiliar", "decision"], ascending=[True, False])["id"].tolist()
    assert [card["id"] for card in part(path, "lesions")] == ranked
    first = first_page(path)["lesions"]
    assert len(first) == 1000
    assert [card["id"] for card in first[:500]] == ranked[:500]
    assert path.stat().st_size < 400_000


def test_a_new_report_removes_only_the_old_reports_files(model, tmp_path):
    path, folder = tmp_path / "scores.html", tmp_path / "scores_files"
    score_report(model, cases(100, slices=2), path)
    (folder / "notes.js").touch()
    score_report(model, cases(3), path)
    assert {file.name for file in folder.glob("*.js")} == {
        "notes.js",
        f"{first_page(path)['token']}-lesions.js",
    }


@given(st.integers(0, 1000), st.sampled_from([5, 5000]))
def test_the_thinned_roc_curve_keeps_its_area(seed, count):
    rng = np.random.default_rng(seed)
    malignant = np.arange(count) % 3 == 0
    scores = np.maximum(rng.standard_normal(count) + malignant, -0.3)
    false, true = np.transpose(roc_points(scores, malignant))
    assert len(false) <= 1202
    assert np.trapezoid(true, false) == pytest.approx(auc(scores, malignant), abs=2e-3)


def test_calibration_bins_carry_wilson_intervals():
    probability, malignant = np.repeat([0.1, 0.9], 40), np.arange(80) >= 36
    low, high = calibration_bins(probability, malignant)
    assert (low.cases, low.observed, high.observed) == (40, 0.1, 1)
    expected = stats.binomtest(4, 40).proportion_ci(method="wilson")
    assert (low.low, low.high) == pytest.approx(expected, abs=1e-4)


def test_a_long_profile_keeps_its_one_high_slice():
    decisions = np.full(1200, -1.0)
    decisions[605] = 3
    shape = profile(np.arange(1200) + 50, decisions, threshold=0.0)
    assert (shape.first, shape.last, shape.threshold) == (50, 1249, 0.25)
    assert [(left, height) for left, _, height in shape.bars if height] == [(0.5, 1)]


def test_a_name_cannot_hide_or_reorder_its_own_letters(model, tmp_path):
    score_report(model, cases(1).assign(id="é\u202e13\u200b"), tmp_path / "scores.html")
    assert first_page(tmp_path / "scores.html")["lesions"][0]["id"] == r"é\u202e13\u200b"
