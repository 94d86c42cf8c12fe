import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
from pydicom import dcmread, dcmwrite, uid
from pydicom.encaps import encapsulate
from scan_files import dicom, enhanced, item, jpeg_cine, noise, region, save, write_series

from gpucad.archive.cases import Case
from gpucad.archive.finding import find_cases
from gpucad.archive.formats import sniff
from gpucad.archive.load import load_case
from gpucad.archive.patients import pseudonym
from gpucad.archive.reader import open_scan, read
from gpucad.archive.scans import check_ultrasound
from gpucad.archive.series import group_dicom, header_patient
from gpucad.errors import CaseError

VOLUME = noise(6, 20, 24)
LUMA = [0.299, 0.587, 0.114]


@pytest.fixture
def reread(tmp_path):
    return lambda dataset: read(save(dataset, tmp_path / "a"))


def test_monochrome1_is_inverted_within_its_depth_and_spare_bits_are_ignored(reread):
    stored = (4095 - np.rint(VOLUME * (4095 / 255))).astype(np.uint16) | 0xA000
    scan = reread(dicom(stored, "MONOCHROME1", BitsStored=12))
    np.testing.assert_array_equal(scan.pixels, VOLUME)
    assert scan.grey_mapping == "12-bit"


def test_planar_colour(reread):
    rgb = noise(2, 20, 24, 3)
    planes = np.moveaxis(rgb, -1, 1).tobytes()
    scan = reread(dicom(rgb, "RGB", PlanarConfiguration=1, PixelData=planes))
    np.testing.assert_allclose(scan.pixels, rgb @ LUMA, atol=0.5001)


def test_big_endian_file_has_the_same_pixels(shared):
    little, big = (read(shared / f"formats/dicom/OBXXXX1A{end}.dcm") for end in ("", "_expb"))
    np.testing.assert_array_equal(big.pixels, little.pixels)


@pytest.mark.parametrize("order", ["<", ">"])
def test_segmented_palette(tmp_path, order):
    # 0, then a ramp to 127, then 128 as a discrete entry, then the ramp's segment once more.
    words = [0, 1, 0, 1, 127, 127 * 257, 0, 1, 254 * 257, 2, 1, 6, 0]
    expected = np.r_[0:128, 254:126:-1].astype(np.uint8)
    syntax = uid.ExplicitVRBigEndian if order == ">" else uid.ExplicitVRLittleEndian
    dataset = dicom(VOLUME, "PALETTE COLOR", syntax)
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        data = np.array(words, f"{order}u2").tobytes()
        dataset.add_new(f"Segmented{colour}PaletteColorLookupTableData", "OW", data)
    np.testing.assert_array_equal(read(save(dataset, tmp_path / "a")).pixels, expected[VOLUME])


@pytest.mark.parametrize(("dtype", "bits"), [("u1", 8), ("u2", 12), ("i2", 12), ("i2", 16)])
def test_jpeg_2000_keeps_depth_and_sign(tmp_path, dtype, bits):
    values = VOLUME[:2].astype(dtype) * (bits - 7) - (500 if dtype == "i2" else 0)
    streams = [imagecodecs.jpeg2k_encode(v, codecformat="j2k", bitspersample=bits) for v in values]
    dataset = dicom(values, syntax=uid.JPEG2000Lossless, BitsStored=bits)
    dataset.PixelData = encapsulate(streams)
    np.testing.assert_array_equal(open_scan(save(dataset, tmp_path / "a")).values(), values)


@pytest.mark.parametrize("photometric", ["YBR_FULL_422", "RGB"])
def test_jpeg_cine_in_fragments_whatever_its_header_says_of_colour(tmp_path, photometric):
    frames = (VOLUME[..., None] * [0.3, 0.4, 0.5] + 60).astype(np.uint8)
    expected = dcmread(jpeg_cine(frames, tmp_path / "plain")).pixel_array @ LUMA
    scan = read(jpeg_cine(frames, tmp_path / "a", fragments=3, photometric=photometric))
    np.testing.assert_allclose(scan.pixels, expected, atol=1)
    assert scan.is_cine


