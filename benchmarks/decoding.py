"""Time reading gzip volumes against nibabel and JPEG cines against pydicom, on one core.

Peak memory is what Python and NumPy allocate during one read, over the size of the grey result.

    python benchmarks/decoding.py [--side 256] [--frames 60]
"""

import argparse
import io
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from gpucad.archive.reader import read
from gpucad.arrays import Array, Pixels
from gpucad.bench.peers.reading import nibabel_volume, pydicom_frames
from gpucad.bench.timing import best_seconds
from gpucad.phantoms import speckle


def main() -> None:
    """Write each kind of file, and print a row for it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=256, help="of the cubic volume")
    parser.add_argument("--frames", type=int, default=60, help="of the 600×800 cine")
    options = parser.parse_args()

    volume, cine = speckle((options.side,) * 3), speckle((options.frames, 600, 800))
    print(f"{'file':38}{'peer':9}{'peer ms':>9}{'gpucad ms':>11}{'speed-up':>10}{'peak':>7}")
    with tempfile.TemporaryDirectory() as folder:
        nifti, dicom = Path(folder, "volume.nii.gz"), Path(folder, "cine.dcm")
        for name, values in (("speckle", volume), ("sector", _sector(volume))):
            nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), nifti)
            _report(f"{options.side}³ .nii.gz, {name}", nifti, nibabel_volume)
        for name, values in (("speckle", cine), ("sector", _sector(cine))):
            for doppler in (False, True):
                _write_cine(values, doppler, dicom)
                title = f"{options.frames}-frame cine, {name}{', Doppler' * doppler}"
                _report(title, dicom, pydicom_frames)


def _report(title: str, path: Path, peer: Callable[[Path], Array]) -> None:
    theirs, ours = best_seconds(lambda: peer(path)), best_seconds(lambda: read(path))
    tracemalloc.start()
    size = read(path).pixels.nbytes
    peak = tracemalloc.get_traced_memory()[1] / size
    tracemalloc.stop()
    name = peer.__name__.partition("_")[0]
    print(
        f"{title:38}{name:9}{theirs * 1e3:9.1f}{ours * 1e3:11.1f}{theirs / ours:9.2f}×{peak:6.2f}×"
    )


def _sector(pixels: Pixels) -> Pixels:
    """Black out what a curved probe does not see."""
    down, across = np.indices(pixels.shape[1:])
    across = across - pixels.shape[2] / 2
    return pixels * ((np.abs(across) < 0.7 * down) & (np.hypot(down, across) < pixels.shape[1]))


def _write_cine(pixels: Pixels, doppler: bool, path: Path) -> None:
    streams = []
    for frame in pixels:
        image, stream = Image.fromarray(frame).convert("RGB"), io.BytesIO()
        if doppler:
            image.paste((220, 30, 20), (330, 250, 470, 370))
        image.save(stream, "JPEG", quality=90, subsampling="4:2:2")
        streams.append(stream.getvalue())
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    dataset.SOPInstanceUID = uid.generate_uid()
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = pixels.shape
    dataset.PhotometricInterpretation = "YBR_FULL_422"
    dataset.SamplesPerPixel = 3
    dataset.BitsAllocated = dataset.BitsStored = 8
    dataset.PlanarConfiguration = dataset.PixelRepresentation = 0
    dataset.PixelData = encapsulate(streams)
    dataset.save_as(path, enforce_file_format=True)


if __name__ == "__main__":
    main()
