import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import gpucad
from gpucad.archive.cases import Box, Case
from gpucad.archive.finding.manifest import manifest_columns
from gpucad.errors import CaseError, GpucadError, InputError
from gpucad.outputs import masks
from gpucad.outputs.masks import safe_stems
from gpucad.phantoms import phantom

BOX = Box(16, 16, 80, 80)


@pytest.fixture
def case(tmp_path):
    made = phantom("benign", 0, shape=(5, 96, 96), size=(1, 0.5, 0.5))
    Image.fromarray(made.pixels[2]).save(tmp_path / "scan.png")
    Image.fromarray(made.mask[2]).save(tmp_path / "drawn.png")
    return Case("scan", tmp_path / "scan.png", mask=tmp_path / "drawn.png", box=BOX)


@pytest.fixture
def segment(tmp_path):
    def run(*cases, region="box", overwrite=False):
        listed, out = pd.DataFrame(manifest_columns(cases, Path())), tmp_path / "out"
        options = {"region": region, "overwrite": overwrite, "backend": "cpu", "quiet": True}
        table = gpucad.segment_archive(listed, out, workers=1, **options)
        return table.assign(mask=[name and str(out / name) for name in table["mask"]])

    return run


def read_mask(path):
    with Image.open(path) as image:
        return np.asarray(image) > 0


def test_masks_are_written_and_compared_with_the_reference(case, segment, tmp_path):
    table = segment(
        replace(case, id="../../a", label="benign"),
        replace(case, id="A", mask=None),
        replace(case, id="no prompt", mask=None, box=None),
    )
    expected = gpucad.segment(gpucad.read(case.image).pixels, box=BOX[:4], backend="cpu")[0]
    drawn = read_mask(case.mask)

    assert table.status.tolist() == ["ok", "ok", "error"]
    assert [Path(path).name for path in table["mask"]] == ["a.png", "A~2.png", ""]
    assert sorted(p.name for p in (tmp_path / "out/masks").iterdir()) == ["A~2.png", "a.png"]
    np.testing.assert_array_equal(read_mask(table["mask"][0]), expected)
    assert table.dice[0] == 2 * (expected & drawn).sum() / (expected.sum() + drawn.sum())
    assert table.dice[1:].isna().all()


@pytest.mark.parametrize(("region", "sees_mask"), [("box", True), ("auto", False)])
def test_a_mask_prompts_only_region_box(case, segment, monkeypatch, region, sees_mask):
    seen = []

    def spy(cases, _):
        seen[:] = cases
        return [CaseError("seen")] * len(cases)

    monkeypatch.setattr("gpucad.segmentation.outline.outline_lesions", spy)
    segment(replace(case, id="masked", box=None), case, region=region)
    assert (seen[0].box is not None) == (seen[1].box is not None) == sees_mask


def test_existing_masks_need_overwrite_and_inputs_are_never_replaced(case, segment):
    path = Path(segment(case)["mask"][0])
    written = path.read_bytes()
    path.write_bytes(case.mask.read_bytes())

    with pytest.raises(InputError, match="--overwrite"):
        segment(case)
    with pytest.raises(InputError, match="is an input"):
        segment(replace(case, mask=path), overwrite=True)
    assert path.read_bytes() == case.mask.read_bytes()
    segment(case, overwrite=True)
    assert path.read_bytes() == written


def test_a_full_disk_stops_the_run_which_then_resumes(case, segment, monkeypatch, tmp_path):
    images = [shutil.copy(case.image, tmp_path / f"{number}.png") for number in range(8)]
    cases = [replace(case, id=image.stem, image=image) for image in images]
    written, write_mask = [], masks.write_mask

    def fail_the_sixth(*arguments):
        written.append(arguments[2])
        if len(written) == 6:
            raise OSError(28, "No space left on device")
        return write_mask(*arguments)

    monkeypatch.setattr(masks, "write_mask", fail_the_sixth)
    with pytest.raises(GpucadError, match=r"No space left on device.*resume"):
        segment(*cases)
    assert not list(tmp_path.glob("out/masks/*.png"))

    table = segment(*cases)
    assert written.count(written[0]) == 1
    assert len({Path(path).read_bytes() for path in table["mask"]}) == 1


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a~2", "a/b", "a_b", "..", "-rf", ""])))
@example(["é" * 300, "é" * 301, "\udcff", "a", "a", "a~2"])
def test_stems_are_safe_and_distinct(ids):
    stems = safe_stems(ids)
    assert len({stem.casefold() for stem in stems}) == len(ids)
    for stem in stems:
        assert 0 < len(stem.encode()) < 120
        assert not set(stem) & set("./\\\0#: ")
        assert not stem.startswith(("-", "~"))
