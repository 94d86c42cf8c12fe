from pathlib import Path

import highdicom as hd
import numpy as np
import pandas as pd
import pytest
import scan_files as files
from PIL import Image


@pytest.fixture
def study(searched):
    """``in.csv``: the scan of two lesions as DICOM, and one PNG."""
    pixels = np.asarray(Image.open("pair.png"))[None]
    scale = [files.region(0, 0, 159, 79, delta=(0.02, 0.02))]
    dataset = files.dicom(pixels, StudyInstanceUID="1.2.9", SequenceOfUltrasoundRegions=scale)
    files.save(dataset, "pair.dcm")
    searched[-2:].replace("pair.png", "pair.dcm").to_csv("in.csv", index=False)


def test_the_objects_hold_the_lesions_table_and_score_again(study, outlines_model, cli):
    run = cli("score in.csv -o s.csv --lesions l.csv --dicom back --model", outlines_model)
    assert "No DICOM objects for 1 scan in another format" in run.err
    lesions = pd.read_csv("l.csv").query("id == 'pair'")
    labels = hd.seg.segread("back/pair.seg.dcm").get_pixels_by_source_instance(
        ["1.2.3.4"], combine_segments=True
    )
    assert np.array_equal(labels[0], Image.open("pair_mask.png"))
    groups = hd.sr.srread("back/pair.sr.dcm").content.get_volumetric_roi_measurement_groups()
    assert [group.get_measurements()[0].value for group in groups] == lesions["long_mm"].tolist()

    pd.read_csv("in.csv").replace("pair_mask.png", "back/pair.seg.dcm").to_csv("again.csv")
    cli("score again.csv -o t.csv --model", outlines_model)
    assert pd.read_csv("t.csv")["decision"].equals(pd.read_csv("s.csv")["decision"])
    refused = cli("score again.csv --dicom back --overwrite --model", outlines_model, code=1)
    assert "is an input of this run" in refused.last


def test_a_rerun_replaces_only_gpucads_own_objects(study, outlines_model, cli):
    cli("score in.csv --dicom back --model", outlines_model)
    pd.read_csv("in.csv").assign(reader_marks="not-a-lesion").to_csv("in.csv", index=False)
    cli("score in.csv --dicom back --model", outlines_model)
    assert [path.name for path in Path("back").glob("*.dcm")] == ["pair.sr.dcm"]
    Path("back/pair.seg.dcm").write_bytes(b"a person's own")
    assert "exists" in cli("score in.csv --dicom back --model", outlines_model, code=1).last


def test_other_inputs_are_refused_before_any_work(archive, model, cli):
    assert "needs DICOM scans" in cli("score archive --dicom back --model", model, code=1).last
    assert not Path("back").exists()
