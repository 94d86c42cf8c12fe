"""Reading scans the way that nibabel's and pydicom's users do."""

from pathlib import Path

import nibabel
import numpy as np
import pydicom

from gpucad.arrays import Array


def nibabel_volume(path: Path) -> Array:
    """Read a NIfTI file in its stored type, which is nibabel's fastest way."""
    image = nibabel.Nifti1Image.from_filename(path)
    return np.asarray(image.dataobj)


def pydicom_frames(path: Path) -> Array:
    """Read a DICOM file with ``pixel_array`` and the Pillow plugin."""
    dataset = pydicom.dcmread(path)
    dataset.pixel_array_options(decoding_plugin="pillow")
    return dataset.pixel_array
