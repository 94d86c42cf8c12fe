import pytest

from gpucad.classifier.training import fit_model
from tests.classifier.synthetic import cases


@pytest.fixture(scope="session")
def model():
    """A model of 60 three-slice volumes, with pixels of 0.2 mm."""
    volumes = cases(60, slices=3, spacing_y=0.2, spacing_x=0.2)
    return fit_model(lambda: [volumes], "ovarian", backend="cpu")
