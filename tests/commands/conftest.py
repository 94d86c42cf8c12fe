import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from gpucad.cli import main
from gpucad.commands.scan import scan
from gpucad.commands.train import train
from gpucad.phantoms import phantom


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    """Twelve images with masks, in benign/ and malignant/."""
    root = tmp_path_factory.mktemp("pristine")
    for seed in range(12):
        label = "malignant" if seed % 2 else "benign"
        made = phantom(label, seed, shape=(3, 80, 80), size=(3, 0.5, 0.5))
        (root / label).mkdir(exist_ok=True)
        Image.fromarray(made.pixels[1]).save(root / label / f"{seed:03}.png")
        Image.fromarray(made.mask[1] * np.uint8(255)).save(root / label / f"{seed:03}_mask.png")
    return root


@pytest.fixture(scope="session")
def model(pristine, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    train(pristine, path, recipe="ovarian", backend="cpu", workers=1, quiet=True)
    return path


@pytest.fixture
def archive(pristine, tmp_path, monkeypatch):
    """A copy to spoil, called ``archive``, in the working folder."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(pristine, tmp_path / "archive")


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, and check its exit code."""

    def run(line, *more, code=0):
        words = [*line.split(), *map(str, more)]
        if words[0] in ("features", "segment", "train", "evaluate", "score"):
            words[1:1] = ["--backend", "cpu", "--workers", "1"]
        try:
            actual = main(words)
        except SystemExit as stop:
            actual = stop.code
        out, err = capsys.readouterr()
        assert actual == code, err
        return SimpleNamespace(out=out, err=err, last=err.rstrip().rpartition("\n")[2])

    return run


@pytest.fixture(scope="session")
def outlines_model(pristine, tmp_path_factory):
    """A model of computed contours. Its manifest says that the phantoms' own masks are such."""
    path = tmp_path_factory.mktemp("outlines") / "model.json"
    cases = scan(pristine, path.with_name("cases.csv"), quiet=True).assign(region="auto")
    cases.to_csv(path.with_name("cases.csv"), index=False)
    train(path.with_name("cases.csv"), path, recipe="ovarian", backend="cpu", workers=1, quiet=True)
    return path


@pytest.fixture
def searched(archive):
    """A manifest as `segment` writes it, and one more scan, ``pair``, with two lesions."""
    images, masks = (
        [
            np.asarray(Image.open(archive / f"{name}{end}.png"))
            for name in ("benign/000", "malignant/001")
        ]
        for end in ("", "_mask")
    )
    cases = scan(archive, quiet=True)
    Image.fromarray(np.hstack(images)).save("pair.png")
    Image.fromarray(np.hstack([masks[0] // 255, masks[1] // 255 * 2])).save("pair_mask.png")
    cases.loc[len(cases)] = {
        "id": "pair",
        "image": "pair.png",
        "mask": "pair_mask.png",
        "label": "malignant",
    }
    return cases.assign(region="auto").fillna("")