@pytest.mark.parametrize("layout", [(True, True), (False, True), (False, False)])
def test_file_without_preamble_or_meta(tmp_path, layout):
    dataset = dicom(VOLUME)
    del dataset.file_meta
    dcmwrite(tmp_path / "IM1", dataset, implicit_vr=layout[0], little_endian=layout[1])
    assert sniff(tmp_path / "IM1") == "dicom"
    np.testing.assert_array_equal(read(tmp_path / "IM1").pixels, VOLUME)


def test_tissue_region_need_not_be_first(reread):
    spectrum = region(0, 15, 23, 19, kind=3, layout=3, delta=(2.0, 0.01))
    regions = [spectrum, region(5, 5, 9, 9, kind=2), region(4, 2, 19, 13)]
    scan = reread(dicom(VOLUME, SequenceOfUltrasoundRegions=regions, PixelSpacing=[1, 1]))
    expected = np.zeros((20, 24), bool)
    expected[2:14, 4:20] = True
    np.testing.assert_array_equal(scan.tissue, expected)
    np.testing.assert_array_equal(scan.spacing, (np.nan, 0.3, 0.2))


def test_side_by_side_views_each_keep_their_zoom(reread):
    views = [region(0, 0, 11, 19), region(2, 2, 9, 9), region(14, 0, 23, 19, delta=(0.01, 0.01))]
    scan = reread(dicom(VOLUME, SequenceOfUltrasoundRegions=views))
    assert scan.tissue[0].tolist() == [True] * 12 + [False] * 2 + [True] * 10
    assert [(view.cols, view.spacing[1:]) for view in scan.regions] == [
        (slice(0, 12), (0.3, 0.2)),
        (slice(14, 24), (0.1, 0.1)),
    ]


@pytest.mark.parametrize("corner", [(47, 39), (18, 39), (47, 15)])
def test_region_of_a_frame_that_was_shrunk_is_ignored_with_its_spacing(reread, corner):
    stale = [region(10, 4, *corner)]
    scan = reread(dicom(VOLUME, SequenceOfUltrasoundRegions=stale, PixelSpacing=[0.3, 0.2]))
    assert scan.tissue is None
    assert np.isnan(scan.spacing).all()


def test_region_of_a_frame_that_lost_its_last_rows_still_holds(reread):
    scan = reread(dicom(VOLUME, SequenceOfUltrasoundRegions=[region(10, 4, 23, 39)]))
    assert scan.regions[0][:2] == (slice(4, 20), slice(10, 24))
    assert scan.spacing[1:] == (0.3, 0.2)


@pytest.mark.parametrize(
    "extra", [{}, {"FrameTime": 40}, {"FrameTime": 40, "ImagePositionPatient": [1, 2, 3]}]
)
def test_frames_with_a_spacing_between_slices_are_a_volume(reread, extra):
    scan = reread(dicom(VOLUME, PixelSpacing=[0.3, 0.2], SpacingBetweenSlices=0.5, **extra))
    assert (scan.is_cine, scan.spacing) == (False, (0.5, 0.3, 0.2))
    if "ImagePositionPatient" in extra:
        np.testing.assert_allclose(scan.affine @ [1, 1, 1, 1], [1.2, 2.3, 3.5, 1])


@pytest.mark.parametrize(
    ("elements", "proportions"),
    [
        ({}, (1, 1, 1)),
        ({"PixelAspectRatio": [4, 3]}, (1, 4 / 3, 1)),
        ({"PixelAspectRatio": [1, 2]}, (1, 1, 2)),
        ({"PixelAspectRatio": [0, 0]}, (1, 1, 1)),
        ({"PixelAspectRatio": [4, 3], "PixelSpacing": [0.1, 0.2]}, (1, 1, 2)),
        ({"PixelSpacing": [0.1, 0.2], "SpacingBetweenSlices": 0.5}, (5, 1, 2)),
    ],
)
def test_proportions(reread, elements, proportions):
    assert reread(dicom(VOLUME, **elements)).proportions == pytest.approx(proportions)


