import numpy as np
import pytest
import SimpleITK as sitk
from lesion_masks import loaded_masks
from scan_files import CONTAINERS, noise

from gpucad.archive.cases import Case
from gpucad.archive.mask_writer import mask_suffix, write_mask
from gpucad.archive.reader import read


def round_trip(image, folder):
    scan = read(image)
    mask = scan.pixels > np.median(scan.pixels)
    path = write_mask(mask, scan, folder / "masks" / "case 1.2")
    assert path.name == "case 1.2" + mask_suffix(scan)
    np.testing.assert_array_equal(loaded_masks(Case("a", image, mask=path))["a"], mask, strict=True)
    return path


@pytest.mark.parametrize("container", CONTAINERS)
def test_mask_reads_back_for_every_container(tmp_path, container):
    round_trip(CONTAINERS[container](noise(5, 12, 14), tmp_path), tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "dicom/MR_small_padded.dcm",
        "dicom/OBXXXX1A_rle_2frame.dcm",
        "metaimage/UltrasonixLinearScanConvertedData.igs.mha",
        "nifti/functional.nii",
        "nrrd/test2d_ascii.nrrd",
        "synthetic/exif_rot6.jpg",
        "synthetic/us_region_anisotropic.dcm",
    ],
)
def test_mask_reads_back_for_images_cines_and_4d(shared, tmp_path, name):
    round_trip(shared / "formats" / name, tmp_path)


@pytest.mark.parametrize("container", ["nii.gz", "nrrd", "mha", "dicom series"])
def test_itk_lays_the_mask_over_the_image(tmp_path, container):
    source = CONTAINERS[container](noise(5, 12, 14), tmp_path)
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(source) if source.is_dir() else source
    image, mask = sitk.ReadImage(files), sitk.ReadImage(round_trip(source, tmp_path))
    for geometry in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, geometry)(), getattr(image, geometry)(), atol=1e-5)
    pixels = sitk.GetArrayFromImage(image)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(mask), pixels > np.median(pixels))
