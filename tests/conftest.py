import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from emulator.networks import run_network
from emulator.stand_ins import STAND_INS
from emulator.traffic import TRAFFIC
from hypothesis import HealthCheck, settings

from gpucad.backend import gpu_count, select_backend

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    # The backend fixtures hold no state between examples, and a busy machine is no fault.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).resolve().parents[2] / "shared"
HAS_GPU = gpu_count() > 0


def pytest_configure(config):
    """Keep the pseudonyms' secret out of the home folder, before a test copies the environment."""
    home = tempfile.TemporaryDirectory()
    config.add_cleanup(home.cleanup)
    os.environ["GPUCAD_SECRET_FILE"] = f"{home.name}/secret"


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if {"cuda", "gpu"} & set(item.fixturenames) or parameters.get("backend") == "cuda":
            item.add_marker(pytest.mark.kernels)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and format samples, which is kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the public test data is not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def required():
    """Skip a test whose tool is missing, except in CI, where that is a failure."""

    def require(present, name):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")

    return require


@pytest.fixture
def cpu():
    return select_backend("cpu")


@pytest.fixture
def cuda(monkeypatch, required):
    """The CUDA backend: on the GPU if there is one, else emulated for the length of the test."""
    if not HAS_GPU:
        required(shutil.which("g++"), "g++")
        for name, module in STAND_INS.items():
            monkeypatch.setitem(sys.modules, name, module)
        monkeypatch.setattr("gpucad.cuda.run_network", run_network)
    return select_backend("cuda")


@pytest.fixture
def traffic(cuda):
    """The emulator's counts of launches, uploads and downloads, from zero."""
    if HAS_GPU:
        pytest.skip("only the emulator counts")
    TRAFFIC.clear()
    return TRAFFIC


@pytest.fixture
def gpu():
    """The CUDA backend on a real GPU."""
    if not HAS_GPU:
        pytest.skip("there is no GPU")
    return select_backend("cuda")


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    """Each backend in turn. Its NAME selects it in the public functions."""
    return request.getfixturevalue(request.param)
