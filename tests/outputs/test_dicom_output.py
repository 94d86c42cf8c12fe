import shutil
import subprocess
from math import nan

import highdicom as hd
import numpy as np
import pydicom
import pytest
import scan_files as files
from pydicom import uid

from gpucad.archive.finding import find_cases
from gpucad.archive.mask_placement import place
from gpucad.archive.reader import open_scan
from gpucad.errors import CaseError
from gpucad.outputs.dicom import Segment, write_dicom

STUDY = {"StudyInstanceUID": "1.2.840.99.1", "SeriesInstanceUID": "1.2.840.99.2", "Modality": "US"}
PLACED = STUDY | {"FrameOfReferenceUID": "1.2.840.99.3"}
RETIRED = "1.2.840.10008.5.1.4.1.1.6"
VOLUME = files.noise(7, 21, 30)
ROW = {
    "long_mm": 12.5,
    "middle_mm": 9.0,
    "short_mm": 4.25,
    "depth_mm": 7.0,
    "volume_mm3": nan,
    "probability": 0.875,
    "prediction": "malignant",
    "findings": "shadowing",
}


def still(folder, **elements):
    scale = [files.region(0, 0, 29, 20)]
    elements = STUDY | {"SOPClassUID": uid.UltrasoundImageStorage} | elements
    files.save(files.dicom(VOLUME[:1], SequenceOfUltrasoundRegions=scale, **elements), folder / "a")


def cine(folder):
    files.save(files.dicom(VOLUME, FrameTime=40, **STUDY), folder / "a")


def series(folder):
    files.write_series(VOLUME, folder, SOPClassUID=uid.UltrasoundImageStorage, **PLACED)
    for number, path in enumerate(sorted(folder.iterdir())):
        dataset = pydicom.dcmread(path)
        dataset.SOPInstanceUID = f"1.2.840.99.4.{number}"
        files.save(dataset, path)


def volume(folder, study=PLACED):
    files.save(files.enhanced(VOLUME[::-1], range(7)[::-1], **study), folder / "a")


def unplaced_volume(folder):
    volume(folder, STUDY)


def from_1997(folder):
    with pytest.warns(UserWarning, match="Invalid value"):
        still(folder, SOPClassUID=RETIRED, StudyDate="1997.04.24", StudyTime="14:04:38")


SOURCES = [still, from_1997, cine, series, volume, unplaced_volume]


def write(source, tmp_path, count=2, row=ROW):
    """Return a case, its lesions' whole masks, and the two files."""
    (tmp_path / "in").mkdir()
    source(tmp_path / "in")
    (case,) = find_cases(tmp_path / "in").cases
    shape = open_scan(case.image, case.series).shape
    depth = min(shape[0], 3)
    masks, segments = np.zeros((count, *shape), bool), []
    for number, whole in enumerate(masks, 1):
        z, y, x = corner = (number * (depth > 1), 3 * number, 5 * number)
        mask = files.noise(depth, 9, 11, seed=number) > 100
        whole[z : z + depth, y : y + 9, x : x + 11] = mask
        segments.append(Segment(corner, mask, number == 2, row | {"lesion": number}))
    write_dicom(case, segments, tmp_path / "a", "0123456789abcdef")
    return case, masks, tmp_path / "a.seg.dcm", tmp_path / "a.sr.dcm"


@pytest.mark.parametrize("source", SOURCES)
def test_highdicom_finds_each_lesion_on_the_frames_that_show_it(source, tmp_path):
    case, masks, path, _ = write(source, tmp_path)
    segmentation = hd.seg.segread(path)
    sources = [pydicom.dcmread(file) for file in case.series or [case.image]]
    if source in (still, from_1997, series):
        read = segmentation.get_pixels_by_source_instance(
            [each.SOPInstanceUID for each in sources], assert_missing_frames_are_empty=True
        )
    else:
        read = segmentation.get_pixels_by_source_frame(
            sources[0].SOPInstanceUID, range(1, 8), assert_missing_frames_are_empty=True
        )
    frames = np.concatenate([each.pixel_array.reshape(-1, 21, 30) for each in sources])
    shown = [next(at for at in range(7) if (VOLUME[at] == frame).all()) for frame in frames]
    assert np.array_equal(np.moveaxis(read, -1, 0), masks[:, shown])
    assert segmentation.SegmentsOverlap == "YES"
    assert segmentation.StudyInstanceUID == STUDY["StudyInstanceUID"]
    assert (segmentation.PatientID, segmentation.ContentQualification) == ("MRN4711", "RESEARCH")


