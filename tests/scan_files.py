"""Writers of test scans. They use other libraries, so that the readers meet others' files."""

import io

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

SPACING = (0.7, 0.3, 0.2)
ORIGIN = (10.0, -20.0, 5.0)
# Columns: the directions of x, y and z.
OBLIQUE = np.array([[0.6, -0.8, 0], [0.48, 0.36, -0.8], [0.64, 0.48, 0.6]])
AFFINE = np.block([[OBLIQUE * SPACING[::-1], np.c_[list(ORIGIN)]], [0, 0, 0, 1]])
TO_RAS = np.diag([-1, -1, 1, 1])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(1, 256, shape, np.uint8)


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def region(x0, y0, x1, y1, kind=1, layout=1, delta=(0.03, 0.02)):
    return item(
        RegionSpatialFormat=layout,
        RegionDataType=kind,
        RegionLocationMinX0=x0,
        RegionLocationMinY0=y0,
        RegionLocationMaxX1=x1,
        RegionLocationMaxY1=y1,
        PhysicalUnitsXDirection=3,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaY=delta[0],
        PhysicalDeltaX=delta[1],
    )


def dicom(frames, photometric="MONOCHROME2", syntax=uid.ExplicitVRLittleEndian, **elements):
    """A dataset of (frames, rows, cols) values, or of colour in a fourth axis."""
    dataset = item(
        SOPClassUID=uid.UltrasoundMultiFrameImageStorage,
        SOPInstanceUID="1.2.3.4",
        SeriesInstanceUID="1.2.3",
        PatientName="Winterbottom^Ada",
        PatientID="MRN4711",
        NumberOfFrames=len(frames),
        Rows=frames.shape[1],
        Columns=frames.shape[2],
        SamplesPerPixel=3 if frames.ndim == 4 else 1,
        PlanarConfiguration=0,
        PhotometricInterpretation=photometric,
        BitsAllocated=8 * frames.itemsize,
        BitsStored=8 * frames.itemsize,
        HighBit=8 * frames.itemsize - 1,
        PixelRepresentation=int(frames.dtype.kind == "i"),
    )
    dataset.add_new("PixelData", "OB" if frames.itemsize == 1 else "OW", frames.tobytes())
    dataset.update(elements)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def save(dataset, path):
    dataset.save_as(path, enforce_file_format=True)
    return path


def jpeg(frame, **options):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "JPEG", **{"quality": 90, "subsampling": 1} | options)
    return buffer.getvalue()


def jpeg_cine(frames, path, fragments=1, photometric="YBR_FULL_422", **options):
    dataset = dicom(frames, photometric, uid.JPEGBaseline8Bit)
    streams = [jpeg(frame, **options) for frame in frames]
    dataset.PixelData = encapsulate(streams, fragments, has_bot=False)
    return save(dataset, path)


def place_of(index):
    return (AFFINE @ [0, 0, index, 1])[:3].round(6).tolist()


def write_series(volume, folder, indices=None, **elements):
    folder.mkdir(exist_ok=True)
    for frame, index in zip(volume, indices or range(len(volume)), strict=True):
        dataset = dicom(
            frame[None],
            ImagePositionPatient=place_of(index),
            ImageOrientationPatient=OBLIQUE.T[:2].ravel().tolist(),
            PixelSpacing=list(SPACING[1:]),
            **elements,
        )
        save(dataset, folder / f"IM{len(list(folder.iterdir())) * 7 % 97}")
    return folder


def enhanced(frames, indices, groups=None, **elements):
    """A multi-frame dataset with frame i at slice ``indices[i]``, and its further ``groups[i]``."""
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=list(SPACING[1:]))],
        PlaneOrientationSequence=[item(ImageOrientationPatient=OBLIQUE.T[:2].ravel().tolist())],
    )
    each = [
        item(PlanePositionSequence=[item(ImagePositionPatient=place_of(index))], **more)
        for index, more in zip(indices, groups or [{}] * len(frames), strict=True)
    ]
    return dicom(
        frames,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=each,
        **{"SOPClassUID": uid.EnhancedUSVolumeStorage} | elements,
    )


