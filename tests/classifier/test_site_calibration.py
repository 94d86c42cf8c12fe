import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm

from gpucad.classifier.site_calibration import require_enough, rescored_out_of_fold, site_point
from gpucad.errors import InputError
from tests.classifier.synthetic import scores_table

half_splits = runpy.run_path(Path(__file__).parents[2] / "benchmarks/calibration.py")["half_splits"]


def site(patients, images=1, seed=0, unfound=0):
    """Score a site whose decisions lie lower than the model expects: N(-2, 1) and N(-0.5, 1)."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), images)
    malignant = patient % 2 == 0
    noise = 0.8 * rng.standard_normal(patients)[patient] + 0.6 * rng.standard_normal(len(patient))
    scores = scores_table(noise - 2 + 1.5 * malignant, malignant, group=patient)
    lost = rng.permutation(np.flatnonzero(malignant))[:unfound]
    scores.loc[lost, ["status", "prediction"]] = "no-lesion", ""
    scores.loc[lost, ["decision", "probability"]] = np.nan
    return scores


@pytest.mark.parametrize(("images", "unfound"), [(1, 0), (3, 0), (2, 4)])
def test_a_sensitivity_set_on_half_the_patients_holds_on_the_other_half(images, unfound):
    sites = [site(240, images, seed, unfound) for seed in range(25)]
    assert (sites[0]["prediction"] == "malignant")[sites[0]["label"] == "malignant"].mean() < 0.5
    rates = np.vstack([half_splits(scores, 0.95, 4) for scores in sites])
    assert len(rates) > 80
    assert 0.94 < rates[:, 0].mean() < 0.97
    needed = 0.95 / (1 - unfound / (120 * images))
    assert rates[:, 1].mean() == pytest.approx(norm.cdf(1.5 - norm.ppf(needed)), abs=0.07)


@pytest.mark.parametrize("prevalence", [None, 0.05])
def test_the_probability_is_the_sites_posterior(prevalence):
    point = site_point(site(20_000), None, prevalence)
    # Unit normals at -2 and -0.5 have the log likelihood ratio 1.5 (x + 1.25).
    assert point == pytest.approx((1.5, 1.875 + logit(prevalence or 0.5), -1.25), abs=0.06)


def test_no_case_moves_the_threshold_that_judges_it():
    scores = site(38)
    lowest = scores["decision"][scores["label"] == "malignant"].idxmin()
    scores.loc[lowest, "decision"] = -9
    assert site_point(scores, 0.95).threshold <= -9
    again = rescored_out_of_fold(scores, scores["group"].to_numpy(), 0.95, 0)
    assert again["id"].equals(scores["id"])
    assert again["prediction"][lowest] == "benign"


@pytest.mark.parametrize(
    ("scores", "sensitivity", "complaint"),
    [
        (site(18, images=9), None, "9 benign and 9 malignant"),
        (site(36, images=3), 0.95, "needs 19 separate malignant .* there are 18"),
        (site(200, unfound=6), 0.95, "found in only 94.0%"),
    ],
    ids=["patients", "sensitivity", "unfound"],
)
def test_too_few_cases_are_refused(scores, sensitivity, complaint):
    with pytest.raises(InputError, match=complaint):
        require_enough(scores, scores["group"].to_numpy(), sensitivity)
