"""Imports run one way, as docs/architecture.md lists the layers."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "commands",
    "bench",
    "report",
    "classifier",
    "engine",
    "outputs",
    "pipeline",
    "upright",
    "features",
    "segmentation",
    "networks",
    "archive",
    "tables",
    "cuda",
]


def imported(folder):
    paths = folder.rglob("*.py") if folder.is_dir() else [folder.with_suffix(".py")]
    sources = "".join(path.read_text(encoding="utf-8") for path in paths)
    return set(re.findall(r"^\s*(?:from|import) gpucad\.(\w+)", sources, re.MULTILINE))


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_layer_imports_none_above_it(layer):
    assert not imported(ROOT / "gpucad" / layer) & set(LAYERS[: LAYERS.index(layer)])


def test_the_cpu_backend_stands_alone():
    assert not imported(ROOT / "cpu_fallback")