def write_nifti(volume, path, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(volume.T, TO_RAS @ affine, dtype=volume.dtype), path)
    return path


def itk_image(volume):
    image = sitk.GetImageFromArray(volume)
    image.SetSpacing(SPACING[::-1])
    image.SetOrigin(ORIGIN)
    image.SetDirection(OBLIQUE.ravel())
    return image


def _itk(name, compress=False):
    def write(volume, folder):
        sitk.WriteImage(itk_image(volume), folder / name, compress)
        return folder / name

    return write


def _nrrd_in_ras_centimetres(volume, folder):
    affine = TO_RAS @ AFFINE / 10
    header = {
        "space": "right-anterior-superior",
        "space directions": affine[:3, :3].T,
        "space origin": affine[:3, 3],
        "space units": ["cm"] * 3,
        "encoding": "bzip2",
    }
    big_endian = volume.astype(volume.dtype.newbyteorder(">"))
    nrrd.write(str(folder / "v.nrrd"), big_endian, header, index_order="C")
    return folder / "v.nrrd"


def _nifti_2_in_metres(volume, folder):
    affine = np.diag([1e-3, 1e-3, 1e-3, 1]) @ TO_RAS @ AFFINE
    image = nibabel.Nifti2Image(volume.T, affine)
    image.header.set_xyzt_units("meter")
    nibabel.save(image, folder / "v.nii")
    return folder / "v.nii"


def _tiff(flavour, compression=None):
    def write(volume, folder):
        z, y, x = SPACING
        metadata = {"axes": "ZYX", "spacing": z, "unit": "mm"}
        metadata |= {f"PhysicalSize{a}": 1000 * s for a, s in zip("ZYX", SPACING, strict=True)}
        tifffile.imwrite(
            folder / "v.tif",
            volume,
            resolution=(1 / x, 1 / y),
            metadata=metadata,
            compression=compression,
            **{flavour: True},
        )
        return folder / "v.tif"

    return write


def _npy(order):
    def write(volume, folder):
        np.save(folder / "v.npy", np.asarray(volume, order=order))
        return folder / "v.npy"

    return write


def _enhanced(syntax):
    def write(volume, folder):
        dataset = enhanced(volume[::-1], range(len(volume))[::-1])
        if syntax == uid.JPEGLSLossless:
            pytest.importorskip("jpeg_ls")
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
        return save(dataset, folder / "v.dcm")

    return write


# Each writes a volume into a folder, and returns the path to read.
CONTAINERS = {
    "nii": lambda volume, folder: write_nifti(volume, folder / "v.nii"),
    "nii.gz": lambda volume, folder: write_nifti(volume, folder / "v.nii.gz"),
    "nifti-2": _nifti_2_in_metres,
    "hdr": _itk("v.hdr"),
    "nrrd": _itk("v.nrrd"),
    "nrrd gzip": _itk("v.nrrd", compress=True),
    "nrrd bzip2": _nrrd_in_ras_centimetres,
    "nhdr": _itk("v.nhdr", compress=True),
    "mha": _itk("v.mha"),
    "mha zlib": _itk("v.mha", compress=True),
    "mhd": _itk("v.mhd", compress=True),
    "dicom series": lambda volume, folder: write_series(volume, folder / "series"),
    "dicom": _enhanced(uid.ExplicitVRLittleEndian),
    "dicom implicit": _enhanced(uid.ImplicitVRLittleEndian),
    "dicom deflated": _enhanced(uid.DeflatedExplicitVRLittleEndian),
    "dicom rle": _enhanced(uid.RLELossless),
    "dicom jpeg-ls": _enhanced(uid.JPEGLSLossless),
    "tiff imagej": _tiff("imagej"),
    "tiff ome": _tiff("ome", "lzw"),
    "npy": _npy("C"),
    "npy fortran": _npy("F"),
}