@pytest.mark.parametrize("source", [series, volume])
def test_a_placed_lesion_lies_where_the_scan_puts_it(source, tmp_path):
    _, masks, path, _ = write(source, tmp_path, count=1)
    read = hd.seg.segread(path).get_volume(combine_segments=True)
    found = read.map_indices_to_reference(np.argwhere(read.array))
    expected = np.argwhere(masks[0])[:, ::-1] @ files.AFFINE[:3, :3].T + files.ORIGIN
    assert len(found) == len(expected)
    assert found.mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=1e-4)


@pytest.mark.parametrize("source", SOURCES)
def test_gpucad_reads_the_same_voxels_back(source, tmp_path):
    case, masks, path, _ = write(source, tmp_path)
    stored, scan = open_scan(path), open_scan(case.image, case.series)
    layers = [place(layer, stored, scan) for layer in np.split(stored.values(), stored.volumes)]
    assert np.array_equal(layers, masks)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("source", SOURCES)
def test_both_objects_pass_dciodvfy(source, count, tmp_path, required):
    required(shutil.which("dciodvfy"), "dciodvfy")
    _, _, segmentation, report = write(source, tmp_path, count)
    assert segmentation.exists() == bool(count)
    for path, kind in ((segmentation, "Segmentation"), (report, "ComprehensiveSR"))[not count :]:
        lines = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
        assert kind in lines.splitlines()
        assert [line for line in lines.splitlines() if "Error" in line] == []


@pytest.mark.parametrize("call", ["malignant", "review"])
def test_the_report_holds_the_known_sizes_and_only_a_trusted_probability(call, tmp_path):
    _, _, segmentation, path = write(cine, tmp_path, row=ROW | {"prediction": call})
    _, group = hd.sr.srread(path).content.get_volumetric_roi_measurement_groups()
    values = {each.name.value: (each.value, each.unit.value) for each in group.get_measurements()}
    assert values.pop("111047", None) == ((87.5, "%") if call == "malignant" else None)
    assert values == {
        "103339001": (12.5, "mm"),
        "131189007": (9.0, "mm"),
        "103340004": (4.25, "mm"),
        "131197000": (7.0, "mm"),
    }
    segment = group.referenced_segment
    assert segment.referenced_sop_instance_uid == pydicom.dcmread(segmentation).SOPInstanceUID
    assert segment.referenced_segment_numbers == [2]
    assert segment.source_images_for_segmentation[0].referenced_frame_numbers == [3, 4, 5]


def test_an_untidy_header_keeps_the_patients_name(tmp_path):
    untidy = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientSex": "U"}
    for path in write(lambda folder: still(folder, **untidy), tmp_path)[2:]:
        dataset = pydicom.dcmread(path)
        assert (dataset.PatientName, dataset.PatientSex) == ("Müller^Zoë", "")


def test_an_old_file_keeps_its_class_and_its_date(tmp_path):
    for path in write(from_1997, tmp_path)[2:]:
        dataset = pydicom.dcmread(path)
        classes = {
            each.value for each in dataset.iterall() if each.keyword == "ReferencedSOPClassUID"
        }
        assert classes - {uid.SegmentationStorage} == {RETIRED}
        assert (dataset.StudyDate, dataset.StudyTime) == ("19970424", "140438")


def test_a_source_with_no_study_is_refused(tmp_path):
    with pytest.raises(CaseError, match="no StudyInstanceUID"):
        write(lambda folder: still(folder, StudyInstanceUID=""), tmp_path)
    assert not list(tmp_path.glob("*.dcm"))
