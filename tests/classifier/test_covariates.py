import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from gpucad.classifier.covariates import Covariate, define_covariate
from gpucad.classifier.evaluation import cross_validate
from gpucad.classifier.model import load_model, save_model
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import score_chunks
from gpucad.classifier.training import fit_model
from gpucad.errors import InputError
from tests.classifier.synthetic import cases, chunked, failed, join

OPTIONS = TrainingOptions("linear", covariates=("age,menopause",))


def patients(count, seed, slices=1):
    """The images tell nothing. Malignant cases are two standard deviations older."""
    frame = cases(count, slices, shift=0, seed=seed)
    rng = np.random.default_rng(seed + 100)
    age = np.repeat(rng.normal(45, 8, count), slices) + 16 * (frame["label"] == "malignant")
    menopause = np.repeat(rng.choice(["pre", "Post", "peri"], count), slices)
    return frame.assign(Age=age.round(1).astype("str"), menopause=menopause)


def score(model, frame, size=10**9):
    return pd.concat(score_chunks(model, chunked(frame, size), "cpu"), ignore_index=True)


@pytest.fixture(scope="module")
def aged():
    return fit_model(lambda: chunked(patients(150, 0, 2), 45), "ovarian", OPTIONS, "cpu")


def test_a_covariate_is_learnt_and_survives_the_models_file(aged, tmp_path):
    save_model(aged, tmp_path / "model.json")
    scores = score(load_model(tmp_path / "model.json"), patients(1000, 1))
    assert aged.covariates == (
        Covariate("Age", ()),
        Covariate("menopause", ("peri", "post", "pre")),
    )
    assert roc_auc_score(scores["label"] == "malignant", scores["decision"]) > 0.89  # Φ(√2) = 0.92
    assert scores.nlargest(50, "decision")["findings"].str.match("high Age|$").all()


def test_the_column_may_be_spelt_as_another_spreadsheet_would(aged):
    frame = patients(20, 1, 3)
    respelt = frame.drop(columns="Age").assign(
        AGE=frame["Age"].str.replace(".", ",") + " ", menopause=frame["menopause"].str.upper()
    )
    assert score(aged, respelt, 7)["decision"].equals(score(aged, frame)["decision"])


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("Age", "", "Age has no value; give a number"),
        ("Age", "NA", "Age has no value; give a number"),
        ("Age", "45y", "Age is '45y'; give a number"),
        ("Age", "inf", "Age is 'inf'; give a number"),
        ("menopause", "late", "menopause is 'late'; give peri or post or pre"),
    ],
)
def test_a_missing_value_is_an_error_row_and_moves_no_other(aged, column, cell, words):
    frame = join(patients(3, 1, 2), failed("x", status="no-lesion").assign(Age="", menopause=""))
    whole = score(aged, frame)
    frame.loc[2:3, column] = cell
    scores = score(aged, frame)
    assert scores["status"].tolist() == ["ok", "error", "ok", "no-lesion"]
    assert (scores["message"][1], scores["prediction"][1]) == (f"missing covariate: {words}", "")
    assert scores["decision"].tolist() == pytest.approx(
        whole["decision"].mask(scores.index == 1).tolist(), nan_ok=True
    )


def test_an_impossible_age_is_for_review_and_no_column_is_refused(aged):
    assert score(aged, patients(1, 1).assign(Age="999"))["prediction"].tolist() == ["review"]
    with pytest.raises(InputError, match="takes covariate Age"):
        score(aged, cases(3))


def test_covariates_are_scaled_inside_the_folds():
    def validate(frame):
        return cross_validate(lambda: [frame], "ovarian", OPTIONS, "cpu", folds=2).predictions

    frame = patients(40, 0)
    frame.loc[0, "Age"] = ""
    before = validate(frame)
    witness, *others = np.flatnonzero((before["fold"] == 0) & (before["status"] == "ok"))
    frame.loc[others, "Age"] = "20"
    after = validate(frame)
    assert before["status"].tolist() == ["error"] + ["ok"] * 39
    assert after["probability"][witness] == before["probability"][witness]
    assert not after["probability"].equals(before["probability"])


def test_a_slip_does_not_turn_numbers_into_categories_and_free_text_is_refused():
    assert define_covariate("age", pd.Series(["41", "5o", "60", ""])).levels == ()
    assert define_covariate("side", pd.Series(["L", "r", "R"])).features == ("side=r",)
    with pytest.raises(InputError, match="13 different texts"):
        define_covariate("note", pd.Series(list("abcdefghijklm")))
    with pytest.raises(InputError, match="empty"):
        define_covariate("age", pd.Series(["", "n/a"]))