@pytest.mark.parametrize(("row", "edge"), [(-30, "top"), (1, "top"), (10, None), (19, "bottom")])
def test_reference_pixel_tells_the_probes_edge(reread, row, edge):
    marked = region(0, 0, 23, 19)
    marked.update({"ReferencePixelX0": 12, "ReferencePixelY0": row})
    assert reread(dicom(VOLUME, SequenceOfUltrasoundRegions=[marked])).probe == edge


@pytest.mark.parametrize("modality", ["MG", "CT", "MR"])
def test_other_modality_is_read_but_is_no_ultrasound(reread, modality):
    check_ultrasound(reread(dicom(VOLUME, Modality="OT")))
    with pytest.raises(CaseError, match=f"not ultrasound: its modality is {modality}"):
        check_ultrasound(reread(dicom(VOLUME, Modality=modality)))


def test_enhanced_volume_keeps_tissue_frames_in_time_and_depth_order(reread):
    frames = [(t, z, kind) for z in (2, 0, 1) for t in (1, 0) for kind in ("FLOW", "TISSUE")]
    groups = [
        {
            "ImageDataTypeSequence": [
                item(DataType="TISSUE_INTENSITY" if kind == "TISSUE" else "FLOW_VELOCITY")
            ],
            "FrameContentSequence": [item(TemporalPositionIndex=t + 1)],
        }
        for t, _, kind in frames
    ]
    pixels = np.array([VOLUME[3 * t + z] // (1 if k == "TISSUE" else 9) for t, z, k in frames])
    scan = reread(enhanced(pixels, [z for _, z, _ in frames], groups))
    np.testing.assert_array_equal(scan.pixels, VOLUME)
    assert (scan.volumes, scan.is_cine, scan.spacing) == (2, True, (0.7, 0.3, 0.2))


@pytest.mark.parametrize("indices", [[0] * 6, [0, 1, 2, 3, 4, 6], [0, 1, 2, 2, 3, 4]])
def test_uneven_or_repeated_positions_do_not_stack(tmp_path, reread, indices):
    folder = write_series(VOLUME, tmp_path / "s", indices)
    assert len(find_cases(folder).cases) == (1 if any(indices) else 6)
    with pytest.raises(CaseError, match="broken DICOM series" if any(indices) else "6 DICOM scans"):
        read(folder)
    scan = reread(enhanced(VOLUME, indices))
    assert scan.is_cine
    assert np.isnan(scan.spacing[0])


def test_two_series_and_a_still_share_a_folder(tmp_path):
    write_series(VOLUME[:4], tmp_path)
    write_series(VOLUME[4:], tmp_path, SeriesInstanceUID="1.2.9")
    save(dicom(VOLUME[:1]), tmp_path / "still")
    scans = sorted(group_dicom(tmp_path.iterdir()), key=len)
    assert list(map(len, scans)) == [1, 2, 4]
    case = load_case(Case("a", scans[2][1], series=scans[2][::-1]))
    np.testing.assert_array_equal(case.scan.pixels, VOLUME[:4])

    scans[2][1].write_bytes(scans[2][1].read_bytes()[:-100])
    with pytest.raises(CaseError, match=f"truncated file: .*{scans[2][1].name}"):
        load_case(Case("a", scans[2][0], series=scans[2]))


def private(dataset, group, creator, element, vr, value):
    dataset.private_block(group, creator, create=True).add_new(element, vr, value)
    return dataset


def ge_movie(dataset, kind):
    creator = "GEMS_Ultrasound_MovieGroup_001"
    return private(
        dataset, 0x7FE1, creator, 1, "SQ", [private(item(), 0x7FE1, creator, 2, "LO", kind)]
    )


def philips_raw(dataset, kind):
    creator, name = "Philips US Imaging DD 033", f"UDM_USD_DATATYPE_DIN_{kind}_ECHO"
    inner = private(item(), 0x200D, creator, 0x0D, "LO", name)
    return private(dataset, 0x200D, creator, 0xF5, "SQ", [inner])


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    "add_volume",
    [
        lambda d: private(d, 0x7FE1, "KRETZ_US", 1, "OB", b"KRETZFILE 1.0   "),
        lambda d: ge_movie(d, "Trace+3D"),
        lambda d: philips_raw(d, "3D"),
        lambda d: private(d, 0x200D, "Philips US Private 3D", 0x16, "SQ", [item(Rows=1)]),
        lambda d: private(d, 0x3001, "Philips3D", 1, "UL", 208),
        lambda d: private(d, 0x39, "SIEMENS MED SMS USG ANTARES 3D VOLUME", 4, "UN", b"00"),
    ],
)
def test_screenshot_of_a_private_volume_is_never_read(reread, syntax, add_volume):
    with pytest.raises(CaseError, match=r"private 3D format: .*export it"):
        reread(add_volume(dicom(VOLUME[:1], syntax=syntax)))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("element", "spacing"),
    [
        ((0x200D, "Philips US Imaging DD 036", 3, "DS", [0.2, 0.3, 0.7]), (0.7, 0.3, 0.2)),
        ((0x1129, "Eigen, Inc", 0x16, "DS", 0.25), (0.25, 0.25, 0.25)),
    ],
)
def test_frames_with_a_private_spacing_are_a_volume(reread, syntax, element, spacing):
    scan = reread(private(dicom(VOLUME, syntax=syntax), *element))
    assert (scan.is_cine, scan.spacing) == (False, spacing)


