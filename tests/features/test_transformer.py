import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpucad import CaseError, FeatureExtractor, InputError, extract_features, read
from gpucad.phantoms import phantom

LABELS = ["benign", "malignant"] * 6


@pytest.fixture(scope="module")
def pairs():
    """The middle slices of phantoms that differ in width."""
    volumes = [phantom(label, n, shape=(9, 72, 72 + n)) for n, label in enumerate(LABELS)]
    return [(volume.pixels[4], volume.mask[4]) for volume in volumes]


def test_it_works_in_a_grid_search(pairs):
    pipeline = make_pipeline(FeatureExtractor(backend="cpu"), StandardScaler(), SVC())
    grid = {"featureextractor__recipe": ["ovarian", "breast", "full"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(pairs[:8], LABELS[:8])
    restored = pickle.loads(pickle.dumps(search))
    assert list(restored.predict(pairs[8:])) == LABELS[8:]


@pytest.mark.parametrize("recipe", ["ovarian", "breast", "full"])
def test_a_row_is_what_extract_features_gives(pairs, recipe):
    found = FeatureExtractor(recipe).set_output(transform="pandas").fit_transform(pairs[:2])
    expected = pd.concat([extract_features(*pair, recipe) for pair in pairs[:2]], ignore_index=True)
    pd.testing.assert_frame_equal(found, expected, check_exact=True, check_column_type=False)


def test_cases_may_come_from_an_iterator(pairs):
    extractor = FeatureExtractor()
    assert np.array_equal(extractor.fit_transform(iter(pairs[:2])), extractor.transform(pairs[:2]))


def test_a_volumes_slices_weigh_by_their_pixels():
    volume = phantom("benign", 0, shape=(9, 72, 72))
    slices = extract_features(volume.pixels, volume.mask, "breast")
    expected = np.average(slices, axis=0, weights=volume.mask[slices.index].sum(axis=(1, 2)))
    (found,) = FeatureExtractor().transform([(volume.pixels, volume.mask)])
    np.testing.assert_allclose(found, expected)


def test_every_form_of_a_case_gives_the_same_row(pairs, tmp_path):
    image, mask = tmp_path / "image.png", tmp_path / "mask.png"
    for array, path in zip(pairs[0], (image, mask), strict=True):
        Image.fromarray(array).save(path)
    box = {"x0": 10, "y0": 10, "x1": 62, "y1": 62}
    transform = FeatureExtractor().transform
    for files, arrays in [
        (np.array(pairs[:1]), pairs[:1]),
        ([(str(image), str(mask))], pairs[:1]),
        (pd.DataFrame([{"image": image, "mask": mask}]), pairs[:1]),
        (pd.DataFrame([{"image": image, **box}]), [(pairs[0][0], tuple(box.values()))]),
        (
            pd.DataFrame([{"image": image, "mask": np.nan, **box, "z0": np.nan, "z1": None}]),
            [(pairs[0][0], tuple(box.values()))],
        ),
        (pd.DataFrame([{"image": image, "mask": ""}]), [pairs[0][0]]),
        ([(read(image), read(mask))], pairs[:1]),
    ]:
        np.testing.assert_array_equal(transform(files), transform(arrays))


def test_it_keeps_to_the_region_it_was_fitted_on(pairs):
    with pytest.raises(CaseError, match="no mask"):
        FeatureExtractor("ovarian").fit(pairs).transform([pairs[0][0]])


def test_a_failed_case_is_named_or_gives_nan(pairs):
    cases = [pairs[0], (pairs[1][0], np.zeros_like(pairs[1][1]))]
    with pytest.raises(CaseError, match="case 1 of X"):
        FeatureExtractor().transform(cases)
    rows = FeatureExtractor(on_error="nan").transform(cases)
    assert np.isnan(rows).mean(axis=1).tolist() == [0, 1]


def test_unusable_input_says_why(pairs):
    for cases, message in [
        ([pairs[0], pairs[1][0]], "mix regions auto and mask"),
        ([], "one or more cases"),
        ([(*pairs[0], pairs[0][1])], "not a tuple of 3"),
        ("image.png", "one or more cases"),
        (pairs[0][0], "pixels must be"),
        (pd.DataFrame({"file": ["a.png"]}), "needs the column image"),
    ]:
        with pytest.raises(InputError, match=message):
            FeatureExtractor().fit_transform(cases)
