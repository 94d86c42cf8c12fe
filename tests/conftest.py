from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and format samples, which is kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the public test data is not in ../shared")
    return SHARED