def test_private_2d_data_does_no_harm(reread):
    scan = reread(philips_raw(ge_movie(dicom(VOLUME), "2D+Trace"), "2D"))
    np.testing.assert_array_equal(scan.pixels, VOLUME)


def test_kretz_bare_or_after_a_compressed_screenshot(tmp_path):
    (tmp_path / "a.vol").write_bytes(b"KRETZFILE 1.0   " + bytes(500))
    dataset = dcmread(jpeg_cine(noise(1, 16, 16, 3), tmp_path / "b"))
    save(private(dataset, 0x7FE1, "KRETZ_US", 1, "OB", bytes(500)), tmp_path / "b")
    for path in tmp_path.iterdir():
        assert sniff(path)
        with pytest.raises(CaseError, match=r"Kretz.*SlicerHeart"):
            read(path)


def test_pseudonym_is_the_same_in_every_process_and_hides_the_id(tmp_path):
    path = save(dicom(VOLUME), tmp_path / "a")
    script = "import sys, gpucad.archive.reader as r; print(r.read(sys.argv[1]).patient)"
    name = subprocess.check_output([sys.executable, "-c", script, path], text=True).strip()
    assert name == read(path).patient == header_patient(path) == pseudonym(b" mrn4711 ")
    assert name != pseudonym(b"MRN4712")
    assert "4711" not in name


@pytest.mark.parametrize("value", ["", " ", "0", "000000", "Anonymous", "ANON", "N/A", "unknown"])
def test_placeholder_is_no_patient(reread, value):
    assert reread(dicom(VOLUME, PatientID=value)).patient is None


def test_a_malformed_element_is_never_quoted(tmp_path, capfd):
    path = save(dicom(VOLUME, NumberOfFrames="12345678"), tmp_path / "a")
    path.write_bytes(path.read_bytes().replace(b"12345678", b"MRN4711 "))
    with pytest.raises(CaseError) as caught:
        read(path)
    assert "4711" not in f"{caught.value}{capfd.readouterr()}"
    assert caught.value.__suppress_context__


@pytest.mark.parametrize("kind", [uid.RawDataStorage, "1.2.840.113619.4.99"])
def test_kretz_without_a_screenshot_is_reported_and_not_skipped(tmp_path, kind):
    dataset = dicom(VOLUME[:1], SOPClassUID=kind)
    del dataset.PixelData, dataset.Rows
    assert sniff(save(dataset, tmp_path / "a")) is None
    path = save(private(dataset, 0x7FE1, "KRETZ_US", 1, "OB", bytes(500)), tmp_path / "a")
    assert sniff(path) == "dicom"
    with pytest.raises(CaseError, match="Kretz"):
        read(path)
