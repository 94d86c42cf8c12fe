import base64
import io
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from gpucad.archive.cases import Box, Case
from gpucad.classifier.evaluation import external_test
from gpucad.classifier.metrics import auc
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import score_chunks
from gpucad.classifier.training import fit_model
from gpucad.phantoms import phantom
from gpucad.report.evaluation import write_evaluation
from gpucad.report.plots import calibration_bins, profile, roc_points
from gpucad.report.scores import ScoreReport
from gpucad.report.thumbnails import Thumbnail, Thumbnails, lesion_picture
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


class Recorder:
    region = "mask"

    def __init__(self):
        self.drawn = []

    def draw(self, case_id, slice_number):
        self.drawn.append((case_id, slice_number))
        return Thumbnail("data:image/jpeg;base64,")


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


def score_report(model, frame, path, size=10**9, thumbnails=None):
    report = ScoreReport(model)
    scores = pd.concat(score_chunks(model, chunked(frame, size), "cpu", watch=report.add))
    report.write(path, thumbnails)
    return scores


def picture(thumbnail):
    encoded = base64.b64decode(thumbnail.source.partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(encoded))).astype(int)


def test_both_reports_stand_alone_and_keep_names_as_text(model, every_outcome, tmp_path):
    score_report(model, every_outcome, tmp_path / "scores.html")
    evaluation = external_test(model, [every_outcome], "cpu")
    write_evaluation(evaluation, tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text()) == evaluation.metrics
    for name in ("scores.html", "report.html"):
        page = Page(tmp_path / name)
        assert not {"script", "link", "iframe", "img"} & set(page.tags)
        assert all(address.startswith("#") for address in page.addresses)
        assert {MARKUP + case for case in ("s2-00000", "broken", "overlooked")} <= set(page.texts)
        assert any("input was a features table" in text for text in page.texts)
    assert set(NAMES) <= set(page.texts)


def test_the_worst_mistakes_are_the_most_confident_wrong_calls(model, tmp_path):
    evaluation = external_test(model, [cases(200, shift=0, seed=1)], "cpu")
    recorder = Recorder()
    write_evaluation(evaluation, tmp_path, recorder)
    rows = evaluation.predictions.sort_values("decision")
    expected = [
        *rows["id"][rows["label"] == "malignant"][:8],
        *rows["id"][rows["label"] == "benign"][::-1][:8],
    ]
    assert [case for case, _ in recorder.drawn] == expected
    assert Page(tmp_path / "report.html").tags.count("img") == 16


def test_reports_of_nothing_but_errors_are_still_written(model, tmp_path):
    frame = failed("broken", "benign")
    score_report(model, frame, tmp_path / "scores.html")
    write_evaluation(external_test(model, [frame], "cpu"), tmp_path)
    assert "No case got a call." in Page(tmp_path / "scores.html").texts
    assert "undefined" in Page(tmp_path / "report.html").texts


def test_a_large_archive_gives_a_small_report_of_its_most_suspicious_cases(model, tmp_path):
    frame, recorder = cases(20_000, slices=2, seed=1), Recorder()
    scores = score_report(model, frame, tmp_path / "cut.html", 7001, recorder)
    ranked = scores[~scores["unfamiliar"]].nlargest(1000, "decision")
    page = Page(tmp_path / "cut.html")
    assert [text for text in page.texts if text.startswith("s1-")][:1000] == ranked["id"].tolist()
    assert recorder.drawn[:48] == list(zip(ranked["id"], ranked["worst_slice"], strict=True))[:48]
    assert len(recorder.drawn) <= 60
    assert (tmp_path / "cut.html").stat().st_size < 400_000
    score_report(model, frame, tmp_path / "whole.html", thumbnails=Recorder())
    assert (tmp_path / "whole.html").read_bytes() == (tmp_path / "cut.html").read_bytes()


def test_no_whole_frame_is_shown_for_the_field(model, tmp_path):
    recorder = Recorder()
    recorder.region = "field"
    score_report(model, cases(3), tmp_path / "scores.html", thumbnails=recorder)
    assert recorder.drawn == []
    assert any("no lesion to crop to" in text for text in Page(tmp_path / "scores.html").texts)


@pytest.mark.parametrize("region", ["mask", "box"])
def test_a_thumbnail_shows_the_contour_and_not_the_frames_margin(region, tmp_path):
    volume = phantom("benign", 0, shape=(3, 160, 200), size=(3, 0.3, 0.3))
    pixels = np.minimum(volume.pixels[1], 150)
    pixels[:20] = 255  # where a name would be burned in
    Image.fromarray(pixels).save(tmp_path / "scan.png")
    Image.fromarray(volume.mask[1]).save(tmp_path / "mask.png")
    case = Case("a#b", tmp_path / "scan.png", mask=tmp_path / "mask.png", box=Box(55, 45, 145, 115))
    colour = picture(Thumbnails([case], region, backend="cpu").draw("a#b", 0))
    assert (colour.min(axis=2) < 220).all()
    rows, cols = np.nonzero(colour[..., 0] - colour[..., 2] > 150)
    assert np.ptp(rows) / colour.shape[0] == pytest.approx(1 / 1.3, abs=0.05)
    assert np.ptp(cols) / colour.shape[1] == pytest.approx(1 / 1.3, abs=0.05)


def test_each_lesion_of_a_label_map_gets_its_own_thumbnail(tmp_path):
    labels = np.zeros((2, 100, 100), np.uint8)
    labels[0, 10:30, 10:50], labels[1, 50:90, 60:80] = 1, 2
    np.save(tmp_path / "labels.npy", labels)
    np.save(tmp_path / "scan.npy", labels * 50 + 20)
    case = Case("#7", tmp_path / "scan.npy", mask=tmp_path / "labels.npy")
    thumbnails = Thumbnails([case], "mask", backend="cpu")
    assert picture(thumbnails.draw("#7#1", 0)).shape == (round(320 * 26 / 50), 320, 3)
    assert picture(thumbnails.draw("#7#2", 1))[160, 80].tolist() == [120] * 3
    assert "changed" in thumbnails.draw("#7#2", 0).absence
    (tmp_path / "scan.npy").unlink()
    assert thumbnails.draw("#7#1", 0).absence.startswith("No picture")


def test_a_large_lesions_picture_stops_short_of_the_header():
    pixels, mask = np.zeros((200, 200), np.uint8), np.zeros((200, 200), bool)
    pixels[:18], mask[30:190, 20:180] = 255, True
    assert np.asarray(lesion_picture(pixels, mask))[..., 2].max() == 0


def test_a_picture_follows_the_pixels_shape():
    assert lesion_picture(np.zeros((9, 9), np.uint8), np.ones((9, 9), bool), 2.0).size == (160, 320)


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
    assert r"é\u202e13\u200b" in Page(tmp_path / "scores.html").texts
